"""The comparators of pandas' frames, series, indexes and arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from eqreg import Comparator, Node, Options
from eqreg_tables._column import Column, Rows
from eqreg_tables._comparators import present, table_node
from eqreg_tables._pandas import index_column, pandas_column

_ROW_NUMBERS = "<row numbers>"
"""Names a default index whose rows were gathered. It is left out, as a default index is."""


class Arrays(Comparator):
    """Extension arrays."""

    covers_subclasses = True  # Each keeps its storage in attributes of its own.

    def unpack(self, array: Any, options: Options, /) -> Column:
        return pandas_column(array)

    def take(self, array: Any, rows: Rows, /) -> object:
        return array.take(rows)


class Indexes(Arrays):
    """An index is its names and its labels."""

    def unpack(self, index: Any, options: Options, /) -> Column:
        return index_column(index)


class _Labelled(Comparator):
    """What frames and series share: an index, which counts unless it just numbers the rows."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        caches = ("_item_cache", "_cacher", "_is_copy", "_cache")
        return ("_mgr", "_attrs", "_flags", "_name", *caches, *pd.Series._accessors)

    def unpack(self, value: Any, options: Options, /) -> object:
        return self._open(value, _labels(value.index))

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        left, right = _labels(a.index), _labels(b.index)
        if left is not None or right is not None:
            # A shuffled or filtered frame is labelled with the row numbers of its source.
            left, right = (index_column(_unmarked(each.index)) for each in (a, b))
        return self._open(a, left), self._open(b, right)

    def take(self, value: Any, rows: Rows, /) -> object:
        gathered = value.take(rows)
        if _labels(value.index) is None:
            gathered.index = gathered.index.rename(_ROW_NUMBERS)
        return gathered

    def _open(self, value: Any, labels: Column | None) -> object:
        raise NotImplementedError


class Frames(_Labelled):
    """A frame is its columns and its index."""

    def _open(self, frame: Any, labels: Column | None) -> Node:
        names = frame.columns.tolist()
        arrays = (pandas_column(series.array) for _, series in frame.items())
        columns = list(zip(names, arrays, strict=True))
        if labels is not None:
            key = "index"
            while key in names:
                key = f"_{key}"
            columns.append((key, labels))
        axis = list(frame.columns.names)
        meta = {"column_names": axis != [None] and axis, **_settings(frame)}
        return table_node(columns, len(frame), meta)


class Series(_Labelled):
    """A series is its name, its values and its index."""

    def _open(self, series: Any, labels: Column | None) -> object:
        values = pandas_column(series.array).with_meta(name=series.name, **_settings(series))
        if labels is None:
            return values
        return Node({"values": values, "index": labels}, meta={"rows": len(series)}, attrs=True)


class Missing(Comparator):
    """``pd.NA``, which is a null and so matches itself under any options."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        return Node((), meta={"missing": str(value)})


def _labels(index: Any) -> Column | None:
    """Give None for an index that just numbers the rows, however it is stored."""
    if index.name is _ROW_NUMBERS:
        return None
    if index.name is None and index.dtype == np.int64 and index.equals(pd.RangeIndex(len(index))):
        return None
    return index_column(index)


def _unmarked(index: Any) -> Any:
    return index.rename(None) if index.name is _ROW_NUMBERS else index


def _settings(value: Any) -> dict[str, object]:
    return present(attrs=value.attrs, unique_labels=not value.flags.allows_duplicate_labels)
