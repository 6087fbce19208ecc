"""Compares columns as arrays, and tables as their columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import replace
from inspect import isfunction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, Node, Options
from eqreg_tables._cells import Cells
from eqreg_tables._column import Column, Lists, Rows


class Columns(ArrayComparator):
    """A column of numbers or times is an array. Any other is its cells.

    It is also asked to read the rows of a ragged column, which are NumPy arrays.
    """

    sliceable = True

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return array.to_numpy() if isinstance(array, Column) else np.asarray(array)

    def meta(self, column: Column | NDArray[Any], /) -> Mapping[str, Any]:
        if not isinstance(column, Column):
            return super().meta(column)
        zone = {"aware": True} if column.is_aware else {}
        return {"shape": column.shape, "dtype": column.dtype, **zone, **column.meta}

    def equal(self, a: Column, b: Column, options: Options, /) -> bool | None:
        """Confirm two columns of cells in blocks. Arrays, and any doubt, are left to the walk."""
        if (_is_array(a) and _is_array(b)) or options.where is not None or a.exact != b.exact:
            return None
        if not _Metadata().equal(self.meta(a), self.meta(b), options):
            return None
        # An allowance is a share of a whole array, and means nothing for a block of it.
        strict = replace(options, max_mismatch=None, rel_l2=None)
        if a.exact or a.is_categorical or b.is_categorical or options.rel_l2 is not None:
            strict = replace(strict, rtol=0, atol=0, ulps=None)
        rows = min(a.block_rows, b.block_rows)
        pairs = zip(a.blocks(rows), b.blocks(rows), strict=True)
        return all(self._surely_equal(x, y, strict) for x, y in pairs) or None

    def unpack(self, column: Column, options: Options, /) -> object:
        if _is_array(column):
            return column
        return Node(Cells(column), meta=self.meta(column), rows=True, labels=column.is_categorical)

    def attributes(self, column: Column, /) -> Mapping[str, object]:
        return present(freq=column.freq)

    def column(self, column: Column | NDArray[Any], /) -> list[str] | None:
        if not isinstance(column, Column):
            return None
        return ["labels"] * column.exact + ["utc"] * column.is_aware

    def missing(self, column: Column | NDArray[Any], /) -> NDArray[np.bool_] | None:
        return column.nulls() if isinstance(column, Column) else None

    def is_ragged(self, column: Column, /) -> bool:
        return column.ragged is not None

    def packed(self, column: Column, /) -> tuple[Column, Any, int] | None:
        lists = column.ragged
        return lists and (lists.items, lists.lengths, 0)

    def take(self, column: Column, rows: Rows, /) -> Column:
        return column.take(rows)

    def _surely_equal(self, a: Column, b: Column, options: Options) -> bool:
        """Confirm two blocks of one dtype a level at a time, with no loop over their rows."""
        a, b = a.decoded(), b.decoded()
        if a.same_text(b):
            return True
        nulls = a.nulls()
        if a.dtype != b.dtype or not _same(nulls, b.nulls()):
            return False
        if a.is_flat and b.is_flat:
            x, y = (replace(each, meta={}, exact=False) for each in (a, b))
            return bool(super().equal(x, y, options))
        if nulls is not None:
            return self._surely_equal(a.without(nulls), b.without(nulls), options)
        left, right = a.parts(), b.parts()
        if isinstance(left, Lists) and isinstance(right, Lists):
            return _same(left.lengths, right.lengths) and self._surely_equal(
                left.items, right.items, options
            )
        if isinstance(left, dict) and isinstance(right, dict) and list(left) == list(right):
            return all(self._surely_equal(left[name], right[name], options) for name in left)
        return left == [] == right  # Objects are for their own comparators to judge.


class _Metadata(ArrayComparator):
    """Compares metadata as the engine will, under its registry, as those of an empty array."""

    def to_numpy(self, meta: Mapping[str, Any], /) -> NDArray[Any]:
        return np.empty(0)

    def meta(self, meta: Mapping[str, Any], /) -> Mapping[str, Any]:
        return {"shape": (0,), "column": meta}


def _is_array(column: Column | NDArray[Any]) -> bool:
    return not isinstance(column, Column) or column.is_flat


def _same(a: NDArray[Any] | None, b: NDArray[Any] | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)


def table_node(
    columns: Iterable[tuple[Hashable, Column]],
    rows: int,
    meta: Mapping[str, object],
    defaults: Mapping[Hashable, Callable[[], Column]] | None = None,
) -> Node:
    """Key columns by name. A name that repeats becomes ``name#2``, and is noted as metadata."""
    children: dict[Hashable, Column] = {}
    repeated: dict[Hashable, Hashable] = {}
    for name, column in columns:
        key = name
        if name in children:
            key = _numbered(name, children)
            repeated[key] = name
        children[key] = column
    meta = {"rows": rows, **present(repeated=repeated, **meta)}
    return Node(children, meta=meta, batch="rows", defaults=defaults)


def _numbered(name: Hashable, taken: Container[Hashable]) -> str:
    number = 2
    while f"{name}#{number}" in taken:
        number += 1
    return f"{name}#{number}"


def present(**entries: object) -> dict[str, object]:
    """Drop the empty entries, so that a table which has no use for them is no different."""
    return {name: entry for name, entry in entries.items() if entry}


def hung_on(value: object) -> dict[str, object]:
    """Give the public attributes that were set on a table, without the accessors that it caches."""
    return {
        name: item
        for name, item in vars(value).items()
        if not (name.startswith("_") or _is_own(type(value), name))
    }


def _is_own(cls: type, name: str) -> bool:
    """Tell a name that the class declares. One that hides a method, like ``mean``, is not."""
    return hasattr(cls, name) and not isfunction(getattr(cls, name))
