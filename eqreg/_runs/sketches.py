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
_BLOCK = 16 * _WIDTH
_DEVICE_RUN = 16 * _BLOCK
_GOLDEN = 0x9E3779B97F4A7C15
_SAFE_SQUARES = 1e-24, 1e30  # Outside this range, float32 may lose a sum of squares.


class Sketcher:
    """Sums the boxes of one array, each where it lives."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._shape = tuple(shape)
        self._width = _WIDTH if math.prod(shape) % _WIDTH else _OTHER_WIDTH
        self._buckets: Any = None
        self._squares: Any = 0.0
        self._end = 0

    def add(self, box: View, corner: Sequence[int]) -> None:
        """Take in the values that lie from the index `corner` on."""
        source = box.array
        assert source is not None
        backend = source.comparator.backend_of(source.array)
        xp = backend.namespace if backend and "complex" not in source.dtype else None
        if backend and xp:
            flat = source.array.reshape(-1)
            starts = range(0, flat.shape[0], _DEVICE_RUN)
            blocks = (backend.widen(flat[start : start + _DEVICE_RUN]) for start in starts)
        else:
            blocks = (
                block[start : start + _BLOCK]  # What is made of so few stays in the cache.
                for block in source.blocks()
                for start in range(0, len(block), _BLOCK)
            )
        with np.errstate(all="ignore"):
            for start, values in _placed(blocks, *self._runs(source.shape, corner)):
                if "complex" in source.dtype:
                    self._add_run(np, 2 * start, values.copy().view(values.real.dtype))
                else:
                    self._add_run(xp or np, start, values)

    def result(self) -> tuple[float, NDArray[np.float64]]:
        """Give the sum of squares, and the signed sums."""
        if self._buckets is None:
            return 0.0, np.zeros(SUMS)
        is_here = isinstance(self._buckets, np.ndarray)
        buckets = self._buckets if is_here else np.array(self._buckets.tolist())
        used = min(self._end, self._width)  # A small array leaves most buckets empty.
        with np.errstate(all="ignore"):
            return float(self._squares), buckets[:used] @ _mixing()[:used]

    def _runs(self, box: Sequence[int], corner: Sequence[int]) -> tuple[Iterator[int], int]:
        """Cut a box into runs of consecutive positions: where each starts, and their length."""
        shape = self._shape
        axis = max((n for n in range(len(shape)) if box[n] != shape[n]), default=0)
        strides = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
        origin = sum(map(math.prod, zip(corner, strides, strict=True)))
        offsets = product(*(range(0, box[n] * strides[n], strides[n]) for n in range(axis)))
        return (origin + sum(each) for each in offsets), math.prod(box[axis:])

    def _add_run(self, xp: Any, start: int, values: Any) -> None:
        if values.dtype not in (xp.float32, xp.float64):
            values = xp.asarray(values, dtype=xp.float64)
        size, width, device = values.shape[0], self._width, values.device
        before = start % width
        self._end = max(self._end, start + size)
        rows = xp.empty(-(-(before + size) // width) * width, dtype=values.dtype, device=device)
        rows[:before] = 0
        rows[before + size :] = 0
        signed, table, done = rows[before:], _signs_on(xp, device), 0
        while done < size:
            block, within = divmod(start + done, _BLOCK)
            count = min(size - done, _BLOCK - within)
            offset = ((block + 1) * _GOLDEN % 2**64 >> 32) % _BLOCK + within
            part = values[done : done + count]
            xp.multiply(part, table[offset : offset + count], out=signed[done : done + count])
            if xp is np:
                self._squares += _squares(part)
            done += count
        if xp is not np:  # To check a sum in float32 would wait for the device.
            wide = xp.asarray(values, dtype=xp.float64)
            self._squares = self._squares + wide @ wide
        folded = xp.asarray(rows.reshape(-1, width).sum(0), dtype=xp.float64)
        self._buckets = folded if self._buckets is None else self._buckets + folded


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
    return xp.asarray(_random_signs(b"eqreg sketch 1 values", 2 * _BLOCK), device=device)


@cache
def _mixing() -> NDArray[np.float64]:
    signs = _random_signs(b"eqreg sketch 1 buckets", _WIDTH * SUMS)
    return signs.reshape(_WIDTH, SUMS).astype(np.float64)
