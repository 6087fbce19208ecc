"""diff_layers on ports with other names, layers and arguments, and on what is no fault."""

import copy

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import eqreg
from eqreg_torch import diff_layers, trace
from eqreg_torch._layers import state, waits


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(16), nn.Dropout(0)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        return x + self.mlp(self.drop(self.norm(x)))


class Residual(nn.Module):
    """It has the weights and the input of a block's mlp, and does another job."""

    def __init__(self, mlp):
        super().__init__()
        self.fc_in, self.gelu, self.fc_out = mlp

    def forward(self, hidden, skip):
        return skip + self.fc_out(self.gelu(self.fc_in(hidden)))


class PortedBlock(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.ln, self.ffn = block.norm, Residual(block.mlp)

    def forward(self, hidden):
        return self.ffn(self.ln(hidden), hidden)


class Port(nn.Module):
    def __init__(self, reference):
        super().__init__()
        self.h = nn.ModuleList(map(PortedBlock, copy.deepcopy(reference)))

    def forward(self, batch):
        hidden = batch["x"]
        for layer in self.h:
            hidden = layer(hidden)
        return hidden


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Experts(nn.Module):
    def __init__(self, **choice):
        super().__init__()
        torch.manual_seed(0)
        self.gate, self.table, self.choice = nn.Linear(16, 32), nn.Embedding(32, 16), choice

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1, torch.float32).topk(4, **self.choice)
        return (self.table(chosen) * weights[..., None].to(x.dtype)).sum(-2)


@pytest.fixture
def x():
    return torch.randn(2, 200, 16, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def stack():
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range(4)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_port_needs_no_names_and_takes_its_own_arguments(stack, x, dtype):
    port, own = Port(stack).to(dtype), {"candidate_kwargs": {"batch": {"x": x}}}
    assert not diff_layers(stack, port, x, backward=True, **own)
    port.h[1].ffn.gelu = nn.ReLU()
    port.h[3].ffn.fc_out.weight.data.neg_()
    assert diff_layers(stack, port, x, **own).culprits == ["h.1.ffn.gelu", "h.3.ffn.fc_out"]


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([0, 2, 3], "a layer is missing: the reference's 1"),
        ([0, 1, 2], "a layer is missing: the reference's 3"),
        ([0, 2, 1, 3], "two layers are swapped: 1 and 2"),
    ],
)
def test_missing_and_swapped_layers_are_said_to_be(stack, x, order, words):
    port = nn.Sequential(*(copy.deepcopy(stack[n]) for n in order)).bfloat16()
    found = diff_layers(stack, port, x)
    assert found.culprits == [""]
    assert words in str(found)


def test_a_missing_layer_is_named_in_a_port_that_is_nested_otherwise(stack, x):
    port = Port(stack)
    port.h = nn.ModuleList(copy.deepcopy(stack[n]) for n in (0, 2, 3))
    found = diff_layers(nn.Sequential(stack), port, x, candidate_args=({"x": x},))
    assert "a layer is missing: the reference's 0.1" in str(found)


def test_like_layers_share_a_line_and_the_whole_error_is_given(stack, x):
    port = copy.deepcopy(stack)
    for block in port:
        block.mlp[1] = nn.ReLU()
    found = diff_layers(stack, port, x)
    assert len(found.culprits) == 4
    assert str(found).splitlines()[2].startswith("*.mlp.1 in layers 0, 1, 2 and 1 more")
    assert found.end_to_end == eqreg.stats(stack(x), port(x))[0].rel_l2
    assert not diff_layers(stack, port, x, ignore="*.mlp")


