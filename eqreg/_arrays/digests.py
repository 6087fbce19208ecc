"""An array's part in a fingerprint and in a checksum. Neither depends on how it is stored.

The docs specify both, and neither may change. For a checksum, the values are cut into 16-bit
words, and the words into lines. In each of two lanes, a word is multiplied by a key of its line
and a key of its column, and all are added modulo 2**64.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
import xxhash

from eqreg import _native
from eqreg._arrays.blocks import Source, computable, spans
from eqreg._arrays.reader import Reader
from eqreg._model.foreign import Array

_STREAMS = 3
_SMALL = 1 << 12
_STORED_CANONICALLY = frozenset(map(np.dtype, ["i1", "u1", "<i2", "<i4", "<i8", "<f4", "<f8"]))
_UNUSED_STREAMS = xxhash.xxh3_128_digest(b"") * (_STREAMS - 1)


def digest_values(comparator: Reader, array: Array) -> bytes:
    """Hash an array's shape and values.

    Each part of a value has a stream of its own, so the result does not depend on block size.
    """
    source = Source(comparator, array)
    streams = [xxhash.xxh3_128() for _ in range(_STREAMS)]
    with np.errstate(all="ignore"):
        for parts in _parts(source):
            for stream, part in zip(streams, parts, strict=False):
                little_endian = part.dtype.newbyteorder("<")
                stream.update(
                    np.ascontiguousarray(part, little_endian).data.cast("B") if part.size else b""
                )
    digests = b"".join(stream.digest() for stream in streams)
    return xxhash.xxh3_128_digest(_spell_shape(source.shape) + digests)


def digest_small(array: Array) -> bytes | None:
    """Give what `digest_values` would, for a small NumPy array whose bytes need no change."""
    dtype = array.dtype
    if dtype not in _STORED_CANONICALLY or array.size > _SMALL:
        return None
    data = array.tobytes()
    if dtype.kind == "f":
        # The byte with the sign gives away every NaN and negative zero, and a few other values.
        signs = data[dtype.itemsize - 1 :: dtype.itemsize]
        if 0x7F in signs or 0xFF in signs or 0x80 in signs:
            return None
    digests = xxhash.xxh3_128_digest(data) + _UNUSED_STREAMS
    return xxhash.xxh3_128_digest(_spell_shape(array.shape) + digests)


@lru_cache(maxsize=256)
def _spell_shape(shape: tuple[int, ...]) -> bytes:
    return np.array(shape, dtype="<i8").tobytes()


def _parts(source: Source) -> Iterator[tuple[Array, ...]]:
    if source.entries is None:
        for start, index in spans(source.shape, source.block_size):
            yield _canonical(source.read(start, index))
    else:
        positions, values = source.entries
        stored = computable(values) != 0
        yield (positions[stored].astype(np.int64), *_canonical(computable(values[stored])))


def _canonical(block: Array) -> tuple[Array, ...]:
    kind = block.dtype.kind
    if kind in "iu":
        return (block,)
    if kind == "b":
        return (block.view(np.uint8) != 0,)  # True can be any byte but zero.
    if kind in "Mm":
        return (block.view(np.int64),)
    block = np.ascontiguousarray(block)
    if kind in "fc":
        reals = block.view(block.real.dtype)
        return _canonical_long(reals) if reals.itemsize > 8 else (_canonical_floats(reals),)
    if kind == "V":
        return (block.view(np.uint8),)
    lengths = np.strings.str_len(block).astype(np.int64)
    codes = block.view(np.uint32 if kind == "U" else np.uint8).reshape(len(block), -1)
    return lengths, codes[np.arange(codes.shape[1]) < lengths[:, None]]


def _canonical_floats(block: Array) -> Array:
    canonical: Array = block + 0  # Turns -0.0 into 0.0, in a copy.
    canonical[np.isnan(block)] = np.nan
    return canonical


def _canonical_long(block: Array) -> tuple[Array, ...]:
    """Split long doubles, whose bytes hold padding, into an exponent and three doubles."""
    finite = np.isfinite(block)
    rest, exponents = np.frexp(block)
    pieces = []
    for _ in range(3):
        pieces.append(rest.astype(np.float64))
        rest = np.where(finite, rest - pieces[-1], 0)
    return _canonical_floats(np.stack(pieces, axis=1)), np.where(finite, exponents, 0).astype(
        np.int32
    )


_LINE = 256
_LINES_IN_CACHE = 128
_FEW_WORDS = 16 * _LINE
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
            if _native.extension and values.dtype == "<f4" and isinstance(where, int):
                flat = np.ascontiguousarray(values)
                total += np.uint64(_native.extension.sum_floats(flat, where, _column_limbs()))
                continue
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
        bits, negative_zero = values.view(f"i{values.itemsize}"), -1 << 8 * values.itemsize - 1
        if math.isnan(values.max()) or bits.min() == negative_zero:
            values = np.where(np.isnan(values), np.nan, values + 0)
    elif dtype in _INTEGERS:
        values = values.astype(dtype, copy=False)  # One library widens what another does not.
    stored = np.dtype(np.int16) if values.itemsize == 1 else values.dtype
    return values.astype(stored.newbyteorder("<"), copy=False).view("<i2").reshape(count, -1)


def _sum_run(start: int, words: Array) -> Array:
    first, before = divmod(start * words.shape[1], _LINE)
    words = words.reshape(-1)
    if not start and words.size <= _FEW_WORDS:  # One product costs less than laying out lines.
        return _word_keys()[:, : words.size].dot(words.astype(np.int64)).view(np.uint64)
    after = -(before + words.size) % _LINE
    if before or after:
        words = np.concatenate([np.zeros(before, "i2"), words, np.zeros(after, "i2")])
    lines, column_keys = words.reshape(-1, _LINE).astype("<i2", copy=False), _COLUMN_KEYS
    # A widened bfloat16 has a low word of zero, so half of the work can be spared.
    pairs = lines.view("<i4")
    if not (lines[0, 0] or int(np.bitwise_or.reduce(pairs, axis=None)) & 0xFFFF):
        lines, column_keys = pairs, _COLUMN_KEYS[:, 1::2] / (1 << 16)
    sums = np.empty((2, len(lines)))
    # A line's sum is at most 2**53, so floats give it exactly, and much faster than integers.
    # They go through one small buffer, since fresh memory costs more than the arithmetic.
    buffer = np.empty((min(len(lines), _LINES_IN_CACHE), lines.shape[1]))
    for top in range(0, len(lines), _LINES_IN_CACHE):
        some = buffer[: len(lines) - top]
        some[...] = lines[top : top + _LINES_IN_CACHE]
        np.dot(some, column_keys[0], out=sums[0, top : top + _LINES_IN_CACHE])
        np.dot(some, column_keys[1], out=sums[1, top : top + _LINES_IN_CACHE])
    end = first + len(lines)
    is_early = end <= _EARLY_LINE_KEYS.shape[1]
    keys = _EARLY_LINE_KEYS[:, first:end] if is_early else _keys(np.arange(first, end), 2)
    return _sum_lines(keys, sums)


@cache
def _column_limbs() -> bytes:
    """Write each column's key in base 256, with digits from -128 to 127."""
    raised = _COLUMN_KEYS.astype(np.int64)[:, None] + 0x80808080
    return bytes(((raised >> np.arange(0, 32, 8)[:, None] & 255) - 128).astype(np.int16))


