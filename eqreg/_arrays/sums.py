"""The two sums in an array's checksum. docs/checksums.md specifies them, and they must not change.

The values are cut into 16-bit words, and the words into lines. In each of two lanes, a word is
multiplied by a key of its line and a key of its column, and all are added modulo 2**64.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from eqreg._arrays.blocks import Source, computable, spans
from eqreg._arrays.digest import digest_values
from eqreg._model.foreign import Array

_LINE = 256
_LINES_IN_CACHE = 1024
_INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


def word_sums(source: Source) -> tuple[int, int]:
    """Sum an array on the host. Text, times and long doubles, which no one shards, are hashed."""
    total = np.zeros(2, np.uint64)
    dtype = source.dtype
    with np.errstate(all="ignore"):
        for where, values in _blocks(source):
            if values.dtype.kind not in "biufc" or values.real.itemsize > 8:
                digest = digest_values(source.comparator, source.array)
                return divmod(int.from_bytes(digest, "big"), 1 << 64)
            words = _words(values, dtype)
            total += _sum_run(where, words) if isinstance(where, int) else _sum_apart(where, words)
    return int(total[0]), int(total[1])


def _blocks(source: Source) -> Iterator[tuple[int | Array, Array]]:
    """Give flat values, with the position of the first or, if they are sparse, that of each."""
    size = source.block_size
    if source.entries is None:
        for start, index in spans(source.shape, size):
            yield start, source.read(start, index)
    else:
        positions, values = source.entries
        for start in range(0, len(positions), size):
            yield positions[start : start + size], computable(values[start : start + size])


def _words(values: Array, dtype: str) -> Array:
    """Give a row of signed words for each value, the same for all values that are equal."""
    count, values = len(values), np.ascontiguousarray(values)
    if values.dtype.kind == "b":
        values = values.view(np.uint8) != 0  # True can be any byte but zero.
    elif values.dtype.kind in "fc":
        values = values.view(values.real.dtype)
        # Looking is cheaper than copying. As a signed integer, -0.0 is the least of all.
        bits = values.view(f"i{values.itemsize}")
        if np.isnan(values.max()) or bits.min() == np.iinfo(bits.dtype).min:
            values = np.where(np.isnan(values), np.nan, values + 0)
    elif dtype in _INTEGERS:
        values = values.astype(dtype, copy=False)  # One library widens what another does not.
    stored = np.dtype(np.int16) if values.itemsize == 1 else values.dtype
    return values.astype(stored.newbyteorder("<"), copy=False).view("<i2").reshape(count, -1)


def _sum_run(start: int, words: Array) -> Array:
    first, before = divmod(start * words.shape[1], _LINE)
    after = -(before + words.size) % _LINE
    if before or after:
        words = np.concatenate([np.zeros(before, "i2"), words.reshape(-1), np.zeros(after, "i2")])
    lines, column_keys = words.reshape(-1, _LINE).astype("<i2", copy=False), _COLUMN_KEYS
    # A widened bfloat16 has a low word of zero, so half of the work can be spared.
    if not int(np.bitwise_or.reduce(lines.view("<i4"), axis=None)) & 0xFFFF:
        lines, column_keys = lines.view("<i4"), _COLUMN_KEYS[:, 1::2] / (1 << 16)
    sums = np.empty((2, len(lines)))
    for top in range(0, len(lines), _LINES_IN_CACHE):
        # A line's sum is at most 2**53, so floats give it exactly, and much faster than integers.
        some = lines[top : top + _LINES_IN_CACHE].astype(np.float64)
        for keys, lane in zip(column_keys, sums, strict=True):
            np.dot(some, keys, out=lane[top : top + _LINES_IN_CACHE])
    return _sum_lines(np.arange(first, first + len(lines)), sums)


def _sum_apart(positions: Array, words: Array) -> Array:
    per_line = _LINE // words.shape[1]
    lines, columns = divmod(positions.astype(np.int64), per_line)
    keys = _COLUMN_KEYS.reshape(2, per_line, -1)[:, columns]
    return _sum_lines(lines, (keys * words).sum(2))


def _sum_lines(lines: Array, sums: Array) -> Array:
    return (sums.astype(np.int64).view(np.uint64) * _keys(lines, 2)).sum(1)


def _keys(numbers: Array, first: int) -> Array:
    """Give each lane a row of the outputs ``4 * number + first + lane`` of SplitMix64."""
    state = 4 * numbers.astype(np.uint64) + np.array([[first + 1], [first + 2]], np.uint64)
    state *= 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> shift)) * factor
    return state ^ (state >> 31)


_COLUMN_KEYS = (_keys(np.arange(_LINE), 0).view(np.int64) >> 33).astype(np.float64)
