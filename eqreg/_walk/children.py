"""Pairs the children of two nodes: by position, by key or by membership."""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from operator import is_
from typing import NamedTuple

from eqreg._folds.fingerprint import digest
from eqreg._model import context
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._registry.rules import Rules
from eqreg._report.wording import unlike_lengths, unlike_members, unlike_order
from eqreg._scopes.scope import Adjusted, Alias, Scope
from eqreg._views.stored import Stored
from eqreg._views.view import View
from eqreg._walk.state import Level, Pairs, WalkState

_INDICES = range(sys.maxsize)
_MIN_WORDS = 32
_DICTS = frozenset({dict, OrderedDict})
_WITHOUT_NAN = Options(equal_nan=False)


def pair_children(walk: WalkState, x: View, y: View, scope: Scope) -> Level:
    """Give the level below two nodes of one kind."""
    ours, theirs = x.node, y.node
    assert ours is not None
    assert theirs is not None
    a, b, below = ours.children, theirs.children, scope
    if ours.kind is Kind.SET:
        pairs = _by_membership(walk, a, b, scope)
    elif ours.kind is Kind.KEYED:
        is_asked = scope.options.check_key_order and not (ours.attrs or theirs.attrs)
        pairs = by_key(walk, a, b, scope, is_asked or (ours.ordered and theirs.ordered))
    else:
        in_memory = all(
            node.rows or type(node.children) in (list, tuple) for node in (ours, theirs)
        )
        pairs = by_position(walk, a, b, scope, in_memory)
        if numbers := x.numbers:
            pairs = ((numbers[index], left, right) for index, left, right in pairs)  # type: ignore[call-overload]
        if (ours.rows or theirs.rows) and scope.options.where is not None:
            below = _splitting_the_mask(scope, (len(a), len(b)), numbers)
    if (hidden := x.hidden | y.hidden) or ours.exact or theirs.exact:
        below = below.below({*ours.exact, *theirs.exact}, hidden)
    if ours.lazy or theirs.lazy:
        pairs = walk.forgetting(pairs)
    if ours.may_load or theirs.may_load:
        pairs = _settling(walk, pairs)
    return pairs, below, None


def by_position(
    walk: WalkState, a: Sequence[object], b: Sequence[object], scope: Scope, in_memory: bool
) -> Pairs:
    """Pair the items that both have, and report a surplus that is not ignored.

    Only items `in_memory` are read ahead: another sequence may load each one on demand.
    """
    left, right = len(a), len(b)
    if left != right and any(map(scope.child, range(min(left, right), max(left, right)))):
        may_shift = in_memory and min(left, right) >= _MIN_WORDS and not scope.pending.naming_a_row
        if may_shift and (ours := _words(a)) and (theirs := _words(b)):
            return _by_word(walk, a, b, ours, theirs)
        walk.findings.add(unlike_lengths, left, right)
    return zip(_INDICES, a, b)  # noqa: B905  (a keyword doubles the cost of zip)


def _words(items: Sequence[object]) -> dict[object, None]:
    """Give the items of a list of distinct words or tuples of words, such as a vocabulary.

    For any other list, give nothing.
    """
    words: dict[object, None] = {}
    for item in items:
        parts = item if isinstance(item, (list, tuple)) else [item]
        if not all(type(part) is str for part in parts):
            return {}
        words[tuple(parts)] = None
    return words if len(words) == len(items) else {}


def _by_word(
    walk: WalkState, a: Sequence[object], b: Sequence[object], ours: Keyed, theirs: Keyed
) -> Pairs:
    """Pass over a word that one list lacks, so that it is one difference and shifts no others."""
    left_only = [word not in theirs for word in ours]
    right_only = [word not in ours for word in theirs]
    i = j = 0
    while i < len(a) and j < len(b):
        if left_only[i] == right_only[j]:
            yield i, a[i], b[j]
            i, j = i + 1, j + 1
        elif left_only[i]:
            yield i, a[i], ABSENT
            i += 1
        else:
            yield j, ABSENT, b[j]
            j += 1
    if i < len(a) or j < len(b):
        walk.findings.add(unlike_lengths, len(a), len(b))


def by_key(walk: WalkState, a: Keyed, b: Keyed, scope: Scope, ordered: bool = False) -> Pairs:
    """Pair values by key. If the mappings are `ordered`, report keys in another order."""
    alike = type(a) in _DICTS and type(b) in _DICTS and len(a) == len(b)
    if alike and ((scope.options.equal_nan and all(map(is_, a, b))) or _same_names(a, b)):
        return zip(a, a.values(), b.values())  # noqa: B905
    right_keys = list(b.keys())
    pairing = _pair_keys(a.keys(), right_keys, walk.rules, scope)
    if ordered:
        twins = (each for each in pairing.twins if each[1] is not ABSENT)
        shared = [twin for key, twin in twins if scope.child(_either(key, twin, scope))]
        counted = set(shared)
        as_stored = [key for key in right_keys if key in counted]
        if not all(map(is_, shared, as_stored)):
            walk.findings.add(unlike_order, shared, as_stored)
    return _look_up(walk, a, b, pairing, scope)


