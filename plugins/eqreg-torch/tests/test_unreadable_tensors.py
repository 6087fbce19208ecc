"""Tensors whose values are elsewhere. A fault here can end the test run with a crash."""

import numpy as np
import pytest
import torch
from torch.masked import masked_tensor
from torch.nested import nested_tensor

import eqreg
from eqreg_torch import chunk_nested, concat_nested
from tests.support import verdict


def rows():
    return [torch.ones(2), torch.ones(3)]


def itself(tensor):
    return tensor


# How to make each kind, and where it keeps a buffer.
KINDS = {
    "small": (lambda: torch.ones(10), itself),
    "large": (lambda: torch.ones(1 << 17), itself),
    "scalar": (lambda: torch.tensor(1.0), itself),
    "offset": (lambda: torch.ones(10)[4:], itself),
    "strided": (lambda: torch.ones(4, 6).T[::2], itself),
    "expanded": (lambda: torch.ones(1).expand(5), itself),
    "parameter": (lambda: torch.nn.Parameter(torch.ones(3).bfloat16()), itself),
    "raw bits": (lambda: torch.ones(8, dtype=torch.uint8).view(torch.bits8), itself),
    "quantized": (lambda: torch.quantize_per_tensor(torch.ones(4), 1.0, 0, torch.qint8), itself),
    "sparse values": (lambda: torch.eye(3).to_sparse(), torch.Tensor._values),
    "sparse indices": (lambda: torch.eye(3).to_sparse_csr(), torch.Tensor.col_indices),
    "jagged values": (lambda: nested_tensor(rows(), layout=torch.jagged), lambda x: x.values()),
    "jagged offsets": (lambda: nested_tensor(rows(), layout=torch.jagged), lambda x: x.offsets()),
    "nested": (lambda: nested_tensor(rows()), lambda x: x.values()),
    "masked": (lambda: masked_tensor(torch.ones(2), torch.ones(2) > 0), lambda x: x._masked_data),
}
READERS = {
    "equal": eqreg.equal,
    "swapped": lambda a, b: eqreg.equal(b, a),
    "close": eqreg.assert_close,
    "diff": lambda a, b: eqreg.diff([a], [b], ignore="**.x"),
    "against NumPy": lambda a, b: eqreg.equal(a, np.ones(3), check_types=False),
    "fingerprint": lambda a, b: eqreg.fingerprint({"w": a}),
}


def freed(kind):
    make, buffer = KINDS[kind]
    tensor = make()
    buffer(tensor).untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", KINDS)
def test_freed_storage_is_refused(kind, reader):
    with pytest.raises(eqreg.ComparisonError):
        READERS[reader](freed(kind), KINDS[kind][0]())


def test_the_refusal_names_the_place_and_the_cause():
    a, b = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    a.weight.untyped_storage().resize_(12)  # One value short.
    with pytest.raises(eqreg.ComparisonError, match=r"at weight: the storage .* was freed"):
        eqreg.diff(a, b)


def test_a_report_does_not_print_a_freed_scalar():
    assert "<Tensor with freed storage>" in str(eqreg.diff({"step": freed("scalar")}, {}))
    assert "tensor(1.)" in str(eqreg.diff({"step": torch.tensor(1.0)}, {}))


def test_a_freed_mask_is_refused():
    mask = torch.ones(3, dtype=torch.bool)
    mask.untyped_storage().resize_(0)
    with pytest.raises(eqreg.ComparisonError, match="freed"):
        eqreg.equal(torch.ones(3), torch.zeros(3), at={"": {"where": mask}})


@pytest.mark.parametrize("kind", ["jagged values", "jagged offsets", "nested"])
def test_freed_storage_is_not_split_or_joined(kind):
    with pytest.raises(eqreg.ComparisonError, match="freed"):
        chunk_nested(freed(kind), 2)
    with pytest.raises(eqreg.ComparisonError, match="freed"):
        concat_nested([freed(kind)])


@pytest.mark.parametrize("reader", READERS)
def test_a_partitioned_zero3_parameter_is_refused(reader):
    a, b = (torch.nn.Parameter(torch.empty(0)) for _ in range(2))
    a.ds_tensor, b.ds_tensor = torch.zeros(4), torch.ones(4)
    with pytest.raises(eqreg.ComparisonError, match="ZeRO-3"):
        READERS[reader](a, b)


def test_what_a_framework_hangs_on_a_tensor_is_storage():
    gathered, plain = (torch.nn.Parameter(torch.ones(4)) for _ in range(2))
    gathered.ds_tensor, gathered.ds_id, gathered.main_grad = torch.ones(2), 7, torch.zeros(4)
    assert verdict(gathered, plain)
    assert verdict(gathered, plain, ignore="**.x")
    assert eqreg.fingerprint(gathered) == eqreg.fingerprint(plain)


def test_sound_tensors_with_unusual_storage_are_read():
    packed = [torch.quantize_per_tensor(torch.ones(8), 1.0, 0, torch.quint4x2) for _ in range(2)]
    assert verdict(*packed)
    assert verdict(torch.ones(4)[4:], torch.empty(0))

    def loss(x):
        assert eqreg.equal(x, x + 0)
        return x.sum()

    torch.func.grad(loss)(torch.ones(3))
