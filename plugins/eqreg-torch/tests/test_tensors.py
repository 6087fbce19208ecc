import copy
import pickle
import sys
from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.masked import masked_tensor
from torch.nested import nested_tensor, nested_tensor_from_jagged

import eqreg
from eqreg_torch import _devices, _word_sums, chunk_nested, concat_nested
from eqreg_torch._devices import Device
from eqreg_torch._gpu import failure
from eqreg_torch._identical import identical
from eqreg_torch._tensors import Tensors
from tests.strategies import borderline_numbers, reference
from tests.support import MIB, findings, seeded, verdict

ANY_TYPE, ANY_DTYPE = {"check_types": False}, {"check_dtype": False}
DTYPES = sorted({each for each in vars(torch).values() if isinstance(each, torch.dtype)}, key=str)
LAYOUTS = {"coo": None, "csr": None, "csc": None, "bsr": (2, 3), "bsc": (2, 3)}
t = torch.tensor
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


class Quantity(torch.Tensor):
    pass


class OnTheSpot(Tensors):
    """Sends CPU tensors down the code that compares GPU tensors where they are."""

    def backend_of(self, array):
        is_dense = self.unpack(array, eqreg.Options()) is array
        return Device(array.device) if is_dense else None

    def to_numpy(self, array):
        raise AssertionError("copied to the host")


IN_TORCH = eqreg.Registry()
IN_TORCH.register(torch.Tensor, OnTheSpot())


def quantity(unit):
    tensor = torch.ones(2).as_subclass(Quantity)
    tensor.unit = unit
    return tensor


def jagged(*rows):
    return nested_tensor([t(row) for row in rows], layout=torch.jagged)


def coo(indices, values, size=(3,)):
    return torch.sparse_coo_tensor(t(indices), t(values), size, check_invariants=True)


def per_channel(scales):
    return torch.quantize_per_channel(torch.zeros(2, 2), t(scales), t([0, 0]), 0, torch.qint8)


def quantized(value):
    return torch.quantize_per_tensor(t([value]), 10.0, 0, torch.qint8)


Z = torch.full((1024,), 1 + 2j)
HUGE = (10**9, 10**9)

