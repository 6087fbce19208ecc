"""Writes the values of an array of any library, a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from eqreg._arrays.blocks import Shape, Source, computable, spans
from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.foreign import Array
from eqreg._snapshots.archive import ArchiveWriter
from eqreg._snapshots.entry import Entry

_X87_BYTES = 10
_IS_X87 = np.finfo(np.longdouble).nmant == 63


def write_array(archive: ArchiveWriter, comparator: ArrayComparator, array: Array) -> Entry:
    """Add the members that hold an array, and name them. A sparse one stays sparse."""
    source = Source(comparator, array)
    shape = tuple(map(int, source.shape))
    if source.entries is not None:
        positions, values = source.entries
        return {
            "shape": shape,
            "positions": _write(archive, positions.shape, [positions.astype("<i8", copy=False)]),
            "array": _write(archive, values.shape, [values]),
        }
    whole = [(0, ())] if 0 in shape else spans(shape, source.block_size)  # It has a dtype, too.
    return {"array": _write(archive, shape, (source.part(*span) for span in whole))}


def _write(archive: ArchiveWriter, shape: Shape, blocks: Iterable[Array]) -> str:
    storable = map(_storable, blocks)
    first = next(storable)
    # A later block of wider strings must fail here, and not be cut short.
    rest = (block.astype(first.dtype, casting="safe", copy=False) for block in storable)
    data = (block.tobytes() for block in chain([first], rest))
    return archive.add_array(first.dtype.str, shape, data)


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
