"""Lines up the children of two nodes."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Iterator
from operator import is_
from typing import Any

from eqreg._engine import bulk
from eqreg._engine.findings import Findings
from eqreg._engine.keys import ABSENT, pair_keys
from eqreg._engine.scope import Scope
from eqreg._engine.structure import unlike_lengths, unlike_members, unlike_order
from eqreg._registry.rules import Rules

Pairs = Iterator[tuple[Any, Any, Any]]
"""Keys, each with its left and its right value."""

_INDICES = range(sys.maxsize)
_DICTS = frozenset({dict, OrderedDict})


def pair_sequences(
    a: Any, b: Any, scope: Scope, rules: Rules, findings: Findings, stored: bool
) -> Pairs:
    """Pair the items that both have, and report a surplus that is not ignored.

    Only `stored` items are read ahead: another sequence may load each one on demand.
    """
    left, right = len(a), len(b)
    if left != right:
        surplus = range(min(left, right), max(left, right))
        if not scope.steers or any(scope.child(index) for index in surplus):
            findings.add(unlike_lengths, left, right)
    if left >= bulk.MIN_LENGTH and stored and scope.options.equal_nan and not scope.steers:
        return bulk.unconfirmed(a, b, rules)
    return zip(_INDICES, a, b)  # noqa: B905


def pair_keyed(a: Any, b: Any, scope: Scope, rules: Rules, findings: Findings | None) -> Pairs:
    """Pair values by key. With `findings`, the order of the keys counts."""
    alike = type(a) in _DICTS and type(b) in _DICTS and len(a) == len(b)
    if alike and ((scope.options.equal_nan and all(map(is_, a, b))) or _same_names(a, b)):
        return zip(a, a.values(), b.values())  # noqa: B905  (a keyword doubles the cost of zip)
    right_keys = list(b.keys())
    twins, right_only = pair_keys(a.keys(), right_keys, rules, scope.options)
    if findings:
        shared = [twin for key, twin in twins if twin is not ABSENT and scope.child(key)]
        counted = set(shared)
        as_stored = [key for key in right_keys if key in counted]
        if not all(map(is_, shared, as_stored)):
            findings.add(unlike_order, shared, as_stored)
    return _look_up(a, b, twins, right_only, scope)


def _same_names(a: Any, b: Any) -> bool:
    return {*map(type, a), *map(type, b)} == {str} and list(a) == list(b)


def _look_up(
    a: Any, b: Any, twins: list[tuple[Any, Any]], right_only: list[Any], scope: Scope
) -> Pairs:
    """Fetch values one pair at a time and never where ignored: a mapping may load them."""
    for key, twin in twins:
        if scope.child(key):
            yield key, a[key], ABSENT if twin is ABSENT else b[twin]
    for key in right_only:
        if scope.child(key):
            yield key, ABSENT, b[key]


def compare_sets(a: Any, b: Any, scope: Scope, rules: Rules, findings: Findings) -> Pairs:
    """Report the members that only one set has. There is nothing below them to walk."""
    twins, right_only = pair_keys(a, b, rules, scope.options)
    left_only = [member for member, twin in twins if twin is ABSENT]
    if left_only or right_only:
        findings.add(unlike_members, left_only, right_only)
    return iter(())
