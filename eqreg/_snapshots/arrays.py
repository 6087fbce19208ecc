"""Writes the values of an array of any library, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from eqreg._arrays.blocks import Shape, Source, computable, spans
from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.foreign import Array
from eqreg._snapshots.archive import ArchiveWriter
from eqreg._snapshots.forms import Form
from eqreg._snapshots.tables import is_float

_SMALL = 1 << 21
_X87_BYTES = 10
_IS_X87 = np.finfo(np.longdouble).nmant == 63


def write_array(
    archive: ArchiveWriter, form: Form, comparator: ArrayComparator, array: Array
) -> bytes | None:
    """Add a large or a sparse array to the archive, or give the bytes of a small one to pool."""
    source = Source(comparator, array)
    shape = form["shape"] = tuple(map(int, source.shape))
    if source.entries is not None:
        positions, values = source.entries
        positions = positions.astype("<i8", copy=False)
        form["positions"] = _write(archive, positions.shape, *_as_bytes([positions]))
        form["array"] = _write(archive, values.shape, *_as_bytes([values]))
        return None
    whole = [(0, ())] if 0 in shape else spans(shape, source.block_size)  # It has a dtype, too.
    dtype, data = _as_bytes(source.part(*span) for span in whole)
    if math.prod(shape) * dtype.itemsize <= _SMALL:
        form["dtype"] = dtype.str
        return b"".join(data)
    form["array"] = _write(archive, shape, dtype, data)
    return None


def _write(archive: ArchiveWriter, shape: Shape, dtype: Array, data: Iterable[bytes]) -> str:
    size = math.prod(shape) * dtype.itemsize
    return archive.add_array(dtype.str, shape, data, size, is_float(dtype.str))


def _as_bytes(blocks: Iterable[Array]) -> tuple[Array, Iterator[bytes]]:
    storable = map(_storable, blocks)
    first = next(storable)
    # A later block of wider strings must fail here, and not be cut short.
    rest = (block.astype(first.dtype, casting="safe", copy=False) for block in storable)
    return first.dtype, (block.tobytes() for block in chain([first], rest))


def _storable(block: Array) -> Array:
    """Widen a dtype that npy has no name for, and clear the padding of long doubles."""
    dtype = block.dtype
    if dtype.isbuiltin == 2 or dtype.hasobject or dtype.names is not None:
        return computable(block)
    if dtype.char in "gG" and _IS_X87:
        block = np.array(block, dtype.newbyteorder("="), order="C").reshape(-1)
        block.view(np.uint8).reshape(-1, np.longdouble().itemsize)[:, _X87_BYTES:] = 0
    return block


def key_of_flags(flags: Array, meta: Mapping[object, object]) -> int | None:
    """Find which entry of an array's metadata holds the flags of its missing values, if any."""
    found = (
        n for n, x in enumerate(meta.values()) if type(x) is np.ndarray and np.array_equal(x, flags)
    )
    return next(found, None)
