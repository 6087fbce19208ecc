import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nested import nested_tensor, nested_tensor_from_jagged

import eqreg
from eqreg_torch._devices import Device
from eqreg_torch._tensors import Tensors
from tests.exact import assert_row_is_exact, noisy_pairs
from tests.support import findings, seeded, verdict


class InTorch(Tensors):
    """Sends CPU tensors down the block code that serves GPU tensors."""

    def backend_of(self, array):
        return Device(array.device)


IN_TORCH = eqreg.Registry()
IN_TORCH.register(torch.Tensor, InTorch())


def tensor(array):
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def packed(array, cuts):
    return nested_tensor_from_jagged(tensor(array), torch.tensor([0, *cuts, len(array)]))


def with_holes(array, cuts):
    """Put a stray value before each row."""
    starts = np.array([0, *cuts])
    values = tensor(np.insert(array, starts, 1))
    offsets = torch.tensor([*(starts + np.arange(1, len(starts) + 1)), len(values)])
    lengths = torch.tensor(np.diff([*starts, len(array)]))
    return nested_tensor_from_jagged(values, offsets, lengths)


def jagged(rows):
    return nested_tensor(rows, layout=torch.jagged)


@seeded
@given(noisy_pairs(), st.data())
def test_tensors_and_jagged_tensors_agree_with_exact_arithmetic(example, data):
    *flat, options = example
    cuts = sorted(data.draw(st.lists(st.integers(0, len(flat[0])), max_size=3)))
    dense = [None if each is None else tensor(each) for each in flat]
    assert_row_is_exact(dense, flat, options)
    assert_row_is_exact(dense, flat, options, registry=IN_TORCH)
    for make in (packed, with_holes):
        assert_row_is_exact([None if x is None else make(x, cuts) for x in flat], flat, options)


def test_blocks_in_torch_give_the_rows_of_numpy():
    a = torch.randn(700, 900, generator=torch.Generator().manual_seed(0)).bfloat16()
    b = (a * 1.01).index_fill(0, torch.tensor([5]), torch.nan)
    (ours,), (theirs,) = (eqreg.stats(a, b, registry=each) for each in (IN_TORCH, None))
    assert (ours.map, ours.max_index, ours.nonfinite) == (theirs.map, theirs.max_index, 900)
    assert ours.rel_l2 == pytest.approx(theirs.rel_l2, rel=1e-12)


def test_sparse_tensors_count_what_they_do_not_store():
    a, b = torch.eye(40), torch.eye(40).roll(1, 0) * 2
    options = {"at": {"": {"where": torch.arange(40) < 30}}, "max_mismatch": 0.05}
    sparse, dense = (
        eqreg.stats(a.to_sparse(), b.to_sparse(), **options),
        eqreg.stats(a, b, **options),
    )
    assert (sparse, sparse[0].map, sparse[0].passed) == (dense, dense[0].map, True)


@pytest.mark.parametrize("layout", [torch.jagged, torch.strided], ids=str)
def test_a_nested_tensor_is_one_array(layout):
    rows = [torch.ones(1), torch.ones(9)]
    a, b = (nested_tensor([first, rows[1]], layout=layout) for first in (rows[0], rows[0] * 2))
    assert verdict(a, b, max_mismatch=0.1)
    assert findings(a, b, max_mismatch=0.05) == [("<root>", "value")]
    assert findings(a, b) == [("[0]", "value")]
    (row,) = eqreg.stats(a, b)
    assert (row.shape, row.count, row.max_index) == ((2, None), 10, (0, 0))
    assert eqreg.stats(a, b, ignore="[0]")[0].count == 9
    assert not verdict(a, b, max_mismatch=0.1, at={"[0]": {"max_mismatch": None}})
    eqreg.assert_no_worse(b, nested_tensor([rows[0], rows[1] * 2], layout=layout), reference=a)


@pytest.mark.parametrize("last", [3, 4], ids=["rows line up", "one is longer"])
def test_the_worst_row_is_reported_however_many_differ(last):
    rows = [torch.zeros(3) for _ in range(60)]
    moved = [row + 0.001 for row in rows[:-1]] + [torch.zeros(last)]
    moved[45][1] = 5.25
    found = eqreg.diff(jagged(rows), jagged(moved), limit=4)
    assert ([each.path for each in found], found.truncated) == ([(0,), (1,), (2,), (45,)], True)
    assert found[-1].details["largest"]["index"] == [1]
    assert eqreg.diff(jagged(rows), jagged(moved), limit=1)[0].path == (0,)
    assert not eqreg.diff(jagged(rows), jagged(moved), limit=56 + last).truncated


def test_rows_that_were_paired_by_a_key_keep_their_numbers():
    a = {"id": torch.tensor([1, 2, 3]), "x": jagged([torch.ones(n) for n in (1, 2, 3)])}
    b = {"id": torch.tensor([3, 2]), "x": jagged([torch.tensor([1.0, 1, 7]), torch.ones(2)])}
    found = eqreg.stats(a, b, align_by="id")
    assert (found[1].max_index, found.diff[-1].path) == ((2, 2), ("x", 2))
