"""diff_layers blames the module that holds a bug, and no other."""

import copy
import pickle
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn import functional as f

import eqreg
from eqreg_torch import diff_layers, trace


class Code(nn.Module):
    """A module whose forward is ``function(self, *args)``."""

    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            setattr(self, name, child)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def linear():
    torch.manual_seed(0)
    return nn.Linear(16, 16)


def block():
    return Code(
        lambda m, x: x + m.down(m.act(m.up(m.norm(x)))),
        norm=nn.LayerNorm(16),
        up=nn.Linear(16, 32),
        act=nn.GELU(),
        down=nn.Linear(32, 16),
    )


@pytest.fixture
def x():
    return torch.randn(3, 5, 16, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def models():
    torch.manual_seed(0)
    reference = nn.Sequential(block(), block(), block())
    return reference, copy.deepcopy(reference)


def scaled_gradient(x):
    return x.detach() + 1.5 * (x - x.detach())


BUGS = {
    "1.act": lambda m: setattr(m[1], "act", nn.ReLU()),
    "0.norm": lambda m: setattr(m[0].norm, "eps", 0.5),
    "1.norm": lambda m: setattr(m[1], "norm", Code(lambda m, x: x.mul_(1))),
    "2.up": lambda m: m[2].up.weight.data.neg_(),
    "0.down": lambda m: m[0].down.register_forward_hook(lambda m, x, y: y * torch.nan),
    "2.down": lambda m: m[2].down.register_forward_pre_hook(lambda m, x: x[0] * 2),
    "1": lambda m: setattr(m[1], "function", lambda m, x: m.down(m.act(m.up(m.norm(x))))),
    "2": lambda m: setattr(m[2], "function", lambda m, x: x + m.down(m.act(2 * m.up(m.norm(x))))),
    "": lambda m: m.register_forward_hook(lambda m, x, y: y + 1),
}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_rounding_blames_nothing(models, x, dtype, backward):
    found = diff_layers(models[0], models[1].to(dtype), (x,), backward=backward)
    assert not found
    assert str(found).startswith("no module to blame")
    assert {row.path[0] for row in found.stats} >= {"<root>", "0", "2.act"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("holder", BUGS)
def test_a_bug_blames_its_holder_alone(models, x, holder, dtype):
    BUGS[holder](models[1].to(dtype))
    assert diff_layers(*models, x).culprits == [holder]


def test_culprits_come_in_the_order_of_execution_and_the_report_names_them(models, x):
    for holder in ("2.up", "0.norm", "1"):
        BUGS[holder](models[1])
    found = pickle.loads(pickle.dumps(diff_layers(*models, x)))
    assert found.culprits == ["0.norm", "1", "2.up"]
    assert repr(found) == "<LayerDiff: blames 0.norm, 1, 2.up>"
    assert str(found).splitlines()[4].split()[:3] == ["2.up", "output", "rel_l2"]


def test_the_bound_can_be_set(models, x):
    models[1][1].act.approximate = "tanh"
    assert diff_layers(*models, x).culprits == ["1.act"]
    assert not diff_layers(*models, x, rel_l2=0.01)


def test_one_coarse_module_does_not_loosen_the_others(x):
    def model(factor):
        half = Code(lambda m, x: m.inner(x.bfloat16()).float(), inner=linear().bfloat16())
        return nn.Sequential(Code(lambda m, x: x * factor), half)

    assert diff_layers(model(1), model(1.001), x).culprits == ["0"]


def test_a_module_that_is_called_twice(x):
    def model(bend):
        step = Code(lambda m, x, second: x.tanh() * (bend if second else 1))
        return Code(lambda m, x: m.step(m.step(x, False), True), step=step)

    found = diff_layers(model(1), model(2), x)
    assert found.culprits == ["step"]
    assert [row.path[0] for row in found.stats if not row.passed] == ["step#2"]
    assert list(trace(model(1), x)) == ["step", "step#2", ""]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("in_place", [(True, True), (True, False), (False, True)])
def test_working_in_place_is_no_fault(x, in_place, backward):
    a, b = (nn.Sequential(nn.ReLU(flag), linear(), nn.ReLU(flag), linear()) for flag in in_place)
    assert not diff_layers(a, b.bfloat16(), x, backward=backward)


def test_a_caller_that_counts_on_work_in_place(x):
    def forward(m, x):
        x = x.sin()
        m.act(x)
        return m.out(x)

    a, b, c = (
        Code(forward, act=act, out=linear())
        for act in (nn.ReLU(True), nn.ReLU(True), Code(lambda m, x: x.abs_()))
    )
    assert not diff_layers(a, b.bfloat16(), x)
    assert diff_layers(a, c.bfloat16(), x).culprits == ["act"]


class Scale(nn.Module):
    def forward(self, x, factor=1.0):
        return x * factor


class PortedScale(nn.Module):
    def forward(self, hidden, factor):
        return hidden * factor


def test_arguments_meet_by_name_or_position_and_a_wrong_one_blames_the_caller(x):
    a = Code(lambda m, x: m.scale(x, 2.0), scale=Scale())
    b = Code(lambda m, x: m.scale(factor=2.0, hidden=x), scale=PortedScale())
    assert not diff_layers(a, b, x)
    b.function = lambda m, x: m.scale(factor=3.0, hidden=x)
    assert diff_layers(a, b, x).culprits == [""]
    b.function = lambda m, x: m.scale(factor=2.0, hidden=-x)
    assert diff_layers(a, b, kwargs={"x": x}).culprits == [""]


class Pair(NamedTuple):
    first: object
    second: object


@dataclass(frozen=True, slots=True)
class Frozen:
    value: torch.Tensor


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: {"a": [None, Pair("text", x)]}, lambda y: y["a"][1].second),
        (Frozen, lambda y: y.value),
        (lambda x: SimpleNamespace(inner=(x,)), lambda y: y.inner[0]),
        (lambda x: x.max(0), lambda y: y.values),
        (lambda x: x.numpy(), torch.from_numpy),
        (lambda x: x.to_sparse(), lambda y: y.to_dense()),
        (lambda x: torch.nested.nested_tensor([x[0], x[1, :2]]), lambda y: y[1]),
        (lambda x: float(x.sum()), lambda y: torch.full((16,), y)),
    ],
)
def test_outputs_of_any_form(x, wrap, unwrap):
    a, b = (
        Code(
            lambda m, x: m.out(unwrap(m.inner(x))),
            inner=Code(lambda m, x, factor=factor: wrap(x * factor)),
            out=linear(),
        )
        for factor in (1, 2)
    )
    assert not diff_layers(a, copy.deepcopy(a), x)
    assert diff_layers(a, b, x).culprits == ["inner"]


