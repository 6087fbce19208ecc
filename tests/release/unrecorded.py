"""Values with a fact that version 1 of snapshots did not record, and the path of that fact.

Also values with a cached property, which version 1 recorded as data.
"""

from dataclasses import dataclass
from functools import cached_property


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


class Square:
    def __init__(self, side):
        self.side = side

    @cached_property
    def area(self):
        return self.side**2


@dataclass
class Tile(Square):
    side: int


class Sides(list):
    def __init__(self, side):
        super().__init__([side] * 4)

    @cached_property
    def area(self):
        return self[0] ** 2


CACHING = Square, Tile, Sides
