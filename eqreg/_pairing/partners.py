"""Pairs the rows of two sides by the cells of their keys."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from types import NoneType

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.scalars import TEXT
from eqreg._folds.fingerprint import digest
from eqreg._model.comparator import Kind
from eqreg._model.foreign import Array
from eqreg._model.options import DEFAULTS
from eqreg._registry.rules import Rules
from eqreg._views.view import View

Partners = tuple[Sequence[int], Sequence[int]]
"""The left rows that have a partner, ascending, and the right row of each.

They are kept in ``array.array``, which NumPy reads without a copy for each column.
"""

_THEIR_OWN_KEY = frozenset({str, int, bool, bytes, NoneType})
_MANY_ROWS = 5000


def cells_of(column: View) -> Sequence[object] | None:
    """Give the rows of a sequence, or of an array as Python values; None for anything else."""
    column = column.by_cell()
    if source := column.array:
        values = source.to_numpy()
        return _nanoseconds_as_times(values).tolist() if values.ndim else None
    node = column.opened()
    return list(node.children) if node and node.kind is Kind.SEQUENCE else None


def _nanoseconds_as_times(values: Array) -> Array:
    """Put Python's times where they are exact. NumPy lists any in nanoseconds as an integer."""
    kind = values.dtype.kind
    if not (kind in "Mm" and values.dtype.name.endswith("[ns]")):
        return values
    cells, rounded = values.astype(object), values.astype(f"{kind}8[us]")
    exact = rounded == values
    cells[exact] = rounded[exact].astype(object)
    return cells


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
    if len(left) == len(right) >= _MANY_ROWS and (partners := _as_shuffled_text(left, right)):
        return partners
    rows_of: dict[Hashable, int] = dict(zip(right, range(len(right)), strict=True))
    if len(rows_of) == len(right):  # No key repeats, which spares a list for each.
        found = list(map(rows_of.pop, left, repeat(-1)))
    else:
        waiting = defaultdict(list)
        for row in reversed(range(len(right))):
            waiting[right[row]].append(row)
        found = [rows.pop() if (rows := waiting.get(key)) else -1 for key in left]
    paired: Iterable[int] = range(len(left))
    if -1 in found:
        paired = [row for row, other in enumerate(found) if other >= 0]
        found = [found[row] for row in paired]
    return array("q", paired), array("q", found)


def _as_shuffled_text(left: Sequence[Hashable], right: Sequence[Hashable]) -> Partners | None:
    """Pair strings that each side has once by sorting their hashes, which beats a large dict.

    Other keys will not do, since their hashes collide by more than chance, as -1 and -2 do.
    """
    if type(left[0]) is not str:
        return None
    import numpy as np

    try:
        hashes = [np.fromiter(map(str.__hash__, x), np.int64, len(x)) for x in (left, right)]  # type: ignore[arg-type]
    except TypeError:
        return None
    order, others = (each.argsort() for each in hashes)
    ours, theirs = hashes[0][order], hashes[1][others]
    if not (np.array_equal(ours, theirs) and np.diff(ours).all()):
        return None
    found = np.empty_like(others)
    found[order] = others
    return listed(np.arange(len(found))), listed(found)


def listed(rows: Array) -> Sequence[int]:
    """Give a NumPy array of rows in the form that `Partners` have."""
    return array("q", rows.astype("int64").tobytes())
