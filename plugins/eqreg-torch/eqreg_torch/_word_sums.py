"""The two sums of a checksum, for a tensor or a shard, in torch operations.

docs/formats.md specifies them. The core has the same arithmetic for whole arrays on the host.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import torch

from eqreg_torch._axes import Axis, merged
from eqreg_torch._dtypes import signed_view, widen

Sums = tuple[int, int]

LINE = 256
"""Words in a line."""

SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
WRAP = 1 << 64

_BLOCK_LINES = 1 << 12


class Piece(NamedTuple):
    """A dense box out of a whole array.

    Attributes:
        values: What the box holds.
        start: The row-major position of its first value in the whole.
        steps: How far that position moves along each axis.
    """

    values: torch.Tensor
    start: int
    steps: tuple[int, ...]

    @classmethod
    def whole(cls, tensor: torch.Tensor) -> Piece:
        """Make a piece of a whole tensor."""
        return cls(tensor, 0, row_major_steps(tensor.shape))

    def axes(self) -> list[Axis]:
        """Give each axis's length, stride and step, last axis first. That one's step is 1."""
        values = self.values
        axes = merged(list(zip(values.shape, values.stride(), self.steps, strict=True))[::-1])
        return axes if axes and axes[0][2] == 1 else [(1, 1, 1), *axes]


def row_major_steps(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Give the strides of a contiguous array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def words_per_value(dtype: torch.dtype) -> int:
    """Count the words of a value. Floats are widened to 32 bits, and integers to 16."""
    if dtype.is_complex:
        return max(4, dtype.itemsize // 2)
    return max(2 if dtype.is_floating_point else 1, dtype.itemsize // 2)


def sum_in_blocks(piece: Piece) -> torch.Tensor:
    """Give the two sums where the piece lives, without waiting for them."""
    total = torch.zeros(2, dtype=torch.int64, device=piece.values.device)
    if piece.values.numel():
        lengths, strides, steps = zip(*piece.axes()[::-1], strict=True)
        _add_blocks(total, piece.values.detach().as_strided(lengths, strides), piece.start, steps)
    return total


def _add_blocks(total: torch.Tensor, box: torch.Tensor, start: int, steps: tuple[int, ...]) -> None:
    """Cut a box along its first axis, until its runs of consecutive positions fit a block."""
    per_line = LINE // words_per_value(box.dtype)
    lines = math.prod(box.shape[:-1]) * (box.shape[-1] // per_line + 2)
    if lines <= _BLOCK_LINES:
        total += _sum_runs(box, start, steps)
    elif len(box) == 1:
        _add_blocks(total, box[0], start, steps[1:])
    else:
        count = max(1, len(box) * _BLOCK_LINES // (lines + lines // 8))
        for first in range(0, len(box), count):
            _add_blocks(total, box[first : first + count], start + first * steps[0], steps)


def _sum_runs(box: torch.Tensor, start: int, steps: tuple[int, ...]) -> torch.Tensor:
    """Lay each run into lines of zeros at its own columns, and sum those."""
    device, size = box.device, words_per_value(box.dtype)
    starts = torch.full((), start, dtype=torch.int64, device=device)
    for length, step in zip(box.shape[:-1], steps, strict=False):
        starts = starts[..., None] + step * torch.arange(length, device=device)
    starts = starts.reshape(-1, 1) * size
    words = _words(box).reshape(len(starts), -1)
    lines = words.shape[1] // LINE + 2
    columns = starts % LINE + torch.arange(words.shape[1], device=device)
    padded = words.new_zeros(len(starts), lines * LINE).scatter_(1, columns, words)
    # A line's sum is at most 2**53, so floats give it exactly. CUDA has no integer product.
    sums = (padded.view(-1, LINE).double() @ _column_keys(device)).long()
    numbers = starts // LINE + torch.arange(lines, device=device)
    return (sums * _keys(numbers.reshape(-1), 2)).sum(0)


def _words(box: torch.Tensor) -> torch.Tensor:
    if box.dtype is torch.bool:
        values = box.view(torch.uint8) != 0
    elif box.is_floating_point() or box.is_complex():
        values = torch.view_as_real(widen(box)) if box.is_complex() else widen(box)
        values = torch.where(values.isnan(), math.nan, values + 0)  # One NaN, and one zero.
    else:
        values = signed_view(box.resolve_neg())
    values = values.to(torch.int16) if values.itemsize == 1 else values
    return values.clone(memory_format=torch.contiguous_format).view(-1).view(torch.int16)


def _keys(numbers: torch.Tensor, first: int) -> torch.Tensor:
    """Give each number a row of the outputs ``4 * number + first + lane`` of SplitMix64."""
    gamma, *factors = (constant - WRAP for constant in SPLITMIX)
    state = (4 * numbers[:, None] + torch.arange(1, 3, device=numbers.device) + first) * gamma
    for shift, factor in zip((30, 27, 31), (*factors, 1), strict=True):
        state = (state ^ (state >> shift) & (WRAP - 1 >> shift)) * factor  # Without the sign.
    return state


@cache
def _column_keys(device: torch.device) -> torch.Tensor:
    # Made on the host and copied with a wait, so that any stream may use them.
    return (_keys(torch.arange(LINE, device="cpu"), 0) >> 33).double().to(device)
