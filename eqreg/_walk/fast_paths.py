"""Shortcuts that the walk takes before its rules. Each gives what the rules would."""

from __future__ import annotations

from collections.abc import Hashable

from eqreg._arrays.comparator import ArrayComparator
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk.state import Pairs

UNASKED = object()
"""In place of an answer from `Comparator.equal`, which has not been called."""

OpenPair = tuple[Hashable, object, object, object]
"""A key, two values, and what their comparator's `equal` has answered."""


def next_open_pair(pairs: Pairs, scope: Scope, rules: Rules) -> OpenPair | None:
    """Pass over the pairs that are equal as wholes. They cost a lookup, and build nothing."""
    scalars, equal_by_type, options = rules.scalar_types, rules.equal_by_type, scope.options
    for key, a, b in pairs:
        cls = type(a)
        if cls is not type(b):
            return key, a, b, UNASKED
        if cls in scalars and (a == b or (a != a and b != b and options.equal_nan)):  # noqa: PLR0124
            continue
        if cls not in equal_by_type or a is b:
            return key, a, b, UNASKED
        try:
            answer = equal_by_type[cls](a, b, options)
        except Exception:  # The rules will ask again, and say where it happened.
            answer = UNASKED
        if answer is not True:
            return key, a, b, answer
    return None


def next_open_pair_under_patterns(pairs: Pairs, parent: Scope, rules: Rules) -> OpenPair | None:
    """Do the same for leaves and whole ragged arrays. A pattern may match inside anything else."""
    scalars, arrays, child = rules.scalar_types, rules.array_comparators, parent.child
    for key, a, b in pairs:
        cls = type(a)
        try:
            scope = child(key)
            if scope is None:
                continue
            if cls is not type(b) or not scope.is_routine:
                return key, a, b, UNASKED
            if cls in scalars and a == b:
                continue
            comparator, options = arrays.get(cls), scope.options
            if a is b or not comparator:
                return key, a, b, UNASKED
            if comparator.unpack(a, options) is not a and not _is_whole(comparator, a, scope):
                return key, a, b, UNASKED
            answer: object = comparator.equal(a, b, options)
        except Exception:
            answer = UNASKED
        if answer is not True:
            return key, a, b, answer
    return None


def _is_whole(comparator: ArrayComparator, array: object, scope: Scope) -> bool:
    """Tell whether an array is ragged, with rows that no pattern can tell apart."""
    by_row = not isinstance(scope, PatternScope) or scope.pending.may_end_at_a_row
    return not by_row and comparator.is_ragged(array)
