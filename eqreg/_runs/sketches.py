"""A sketch: 64 randomly signed sums of an array, from which two arrays' distance is estimated.

docs/formats.md specifies it, and it must not change. Each value gets a sign by its position, the
signed values are folded into about 4,000 buckets, and each sum adds all buckets with signs of its
own. That is linear, so the sketches of shards add up, and those of two arrays subtract.

Drawing a fresh sign for each value would cost as much as training does. So signs are read from one
table, at another offset for each block, lest a gap that repeats from block to block cancel out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import shake_128
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg._views.view import View

SUMS = 64
LEAST_REL_L2 = 1e-6
"""Below this, an estimate may be the rounding of float32 on another device or in another layout."""

# Primes, so that a column of a matrix is spread over all buckets. The second is for arrays
# whose rows might be a multiple of the first.
_WIDTH, _OTHER_WIDTH = 4093, 4091
_ROWS = 16  # A block has so many rows of buckets.
_READ_AT_ONCE = 1 << 21
_GOLDEN = 0x9E3779B97F4A7C15
_FILLS = -1e4, -65504.0, -1e9  # As in masked logits. Whatever is below the last is one too.
_SAFE_SQUARES = 1e-24, 1e30  # Outside this range, float32 may lose a sum of squares.


class Sketcher:
    """Sums the boxes of one array, each where it lives."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._shape = tuple(shape)
        self._width = _WIDTH if math.prod(shape) % _WIDTH else _OTHER_WIDTH
        self._block = _ROWS * self._width
        self._buckets = np.zeros(min(self._width, 2 * math.prod(shape)))  # Twice, if it is complex.
        self._squares = self._least = 0.0

    def add(self, box: View, corner: Sequence[int]) -> None:
        """Take in the values that lie from the index `corner` on."""
        source = box.array
        assert source is not None
        backend = source.comparator.backend_of(source.array)
        runs, is_complex = self._runs(source.shape, corner), "complex" in source.dtype
        if backend and backend.namespace and not is_complex:
            flat, size = source.array.reshape(-1), _READ_AT_ONCE
            blocks = (backend.widen(flat[n : n + size]) for n in range(0, flat.shape[0], size))
            self._add_on_device(backend.namespace, _placed(blocks, *runs))
            return
        with np.errstate(all="ignore"):
            for start, values in _placed(_host_blocks(box), *runs):
                if is_complex:
                    self._add_on_host(2 * start, values.copy().view(values.real.dtype))
                else:
                    self._add_on_host(start, values)

    def result(self) -> tuple[float, NDArray[np.float64]]:
        """Give the sum of squares, and the signed sums."""
        with np.errstate(all="ignore"):
            return self._squares, self._buckets @ _mixing()[: len(self._buckets)]

    @property
    def has_fill(self) -> bool:
        """Whether the lowest value stands for minus infinity, and so drowns the others."""
        least = self._least
        return least < _FILLS[-1] or any(math.isclose(least, x, rel_tol=0.01) for x in _FILLS)

    def _runs(self, box: Sequence[int], corner: Sequence[int]) -> tuple[Iterator[int], int]:
        """Cut a box into runs of consecutive positions: where each starts, and their length."""
        shape = self._shape
        axis = max((n for n in range(len(shape)) if box[n] != shape[n]), default=0)
        strides = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
        origin = sum(map(math.prod, zip(corner, strides, strict=True)))
        offsets = product(*(range(0, box[n] * strides[n], strides[n]) for n in range(axis)))
        return (origin + sum(each) for each in offsets), math.prod(box[axis:])

    def _parts(self, start: int, size: int) -> Iterator[tuple[slice, slice]]:
        """Cut a run at the ends of blocks. Give each part's place in it, and that of its signs."""
        done = 0
        while done < size:
            block, within = divmod(start + done, self._block)
            count = min(size - done, self._block - within)
            offset = ((block + 1) * _GOLDEN % 2**64 >> 32) % self._block + within
            yield slice(done, done + count), slice(offset, offset + count)
            done += count

    def _add_on_host(self, start: int, values: NDArray[Any]) -> None:
        """Go a block at a time, so that each pass but the first finds it in the cache."""
        width, buckets, table = self._width, self._buckets, _signs_on(np, "cpu")
        for place, offsets in self._parts(start, len(values)):
            part = values[place]
            part = part if part.dtype.char in "fd" else part.astype(np.float64)
            self._squares += (squares := _squares(part))
            if squares > _FILLS[0] ** 2 / 2:  # With less, it cannot hold a fill.
                self._least = min(self._least, float(part.min()))
            signs, first = table[offsets], (start + place.start) % width
            head = min(-first % width, len(part))
            tail = (len(part) - head) % width
            end = len(part) - tail
            if head:
                buckets[first : first + head] += part[:head] * signs[:head]
            if head < end:
                rows = (each[head:end].reshape(-1, width) for each in (part, signs))
                buckets += np.einsum("ij,ij->j", *rows)
            if tail:
                buckets[:tail] += part[end:] * signs[end:]

    def _add_on_device(self, xp: Any, runs: Iterator[tuple[int, Any]]) -> None:
        """Lay each run into rows of zeros at its own buckets, and wait only once, at the end."""
        width = self._width
        totals: tuple[Any, ...] = ()  # The buckets, the sum of squares and the lowest value.
        for start, run in runs:
            wide = xp.asarray(run, dtype=xp.float64)
            before, size, table = start % width, wide.shape[0], _signs_on(xp, wide.device)
            rows = xp.zeros(
                -(-(before + size) // width) * width, dtype=xp.float64, device=wide.device
            )
            for place, offsets in self._parts(start, size):
                xp.multiply(wide[place], table[offsets], out=rows[before:][place])
            found = rows.reshape(-1, width).sum(0), wide @ wide, wide.min()
            if totals:
                found = totals[0] + found[0], totals[1] + found[1], xp.minimum(totals[2], found[2])
            totals = found
        if totals:
            self._buckets += totals[0].tolist()[: len(self._buckets)]
            self._squares += float(totals[1])
            self._least = min(self._least, float(totals[2]))


def _host_blocks(box: View) -> Iterator[NDArray[Any]]:
    """Read many rows at once where that can be done, since each cut splits a block of signs."""
    source = box.array
    assert source is not None
    rows = _READ_AT_ONCE // (math.prod(source.shape[1:]) or 1)
    if not (rows and source.entries is None and (source.in_memory or source.comparator.sliceable)):
        return source.blocks()
    starts = range(0, source.shape[0], rows)
    return (source.box((slice(start, start + rows),)).reshape(-1) for start in starts)


def _placed(blocks: Iterator[Any], starts: Iterator[int], length: int) -> Iterator[tuple[int, Any]]:
    """Cut the consecutive blocks of a box at the ends of its runs, and say where each part lies."""
    position = left = 0
    for block in blocks:
        done = 0
        while done < block.shape[0]:
            if not left:
                position, left = next(starts), length
            count = min(left, block.shape[0] - done)
            yield position, block[done : done + count]
            position, left, done = position + count, left - count, done + count


def _squares(values: NDArray[Any]) -> float:
    total = float(values @ values)
    if not _SAFE_SQUARES[0] < total < _SAFE_SQUARES[1] and values.any():
        wide = values.astype(np.float64)
        return float(wide @ wide)
    return total


def distance(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Estimate the L2 distance of two arrays from their sums."""
    with np.errstate(all="ignore"):
        return math.hypot(*(a - b)) / math.sqrt(SUMS)


def _random_signs(seed: bytes, count: int) -> NDArray[np.float32]:
    """Draw signs from a hash, since no library promises that its generator will stay the same."""
    bits = np.unpackbits(np.frombuffer(shake_128(seed).digest(count // 8), np.uint8))
    return 1 - 2 * bits.astype(np.float32)


@cache
def _signs_on(xp: Any, device: object) -> Any:
    return xp.asarray(_random_signs(b"eqreg sketch 1 values", 2 * _ROWS * _WIDTH), device=device)


@cache
def _mixing() -> NDArray[np.float64]:
    signs = _random_signs(b"eqreg sketch 1 buckets", _WIDTH * SUMS)
    return signs.reshape(_WIDTH, SUMS).astype(np.float64)
