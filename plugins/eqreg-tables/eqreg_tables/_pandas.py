"""Reads pandas' arrays and indexes. Only those that Arrow backs need Arrow."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eqreg_tables._column import Column, Lists

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_WITHOUT_NULLS = (np.ndarray, pd.MultiIndex, pd.arrays.SparseArray)


def pandas_column(array: Any) -> Column:
    """Wrap an extension array, a NumPy array or a ``MultiIndex``."""
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        from eqreg_tables._arrow import arrow_column

        column = arrow_column(array.__arrow_array__())
        is_text = isinstance(array.dtype, pd.StringDtype)
        return replace(column, dtype=str(array.dtype) if is_text else f"pyarrow.{column.dtype}")
    array = array[:]  # pandas caches what it computes, and its caches would show in a pickle.
    is_wrapper = type(array) is pd.arrays.NumpyExtensionArray or isinstance(array.dtype, np.dtype)
    if is_wrapper and not isinstance(array, pd.MultiIndex):
        array = np.asarray(array)
    return PandasColumn(array, _dtype_name(array))


def index_column(index: Any) -> Column:
    """Wrap the labels of an index, with its names."""
    column = replace(_values(index), exact=True, freq=frequency(index))
    return column.with_meta(names=list(index.names))


def frequency(index: Any) -> str | None:
    """Spell out the step of an index of times. That of periods is in their dtype."""
    step = index.freq if isinstance(index, (pd.DatetimeIndex, pd.TimedeltaIndex)) else None
    if step is None:
        return None
    # The name of a step leaves out a business calendar.
    calendar = (getattr(step, name, None) for name in ("weekmask", "holidays", "start", "end"))
    return " ".join(map(str, [step.freqstr, *filter(None, calendar)]))


def _dtype_name(array: Any) -> str:
    if isinstance(array, pd.MultiIndex):
        return f"levels<{', '.join(_values(level).dtype for level in array.levels)}>"
    if isinstance(array, _MASKED):
        return f"nullable.{array._data.dtype}"
    if isinstance(array, pd.arrays.SparseArray):
        return f"sparse.{array.dtype.subtype}"
    if isinstance(array, pd.Categorical):
        labels = list(map(repr, array.categories.tolist()))
        listed = " < ".join(labels) if array.ordered else ", ".join(sorted(labels))
        return f"{'ordered ' * array.ordered}category[{listed}] of {array.categories.dtype}"
    return str(array.dtype.name if isinstance(array, np.ndarray) else array.dtype)


def _values(index: Any) -> Column:
    return pandas_column(index if isinstance(index, pd.MultiIndex) else index.array)


class PandasColumn(Column):
    """What `pandas_column` takes, unless Arrow backs it."""

    @property
    def is_flat(self) -> bool:
        dtype = self.data.dtype
        plain = dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype
        if isinstance(plain, np.dtype):
            return plain.kind in "biufcMm"
        return isinstance(self.data, _MASKED) or self.is_aware

    @property
    def is_aware(self) -> bool:
        return isinstance(self.data.dtype, pd.DatetimeTZDtype)

    @property
    def nbytes(self) -> int:
        return 0  # Decoding copies numbers or pointers, so no row is large.

    def nulls(self) -> NDArray[np.bool_] | None:
        # NaN and NaT in a NumPy array are values, and so is whatever an array of objects holds.
        if self.is_aware or isinstance(self.data, _WITHOUT_NULLS):
            return None
        nulls = np.asarray(self.data.isna())
        return nulls if nulls.any() else None

    def to_numpy(self) -> NDArray[Any]:
        array = self.data
        if isinstance(array, _MASKED):
            return np.where(array._mask, False, array._data)
        if isinstance(array, pd.arrays.SparseArray) and isinstance(array.fill_value, int):
            return np.asarray(array, array.dtype.subtype)  # Or uint64 would become float64.
        return np.asarray(array.tz_convert(None) if self.is_aware else array)

    def parts(self) -> Lists | dict[str, Column] | list[object]:
        array = self.data
        if isinstance(array, pd.MultiIndex):
            return {str(n): _values(array.get_level_values(n)) for n in range(array.nlevels)}
        if isinstance(array, pd.arrays.IntervalArray):
            closed = pandas_column(np.full(len(array), array.closed, object))
            return {"left": _values(array.left), "right": _values(array.right), "closed": closed}
        if isinstance(array, pd.arrays.PeriodArray):
            return [f"{period} ({array.freqstr})" for period in array]
        return list(array.tolist())

    def decoded(self) -> Column:
        array = self.data
        # The dtype of the categories may have no null, so nulls are dropped before decoding.
        if not isinstance(array, pd.Categorical) or self.nulls() is not None:
            return self
        return _values(array.categories).take(array.codes.astype(np.int64)).decoded()

    def same_text(self, other: Column, /) -> bool:
        if not (isinstance(other, PandasColumn) and self._is_text() and other._is_text()):
            return False
        return bool(self.data.tolist() == other.data.tolist())

    def _is_text(self) -> bool:
        return (
            isinstance(self.data, np.ndarray)
            and not self.is_flat
            and set(map(type, self.data)) <= {str}
        )
