"""Values with a fact that version 1 of snapshots did not record, and the path of that fact."""


def frozen(n):
    import torch

    model = torch.nn.PReLU(init=n)
    return model.requires_grad_(False), "['weight.requires_grad']"


def tied(n):
    import torch

    model = torch.nn.Sequential(torch.nn.PReLU(init=n), torch.nn.PReLU())
    model[1].weight = model[0].weight
    return model, "_tied_parameters"


def scaled(n):
    import torch

    codes = torch.full((2,), n, dtype=torch.int8)
    codes.scale = 0.5
    return {"codes": codes}, "codes.scale"


def dated(n):
    import pandas as pd

    days = pd.date_range("2020", periods=2, freq="D", unit="ns")
    return pd.DataFrame({"x": [0, n]}, days), "index.freq"


LIBRARIES = {frozen: "torch", tied: "torch", scaled: "torch", dated: "pandas"}
