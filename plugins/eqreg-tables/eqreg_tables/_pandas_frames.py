"""The comparators of pandas' frames, series, indexes and arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from eqreg import Comparator, Node, Options
from eqreg_tables._column import Column
from eqreg_tables._comparators import hung_on, present, table_node
from eqreg_tables._pandas import frequency, index_column, pandas_column


class Arrays(Comparator):
    """Extension arrays."""

    covers_subclasses = True  # Each keeps its storage in attributes of its own.

    def unpack(self, array: Any, options: Options, /) -> Column:
        return pandas_column(array)


class Indexes(Arrays):
    """An index is its names and its labels."""

    def unpack(self, index: Any, options: Options, /) -> Column:
        return index_column(index)

    def attributes(self, index: Any, /) -> Mapping[str, object]:
        # A MultiIndex notes in `sortorder` what it knows of its own labels.
        return {name: item for name, item in hung_on(index).items() if name != "sortorder"}


class _Labelled(Comparator):
    """What frames and series share: an index, which counts unless it just numbers the rows."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        caches = ("_item_cache", "_cacher", "_is_copy", "_cache")
        return ("_mgr", "_attrs", "_flags", "_name", *caches, *pd.Series._accessors)

    def attributes(self, value: Any, /) -> Mapping[str, object]:
        columns = value.columns if isinstance(value, pd.DataFrame) else None
        return hung_on(value) | present(**{"columns.freq": frequency(columns)})


class Frames(_Labelled):
    """A frame is its columns and its index."""

    def unpack(self, frame: Any, options: Options, /) -> Node:
        names = frame.columns.tolist()
        arrays = (pandas_column(series.array) for _, series in frame.items())
        columns = list(zip(names, arrays, strict=True))
        key = "index"
        while key in names:
            key = f"_{key}"
        if _has_labels(frame.index):
            columns.append((key, index_column(frame.index)))
        axis = list(frame.columns.names)
        meta = {"column_names": axis != [None] and axis, **_settings(frame)}
        return table_node(columns, len(frame), meta, {key: _row_numbers(frame)})


class Series(_Labelled):
    """A series is its name, its values and its index."""

    def unpack(self, series: Any, options: Options, /) -> Node:
        parts = {
            "values": pandas_column(series.array).with_meta(name=series.name, **_settings(series))
        }
        if _has_labels(series.index):
            parts["index"] = index_column(series.index)
        defaults = {"index": _row_numbers(series)}
        meta = {"rows": len(series)}
        return Node(parts, meta=meta, attrs=True, batch="rows", defaults=defaults, body="values")


class Missing(Comparator):
    """``pd.NA``, which is a null and so matches itself under any options.

    Where classes are not checked, it also meets the None that stands for the null of a column.
    """

    def unpack(self, value: Any, options: Options, /) -> Node:
        return Node((), meta={"missing": str(value)}, defaults={"null": NoneType}, wraps="null")


def _has_labels(index: Any) -> bool:
    """Tell an index that does more than number the rows, however it is stored."""
    is_plain = index.name is None and index.dtype == np.int64
    return not (is_plain and index.equals(pd.RangeIndex(len(index))))


def _row_numbers(value: Any) -> Callable[[], Column]:
    """Make a default index on demand. A shuffled copy of the value has these as its labels."""
    return lambda: index_column(pd.RangeIndex(len(value)))


def _settings(value: Any) -> dict[str, object]:
    return present(attrs=value.attrs, unique_labels=not value.flags.allows_duplicate_labels)
