"""Reads nested tensors from their buffers, since ``unbind`` and indexing fail on valid ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nested._internal.nested_tensor import NestedTensor


class Packed(NamedTuple):
    """The rows of a jagged tensor, back to back along `axis` of `values`."""

    values: torch.Tensor
    lengths: torch.Tensor
    axis: int


def is_jagged(value: object) -> bool:
    """Tell whether a value is a jagged tensor. Each attribute of one costs a Python dispatch."""
    return isinstance(value, NestedTensor)


def ragged_axis(tensor: torch.Tensor) -> int:
    """Find the axis of ``values()`` along which rows vary."""
    return [isinstance(size, torch.SymInt) for size in tensor.shape].index(True) - 1


def row_lengths(tensor: Any) -> torch.Tensor:
    """Give each row's length, which with holes is not the step between offsets."""
    lengths: torch.Tensor | None = tensor.lengths()
    return (tensor.offsets().diff() if lengths is None else lengths).long()


def pack(tensor: Any) -> Packed:
    """Leave out holes and unused ends. Only holes cost a copy."""
    # values() is the same buffer, reached through autograd at many times the cost.
    values = tensor.values() if tensor.requires_grad else tensor._values
    offsets, lengths, axis = tensor.offsets(), row_lengths(tensor), ragged_axis(tensor)
    total = int(lengths.sum())
    if tensor.lengths() is None:
        whole = total == values.shape[axis]
        return Packed(
            values if whole else values.narrow(axis, int(offsets[0]), total), lengths, axis
        )
    shifts = offsets[: len(lengths)] - (lengths.cumsum(0) - lengths)
    cells = torch.arange(total, device=values.device) + shifts.repeat_interleave(lengths)
    return Packed(values.index_select(axis, cells), lengths, axis)


def aligned_values(*tensors: Any) -> list[torch.Tensor] | None:
    """Give the buffers of jagged tensors without holes whose rows line up; None for any others."""
    if not all(
        is_jagged(each) and each.lengths() is None and len(each.offsets()) > 1 for each in tensors
    ):
        return None
    first, *others = map(pack, tensors)
    for other in others:
        if other.axis != first.axis or not torch.equal(
            other.lengths.to(first.lengths.device), first.lengths
        ):
            return None
    return [first.values, *(other.values for other in others)]


def rows(tensor: torch.Tensor) -> Sequence[torch.Tensor]:
    """Give the rows of a nested tensor of either layout, as views."""
    return _Rows(tensor) if is_jagged(tensor) else tensor.unbind()


class _Rows(Sequence[torch.Tensor]):
    def __init__(self, tensor: Any) -> None:
        self._values, self._axis = tensor.values(), ragged_axis(tensor)
        self._starts, self._lengths = tensor.offsets().tolist(), row_lengths(tensor).tolist()

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, row: Any) -> Any:
        length = self._lengths[row]
        return self._values.narrow(self._axis, self._starts[row], length)
