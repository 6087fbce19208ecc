import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nested import nested_tensor, nested_tensor_from_jagged

from eqreg_torch import chunk_nested, concat_nested
from tests.support import seeded


def listed(tensor):
    return [(row.shape, row.tolist()) for row in tensor.unbind()] if tensor.size(0) else []


@seeded
@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=5),
    st.integers(0, 2),
    st.integers(0, 1),
    st.integers(1, 7),
)
def test_chunks_join_back_with_their_axis_and_gradients(lengths, axis, gap, chunks):
    offsets = torch.tensor([1, *(length + gap for length in lengths)]).cumsum(0)
    values = torch.randn(int(offsets[-1]) + 1, 2, 3).movedim(0, axis).requires_grad_()
    tensor = nested_tensor_from_jagged(
        values, offsets, torch.tensor(lengths) if gap else None, jagged_dim=axis + 1
    )
    rows = [values.narrow(axis, at, length) for at, length in zip(offsets, lengths, strict=False)]

    pieces = chunk_nested(tensor, chunks)
    sizes = [len(part) for part in torch.arange(len(lengths)).tensor_split(chunks)]
    assert [piece.size(0) for piece in pieces] == sizes
    joined = concat_nested(pieces)
    assert listed(joined) == [(row.shape, row.tolist()) for row in rows]
    assert isinstance(joined.shape[axis + 1], torch.SymInt)
    gradients = [
        torch.autograd.grad(total, values)[0]
        for total in (joined.values().sum(), sum(map(torch.sum, rows)))
    ]
    assert torch.equal(*gradients)


def test_strided_layout():
    tensor = nested_tensor([torch.ones(1, 2), torch.zeros(3, 1)], requires_grad=True)
    joined = concat_nested(chunk_nested(tensor, 3))
    assert (listed(joined), joined.layout, joined.requires_grad) == (
        listed(tensor),
        torch.strided,
        True,
    )


def test_pieces_hold_and_pad_to_their_own_rows():
    tensor = nested_tensor([torch.ones(2), torch.ones(3), torch.ones(90_000)], layout=torch.jagged)
    piece = chunk_nested(tensor, 2)[0]
    assert len(pickle.dumps(piece)) < 9000
    assert piece.to_padded_tensor(0).shape == (2, 3)


def jagged(*shapes, dtype=torch.float32):
    return nested_tensor([torch.ones(shape, dtype=dtype) for shape in shapes], layout=torch.jagged)


def test_pieces_whose_ragged_axis_torch_guessed():
    joined = concat_nested([jagged((4, 2)), jagged((4, 3), (4, 5))])
    assert [row.shape for row in joined.unbind()] == [(4, 2), (4, 3), (4, 5)]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (jagged((1, 2), dtype=torch.int64), "piece 1 has dtype"),
        (jagged((1,)), "piece 1 has rows of rank 1"),
        (jagged((3, 3)), "piece 1 has a row of shape"),
        (nested_tensor([torch.ones(1, 2)]), "piece 1 has layout"),
        (torch.ones(1, 1, 2), "piece 1 .* not nested"),
    ],
)
def test_pieces_that_do_not_fit(other, words):
    with pytest.raises((TypeError, ValueError), match=words):
        concat_nested([jagged((1, 2)), other])


def test_nothing_to_do():
    with pytest.raises(ValueError, match="at least one"):
        concat_nested([])
    with pytest.raises(ValueError, match="at least 1"):
        chunk_nested(jagged((1,)), 0)
