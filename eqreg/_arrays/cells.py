"""Opens an array into rows and Python values, for when it meets something that is no array."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timezone

import numpy as np

from eqreg._arrays.blocks import Source, spans
from eqreg._model.comparator import Node
from eqreg._model.foreign import Array, Scalar
from eqreg._model.options import Options

_NARROW = ("float16", "float32", "complex64")


def item_of(source: Source) -> tuple[Scalar, str] | None:
    """Give the Python value and the dtype of a 0-d array; None for any other."""
    if source.shape or _has_gaps(source):
        return None
    block = source.read(0, ())
    item = block[0].item()
    # NumPy gives a time that Python's classes cannot hold as a bare number, and NaT as None.
    lossy = block.dtype.kind in "Mm" and (item is None or isinstance(item, int))
    return None if lossy else (item, source.dtype)


def rows_of(source: Source, options: Options) -> Node | None:
    """Give an array as a node of its rows, or a 0-d one as a node of its one item.

    Give None for a masked array, whose hidden values have no form in which they could be compared.
    """
    traits = source.comparator.column(source.array)
    if traits is not None:
        return Node(_Cells(source, traits), meta=source.meta, rows=True)
    if _has_gaps(source):
        return None
    if not source.shape:
        item = item_of(source)
        return Node({(): item[0] if item else source.read(0, ())[0]}, meta=source.meta)
    # Python's numbers compare faster, but would lose a tolerance that is picked by dtype.
    as_python = options.check_types or None not in (options.rtol, options.atol)
    return Node(_Rows(source, as_python=as_python), meta=source.meta, rows=True)


def _has_gaps(source: Source) -> bool:
    flags = source.comparator.missing(source.array)
    return flags is not None and bool(flags.any())


class _Rows(Sequence[Array]):
    """Rows on demand."""

    def __init__(self, source: Source, *, as_python: bool) -> None:
        self._source = source
        self._as_python = as_python and len(source.shape) == 1

    def __len__(self) -> int:
        return self._source.shape[0]

    def __getitem__(self, index: Array) -> Array:
        return self._source.indexable[range(len(self))[index]]

    def __iter__(self) -> Iterator[Array]:
        if not self._as_python:
            yield from super().__iter__()
            return
        for block in self._source.blocks():
            yield from block if block.dtype.kind in "Mm" else block.tolist()


class _Cells(Sequence[object]):
    """The values of a table's column, in the form that fingerprints specify."""

    def __init__(self, source: Source, traits: Collection[str]) -> None:
        self._source, self._traits = source, traits
        self._nulls = source.comparator.missing(source.array)

    def __len__(self) -> int:
        return self._source.shape[0]

    def __getitem__(self, index: Array) -> Array:
        row = range(len(self))[index]
        return self._read(row, self._source.part(row, (slice(row, row + 1),)))[0]

    def __iter__(self) -> Iterator[object]:
        for start, index in spans(self._source.shape, self._source.block_size):
            yield from self._read(start, self._source.part(start, index))

    def _read(self, start: int, block: Array) -> list[object]:
        if block.dtype.kind in "Mm":
            cells = _times(block, is_utc="utc" in self._traits)
        else:  # As a Python float, a float32 would get the default tolerance of a float64.
            cells = list(block) if block.dtype.name in _NARROW else block.tolist()
        if "labels" in self._traits:  # The members of a set are exact.
            cells = [x if isinstance(x, (str, datetime)) else frozenset([x]) for x in cells]
        if self._nulls is not None:
            for row in np.flatnonzero(self._nulls[start : start + len(cells)]).tolist():
                cells[row] = None
        return cells


def _times(block: Array, *, is_utc: bool) -> list[object]:
    """Give times as Python's classes, or as text where those would lose something."""
    is_fine = np.datetime_data(block.dtype)[0] == "ns"
    rounded = block.astype(f"{block.dtype.kind}8[us]") if is_fine else block

    def cell(row: int, time: Scalar, is_exact: bool) -> object:
        if time is None:  # NaT is no null, and follows equal_nan.
            return math.nan
        if isinstance(time, int) or not is_exact:
            return f"{block[row]}{'Z' * is_utc}"
        return time.replace(tzinfo=timezone.utc) if is_utc else time

    return list(map(cell, range(len(block)), rounded.tolist(), (rounded == block).tolist()))
