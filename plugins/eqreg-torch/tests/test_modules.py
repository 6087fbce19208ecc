import copy
from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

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


@pytest.mark.parametrize(
    "hook",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        lambda module: prune.random_unstructured(module, "weight", 0.5),
    ],
)
def test_a_weight_that_a_hook_derives_cannot_go_stale(hook):
    source, loaded = (built(lambda: hook(nn.Linear(3, 3)), seed) for seed in (0, 1))
    source(torch.ones(3))
    assert not verdict(source, loaded)
    loaded.load_state_dict(source.state_dict())
    assert verdict(source, loaded)
    assert eqreg.fingerprint(source) == eqreg.fingerprint(loaded)


@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, torch.compile, lambda module: torch.compile(nn.DataParallel(module))]
)
def test_wrappers_meet_what_they_wrap(wrap):
    a, b, other = (built(lambda: nn.Linear(2, 2, bias=False), seed) for seed in (0, 0, 1))
    assert not verdict(wrap(a), b)
    assert verdict(wrap(a), b, check_types=False)
    assert verdict(wrap(a), nn.DataParallel(b), check_types=False)
    assert findings(wrap(a), other, check_types=False) == [("weight", "value")]


def test_what_is_added_to_a_wrapper_is_data():
    plain = nn.ReLU()
    scaled = nn.DataParallel(plain)
    scaled.register_buffer("scale", torch.ones(1))
    scaled.register_forward_hook(print)
    assert findings(scaled, nn.DataParallel(plain)) == [
        ("_forward_hooks", "extra"),
        ("scale", "extra"),
    ]
    assert not verdict(scaled, plain, check_types=False)


def test_attributes_hung_on_a_wrapper_are_data():
    a, b = nn.DataParallel(nn.ReLU()), nn.DataParallel(nn.ReLU())
    a.scale, b.scale = 2, 3
    assert findings(a, b) == findings(a, b, check_private=True) == [("scale", "value")]
    assert not verdict(a, nn.ReLU(), check_types=False)
    assert verdict(a, copy.deepcopy(a), check_private=True)
    assert not verdict(a, nn.ReLU(), check_types=False, check_private=True)


def test_the_axis_along_which_a_wrapper_scatters_is_data():
    by_row, by_column = nn.DataParallel(nn.ReLU()), nn.DataParallel(nn.ReLU())
    by_row.dim, by_column.dim = 0, 1  # The constructor keeps it only where there is a GPU.
    assert verdict(by_column, copy.deepcopy(by_column))
    assert findings(by_column, by_row) == [("dim", "extra")]


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(nn.ReLU, ()), (nn.DataParallel, (nn.ReLU(),)), (torch.optim.SGD, ([torch.ones(1)],))],
)
@pytest.mark.parametrize("name", ["slot", "_private", "_optimizer_steps"])
def test_what_a_subclass_adds_is_data(base, arguments, name):
    subclass = type("Subclass", (base,), {"__slots__": ("slot",)})
    a, b = subclass(*arguments), subclass(*arguments)
    setattr(a, name, 1), setattr(b, name, 2)
    assert findings(a, b) == [(name, "value")]


def test_check_private_adds_what_matters_only_later():
    a, b = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    assert verdict(a, b, check_private=True)
    b.register_state_dict_pre_hook(print)
    x, y = trained(1), trained(1)
    assert verdict(x, y, check_private=True)
    y.defaults["lr"] = 9
    assert verdict([a, x], [b, y])
    assert [path for path, _ in findings([a, x], [b, y], check_private=True)] == [
        "[0]._state_dict_pre_hooks",
        "[1].defaults.lr",
    ]


def test_check_private_sees_how_a_hook_is_called():
    a, twin, b = nn.ReLU(), nn.ReLU(), nn.ReLU()
    for module in (a, twin, b):
        module.register_forward_hook(print, always_call=module is not b)
    assert verdict(a, twin, check_private=True)
    assert findings(a, b, check_private=True) == [("_forward_hooks_always_called", "extra")]


def assert_counts(usual, unusual, paths):
    """A fact is reported at these paths, and enters only the unusual value's hashes."""
    assert not verdict(usual, unusual)
    assert {eqreg.Path(each.path[:1]) for each in eqreg.diff(usual, unusual)} == {*paths}
    assert verdict(usual, unusual, ignore=paths)
    for digest in (eqreg.fingerprint, eqreg.checksums):
        assert digest(usual) != digest(unusual)
        assert digest(usual) == digest(unusual, ignore=paths)


def test_a_frozen_parameter():
    policy = nn.Linear(2, 2)
    frozen = copy.deepcopy(policy)
    frozen.bias.requires_grad_(False)
    assert_counts(policy, frozen, [eqreg.Path(["bias.requires_grad"])])
    assert verdict(policy.state_dict(), frozen.state_dict())


def language_model(tied):
    torch.manual_seed(0)
    model = nn.ModuleDict({"body": nn.Sequential(nn.Embedding(5, 4)), "head": nn.Linear(4, 5)})
    weight = model["body"][0].weight
    model["head"].weight = weight if tied else copy.deepcopy(weight)
    return model


def test_tied_parameters():
    tied = language_model(tied=True)
    assert_counts(language_model(tied=False), tied, [eqreg.Path(["_tied_parameters"])])
    assert "head.weight" in str(eqreg.diff(tied, language_model(tied=False)))
    assert verdict(tied, copy.deepcopy(tied))
    wrapped = copy.deepcopy(tied)
    wrapped["head"] = nn.DataParallel(wrapped["head"])
    assert verdict(tied, wrapped, check_types=False)