def test_a_tensor_meets_a_tuple_that_starts_with_it(x):
    a = Code(lambda m, x: m.inner(x) + 1, inner=Code(lambda m, x: x.sin()))
    b = Code(lambda m, x: m.inner(x)[0] + 1, inner=Code(lambda m, x: (x.cos(), x)))
    found = diff_layers(a, b, x)
    assert found.culprits == ["inner"]
    assert str(found).endswith("tensors with no partner: inner.output[1]")


def test_a_wrong_shape_or_integer_is_blamed(x):
    a, b = (nn.Sequential(nn.AvgPool1d(2, stride), nn.Tanh()) for stride in (2, 3))
    found = diff_layers(a, b, x)
    assert found.culprits[0] == "0"
    assert "shape (3, 5, 8) != (3, 5, 5)" in str(found)
    a, b = (Code(lambda m, x, n=n: torch.arange(1000).clamp(max=n)) for n in (999, 998))
    assert diff_layers(a, b, x, rel_l2=0.5).culprits == [""]


def test_a_wrong_entry_in_a_cache_blames_the_module_that_wrote_it(x):
    def model(factor):
        def write(m, x, cache):
            cache.append(x * m.factor)
            return x

        layers = nn.ModuleList(Code(write, factor=each) for each in (1, factor, 1))
        return Code(lambda m, x, cache: [g(x, cache) for g in m.layers] + cache, layers=layers)

    cache = [x]
    assert diff_layers(model(1), model(2), (x, cache)).culprits == ["layers.1"]
    assert len(cache) == 1


