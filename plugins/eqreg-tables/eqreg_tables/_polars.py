"""Polars frames and series. They are read without Arrow, which Polars does not require."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eqreg import Comparator, ComparisonError, Node, Options
from eqreg_tables._column import Column, Lists, Rows
from eqreg_tables._comparators import hung_on, table_node

_NUMBERS = {
    "Boolean": "bool",
    **{
        f"{kind}{bits}": f"{kind.lower()}{bits}"
        for kind in ("Int", "UInt")
        for bits in (8, 16, 32, 64)
    },
    **{f"Float{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


class _Polars(Comparator):
    def attributes(self, value: object, /) -> Mapping[str, object]:
        return hung_on(value)


class Series(_Polars):
    """A series is its name and its values."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        return ("_s",)

    def unpack(self, series: pl.Series, options: Options, /) -> Column:
        return _column(series).with_meta(name=series.name or None)


class Frames(_Polars):
    """A frame is its columns."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        return ("_df",)

    def unpack(self, frame: pl.DataFrame, options: Options, /) -> Node:
        return table_node(((each.name, _column(each)) for each in frame), len(frame), {})


class LazyFrames(Comparator):
    """A query has no rows until it runs, and running it may read files or call functions."""

    covers_subclasses = True

    def unpack(self, query: pl.LazyFrame, options: Options, /) -> NoReturn:
        raise ComparisonError("a LazyFrame is a query that has not run. Compare its collect()")


def _column(series: pl.Series) -> Column:
    name = str(series.dtype)
    return PolarsColumn(series, _NUMBERS.get(name, name))


class PolarsColumn(Column):
    """A series."""

    @property
    def is_flat(self) -> bool:
        return str(self.data.dtype) in _NUMBERS or bool(self.data.dtype.is_temporal())

    @property
    def is_aware(self) -> bool:
        return getattr(self.data.dtype, "time_zone", None) is not None

    @property
    def is_list(self) -> bool:
        return self.data.dtype in (pl.List, pl.Array)

    @property
    def nbytes(self) -> int:
        return int(self.data.estimated_size())

    def nulls(self) -> NDArray[np.bool_] | None:
        return np.asarray(self.data.is_null().to_numpy()) if self.data.null_count() else None

    def to_numpy(self) -> NDArray[Any]:
        dtype = self.data.dtype
        series = self.data.to_physical() if dtype.is_temporal() else self.data  # It runs a query.
        filled = series.fill_null(strategy="zero") if series.null_count() else series
        values = np.asarray(filled.to_numpy())
        if not dtype.is_temporal():
            return values
        unit = getattr(dtype, "time_unit", "D" if dtype == pl.Date else "ns")
        return values.astype(f"{'M' if dtype in (pl.Date, pl.Datetime) else 'm'}8[{unit}]")

    def parts(self) -> Lists | dict[str, Column] | list[object]:
        series = self.data
        if series.dtype == pl.Array:
            series = series.arr.to_list()
        if series.dtype == pl.List:
            lengths = series.list.len().to_numpy().astype(np.int64)
            # By default, an empty list explodes to a null.
            filled = series if lengths.all() else series.filter(lengths > 0)
            return Lists(lengths, _column(filled.explode()))
        if series.dtype == pl.Struct:
            return {field.name: _column(field) for field in series.struct.unnest()}
        return list(series.to_list())

    def decoded(self) -> Column:
        series = self.data
        if isinstance(series.dtype, getattr(pl, "BaseExtension", ())):
            return _column(series.ext.storage()).decoded()
        is_coded = series.dtype in (pl.Categorical, pl.Enum)
        return _column(series.cast(pl.String) if is_coded else series)

    def same_text(self, other: Column, /) -> bool:
        is_text = isinstance(other, PolarsColumn) and self.data.dtype in (pl.String, pl.Binary)
        return is_text and bool(self.data.equals(other.data, check_dtypes=True))

    def take(self, rows: Rows, /) -> Column:
        return replace(self, data=self.data.gather(rows))
