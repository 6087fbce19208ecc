"""Lines up the children of two nodes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from operator import is_
from typing import Any

from eqreg._engine.findings import Findings
from eqreg._engine.keys import ABSENT, pair_keys
from eqreg._engine.scope import Scope
from eqreg._engine.structure import unlike_lengths, unlike_members, unlike_order
from eqreg._registry.rules import Rules

Pairs = Iterator[tuple[Any, Any, Any]]
"""Keys, each with its left and its right value."""


def pair_sequences(a: Any, b: Any, scope: Scope, findings: Findings) -> Pairs:
    """Pair the items that both have, and report a surplus that is not ignored."""
    left, right = len(a), len(b)
    if left != right:
        surplus = range(min(left, right), max(left, right))
        if not scope.steers or any(scope.child(index) for index in surplus):
            findings.add(unlike_lengths, left, right)
    return zip(count(), a, b, strict=False)


def pair_keyed(a: Any, b: Any, scope: Scope, rules: Rules, findings: Findings | None) -> Pairs:
    """Pair values by key. With `findings`, the order of the keys counts."""
    if type(a) is dict and type(b) is dict and len(a) == len(b) and all(map(is_, a, b)):
        return zip(a, a.values(), b.values(), strict=True)
    right_keys = list(b.keys())
    twins, right_only = pair_keys(a.keys(), right_keys, rules, scope.options)
    if findings:
        shared = [twin for key, twin in twins if twin is not ABSENT and scope.child(key)]
        counted = set(shared)
        as_stored = [key for key in right_keys if key in counted]
        if not all(map(is_, shared, as_stored)):
            findings.add(unlike_order, shared, as_stored)
    return _look_up(a, b, twins, right_only, scope)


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