def test_a_loss_or_a_write_that_only_one_model_makes_is_listed():
    class Whole(nn.Module):
        def forward(self, x, cache):
            cache.add_(1)
            return x + 1, x.sum()

    class Partial(nn.Module):
        def forward(self, x, cache):
            return x + 1, None

    report = str(diff_layers(Whole(), Partial(), (torch.ones(2), torch.zeros(2))))
    assert "output[1]" in report
    assert "updated.cache" in report


def test_padding_is_not_compared_but_a_leak_from_it_is_seen(x):
    mask = torch.tensor([[1] * 5, [1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])

    def model(fill, last):
        return nn.Sequential(Code(lambda m, x: x.masked_fill(mask[..., None] == 0, fill)), last)

    assert diff_layers(model(0, linear()), model(torch.nan, linear()), x).culprits == ["0"]
    assert not diff_layers(model(0, linear()), model(torch.nan, linear()), x, where=mask)
    pool = Code(lambda m, x: x.sum(1))
    assert diff_layers(model(0, pool), model(9, pool), x, where=mask.numpy()).culprits == ["1"]


def test_a_bug_that_reaches_the_padding_too_does_not_blame_a_module_that_reads_it(x):
    a, b = (nn.Sequential(act, Code(lambda m, x: x[:, 0])) for act in (nn.GELU(), nn.ReLU()))
    assert diff_layers(a, b, x, where=(torch.arange(5) > 1).expand(3, 5)).culprits == ["0"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_fill_of_an_additive_mask_neither_differs_nor_drowns_a_bug(x, dtype):
    def model(bias):
        def forward(m, x):
            fill = torch.full((16, 16), torch.finfo(x.dtype).min, dtype=x.dtype).triu(1)
            return m.softmax(fill + bias * m.inner.weight)

        return Code(forward, inner=linear(), softmax=nn.Softmax(-1))

    assert not diff_layers(model(1), model(1).to(dtype), x)
    assert diff_layers(model(1), model(2).to(dtype), x).culprits == [""]


def test_large_values_are_not_taken_for_fills(x):
    a, b = (Code(lambda m, x, n=n: n * x.exp()) for n in (-1e12, -2e12))
    assert diff_layers(a, b, x).culprits == [""]
    a, b = (Code(lambda m, x, n=n: torch.full_like(x, n)) for n in (-1e9, -torch.inf))
    assert not diff_layers(a, b, x)


def test_booleans_are_compared_outside_the_padding(x):
    a, b = (Code(lambda m, x, n=n: torch.arange(5).expand(3, 5) == n) for n in (3, 4))
    assert not diff_layers(a, b, x, where=(torch.arange(5) < 3).expand(3, 5))
    assert diff_layers(a, b, x, where=(torch.arange(5) < 4).expand(3, 5)).culprits == [""]


def test_a_child_and_an_outsider_of_one_name_are_both_measured(x):
    def model(factor):
        act = nn.Tanh()
        inner = Code(lambda m, x: m.act(x * factor) + act(x * factor**1e-7), act=nn.Tanh())
        return Code(lambda m, x: m.inner(x), act=act, inner=inner)

    assert diff_layers(model(1), model(9), x).culprits == ["inner"]


def test_dropout_drops_the_same_values_even_after_an_extra_draw(x):
    a = nn.Sequential(linear(), nn.Dropout(), linear(), nn.Dropout())
    b = copy.deepcopy(a).bfloat16()
    b[2].register_forward_hook(lambda m, x, y: y + 0 * torch.rand(()))
    assert not diff_layers(a, b, x, backward=True)
    b[1].p = 0.2
    assert diff_layers(a, b, x).culprits == ["1"]


def test_names_and_calls_with_no_partner(x):
    a = Code(lambda m, x: m.act(m.fc(x)), fc=linear(), act=nn.ReLU())
    b = Code(lambda m, x: m.relu(m.dense(x)), dense=linear(), relu=nn.ReLU6())
    assert diff_layers(a, b, x, backward=True).unpaired == {"reference": [], "candidate": []}
    assert diff_layers(a, b, 99 * x).culprits == ["relu"]
    c = Code(lambda m, x: m.dense(x).clamp(0, 6), dense=linear())
    found = diff_layers(a, c, 99 * x, names={"^dense$": "fc"})
    assert found.culprits == [""]
    assert "calls of the reference with no partner: act" in str(found)
    with pytest.raises(eqreg.ComparisonError, match="names="):
        diff_layers(a, Code(lambda m, x: m.wide(x), wide=nn.Linear(16, 32)), x)


WRONG_GRADIENTS = {
    "1.act": lambda m: m[1].act.register_forward_hook(lambda m, x, y: scaled_gradient(y)),
    "0.act": lambda m: m[0].act.register_full_backward_hook(lambda m, g, _: (2 * g[0],)),
    "1.up": lambda m: m[1].up.register_forward_hook(lambda m, x, y: y.detach()),
    "2.up": lambda m: m[2].up.weight.register_hook(lambda gradient: 2 * gradient),
    "2.down": lambda m: m[2].down.bias.register_hook(lambda gradient: -gradient),
    "0.norm": lambda m: m[0].norm.weight.requires_grad_(False),
    "0": lambda m: setattr(
        m[0], "function", lambda m, x: x.detach() + m.down(m.act(m.up(m.norm(x))))
    ),
    "1": lambda m: setattr(
        m[1], "function", lambda m, x: x + m.down(scaled_gradient(m.act(m.up(m.norm(x)))))
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("holder", WRONG_GRADIENTS)
def test_a_wrong_gradient_blames_its_holder_alone(models, x, holder, dtype):
    WRONG_GRADIENTS[holder](models[1].to(dtype))
    assert not diff_layers(*models, x)
    assert diff_layers(*models, x, backward=True).culprits == [holder]


def test_a_missing_detach_is_blamed(models, x):
    WRONG_GRADIENTS["1.up"](models[0])
    assert diff_layers(models[0], models[1].bfloat16(), x, backward=True).culprits == ["1.up"]


def test_an_output_that_a_hook_collected_is_not_blamed_twice(x):
    def model(factor):
        whole = Code(lambda m, x: (m.inner(x), m.seen.pop()), seen=[], inner=Scale())
        whole.inner.register_forward_hook(lambda m, x, y: whole.seen.append(y.mul_(factor)))
        return whole

    assert diff_layers(model(1), model(2), x).culprits == ["inner"]


def test_a_gradient_that_is_all_rounding_is_no_fault(x):
    a = nn.Sequential(nn.Conv1d(5, 4, 3), nn.BatchNorm1d(4))
    assert not diff_layers(a, copy.deepcopy(a).bfloat16(), x, backward=True)


def test_a_shared_weight_does_not_spread_the_blame():
    a = nn.Sequential(nn.Embedding(16, 16), nn.Tanh(), nn.Linear(16, 16))
    a[2].weight = a[0].weight
    b = copy.deepcopy(a)
    b[2].register_forward_hook(lambda m, x, y: scaled_gradient(y))
    assert diff_layers(a, b, torch.arange(9), backward=True).culprits == ["2"]


def test_torchs_own_transformer_with_its_nested_fast_path(x):
    torch.manual_seed(0)
    a = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    b = copy.deepcopy(a)
    padding = torch.arange(5) >= torch.tensor([[5], [3], [4]])
    call = {"args": (x,), "kwargs": {"src_key_padding_mask": padding}, "where": ~padding}
    assert not diff_layers(a, b, **call)
    b.layers[1].self_attn.out_proj.weight.data.neg_()
    for backward in (False, True):
        assert diff_layers(a, b, **call, backward=backward).culprits == ["layers.1.self_attn"]


def test_a_compiled_module_is_judged_as_a_whole(models, x):
    BUGS["1.act"](models[1])
    models[1][1] = torch.compile(models[1][1], backend="eager", fullgraph=True)
    found = diff_layers(*models, x)
    assert found.culprits == ["1"]
    assert found.unpaired["reference"] == ["1.norm", "1.up", "1.act", "1.down"]


def keeps_count(m, x):
    m.calls += 1
    m.table = torch.zeros(m.calls)
    m.seen.append(m.calls)
    if m.fails:
        raise KeyError("planted")
    return x * m.calls


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, b, x: trace(b, x),
        diff_layers,
        lambda a, b, x: diff_layers(b, b, x, candidate_args=x) and pytest.fail("blames itself"),
        lambda a, b, x: diff_layers(a, b, x, backward=True),
    ],
)
def test_all_is_as_it_was_afterwards(x, call, fails):
    counter = Code(keeps_count, calls=0, seen=[], fails=False)
    counter.register_buffer("table", torch.ones(3))
    a = nn.Sequential(nn.ReLU(True), nn.BatchNorm1d(5), nn.Dropout(), linear(), counter)
    a[3].register_forward_hook(lambda m, x, y: None)
    b = copy.deepcopy(a)
    b[4].fails = fails
    a[3].weight.grad = torch.ones(16, 16)

    def state():
        gradients = [each.grad for each in (*a.parameters(), *b.parameters())]
        return a, b, gradients, x, x.requires_grad, torch.get_rng_state(), torch.is_grad_enabled()

    before = copy.deepcopy(state())
    if fails:
        with pytest.raises(KeyError, match="planted"):
            call(a, b, x)
    else:
        call(a, b, x)
    eqreg.assert_equal(state(), before)


def test_trace_copies_each_output_before_it_is_overwritten(x):
    model = nn.Sequential(linear(), nn.ReLU(inplace=True))
    y = model[0](x).detach()
    eqreg.assert_equal(trace(model, x), {"0": y, "1": f.relu(y), "": f.relu(y)})


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"args": {"input": 1}}, TypeError, "kwargs"),
        ({"rel_l2": 2}, ValueError, "rel_l2"),
        ({"names": {"(": ""}}, ValueError, r"\("),
        ({"where": torch.ones(7, 7, dtype=torch.bool)}, ValueError, "fits no tensor"),
        ({"where": torch.zeros(3, 5, dtype=torch.bool)}, ValueError, "selects nothing"),
        ({"where": torch.full((3, 5), 2)}, ValueError, "0 and 1"),
    ],
)
def test_bad_arguments(models, x, keywords, error, words):
    with pytest.raises(error, match=words):
        diff_layers(*models, **{"args": (x,)} | keywords)


