"""The plain ways to pair the children of two nodes: by position, by key and by membership."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Collection, Hashable, Sequence
from itertools import zip_longest
from operator import is_

from eqreg._folds.lookup import renamed
from eqreg._model.comparator import Keyed
from eqreg._model.difference import ABSENT
from eqreg._report.structure import unlike_lengths, unlike_members, unlike_order
from eqreg._scopes.scope import Alias, Scope
from eqreg._walk import bulk
from eqreg._walk.pairing.keys import Pairing, pair_keys
from eqreg._walk.state import Pairs, WalkState

_INDICES = range(sys.maxsize)
_DICTS = frozenset({dict, OrderedDict})


def by_position(
    walk: WalkState, a: Sequence[object], b: Sequence[object], scope: Scope, in_memory: bool
) -> Pairs:
    """Pair the items that both have, and report a surplus that is not ignored.

    Only items `in_memory` are read ahead: another sequence may load each one on demand.
    """
    left, right = len(a), len(b)
    if left != right:
        if not scope.is_selected:  # The surplus counts only where `only` selects a part of it.
            return ((n, x, y) for n, (x, y) in enumerate(zip_longest(a, b, fillvalue=ABSENT)))
        if not all(map(scope.ignores, range(min(left, right), max(left, right)))):
            walk.findings.add(unlike_lengths, left, right)
    is_long = left >= bulk.MIN_LENGTH and in_memory and scope.is_uniform
    if is_long and scope.options.equal_nan and walk.rules.reads_builtins_plainly:
        return bulk.unconfirmed(a, b)
    return zip(_INDICES, a, b)  # noqa: B905  (a keyword doubles the cost of zip)


def by_key(walk: WalkState, a: Keyed, b: Keyed, scope: Scope, ordered: bool = False) -> Pairs:
    """Pair values by key. If the mappings are `ordered`, report keys in another order."""
    if scope.renames:
        a, b = renamed(a, scope), renamed(b, scope)
    alike = type(a) in _DICTS and type(b) in _DICTS and len(a) == len(b)
    if alike and ((scope.options.equal_nan and all(map(is_, a, b))) or _same_names(a, b)):
        return zip(a, a.values(), b.values())  # noqa: B905
    right_keys = list(b.keys())
    pairing = pair_keys(a.keys(), right_keys, walk.rules, scope.options)
    if ordered and scope.is_selected:
        twins = (each for each in pairing.twins if each[1] is not ABSENT)
        shared = [twin for key, twin in twins if scope.child(_either(key, twin, scope))]
        counted = set(shared)
        as_stored = [key for key in right_keys if key in counted]
        if not all(map(is_, shared, as_stored)):
            walk.findings.add(unlike_order, shared, as_stored)
    return _look_up(a, b, pairing, scope)


def by_membership(
    walk: WalkState, a: Collection[Hashable], b: Collection[Hashable], scope: Scope
) -> Pairs:
    """Report the members that only one set has. There is nothing below them to walk."""
    twins, right_only = pair_keys(a, b, walk.rules, scope.options)
    left_only = [member for member, twin in twins if twin is ABSENT]
    if (left_only or right_only) and scope.is_selected:
        walk.findings.add(unlike_members, left_only, right_only)
    return iter(())


def _same_names(a: Keyed, b: Keyed) -> bool:
    return {*map(type, a), *map(type, b)} == {str} and list(a) == list(b)


def _look_up(a: Keyed, b: Keyed, pairing: Pairing, scope: Scope) -> Pairs:
    """Fetch values one pair at a time and never where ignored: a mapping may load them."""
    for key, twin in pairing.twins:
        if scope.child(name := _either(key, twin, scope)):
            yield name, a[key], ABSENT if twin is ABSENT else b[twin]
    for key in pairing.right_only:
        if scope.child(key):
            yield key, ABSENT, b[key]


def _either(key: Hashable, twin: Hashable, scope: Scope) -> Hashable:
    """Let a pattern match either side's key, so that the order of the sides never matters."""
    if scope.is_uniform or twin is ABSENT or twin is key or type(key) is type(twin) is str:
        return key
    return Alias(key, twin)
