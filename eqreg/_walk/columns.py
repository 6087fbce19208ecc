"""Narrows two columns that are compared cell by cell to the runs of rows that may differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from eqreg._arrays.comparator import pair_class
from eqreg._scopes.scope import Scope
from eqreg._views.view import View
from eqreg._walk.state import Pairs

_RUNS = (1 << 16, 1 << 12, 1 << 8)


def are_long_columns(x: View, y: View, scope: Scope) -> bool:
    """Tell two columns of one comparator, for whose rows the same options hold."""
    if not (scope.is_uniform and x.is_whole and y.is_whole and x.comparator is y.comparator):
        return False
    column = getattr(x.comparator, "column", None)
    if not column or x.rule.is_stored or y.rule.is_stored:
        return False
    is_column = column(x.subject) is not None and column(y.subject) is not None
    return is_column and (x.length or 0) == y.length > _RUNS[-1]


def unconfirmed_cells(x: View, y: View, scope: Scope) -> Pairs:
    """Pair the cells of two such columns, but pass over each run that is equal as a column."""
    for rows, ours, theirs in _unconfirmed(x, y, range(x.length or 0), scope, _RUNS):
        numbers = x.numbers[rows.start : rows.stop] if x.numbers else rows
        left, right = ours.opened(), theirs.opened()
        assert left is not None
        assert right is not None
        yield from zip(numbers, left.children, right.children, strict=True)


def _unconfirmed(
    x: View, y: View, rows: range, scope: Scope, sizes: tuple[int, ...]
) -> Iterator[tuple[range, View, View]]:
    import numpy as np

    for start in range(0, len(rows), sizes[0]):
        run = rows[start : start + sizes[0]]
        positions = np.arange(start, start + len(run))
        ours, theirs = (
            View(side.comparator.take(side.subject, positions), side.rules, side.options)
            for side in (x, y)
        )
        if _are_equal(ours, theirs, scope):
            continue
        if sizes[1:]:
            yield from _unconfirmed(ours, theirs, run, scope, sizes[1:])
        else:
            yield run, ours, theirs


def _are_equal(x: View, y: View, scope: Scope) -> bool:
    # An allowance is a share of a whole array, and cells of two dtypes meet by other rules.
    options = replace(scope.options, max_mismatch=None, rel_l2=None, check_dtype=True)
    if not (x.reader and y.reader):
        return x.comparator.equal(x.subject, y.subject, options) is True
    if any("labels" in (x.reader.column(side.subject) or ()) for side in (x, y)):
        options = replace(options, rtol=0, atol=0, ulps=None)
    return pair_class()(x.reader, x.subject, y.reader, y.subject, options).equal()
