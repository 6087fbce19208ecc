"""Reads nested tensors from their buffers, since ``unbind`` and indexing fail on valid ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nested._internal.nested_tensor import NestedTensor

from eqreg import ComparisonError
from eqreg_torch._storage import check_stored


class Packed(NamedTuple):
    """The rows of a jagged tensor, back to back along `axis` of `values`.

    Their `lengths` are on the host.
    """

    values: torch.Tensor
    lengths: torch.Tensor
    axis: int


def is_jagged(value: object) -> bool:
    """Tell whether a value is a jagged tensor. Each attribute of one costs a Python dispatch."""
    return isinstance(value, NestedTensor)


def ragged_axis(tensor: Any) -> int:
    """Give the axis of ``values()`` along which rows vary, as ``unbind`` finds it.

    The symbolic size in ``shape`` can mark another axis: verl sets this one after construction.
    """
    return int(tensor._ragged_idx) - 1


def row_shape(tensor: Any) -> tuple[int | None, ...]:
    """Give the shape that all rows have, with None for the ragged axis."""
    ragged = ragged_axis(tensor)
    return tuple(None if axis == ragged else size for axis, size in enumerate(tensor._values.shape))


def pack(tensor: Any, chosen: torch.Tensor | None = None) -> Packed:
    """Give all rows or those `chosen`, without holes and unused ends. Only a gather copies."""
    starts, lengths = _extents(tensor)
    if chosen is not None:
        starts, lengths = starts[chosen], lengths[chosen]
    values, axis, total = _buffer(tensor), ragged_axis(tensor), int(lengths.sum())
    if chosen is None and tensor.lengths() is None:
        if total != values.shape[axis]:
            values = values.narrow(axis, int(starts[0]) if total else 0, total)
        return Packed(values, lengths, axis)
    shifts = starts - (lengths.cumsum(0) - lengths)
    cells = torch.arange(total, device="cpu") + shifts.repeat_interleave(lengths)
    return Packed(values.index_select(axis, cells.to(values.device)), lengths, axis)


def same_layout(a: Any, b: Any) -> bool:
    """Tell whether two jagged tensors cut their buffers into the same rows."""
    return ragged_axis(a) == ragged_axis(b) and all(map(torch.equal, _extents(a), _extents(b)))


def rows(tensor: torch.Tensor) -> Sequence[torch.Tensor]:
    """Give the rows of a nested tensor of either layout, as views."""
    if is_jagged(tensor):
        return _Rows(tensor)
    check_stored(tensor)
    return tensor.unbind()


def _buffer(tensor: Any) -> torch.Tensor:
    # values() is the same buffer, reached through autograd at many times the cost.
    buffer: torch.Tensor = tensor.values() if tensor.requires_grad else tensor._values
    return buffer


def _extents(tensor: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Give where each row starts and how long it is, having checked that the buffer holds it."""
    offsets, lengths = tensor.offsets(), tensor.lengths()
    check_stored(tensor._values, offsets, *(() if lengths is None else [lengths]))
    offsets = offsets.cpu().long()
    starts = offsets[:-1]
    lengths = offsets.diff() if lengths is None else lengths.cpu().long()
    if len(lengths):
        _check_fit(tensor, int(starts.minimum(lengths).min()), int((starts + lengths).max()))
    return starts, lengths


def _check_fit(tensor: Any, least: int, end: int) -> None:
    sizes, axis = tensor._values.shape, ragged_axis(tensor)
    if least < 0 or end > sizes[axis] or (end < sizes[axis] and _spans_original_axis(tensor, end)):
        raise ComparisonError(
            f"the rows of this jagged tensor end at {end}, which does not fit its ragged axis, "
            f"axis {axis} of values() of shape {tuple(sizes)}. Build it with "
            "nested_tensor_from_jagged and the right jagged_dim"
        )


def _spans_original_axis(tensor: Any, end: int) -> bool:
    """Tell whether the offsets fit the axis that a tensor was built with, if that was changed.

    The rest of the new axis is then data, and must not be taken for an unused end.
    """
    built = [isinstance(size, torch.SymInt) for size in tensor.shape].index(True) - 1
    moved = built != ragged_axis(tensor)
    return moved and tensor.lengths() is None and end == tensor._values.shape[built]


class _Rows(Sequence[torch.Tensor]):
    def __init__(self, tensor: Any) -> None:
        self._starts, self._lengths = (each.numpy() for each in _extents(tensor))
        self._values, self._axis = _buffer(tensor), ragged_axis(tensor)

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, row: Any) -> Any:
        return self._values.narrow(self._axis, self._starts.item(row), self._lengths.item(row))
