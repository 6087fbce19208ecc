import copy
from collections import OrderedDict

import pytest
import torch
from torch import nn

import eqreg
from tests.support import findings, verdict


def built(make, seed=0):
    torch.manual_seed(seed)
    return make()


MODULES = {
    "sequential": lambda: nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.ReLU()),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 4, activation="gelu"),
    "recurrent": lambda: nn.LSTM(2, 2),
    "hooked": lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
    "parametrized": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
    "compiled": lambda: torch.compile(nn.Linear(2, 2)),
    "containers": lambda: nn.ModuleDict({"a": nn.ParameterList([torch.randn(2)])}),
}


@pytest.mark.parametrize("make", MODULES.values(), ids=MODULES)
def test_modules_built_alike_are_equal(make):
    model = built(make)
    assert verdict(model, built(make))
    assert verdict(model, copy.deepcopy(model))
    assert not verdict(model, built(make, seed=1))
    assert eqreg.fingerprint(model) == eqreg.fingerprint(built(make))


def test_what_a_state_dict_leaves_out_is_data():
    def make(activation, rate, table):
        model = nn.Sequential(activation, nn.Dropout(rate))
        model.register_buffer("table", torch.full((1,), table), persistent=False)
        model.scale = torch.full((1,), table)
        return model

    assert findings(make(nn.ReLU(), 0.1, 1), make(nn.Tanh(), 0.2, 2)) == [
        ("scale", "value"),
        ("table", "value"),
        ("['0']", "type"),
        ("['1'].p", "value"),
    ]
    assert not verdict(nn.Sigmoid(), nn.Tanh(), check_types=False)
    assert findings(nn.Dropout(), nn.Dropout().eval()) == [("training", "value")]


def test_order_and_hooks_are_data():
    layers = [("a", nn.ReLU()), ("b", nn.Tanh())]
    assert not verdict(nn.Sequential(OrderedDict(layers)), nn.Sequential(OrderedDict(layers[::-1])))
    hooked = nn.ReLU()
    hooked.register_forward_hook(print)
    assert findings(hooked, nn.ReLU()) == [("_forward_hooks", "extra")]


def test_lazy_modules():
    assert verdict(nn.LazyLinear(2), nn.LazyLinear(2))
    assert not verdict(nn.LazyLinear(2), nn.LazyLinear(3))


def test_comparing_does_not_run_a_parametrization():
    model = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))
    twin, before = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    assert verdict(model, twin)
    assert verdict(model.state_dict(), before)


def trained(steps, rate=0.1):
    model = built(lambda: nn.Linear(2, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    torch.optim.lr_scheduler.StepLR(optimizer, 9)
    for _ in range(steps):
        model.weight.sum().backward()
        optimizer.step()
    return optimizer


def test_optimizers():
    one = trained(1)
    assert verdict(one, trained(1))
    assert verdict(one, copy.deepcopy(one))
    assert len(one.state) == 1
    assert ("state[0].exp_avg", "value") in findings(one, trained(2))
    assert ("param_groups[0].lr", "value") in findings(trained(0), trained(0, 0.2))
    assert eqreg.fingerprint(one) == eqreg.fingerprint(trained(1))


class Lookahead(torch.optim.Optimizer):
    def __init__(self, slow, count):
        super().__init__([torch.zeros(1)], {})
        self._slow = [torch.full((1,), slow)]
        self.state["count"] = count


def test_state_that_belongs_to_no_parameter_is_data():
    assert verdict(Lookahead(1, 1), Lookahead(1, 1))
    assert findings(Lookahead(1, 1), Lookahead(2, 2)) == [
        ("state.count", "value"),
        ("_slow[0]", "value"),
    ]


def test_hugging_face_classes_follow_from_the_general_rules():
    transformers = pytest.importorskip("transformers")

    def make():
        config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=9)
        return transformers.GPT2LMHeadModel(config).eval()

    model = built(make)
    assert verdict(model, built(make))
    assert (
        len({eqreg.fingerprint(each, ignore="generation_config") for each in (model, built(make))})
        == 1
    )
    a, b = (model(torch.tensor([[1, 2]]), use_cache=True) for _ in range(2))
    assert verdict(a, b)
    [cache] = b.keys() - {"logits"}  # Its name depends on the release.
    b[cache].layers[0].keys.data[0, 1] += 1
    b.logits.data[0, 0] += 1
    assert findings(a, b) == [("logits", "value"), (f"{cache}.layers[0].keys", "value")]

    x, y, z = (transformers.BatchEncoding({"input_ids": torch.tensor([n, 1])}) for n in (1, 1, 2))
    assert verdict(x, y)
    assert findings(x, z) == [("input_ids", "value")]