def test_models_that_cannot_be_compared(x):
    with pytest.raises(eqreg.ComparisonError, match="no tensor"):
        diff_layers(Code(lambda m, x: "a"), Code(lambda m, x: "b"), x)
    with pytest.raises(eqreg.ComparisonError, match="gradient"):
        diff_layers(*[Code(lambda m, x: x.argmax())] * 2, x, backward=True)
    with pytest.raises(ValueError, match="lazy"):
        diff_layers(nn.LazyLinear(2), nn.LazyLinear(2), x)
    with pytest.raises(TypeError, match="Module"):
        diff_layers(torch.sin, torch.sin, x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_hugging_face_model_with_padding_and_a_filled_cache(dtype):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=2, vocab_size=50, initializer_range=0.2
    )
    a = transformers.LlamaForCausalLM(config).eval()
    b = copy.deepcopy(a).to(dtype)
    a.set_attn_implementation("eager")
    b.set_attn_implementation("sdpa")
    tokens, mask = torch.randint(50, (2, 4)), torch.tensor([[1, 1, 1, 1], [0, 0, 1, 1]])
    prompt = {
        "input_ids": tokens,
        "attention_mask": mask,
        "labels": tokens.masked_fill(mask.cumsum(1) < 2, -100),
    }
    step = {"input_ids": tokens[:, :1], "past_key_values": a(tokens).past_key_values}
    assert not diff_layers(a, b, kwargs=prompt, where=mask, backward=True)
    assert not diff_layers(a, b, kwargs=step)

    b.model.layers[1].self_attn.scaling *= 2
    assert diff_layers(a, b, kwargs=prompt, where=mask).culprits == ["model.layers.1.self_attn"]
    assert diff_layers(a, b, kwargs=step).culprits == ["model.layers.1.self_attn"]
    assert step["past_key_values"].get_seq_length() == 4
    assert not eqreg.diff(trace(a, tokens), trace(a, tokens))