def test_a_shared_layer_is_a_tie_and_a_link_to_the_parent_is_none():
    layer = nn.Linear(2, 2)
    assert not verdict(nn.Sequential(layer, layer), nn.Sequential(layer, copy.deepcopy(layer)))
    looped = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    looped[0].parent = looped
    assert verdict(looped, copy.deepcopy(looped))


def test_a_buffer_that_is_not_saved():
    a, b = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    b.running_var = nn.Buffer(b.running_var)
    assert verdict(a, b)
    b.register_buffer("running_var", b.running_var, persistent=False)
    assert_counts(a, b, [eqreg.Path(["_non_persistent_buffers_set"])])


class Block(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.z, self.y = nn.ReLU(), nn.Tanh()
        for name in names:
            self.add_module(name, nn.Identity())


@pytest.mark.parametrize(
    "make",
    [
        lambda names: nn.ModuleDict({name: nn.ReLU() for name in names}),
        lambda names: nn.ParameterDict([(name, torch.ones(1)) for name in names]),
        Block,
    ],
)
def test_the_order_of_children(make):
    assert_counts(make("ab"), make("ba"), [eqreg.Path(["_key_order"])])


def test_the_hooks_of_an_optimizer():
    hooked = trained(1)
    hooked.register_step_post_hook(print)
    assert_counts(trained(1), hooked, [eqreg.Path(["_optimizer_step_post_hooks"])])


def test_a_tolerance_reaches_the_tensors_of_a_module_and_no_setting():
    a, b = nn.LayerNorm(2, eps=1e-12), nn.LayerNorm(2, eps=1e-4)
    a.seen, b.seen = [torch.zeros(1)], [torch.full((1,), 1e-4)]
    a.rope, b.rope = {"theta": 1.0}, {"theta": 1.0001}
    b.bias.data += 1e-4
    assert findings(a, b, atol=1e-3) == [("eps", "value"), ("rope.theta", "value")]
    assert verdict(a, b, atol=1e-3, at={"eps": {"atol": 1e-3}, "rope": {"atol": 1e-3}})


def test_a_tolerance_reaches_the_state_of_an_optimizer_and_no_setting(tmp_path):
    a, b = trained(1, 0.1), trained(1, 0.1001)
    rates = [("param_groups[0].lr", "value"), ("param_groups[0].initial_lr", "value")]
    assert findings(a, b, atol=1e-3) == rates
    assert verdict(a, b, atol=1e-3, at={"**.lr": {"atol": 1}, "**.initial_lr": {"atol": 1}})
    for name, optimizer in (("a", a), ("b", b)):
        eqreg.save(optimizer, tmp_path / f"{name}.eqreg")
    stored = [eqreg.load(tmp_path / f"{name}.eqreg") for name in "ab"]
    assert findings(*stored, atol=1e-3) == rates
    assert verdict(stored[0], a)


class Scaled(nn.Module):
    def __init__(self, learns):
        super().__init__()
        if learns:
            self.scale = nn.Parameter(torch.ones(()))
        else:
            self.register_buffer("scale", torch.ones(()))


def test_a_buffer_in_the_place_of_a_parameter_is_frozen():
    learnt, fixed = Scaled(learns=True), Scaled(learns=False)
    assert not verdict(learnt, fixed)
    assert verdict(learnt, fixed, ignore="**.requires_grad")


def test_a_plain_tensor_in_the_place_of_a_parameter_is_frozen():
    learnt, lost = Scaled(learns=True), Scaled(learns=True)
    del lost.scale
    lost.scale = torch.ones((), requires_grad=True)
    assert findings(learnt, lost) == [("['scale.requires_grad']", "value")]


def test_a_cached_tensor_beside_parameters_is_ignored_by_its_name():
    class Caching(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(()))
            self.last = None

    used = Caching()
    used.last = torch.ones(2)
    assert verdict(used, Caching(), ignore="last")


def test_shared_statistics_are_a_tie():
    a, b = (nn.BatchNorm1d(2, affine=False) for _ in "ab")
    assert findings(nn.Sequential(a, a), nn.Sequential(a, b)) == [("_tied_parameters", "members")]


def test_a_method_that_was_put_back_is_no_state():
    restored, replaced = nn.ReLU(), nn.ReLU()
    restored.forward, replaced.forward = restored.forward, replaced.extra_repr
    assert verdict(restored, nn.ReLU())
    assert not verdict(replaced, nn.ReLU())


def test_no_tolerance_reaches_a_scheduler_or_a_scale_hung_on_a_tensor():
    def decaying(gamma):
        return torch.optim.lr_scheduler.ExponentialLR(torch.optim.SGD([torch.ones(1)]), gamma)

    assert not verdict(decaying(0.9999), decaying(0.9998), atol=1e-3)
    a, b = torch.ones(1), torch.ones(1)
    a.scale, b.scale = 1e-5, 1e-4
    assert not verdict(a, b, atol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compile_", [torch.jit.script, torch.fx.symbolic_trace])
def test_a_module_that_hides_its_state_is_refused(compile_):
    with pytest.raises(eqreg.ComparisonError, match="state_dict"):
        eqreg.equal(compile_(nn.ReLU()), compile_(nn.ReLU()))
