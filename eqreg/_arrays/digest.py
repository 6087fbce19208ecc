"""Turns an array's values into bytes that do not depend on how they are stored."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import xxhash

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
