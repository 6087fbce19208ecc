"""Opens a plain array into rows and items, for when it meets something that is not one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eqreg._comparators.arrays.blocks import Source
from eqreg._comparators.arrays.comparator import ArrayComparator
from eqreg._model.comparator import Node
from eqreg._model.options import Options


def array_item(comparator: ArrayComparator, array: Any) -> tuple[Any, str] | None:
    """Give the Python value and the dtype of a 0-d array; None for any other."""
    source = Source(comparator, array)
    if source.shape:
        return None
    block = source.read(0, ())
    item = block[0].item()
    # NumPy gives a time that Python's classes cannot hold as a bare number, and NaT as None.
    lossy = block.dtype.kind in "Mm" and (item is None or isinstance(item, int))
    return None if lossy else (item, source.dtype)


def array_rows(comparator: ArrayComparator, array: Any, options: Options) -> Node:
    """Give an array as a node of its rows, or a 0-d one as a node of its one item."""
    source = Source(comparator, array)
    if not source.shape:
        return Node({(): source.read(0, ())[0].item()}, meta=source.meta)
    return Node(_Rows(source, as_python=options.check_types), meta=source.meta, rows=True)


class _Rows(Sequence[Any]):
    """Rows on demand. To meet an object array under `check_types`, items are Python values."""

    def __init__(self, source: Source, *, as_python: bool) -> None:
        self._array = source.indexable
        self._length = source.shape[0]
        self._as_python = as_python and isinstance(self._array, np.ndarray)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        row = self._array[range(self._length)[index]]
        return row.item() if self._as_python and not row.ndim else row