def _by_membership(
    walk: WalkState, a: Collection[Hashable], b: Collection[Hashable], scope: Scope
) -> Pairs:
    """Report the members that only one set has. There is nothing below them to walk."""
    twins, right_only = _pair_keys(a, b, walk.rules, scope)
    left_only = [member for member, twin in twins if twin is ABSENT]
    if left_only or right_only:
        walk.findings.add(unlike_members, left_only, right_only)
    return iter(())


def _splitting_the_mask(
    scope: Scope, lengths: tuple[int, int], numbers: Sequence[int] | None
) -> Scope:
    """Give each row of an array its row of the mask. Moved rows go by their `numbers`."""
    mask = scope.options.where
    _, opened = context.current().reading(mask)
    rows: Array = opened.children if isinstance(opened, Node) else mask
    if not (isinstance(opened, Node) or mask.ndim) or len(rows) not in lengths:
        raise ComparisonError(
            f"the where mask must have one row for each of the {lengths[0]:,} here"
        )
    positions = {number: index for index, number in enumerate(numbers or ())}

    def child(key: Array) -> Scope | None:
        index: Array = positions.get(key, key)
        row: Array = rows[index] if index < len(rows) else None
        if row is None or row.ndim:
            return scope.but(where=row).child(key)
        return scope.but(where=None).child(key) if row else None

    return Adjusted(scope, child)


def _settling(walk: WalkState, pairs: Pairs) -> Pairs:
    for pair in pairs:
        yield pair
        walk.settle()


def _same_names(a: Keyed, b: Keyed) -> bool:
    return {*map(type, a), *map(type, b)} == {str} and list(a) == list(b)


def _look_up(walk: WalkState, a: Keyed, b: Keyed, pairing: _Pairing, scope: Scope) -> Pairs:
    """Fetch values one pair at a time and never where ignored: a mapping may load them."""
    for key, twin in chain(pairing.twins, zip(repeat(ABSENT), pairing.right_only)):
        if scope.child(name := twin if key is ABSENT else _either(key, twin, scope)):
            try:
                yield (
                    name,
                    ABSENT if key is ABSENT else a[key],
                    ABSENT if twin is ABSENT else b[twin],
                )
            except Exception as error:
                walk.findings.keys.append(twin if key is ABSENT else key)
                try:
                    walk.findings.resume(error, None)
                finally:
                    walk.findings.keys.pop()


def _either(key: Hashable, twin: Hashable, scope: Scope) -> Hashable:
    """Let a pattern match either side's key, so that the order of the sides never matters."""
    if scope.is_uniform or twin is ABSENT or twin is key or type(key) is type(twin) is str:
        return key
    return Alias(key, twin)


class _Pairing(NamedTuple):
    """Each left key with its twin or `ABSENT`, and the right keys that have no twin."""

    twins: list[tuple[Hashable, Hashable]]
    right_only: list[Hashable]


def _pair_keys(
    left: Iterable[Hashable], right: Collection[Hashable], rules: Rules, scope: Scope
) -> _Pairing:
    """Pair keys that are equal by eqreg's rules: a plain lookup would take 1 for True."""
    free, options = {key: key for key in right}, scope.options
    if len(free) != len(right):
        raise ComparisonError("its keys repeat. Register a comparator that gives each key once")
    twins = []
    for key in left:
        twin = free.get(key, ABSENT)
        is_mixed = scope.notes.keeps_booleans and (type(key) is bool) != (type(twin) is bool)
        if twin is not ABSENT and not is_mixed and _same(key, twin, rules, options):
            twins.append((key, free.pop(key)))
        else:
            twins.append((key, ABSENT))
    if free:
        _pair_by_content(twins, free, rules, options)
    return _Pairing(twins, list(free))


def _same(key: object, twin: object, rules: Rules, options: Options) -> bool:
    """Confirm what ``==`` found."""
    if (
        not options.equal_nan
        and type(key) is not str
        and context.current().first_difference(key, key, _WITHOUT_NAN)
    ):
        return False
    if (
        key is twin
        or not (options.check_types or options.check_private)
        or (type(key) is type(twin) and type(key) in rules.scalar_types)
    ):
        return True
    return context.current().first_difference(key, twin, _exact(options)) is None


def _exact(options: Options) -> Options:
    """Give the options for keys, which no tolerance loosens."""
    return Options(
        equal_nan=options.equal_nan,
        check_types=options.check_types,
        check_private=options.check_private,
    )


def _pair_by_content(
    twins: list[tuple[Hashable, Hashable]],
    free: dict[Hashable, Hashable],
    rules: Rules,
    options: Options,
) -> None:
    """Pair the keys that a lookup cannot find: NaN, and objects that hash by identity."""
    exact = _exact(options)
    # A snapshot knows a secret member of a set by its digest alone.
    has_stored = Stored in {*map(type, free), *(type(key) for key, _ in twins)}

    def content(key: object) -> bytes | None:
        if type(key) is not int and (type(key) is not str or has_stored):
            with suppress(ComparisonError):
                return digest(key, rules)
        return None

    candidates = defaultdict(list)
    for key in reversed(free):
        candidates[content(key)].append(key)
    candidates.pop(None, None)
    if not candidates:
        return
    for number, (key, twin) in enumerate(twins):
        alike = candidates.get(content(key)) if twin is ABSENT else None
        if alike and not context.current().first_difference(key, alike[-1], exact):
            twins[number] = key, free.pop(alike.pop())