SAME = {
    "Parameter": (torch.nn.Parameter(torch.ones(4096)), torch.ones(4096), {}),
    "conjugate view": (Z.conj(), torch.full((1024,), 1 - 2j), {}),
    "negative view": (Z.conj().imag, torch.full((1024,), -2.0), {}),
    "strided view": (torch.arange(9000)[1::2], torch.arange(1, 9000, 2), {}),
    "odd offset": (torch.ones(9001, dtype=torch.int8)[1:], torch.ones(9000, dtype=torch.int8), {}),
    "expanded": (t(nan).expand(3, 3), torch.full((3, 3), nan), {}),
    "signed zero": (torch.zeros(4096), -torch.zeros(4096), {}),
    "meta": ([torch.empty(2, device="meta"), 0], [torch.empty(2, device="meta"), 0], {}),
    "uninitialized": (torch.nn.UninitializedParameter(), torch.nn.UninitializedParameter(), {}),
    "units": (quantity("m"), quantity("m"), {}),
    "meets ndarray": (t([1.5]), np.float32([1.5]), ANY_TYPE),
    "meets list": (torch.eye(2), [[1, 0], [0, 1]], ANY_TYPE),
    "meets scalar": (t(2), 2.0, ANY_TYPE),
    "bfloat16 meets float32": (t([1.1]).bfloat16(), t([1.1]), {"rtol": None, **ANY_DTYPE}),
    "duplicates and zeros": (coo([[0, 0, 2]], [1.0, 2.0, 0.0]), coo([[0]], [3.0]), {}),
    "sparse axes": (torch.eye(2).to_sparse(1), torch.eye(2).to_sparse(2), {}),
    "never densified": (*(coo([[5], [7]], [nan], HUGE) for _ in range(2)), {}),
    "tiny against unstored": (coo([[0]], [1e-9]), coo([[1]], [1e-9]), {"atol": 1e-6}),
    "per channel": (per_channel([1.0, 2.0]), per_channel([1.0, 2.0]), {}),
    "masked": (*(masked_tensor(t([1.0, x]), t([True, False])) for x in (nan, 2.0)), {}),
    "unused ends": (nested_tensor_from_jagged(t([9, 1, 2, 9]), t([1, 2, 3])), jagged([1], [2]), {}),
    "empty rows": (jagged([], [1.0]), jagged([], [1.0]), {}),
    "nested layouts meet": (jagged([1], [2, 3]), nested_tensor([t([1]), t([2, 3])]), ANY_TYPE),
    "jagged meets dense": (jagged([1], [2]), t([[1], [2]]), ANY_TYPE),
    "values": ([torch.int8, torch.device("cpu"), Z.shape], [torch.int8, Z.device, Z.size()], {}),
    "generators": (torch.Generator().manual_seed(1), torch.Generator().manual_seed(1), {}),
}
DIFFERENT = {
    "conjugate view": (Z.conj(), Z, {}),
    "negative view": (Z.conj().imag, Z.imag, {}),
    "no promotion": (t([2**24 + 1]), t([2.0**24]), ANY_DTYPE),
    "same NaN bits": (torch.full((4096,), nan), torch.full((4096,), nan), {"equal_nan": False}),
    "meta and real": (torch.empty(0, device="meta"), torch.empty(0), ANY_TYPE),
    "meta and ndarray": (torch.empty((), device="meta"), np.float32(0), ANY_TYPE),
    "meta shapes": (torch.empty(1, device="meta"), torch.empty(2, device="meta"), {}),
    "units": (quantity("m"), quantity("s"), {}),
    "ndarray": (t([1.5]), np.float32([1.5]), {}),
    "layouts": (torch.eye(2).to_sparse(), torch.eye(2), {}),
    "huge sparse": (coo([[5], [7]], [1], HUGE), coo([[7], [5]], [1], HUGE), {}),
    "scales": (per_channel([1.0, 2.0]), per_channel([1.0, 3.0]), {}),
    "codes and atol": (quantized(10.0), quantized(20.0), {"atol": 1}),
    "codes against integers": (quantized(10.0), np.int8([1]), ANY_TYPE | ANY_DTYPE),
    "masks": (*(masked_tensor(t([0.0]), t([flag])) for flag in (True, False)), {}),
    "nested layouts": (jagged([1]), nested_tensor([t([1])]), {}),
    "nested and dense": (nested_tensor([t([1])]), t([[1]]), {}),
    "padding": (jagged([1, 0], [2, 3]), jagged([1], [2, 3]), {}),
    "dtypes": (torch.int8, torch.uint8, {}),
    "seeds": (torch.Generator().manual_seed(1), torch.Generator().manual_seed(2), {"atol": 999}),
}


@pytest.mark.parametrize(("a", "b", "options"), SAME.values(), ids=SAME)
def test_same(a, b, options):
    assert verdict(a, b, **options)
    assert options or eqreg.fingerprint(a) == eqreg.fingerprint(b)


@pytest.mark.parametrize(("a", "b", "options"), DIFFERENT.values(), ids=DIFFERENT)
def test_different(a, b, options):
    assert not verdict(a, b, **options)
    assert "equal_nan" in options or eqreg.fingerprint(a) != eqreg.fingerprint(b)


@pytest.mark.parametrize("registry", [None, IN_TORCH], ids=["numpy", "torch"])
@pytest.mark.parametrize("size", [3, 8192])
@pytest.mark.parametrize("dtype", [each for each in DTYPES if ".q" not in str(each)], ids=str)
def test_every_dtype(dtype, size, registry):
    def make(last):
        raw = torch.zeros(size * dtype.itemsize, dtype=torch.uint8)
        raw[-1] = last
        return raw.view(dtype)

    assert verdict(
        [make(1), make(1)[::2], make(1)[-1]],
        [make(1), make(1)[::2], make(1)[-1]],
        registry=registry,
    )
    assert not verdict(make(0), make(1), registry=registry)


