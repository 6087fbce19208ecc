"""Shortcuts that the walk takes before its rules. They only confirm what the rules would."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from eqreg import _native
from eqreg._arrays.comparator import ArrayComparator, pair_class
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import View
from eqreg._walk.state import Pairs

OpenPair = tuple[Hashable, object, object, bool]
"""A key, two values, and whether their comparator's `equal` has declined to judge them."""

_Guide = list[Any]
"""How the native path may go on from a place, in three items that C reads without a lookup.

The way to a child is another guide, True for anywhere, or None if the child is ignored.
"""
_BY_KEY = 0  # A dict of the ways that are known.
_ANY_ROW = 1  # The way under every integer, or False.
_ARRAY_SHAPE = 2  # As `Scope` has it.

_MAX_KEYS_NOTED = 10_000
_RUNS = (1 << 16, 1 << 12, 1 << 8)
"""The numbers of rows that a column is cut into: a run that differs is cut by the next."""


def are_identical(a: object, b: object, rules: Rules) -> bool:
    """Confirm two small nests before a walk is even set up, where NaN equals NaN."""
    if not (_native.extension and rules.reads_builtins_plainly):
        return False
    return _native.extension.confirm(a, b, rules.numpy_array, rules.numpy_numbers) is True


class FastPaths:
    """Passes over the pairs of one walk that are equal as wholes.

    Where options vary from place to place, the native path follows *guides*, which note what has
    been looked up here. So the first step of a rollout takes Python, and the others do not.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._native: Any = _native.extension if rules.reads_builtins_plainly else None
        self._doubts: list[object] = []  # The containers that it need not try again.
        self._guides: dict[Scope, _Guide] = {}

    def next_open_pair(self, pairs: Pairs, scope: Scope) -> OpenPair | None:
        """Advance to the first of some children that is left to the rules."""
        if scope.is_uniform:
            if self._native and scope.options.equal_nan:
                pairs = self._unconfirmed(pairs, True)
            return _next_alike(pairs, scope, self._rules)
        if self._native and type(scope) is Scope:  # An adjusted one answers anew each time.
            pairs = self._guided(pairs, scope)
        return _next_under_patterns(pairs, scope, self._rules)

    def _unconfirmed(self, pairs: Pairs, guide: _Guide | bool) -> Pairs:
        find, rules = self._native.next_unconfirmed, self._rules
        while pair := find(pairs, guide, rules.numpy_array, rules.numpy_numbers, self._doubts):
            yield pair

    def _guided(self, pairs: Pairs, parent: Scope) -> Pairs:
        guide, stable = self._guide_to(parent), parent.stable_keys
        known = guide[_BY_KEY]
        for pair in self._unconfirmed(pairs, guide):
            key = pair[0]
            is_plain = type(key) is int or (type(key) is str and (stable is None or key in stable))
            way = self._way_to(parent.child(key)) if is_plain else False
            if type(key) is int and not parent.pending.naming_a_row:
                guide[_ANY_ROW] = way
            elif way is not False and len(known) < _MAX_KEYS_NOTED:
                known[key] = way
            yield pair

    def _way_to(self, scope: Scope | None) -> _Guide | bool | None:
        """Give False for a place in which identical values may differ, or must be seen."""
        if scope is None:
            return None
        if not (scope.skims and scope.options.equal_nan and type(scope) is Scope):
            return False
        return scope.is_uniform or self._guide_to(scope)

    def _guide_to(self, scope: Scope) -> _Guide:
        guide = self._guides.setdefault(scope, [{}, False, None])
        guide[_ARRAY_SHAPE] = scope.array_shape
        return guide


def _next_alike(pairs: Pairs, scope: Scope, rules: Rules) -> OpenPair | None:
    """Pass over equal pairs that all have the same options. Each costs a lookup."""
    scalars, equal_by_type, options = rules.scalar_types, rules.equal_by_type, scope.options
    for key, a, b in pairs:
        cls = type(a)
        if cls is not type(b):
            return key, a, b, False
        if cls in scalars and (a == b or (a != a and b != b and options.equal_nan)):  # noqa: PLR0124
            continue
        if a is b and options.equal_nan:
            continue
        if cls not in equal_by_type:
            return key, a, b, False
        try:
            answer = equal_by_type[cls](a, b, options)
        except Exception:  # The rules will ask again, and say where it happened.
            answer = False
        if answer is not True:
            return key, a, b, answer is None
    return None


def _next_under_patterns(pairs: Pairs, parent: Scope, rules: Rules) -> OpenPair | None:
    """Do the same for leaves and whole ragged arrays. A pattern may match inside anything else."""
    scalars, arrays, child = rules.scalar_types, rules.array_comparators, parent.child
    a: Any
    for key, a, b in pairs:
        cls = type(a)
        try:
            scope = child(key)
            if scope is None:
                continue
            if cls is not type(b) or not scope.skims:
                return key, a, b, False
            if cls in scalars and a == b:
                continue
            comparator, options, shape = arrays.get(cls), scope.array_options, scope.array_shape
            if not comparator or shape is None or (shape and a.shape[: len(shape)] != shape):
                return key, a, b, False
            may_open = not scope.is_uniform and comparator.unpack(a, options) is not a
            if may_open and not _is_whole(comparator, a, scope):
                return key, a, b, False
            answer = (a is b and options.equal_nan) or comparator.equal(a, b, options)
        except Exception:
            answer = False
        if answer is not True:
            return key, a, b, answer is None
    return None


def _is_whole(comparator: ArrayComparator, array: object, scope: Scope) -> bool:
    """Tell whether an array is ragged, with rows that no pattern can tell apart."""
    return not scope.pending.may_end_at_a_row and comparator.is_ragged(array)


def are_long_columns(x: View, y: View, scope: Scope) -> bool:
    """Tell two columns of one comparator, for whose rows the same options hold."""
    if not (scope.is_uniform and x.is_whole and y.is_whole and x.comparator is y.comparator):
        return False
    column = getattr(x.comparator, "column", None)
    if not column or x.rule.is_stored or y.rule.is_stored:
        return False
    is_column = column(x.subject) is not None and column(y.subject) is not None
    return is_column and x.length == y.length and (x.length or 0) > _RUNS[-1]


def unconfirmed_cells(x: View, y: View, scope: Scope) -> Pairs:
    """Pair the cells of two such columns, but pass over each run that is equal as a column."""
    for rows, ours, theirs in _unconfirmed_runs(x, y, range(x.length or 0), scope, _RUNS):
        numbers = x.numbers[rows.start : rows.stop] if x.numbers else rows
        left, right = ours.opened(), theirs.opened()
        assert left is not None
        assert right is not None
        yield from zip(numbers, left.children, right.children, strict=True)


def _unconfirmed_runs(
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
            yield from _unconfirmed_runs(ours, theirs, run, scope, sizes[1:])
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