def test_one_huge_token_does_not_drown_a_bug_in_all_others(x):
    x[0, 0] *= 1e4
    reference = Code(lambda m, x: x + x.tanh(), unused=linear())
    good = copy.deepcopy(reference).bfloat16()
    bad = Code(lambda m, x: x + x.tanh() / 2, unused=linear()).bfloat16()
    assert not diff_layers(reference, good, x)
    found = diff_layers(reference, bad, x)
    assert found.culprits == [""]
    assert found.stats[0].rel_l2 < 0.01
    assert "in the median vector" in str(found)


@pytest.mark.parametrize("number", [float, torch.tensor])
def test_a_policy_is_its_distribution_and_its_transforms(x, number):
    d = torch.distributions

    def policy(family=d.Normal, scale=2.0):
        def head(m, x):
            return d.TransformedDistribution(family(x, 1.0), d.AffineTransform(0, number(scale)))

        return nn.Sequential(linear(), Code(head))

    assert not diff_layers(policy(), policy().bfloat16(), x)
    assert diff_layers(policy(), policy(scale=9.0), x).culprits == ["1"]
    found = diff_layers(policy(), policy(d.Laplace), x)
    assert found.culprits == ["1"]
    assert "Normal != TransformedDistribution, AffineTransform, Laplace" in str(found)
    normal, laplace = (Code(lambda m, x, of=of: of(x, 1.0)) for of in (d.Normal, d.Laplace))
    with pytest.raises(eqreg.ComparisonError, match=r"no partner: .*Laplace'\]\.loc"):
        diff_layers(normal, laplace, x)