@seeded
@given(st.lists(borderline_numbers(), min_size=5, max_size=5))
def test_tensors_arrays_and_numbers_obey_one_rule(examples):
    for a, b, options in examples:
        expected = reference(a.item(), b.item(), **options)
        x, y = torch.from_numpy(np.full(2, a)), torch.from_numpy(np.full(2, b))
        loose = {**options, **ANY_TYPE, **ANY_DTYPE}
        assert verdict(x, y, **loose) is expected
        assert verdict(x, y, **loose, registry=IN_TORCH) is expected
        assert verdict(x, np.full(2, b), **loose) is expected
        assert verdict(x[0], b.item(), **loose) is expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.int32, torch.uint64, torch.complex64], ids=str
)
def test_reports_are_the_same_in_torch_as_in_numpy(dtype, device):
    rng = torch.Generator().manual_seed(0)
    a, b = (torch.randint(0, 99, (300, 1000), generator=rng).to(dtype) for _ in range(2))
    mask = torch.rand(300, generator=rng) > 0.5
    expected = eqreg.diff(a, b, atol=50, at={"": {"where": mask}})
    for where in (mask.to(device), mask.numpy()):
        at = {"": {"where": where}}
        assert eqreg.diff(a.to(device), b.to(device), atol=50, at=at, registry=IN_TORCH) == expected


@cuda
def test_gpu_tensors_stay_there_in_bounded_memory():
    a = torch.randn(1 << 26, device="cuda")
    b = a + 1e-3
    twin = a.clone()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert verdict(a, twin, registry=IN_TORCH)
    assert verdict(a, b, atol=1, registry=IN_TORCH)
    assert not verdict(a, b, registry=IN_TORCH)
    assert eqreg.stats(a, b)[0].mismatches
    assert torch.cuda.max_memory_allocated() - before < 64 * MIB
    assert Tensors().backend_of(a).namespace is torch
    assert verdict(a, twin.cpu())
    assert eqreg.fingerprint(a) == eqreg.fingerprint(a.cpu())
    assert eqreg.checksums(a) == eqreg.checksums(a.cpu())
    assert verdict(a[:9], a[:9].cpu())
    assert findings(a[:9], a[:9].cpu(), check_device=True) == [("<root>", "device")]


@cuda
def test_work_on_the_current_stream_is_waited_for():
    a, b = (torch.zeros(1 << 20, device="cuda") for _ in range(2))
    assert eqreg.equal(a, b)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        b[-1:].fill_(1)
        assert not eqreg.equal(a, b)


def test_a_nan_is_found_though_a_gpu_calls_any_tensor_equal_to_itself(monkeypatch):
    x = torch.tensor([complex("nan")])
    monkeypatch.setattr(torch, "equal", lambda a, b: a.data_ptr() == b.data_ptr())
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert not identical(x, x, equal_nan=False)
    assert identical(x, x, equal_nan=True)


class AsIfOnGpu(Tensors):
    def _is_on_gpu(self, tensor):
        return True


@pytest.mark.parametrize(
    ("whole", "gap"), [(2**53 + 1, 1), (-(2**60) - 3, -3), (2**63 - 1, -1), (2**64 - 5, -5)]
)
@pytest.mark.parametrize("comparator", [Tensors(), AsIfOnGpu()], ids=["host", "device"])
def test_the_gap_between_a_huge_integer_and_a_float(whole, gap, comparator):
    registry = eqreg.Registry()
    registry.register(torch.Tensor, comparator)
    a = torch.tensor([whole], dtype=torch.int64 if whole < 2**63 else torch.uint64)
    b = torch.tensor([float(whole)], dtype=torch.float64)
    for x, y, bias in ((a, b, gap), (b, a, -gap)):
        [row] = eqreg.stats(x, y, check_dtype=False, registry=registry)
        assert (row.max_abs, row.bias) == (abs(gap), bias)


@pytest.fixture
def loaded_kernels(monkeypatch):
    """Note each use of the kernels, and have Triton looked for anew."""
    used = []
    monkeypatch.setattr(failure, "_failures", [])
    monkeypatch.setattr(failure, "_has_triton", failure._has_triton.__wrapped__)
    monkeypatch.setattr(failure, "_load", lambda name: lambda work: used.append(name))
    return used