def test_one_dead_token_among_many_is_found():
    def drop_last(x):
        return torch.cat([x[:, :-1], 0 * x[:, -1:]], 1)

    x = torch.randn(1, 2048, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    found = diff_layers(Function(torch.clone), Function(drop_last), x)
    assert "in the worst vector" in str(found)


@pytest.mark.parametrize("name", ["aux", "aux_loss"])
def test_an_output_without_a_partner_is_blamed_unless_it_is_ignored(x, name):
    a = Function(lambda x: {"logits": x, "aux_loss": x.sum()})
    b = Function(lambda x: {"logits": x} | ({name: x.sum()} if name == "aux" else {}))
    assert diff_layers(a, b, x).culprits == [""]
    assert not diff_layers(a, b, x, ignore="aux*")


def test_what_a_call_writes_to_its_module_is_compared(x):
    def model(**settings):
        return nn.Sequential(nn.BatchNorm1d(200, **settings))

    assert not diff_layers(model(), model().bfloat16(), x)
    assert diff_layers(model(), model(momentum=0.9), x).culprits == ["0"]
    assert diff_layers(model(), model(track_running_stats=False), x).culprits == ["0"]


def test_a_pass_that_shows_nothing_is_refused(stack, x):
    with pytest.raises(eqreg.ComparisonError, match="one model"):
        diff_layers(stack, stack.bfloat16(), x.bfloat16())
    stack.float()[1].norm.weight.data[0] = torch.nan
    with pytest.raises(eqreg.ComparisonError, match=r"NaN from 1\.norm on"):
        diff_layers(stack, copy.deepcopy(stack), x)
    with pytest.raises(eqreg.ComparisonError, match="NaN from <root> on"):
        diff_layers(*(Function(lambda x: (x * 0).sqrt()) for _ in "ab"), x, backward=True)
    with pytest.raises(eqreg.ComparisonError, match=r"no partner: .*logits"):
        diff_layers(Function(lambda x: {"logits": x}), Function(lambda x: {"scores": x}), x)


def test_a_near_tie_is_no_fault_and_another_choice_is(x):
    a, b = Experts(), Experts().bfloat16()
    assert not torch.equal(a.gate(x).topk(4).indices, b.gate(x.bfloat16()).topk(4).indices)
    assert not diff_layers(a, b, x, backward=True)
    assert diff_layers(a, Experts(largest=False).bfloat16(), x).culprits == [""]


def test_a_gradient_at_the_padding_blames_no_weight(x):
    mask = (torch.arange(200) > 3).expand(2, 200)

    def model(fill):
        torch.manual_seed(0)
        pad = Function(lambda x: x.masked_fill(~mask[..., None], fill))
        return nn.Sequential(pad, nn.Linear(16, 16), Function(lambda x: x.roll(1, 1)))

    assert diff_layers(model(0), model(99), x, where=mask, backward=True).culprits == ["2"]


def test_a_block_that_is_compiled_in_place_is_seen(stack, x):
    port = copy.deepcopy(stack[:2])
    port[1].norm.eps = 0.5
    port[1].compile(backend="eager")
    assert diff_layers(stack[:2], port, x).culprits == ["1"]
    assert "1" in trace(port, x)


@pytest.mark.parametrize("as_on_device", [False, True])
def test_weights_are_left_as_they_were(as_on_device, monkeypatch):
    monkeypatch.setattr(state, "is_on_device", lambda tensor: as_on_device)
    a = nn.Sequential(nn.Embedding(4, 8, max_norm=0.5))
    b, before = copy.deepcopy(a), copy.deepcopy(a)
    assert not diff_layers(a, b, torch.tensor([0, 1]))
    eqreg.assert_equal([a, b], [before, before])


def test_no_float64_is_made_on_the_device(stack, x):
    class NoDoubles(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert getattr(result, "dtype", None) != torch.float64
            return result

    half = copy.deepcopy(stack).half()
    with NoDoubles():
        assert not diff_layers(stack, half, x[:, :4], backward=True)


def test_calls_of_other_shapes_are_said_to_be(x):
    class Stepwise(nn.Sequential):
        def forward(self, x):
            return torch.cat([self[0](part) for part in x.split(100, 1)], 1)

    with pytest.raises(eqreg.ComparisonError, match="another shape"):
        diff_layers(nn.Sequential(nn.ReLU()), Stepwise(nn.ReLU()), x)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 4, 2048, 8), 2), ((2, 32, 2048), 2), ((1, 2048), 1), ((8, 2048), 1)]
)
def test_a_dead_position_or_channel_is_found_in_any_layout(shape, axis):
    def drop_last(x):
        return x.index_fill(axis, torch.tensor(2047), 0)

    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).add(3).bfloat16()
    right = Function(torch.clone)
    assert "in the worst slice" in str(diff_layers(right, Function(drop_last), x))
    in_backward = Function(lambda x: x.detach() + drop_last(x - x.detach()))
    assert not diff_layers(right, in_backward, x)
    assert diff_layers(right, in_backward, x, backward=True)


def test_nothing_to_compare_is_refused(stack, x):
    with pytest.raises(eqreg.ComparisonError, match="nothing was compared"):
        diff_layers(stack, copy.deepcopy(stack), x, ignore="*")
    with pytest.raises(eqreg.ComparisonError, match="nothing was compared"):
        diff_layers(stack, copy.deepcopy(stack), x[:0])


def test_an_ignored_output_counts_nowhere(x):
    a, b = (Function(lambda x, n=n: {"y": x, "loss": x.sum() * n}) for n in (torch.nan, 1))
    assert diff_layers(a, b, x, ignore="loss").end_to_end == 0


class LikeDevice(TorchFunctionMode):
    """Counts the reads of values, as if each tensor but a copy made by `cpu` were on a device."""

    READS = frozenset({"cpu", "tolist", "item", "equal", "numpy", "__bool__", "__float__"})

    def __init__(self, patch):
        super().__init__()
        self.reads, self._on_host = 0, {}
        for module in (state, waits):
            patch.setattr(module, "is_on_device", lambda tensor: True)
        for name in ("stats", "checksums"):  # Each has its own way to wait once for many tensors.
            patch.setattr(eqreg, name, self._as_one_read(getattr(eqreg, name)))

    def _as_one_read(self, function):
        def call(*args, **kwargs):
            before, result = self.reads, function(*args, **kwargs)
            self.reads = before + 1
            return result

        return call

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function.__name__ in self.READS:
            address = args[0].untyped_storage().data_ptr()
            self.reads += address not in self._on_host
            if function.__name__ == "cpu":
                self._on_host[address] = result
        return result


def test_a_device_gives_the_same_report_after_a_few_waits_at_any_depth(x, monkeypatch):
    def compare(depth):
        torch.manual_seed(0)
        stack = nn.Sequential(*(Block() for _ in range(depth)))
        for block in stack:  # A running mean is written without advancing its version counter.
            block.norm, block.mlp[1] = nn.BatchNorm1d(8), nn.ReLU(inplace=True)
        port = Port(stack).bfloat16()
        port.h[1].ffn.gelu = nn.Tanh()
        short, mask = x[:, :8], (torch.arange(8) > 1).expand(2, 8)
        own = ({"x": short},)
        return diff_layers(stack, port, short, candidate_args=own, where=mask, backward=True)

    expected, counts = compare(2), []
    assert expected.culprits == ["h.1.ffn.gelu"]
    for depth in (3, 2):
        with monkeypatch.context() as patch, LikeDevice(patch) as device:
            found = compare(depth)
        counts.append(device.reads)
    assert (str(found), list(found.stats)) == (str(expected), list(expected.stats))
    assert counts[0] == counts[1] < 64