@cache
def _word_keys() -> Array:
    """Give each lane the product of both keys, for each of the first words."""
    lines = _EARLY_LINE_KEYS.view(np.int64)[:, : _FEW_WORDS // _LINE, None]
    return (lines * _COLUMN_KEYS.astype(np.int64)[:, None]).reshape(2, -1)


def _sum_apart(positions: Array, words: Array) -> Array:
    per_line = _LINE // words.shape[1]
    lines, columns = divmod(positions.astype(np.int64), per_line)
    keys = _COLUMN_KEYS.reshape(2, per_line, -1)[:, columns]
    return _sum_lines(_keys(lines, 2), (keys * words).sum(2))


def _sum_lines(keys: Array, sums: Array) -> Array:
    return (sums.astype(np.int64).view(np.uint64) * keys).sum(1)


def _keys(numbers: Array, first: int) -> Array:
    """Give each lane a row of the outputs ``4 * number + first + lane`` of SplitMix64."""
    state = 4 * numbers.astype(np.uint64) + np.array([[first + 1], [first + 2]], np.uint64)
    state *= 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> shift)) * factor
    return state ^ (state >> 31)


_COLUMN_KEYS = (_keys(np.arange(_LINE), 0).view(np.int64) >> 33).astype(np.float64)
_EARLY_LINE_KEYS = _keys(np.arange(2048), 2)