def as_if_on_gpu():
    registry = eqreg.Registry()
    registry.register(torch.Tensor, AsIfOnGpu())
    return registry


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.uint64, torch.complex64], ids=str)
@pytest.mark.parametrize(("version", "switch"), [(None, ""), ("3.3.1", "0"), ("3.10.0", "1")])
def test_without_kernels_torch_does_the_job_quietly(
    dtype, version, switch, loaded_kernels, monkeypatch
):
    monkeypatch.setitem(sys.modules, "triton", version and SimpleNamespace(__version__=version))
    monkeypatch.setenv("EQREG_DISABLE_KERNELS", switch)
    monkeypatch.setattr(_devices, "_WORTH_A_KERNEL", 1)
    monkeypatch.setattr(_word_sums, "_BLOCK_LINES", 8)
    a = (torch.arange(6000) % 99).reshape(3, 2, 1000).to(dtype)
    left, right = [a, a[:, 0], a.mT], [a.clone(), a[:, 1], a.mT.contiguous()]
    assert eqreg.diff(left, right, registry=as_if_on_gpu()) == eqreg.diff(left, right)
    assert eqreg.checksums(left, registry=as_if_on_gpu()) == eqreg.checksums(left)
    assert loaded_kernels == []


@pytest.mark.parametrize(("count", "size", "uses"), [(45, 99, 0), (1, 1 << 20, 3), (600, 1, 3)])
def test_tiny_inputs_compile_nothing(count, size, uses, loaded_kernels, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace(__version__="3.10.0+git1a2b"))
    a, b = ([torch.full((size,), value) for _ in range(count)] for value in (1.0, 1.000001))
    eqreg.assert_close(a, b, registry=as_if_on_gpu())
    assert eqreg.stats(a, b, registry=as_if_on_gpu()).diff
    assert eqreg.checksums(a, registry=as_if_on_gpu()) == eqreg.checksums(a)
    assert len(loaded_kernels) == uses


@pytest.mark.parametrize("dtype", ["bool", "uint16", "uint32", "int64", "float16", "complex64"])
def test_a_tensor_has_the_checksum_of_an_array(dtype):
    array = np.arange(-300, 300).astype(dtype).reshape(20, 30)
    assert eqreg.checksums(torch.from_numpy(array)) == eqreg.checksums(array)


def test_the_checksum_of_a_sparse_tensor_is_of_its_values():
    same = coo([[0, 0, 2]], [1.0, 2.0, 0.0]), coo([[0]], [3.0])
    assert (
        eqreg.checksums(same[0]) == eqreg.checksums(same[1]) != eqreg.checksums(coo([[1]], [3.0]))
    )
    huge = coo([[5], [7]], [1], HUGE), coo([[7], [5]], [1], HUGE)
    assert eqreg.checksums(huge[0]) != eqreg.checksums(huge[1])


@pytest.mark.parametrize(
    "store",
    [
        lambda rows: t(rows).to(torch.uint16),
        lambda rows: t(rows).to_sparse(),
        lambda rows: jagged(*(row[: row[0]] for row in rows)),
        lambda rows: nested_tensor([t(row[: row[0]]) for row in rows]),
    ],
)
def test_rows_are_taken_in_the_order_of_a_key(store):
    a = {"uid": t([7, 8, 9]), "x": store([[1, 0], [2, 3], [2, 4]])}
    b = {"uid": t([9, 7, 8]), "x": store([[2, 4], [1, 0], [2, 5]])}
    assert len(eqreg.diff(a, b, align_by="uid")) == 1
    assert verdict(a, b, align_by="uid", at={"x": {"atol": 2}})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "dense_dim"), [((4, 6), 0), ((2, 4, 6), 0), ((4, 6, 2), 1)])
def test_sparse_layouts(layout, shape, dense_dim):
    def sparse(dense):
        return dense.to_sparse(
            layout=getattr(torch, f"sparse_{layout}"),
            blocksize=LAYOUTS[layout],
            dense_dim=dense_dim,
        )

    a = torch.arange(1.0, np.prod(shape) + 1).reshape(shape)
    a.select(len(shape) - 2 - dense_dim, 1).zero_()
    b = a.clone()
    b[(-1,) * len(shape)] += 1
    assert verdict(sparse(a), a, **ANY_TYPE)
    assert verdict(sparse(a), a.to_sparse(), **ANY_TYPE)
    assert eqreg.diff(sparse(a), sparse(b)) == eqreg.diff(a, b)
    assert verdict(sparse(a), sparse(b), at={"": {"where": a == b}})


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint16, torch.uint64, torch.float8_e5m2], ids=str
)
def test_sparse_dtypes_that_torch_cannot_coalesce(dtype):
    def make(indices, values):
        return torch.sparse_coo_tensor([indices], t(values).to(dtype), (3,), check_invariants=True)

    assert verdict(make([1, 1], [1, 1]), make([1], [2]))
    assert not verdict(make([1], [1]), make([2], [1]))