def test_a_tensordict_gets_the_dtype_of_each_model(x):
    tensordict = pytest.importorskip("tensordict")
    reference = tensordict.nn.TensorDictModule(linear(), ["x"], ["y"])
    batch = tensordict.TensorDict(x=x, batch_size=[3])
    assert not diff_layers(reference, copy.deepcopy(reference).bfloat16(), (batch,))
    assert list(batch.keys()) == ["x"]
    assert batch["x"] is x


def test_a_lost_transform_is_blamed_though_it_has_no_tensor(x):
    d = torch.distributions
    squashed, plain = (
        Code(lambda m, x, steps=steps: d.TransformedDistribution(d.Normal(x, 1.0), steps))
        for steps in ([d.TanhTransform()], [])
    )
    assert diff_layers(squashed, plain, x).culprits == [""]


def test_a_flat_background_does_not_blame_a_norm():
    frames = torch.full((2, 1, 84, 84), 0.3)
    frames[:, :, :2, :2] = 5
    reference = nn.Sequential(nn.BatchNorm2d(1))
    assert not diff_layers(reference, copy.deepcopy(reference).bfloat16(), frames)


class Slotted:
    __slots__ = ("held",)

    def __init__(self, held):
        self.held = held


class Wrapping(nn.Module):
    def __init__(self, cls, factor):
        super().__init__()
        self.cls, self.factor = cls, factor

    def forward(self, x):
        return x + 1, self.cls(x * self.factor)


class Unwrapping(nn.Module):
    def __init__(self, cls, factor):
        super().__init__()
        self.inner = Wrapping(cls, factor)

    def forward(self, x):
        return self.inner(x)[1].held * 3


@pytest.mark.parametrize(
    "convert",
    [None, lambda x: {"held": x.held}, lambda x: {"renamed": x.held}, lambda x: x.held],
    ids=["unregistered", "by_name", "renamed", "bare"],
)
def test_the_tensor_of_a_registered_type_is_measured_and_replaced(x, convert):
    cls = type("Extra", (Slotted,), {"__slots__": ()})
    if convert:
        eqreg.register(cls, eqreg.compare_as(convert))
    assert not diff_layers(Unwrapping(cls, 1), Unwrapping(cls, 1), (x,))
    assert diff_layers(Unwrapping(cls, 1), Unwrapping(cls, 2), (x,)).culprits == ["inner"]


def test_a_tensor_that_a_comparator_leaves_out_is_not_measured(x):
    cls = type("Extra", (Slotted,), {"__slots__": ()})
    eqreg.register(cls, eqreg.compare_as(lambda each: {}))
    assert not diff_layers(Wrapping(cls, 1), Wrapping(cls, 2), (x,))
