"""Turns a column into a Python value for each row, so that a path can name row and field."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime, timezone
from itertools import chain, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ComparisonError
from eqreg_tables._column import Column, Lists

_FIRST_ROWS = 256
"""The first block is short, since a search may need only one cell."""


class Cells(Sequence[object]):
    """The rows of a column, read a block at a time."""

    def __init__(self, column: Column) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        return self._read_block(self._column.between(row, row + 1))[0]

    def __iter__(self) -> Iterator[object]:
        column, size = self._column, self._column.block_rows
        ends = [0, *range(min(size, _FIRST_ROWS), len(self), size), len(self)] if len(self) else []
        blocks = starmap(column.between, pairwise(ends))
        return chain.from_iterable(map(self._read_block, blocks))

    def _read_block(self, block: Column) -> list[object]:
        cells = self._read(block)
        if not block.exact:
            return cells
        # Objects stay as they are. Flattening is for the dicts and lists that were made here.
        return list(map(_label, cells if block.dtype == "object" else map(_hashable, cells)))

    def _read(self, column: Column) -> list[object]:
        column = column.decoded()
        nulls = column.nulls()
        if nulls is None:
            return self._read_present(column)
        present = iter(self._read(column.without(nulls)))
        return [None if null else next(present) for null in nulls.tolist()]

    def _read_present(self, column: Column) -> list[object]:
        if column.is_flat:
            return self._scalars(column)
        parts = column.parts()
        if isinstance(parts, Lists):
            return self._lists(parts)
        if isinstance(parts, dict):
            fields = {name: self._read(field) for name, field in parts.items()}
            return [{name: fields[name][row] for name in fields} for row in range(len(column))]
        return parts

    def _scalars(self, column: Column) -> list[object]:
        values = column.to_numpy()
        if values.dtype.kind in "Mm":
            return _times(values, aware=column.is_aware)
        # As a Python float, a float32 would get the default tolerance of a float64.
        is_narrow = values.dtype.name in ("float16", "float32", "complex64")
        return list(values if is_narrow else values.tolist())

    def _lists(self, lists: Lists) -> list[object]:
        """Give a list of numbers without nulls as an array, and any other as a list."""
        items = lists.items.decoded()
        spans = [slice(*ends) for ends in pairwise([0, *lists.lengths.cumsum().tolist()])]
        if not items.is_flat or (numbers := items.to_numpy()).dtype.kind in "Mm":
            cells = self._read(items)
            return [cells[span] for span in spans]
        nulls = items.nulls()
        if nulls is None:
            return [numbers[span] for span in spans]
        cells = self._read(items)
        return [cells[span] if nulls[span].any() else numbers[span] for span in spans]


def _label(cell: object) -> object:
    """Put a label that may hold a number out of a tolerance's reach: a set's members are exact."""
    if cell is None or isinstance(cell, (str, datetime)):
        return cell
    if not isinstance(cell, Hashable):
        raise ComparisonError(f"a {type(cell).__name__} cannot be a label. Use reset_index()")
    return frozenset([cell])


def _hashable(cell: object) -> object:
    if isinstance(cell, dict):
        return tuple(map(_hashable, cell.values()))
    return tuple(map(_hashable, cell)) if isinstance(cell, (list, np.ndarray)) else cell


def _times(values: NDArray[Any], *, aware: bool) -> list[object]:
    """Give times as Python's classes, or as text where those would drop nanoseconds."""
    unit, _ = np.datetime_data(values.dtype)
    rounded = values.astype(f"{values.dtype.kind}8[us]") if unit == "ns" else values
    cells = rounded.tolist()
    for row, (cell, is_exact) in enumerate(zip(cells, (rounded == values).tolist(), strict=True)):
        if cell is None:  # NaT is no null, and follows equal_nan.
            cells[row] = math.nan
        elif isinstance(cell, int) or not is_exact:
            cells[row] = f"{values[row]}{'Z' * aware}"
        elif aware:
            cells[row] = cell.replace(tzinfo=timezone.utc)
    return list(cells)