def test_a_jagged_difference_names_row_and_position():
    a, b = jagged([1.0], [2.0, 3.0, 4.0]), jagged([1.0], [2.0, 3.0, 5.0])
    [found] = eqreg.diff({"ids": a}, {"ids": b})
    assert (found.path, found.details["first"]["index"]) == (("ids", 1), [2])


@pytest.mark.parametrize("ignore", [(), "**.forces_the_walk_by_rows"])
def test_where_takes_a_jagged_mask(ignore):
    a, b = jagged([1.0], [2.0, 3.0]), jagged([1.0], [2.0, 9.0])

    def under(mask):
        return verdict(a, b, at={"": {"where": mask}}, ignore=ignore)

    assert under(jagged([True], [True, False]))
    assert under(t([True, False]))
    assert not under(jagged([True], [False, True]))
    with pytest.raises(eqreg.ComparisonError, match="mask"):
        under(jagged([True, True], [False]))


@st.composite
def stored_rows(draw):
    """Rows of zeros and ones, and a jagged tensor that holds them with any gaps and axis."""
    lengths = draw(st.lists(st.integers(0, 2), min_size=1, max_size=2))
    axis, gap, start = draw(st.integers(0, 1)), draw(st.integers(0, 1)), draw(st.integers(0, 1))
    offsets = np.cumsum([start, *(length + gap for length in lengths)])
    cells = draw(
        st.lists(
            st.sampled_from([0.0] * 4 + [1.0]), min_size=int(offsets[-1]), max_size=int(offsets[-1])
        )
    )
    values = t(cells).unsqueeze(1 - axis)
    tensor = nested_tensor_from_jagged(
        values, t(offsets), t(lengths) if gap else None, jagged_dim=axis + 1
    )
    rows = [values.narrow(axis, at, n) for at, n in zip(offsets, lengths, strict=False)]
    return [(row.shape, row.tolist()) for row in rows], tensor


@seeded
@given(stored_rows(), stored_rows())
def test_a_jagged_tensor_is_its_rows_on_the_fast_path_and_the_plain_one(left, right):
    expected = left[0] == right[0]
    assert verdict(left[1], right[1]) is expected
    assert verdict(left[1], right[1], ignore="**.forces_the_walk_by_rows") is expected
    assert (eqreg.fingerprint(left[1]) == eqreg.fingerprint(right[1])) is expected


def test_gradients_and_inference_mode_make_no_difference():
    a = nested_tensor([t([1.0]), t([2.0, nan])], layout=torch.jagged, requires_grad=True)
    b = jagged([1.0], [2.0, nan])
    with torch.inference_mode():
        assert verdict(a, b, atol=1)
        assert not verdict(a, b, equal_nan=False)
    assert verdict(b, pickle.loads(pickle.dumps(b)))
    assert verdict(b, copy.deepcopy(b))


def test_fake_tensors_cannot_be_told():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        a, b = torch.zeros(2), torch.ones(2)
    with pytest.raises(eqreg.ComparisonError, match="FakeTensor"):
        eqreg.equal(a, b)


@seeded
@given(
    st.sampled_from([torch.bfloat16, torch.float32, torch.int8]),
    st.lists(st.sampled_from([0.0, -0.0, 1.0, nan]), min_size=2, max_size=2),
    st.integers(0, 8),
    st.booleans(),
)
def test_comparing_words_agrees_with_comparing_values(dtype, lasts, offset, equal_nan):
    a, b = (torch.cat([torch.ones(8199), t([last])]).to(dtype)[offset:] for last in lasts)
    assert verdict(a, b, equal_nan=equal_nan) is reference(
        a[-1].item(), b[-1].item(), 0, 0, equal_nan
    )


def test_pinned_fingerprints():
    assert eqreg.fingerprint(t([1.5]).bfloat16()) == "v1:1b678ed5aa5ba1e01970be438528a987"
    assert eqreg.fingerprint(jagged([1], [2, 3])) == "v1:40fbfcb34e0a3622266c4c388a99e6f6"
    assert eqreg.fingerprint(torch.eye(2).to_sparse_csr()) == "v1:d6c2e2007826d4f394a109beda718537"


