"""Turns an array's values into bytes that do not depend on how they are stored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from eqreg._arrays.blocks import Source, computable, spans
from eqreg._arrays.comparator import ArrayComparator

_STREAMS = 3


def digest_values(comparator: ArrayComparator, array: Any) -> bytes:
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
    shape = np.array(source.shape, dtype="<i8").tobytes()
    return xxhash.xxh3_128_digest(shape + b"".join(stream.digest() for stream in streams))


def _parts(source: Source) -> Iterator[tuple[NDArray[Any], ...]]:
    if source.entries is None:
        for start, index in spans(source.shape, source.block_size):
            yield _canonical(source.read(start, index))
    else:
        positions, values = source.entries
        stored = computable(values) != 0
        yield (positions[stored].astype(np.int64), *_canonical(computable(values[stored])))


def _canonical(block: NDArray[Any]) -> tuple[NDArray[Any], ...]:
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


def _canonical_floats(block: NDArray[Any]) -> NDArray[Any]:
    canonical: NDArray[Any] = block + 0  # Turns -0.0 into 0.0, in a copy.
    canonical[np.isnan(block)] = np.nan
    return canonical


def _canonical_long(block: NDArray[Any]) -> tuple[NDArray[Any], ...]:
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
