"""Pairs the rows of two sides, given their cells or a test of whether two rows match."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import repeat
from types import NoneType
from typing import NamedTuple

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.scalars import TEXT
from eqreg._folds.fingerprint import digest
from eqreg._folds.fold import keyed_parts
from eqreg._model.comparator import Kind
from eqreg._model.foreign import Array
from eqreg._model.options import DEFAULTS
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import View, resolve

Partners = dict[int, int]
"""For each left row that has one, its right row."""

_THEIR_OWN_KEY = frozenset({str, int, bool, bytes, NoneType})


def cells_of(column: View) -> Sequence[object] | None:
    """Give the rows of a sequence, or of an array as Python values; None for anything else."""
    column = column.by_cell()
    if source := column.array:
        array = source.to_numpy()
        return _nanoseconds_as_times(array).tolist() if array.ndim else None
    node = column.opened()
    return list(node.children) if node and node.kind is Kind.SEQUENCE else None


def _nanoseconds_as_times(array: Array) -> Array:
    """Put Python's times where they are exact. NumPy lists any in nanoseconds as an integer."""
    kind = array.dtype.kind
    if not (kind in "Mm" and array.dtype.name.endswith("[ns]")):
        return array
    cells, rounded = array.astype(object), array.astype(f"{kind}8[us]")
    exact = rounded == array
    cells[exact] = rounded[exact].astype(object)
    return cells


class Column(NamedTuple):
    """The cells of one column, with its scope and a name to sort by."""

    name: str
    cells: Sequence[object]
    scope: Scope


def columns_of(table: View, scope: Scope, name: str = "") -> Iterator[Column]:
    """Give each column of a table that is not ignored. An array is one column."""
    if table.node and table.node.kind is Kind.KEYED:
        for key, child, inner in keyed_parts(table.node.children, scope):
            yield from columns_of(
                resolve(child, table.rules, inner.options), inner, name + repr(key)
            )
    elif (cells := cells_of(table)) is not None:
        yield Column(name, cells, scope)


def as_keys(cells: Sequence[object], rules: Rules) -> Sequence[Hashable]:
    """Give each cell a hashable form, which is one for the same value in any library."""
    if set(map(type, cells)) <= _THEIR_OWN_KEY:
        return cells
    return [_as_key(cell, rules) for cell in cells]


def _as_key(cell: object, rules: Rules) -> Hashable:
    if type(cell) in _THEIR_OWN_KEY:
        return cell
    if type(cell) is float:
        return cell if cell == cell else ("nan",)  # noqa: PLR0124
    if type(cell) in (list, tuple):
        return tuple(as_keys(cell, rules))  # type: ignore[arg-type]
    view = View(cell, rules, DEFAULTS)
    if isinstance(view.comparator, ArrayComparator):
        return _as_key(view.comparator.to_numpy(cell).tolist(), rules)
    is_text = isinstance(view.subject, str) and view.comparator is TEXT
    return (
        str.__str__(view.subject)
        if is_text or isinstance(cell, str)
        else ("digest", digest(cell, rules))
    )


def match_keys(left: Sequence[Hashable], right: Sequence[Hashable]) -> Partners:
    """Pair the rows that have one key, in order of occurrence."""
    rows_of: dict[Hashable, int] = dict(zip(right, range(len(right)), strict=True))
    if len(rows_of) == len(right):  # No key repeats, which spares a list for each.
        found = list(map(rows_of.pop, left, repeat(None)))
        return {row: other for row, other in enumerate(found) if other is not None}
    waiting = defaultdict(list)
    for row in reversed(range(len(right))):
        waiting[right[row]].append(row)
    return {row: rows.pop() for row, key in enumerate(left) if (rows := waiting.get(key))}


def match_most(counts: tuple[int, int], matches: Callable[[int, int], bool]) -> Partners:
    """Pair as many rows as can be, asking about each pair at most once.

    Under a tolerance a row may match several, and taking the first can leave a later row with
    none. So a row that finds no free partner looks for a chain of rows that can each move on.
    """
    matches = cache(matches)
    partners: Partners = {}
    owners: dict[int, int] = {}
    free = dict.fromkeys(range(counts[1]))
    dead_ends: set[int] = set()  # Right rows from which no chain leads to a free one.
    for start in range(counts[0]):
        reached_from: dict[int, int] = {}
        unreached = owners.keys() - dead_ends
        rows = deque([start])
        end = None
        while rows and end is None:
            row = rows.popleft()
            end = next((other for other in free if matches(row, other)), None)
            found = [other for other in unreached if matches(row, other)] if end is None else [end]
            reached_from |= dict.fromkeys(found, row)
            unreached.difference_update(found)
            rows.extend(owners[other] for other in found if other in owners)
        if end is None:
            dead_ends.update(reached_from)
        else:
            del free[end]
        while end is not None:
            row = owners[end] = reached_from[end]
            freed = partners.get(row)
            partners[row], end = end, freed
    return dict(sorted(partners.items()))