def test_a_jagged_tensor_without_rows_has_a_width():
    def empty(width):
        return nested_tensor_from_jagged(torch.ones(0, width), t([0]))

    assert verdict(empty(3), empty(3))
    assert not verdict(empty(3), empty(4))
    assert eqreg.fingerprint(empty(3)) != eqreg.fingerprint(empty(4))


def holed():
    return nested_tensor_from_jagged(torch.arange(6.0), t([0, 3, 6]), t([2, 1]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.eye(4).bfloat16(),
        lambda: torch.eye(4).to_sparse(1),
        lambda: torch.eye(4).to_sparse_csc(),
        lambda: torch.eye(4).to_sparse_bsr((2, 2)),
        lambda: jagged([1.0], [2.0, 3.0]),
        holed,
    ],
)
def test_the_default_device_makes_no_difference(make):
    a, twin, other = make(), make(), make() * 2
    expected = eqreg.diff(a, other), eqreg.fingerprint(a)
    with torch.device("meta"):
        assert verdict(a, twin, atol=0.1)
        assert (eqreg.diff(a, other), eqreg.fingerprint(a)) == expected
        assert not a.is_nested or verdict(concat_nested(chunk_nested(a, 3)), twin)


@pytest.mark.parametrize(
    "column",
    [
        lambda: torch.quantize_per_tensor(t([1.0, 2.0]), 1.0, 0, torch.qint8),
        lambda: masked_tensor(t([0.0, 0.0]), t([True, False])),
    ],
)
def test_a_column_that_cannot_be_gathered_is_not_compared_as_it_stands(column):
    a, b = ({"uid": t(uids), "x": column()} for uids in ([1, 2], [2, 1]))
    with pytest.raises(eqreg.ComparisonError, match="cannot be gathered"):
        eqreg.equal(a, b, align_by="uid")


def test_a_quantized_tensor_meets_other_dtypes_by_its_values():
    values = t([[0.52, -1.0], [2.0, 0.0]])
    coded = torch.quantize_per_tensor(values, 0.1, 3, torch.qint8)
    by_row = torch.quantize_per_channel(values, t([0.1, 0.05]), t([20, 0]), 0, torch.quint8)
    for other in (values, by_row):
        assert not eqreg.equal(coded, other, atol=0.05)
        assert eqreg.equal(other, coded, atol=0.05, check_dtype=False)
    assert not eqreg.equal(coded, values, atol=0.01, check_dtype=False)
    assert not eqreg.equal(quantized(10.0), quantized(20.0), atol=100, check_dtype=False)


def test_public_attributes_hung_on_a_tensor_are_data(tmp_path):
    plain, a, b = (torch.ones(3, dtype=torch.int8) for _ in range(3))
    a.scale, b.scale, plain._seen = 0.1, 10.0, True
    assert findings([a], [b]) == findings([a], [b], ignore="x") == [("[0].scale", "value")]
    assert findings(a, plain) == [("scale", "extra")]
    assert verdict(plain, plain.clone())
    assert verdict(a, b, ignore="scale")
    assert eqreg.fingerprint(a) != eqreg.fingerprint(a, ignore="scale") == eqreg.fingerprint(plain)
    for tensor in (a, plain):
        eqreg.save(tensor, tmp_path / "tensor.eqreg")
        assert not verdict(eqreg.load(tmp_path / "tensor.eqreg"), b)

    weight = torch.nn.Parameter(torch.ones(1))
    weight.is_sharded = True
    assert verdict(weight, torch.nn.Parameter(torch.ones(1)))


@pytest.mark.parametrize("shape", [(), (1,), (2, 2)])
def test_a_hidden_value_is_never_a_plain_one(shape):
    hidden, twin = (
        torch.masked.masked_tensor(torch.full(shape, value), torch.zeros(shape, dtype=torch.bool))
        for value in (0.0, 1.0)
    )
    assert verdict(hidden, twin)
    zeros = torch.zeros(shape)
    for plain in (zeros, zeros.numpy(), zeros.tolist()):
        assert not verdict(hidden, plain, check_types=False, check_dtype=False)
