"""The rules of comparison for one pair of values, in the order in which they apply."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from eqreg._arrays.comparator import ArrayComparator, has_own_equal
from eqreg._comparators.attributes import instance_state, read_extras
from eqreg._comparators.saved import SavedValue
from eqreg._comparators.saved_pairs import unpack_saved_pair
from eqreg._folds.lookup import Parts
from eqreg._folds.resolve import MAX_STAND_INS, endless_stand_ins
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import ABSENT, Difference, unequal, unlike_types
from eqreg._model.meta import meta_difference
from eqreg._registry.rules import Rule
from eqreg._report.structure import one_sided, unlike_by_own_eq
from eqreg._scopes.alignment import row_count
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk import leaves
from eqreg._walk.cross_type import as_node
from eqreg._walk.fast_paths import UNASKED
from eqreg._walk.observer import Leaves
from eqreg._walk.own_equality import sees_more
from eqreg._walk.pairing import rearrange
from eqreg._walk.pairing.plain import by_key
from eqreg._walk.pairing.strategy import pair_children
from eqreg._walk.state import Level, Pairs, WalkState


def visit(walk: WalkState, a: object, b: object, scope: Scope, answer: object) -> Level | None:
    """Settle a pair, or give the level below it. `answer` is from an earlier call of `equal`."""
    # 1. A value that one side lacks is a difference.
    if a is ABSENT or b is ABSENT:
        if not scope.is_selected:
            return _search(walk, a, b, scope)
        walk.findings.add(one_sided, a, b)
        return None

    # 2. A pair that was met before in this scope needs no second look, which also ends cycles.
    if walk.has_seen(a, b, scope):
        return None
    given = a, b, scope

    # 3. `convert`, `align_by` and `unordered` act at their own place.
    if isinstance(scope, PatternScope) and not scope.is_routine:
        a, b, scope = rearrange.prepare(walk, a, b, scope)

    extras: list[Pairs] = []
    level = _unpack(walk, a, b, scope, answer, extras)
    if extras:
        pairs, below = level or (iter(()), scope)
        level = chain(pairs, *extras), below
    if level:
        walk.remember(*given)
    return level


def _unpack(
    walk: WalkState, a: object, b: object, scope: Scope, answer: object, extras: list[Pairs]
) -> Level | None:
    """Apply the rules to a pair, and again to whatever stands in for it."""
    for _ in range(MAX_STAND_INS):
        # 4. An object equals itself, unless a NaN or a pattern inside it could say otherwise.
        if a is b and scope.options.equal_nan and scope.is_uniform:
            return None

        # 5. The classes must meet.
        left, right = walk.rules[type(a)], walk.rules[type(b)]
        if scope.options.check_types and scope.is_selected and not left.meets(right):
            walk.findings.add(_unlike_classes, walk, a, b, scope)
            return None

        # 6. Attributes that the comparators do not know of are compared as further children.
        attributes = read_extras(left.extras, a, right.extras, b, scope.options)
        if any(attributes):
            extras.append(by_key(walk, *attributes, scope))

        # 7. Arrays and tables get their mask, and have their rows put in the order of pairing.
        if isinstance(scope, PatternScope) and not scope.is_uniform:
            a, b, scope = rearrange.prepare_rows(
                walk, left.comparator, a, right.comparator, b, scope
            )
            left, right = walk.rules[type(a)], walk.rules[type(b)]

        # 8. A comparator may judge the whole, where nothing below has other options.
        is_shared = left.comparator is right.comparator and has_own_equal(left.comparator)
        if answer is UNASKED and is_shared and scope.is_uniform:
            answer = left.comparator.equal(a, b, scope.options)
        verdict = None if answer is UNASKED else leaves.checked(left.comparator, answer)
        if verdict:
            return None

        # 9. Otherwise both are unpacked: into leaves, nodes, or stand-ins that start again at 4.
        x, y = _unpack_both(left.comparator, a, right.comparator, b, scope)
        if x is a and y is b:
            _judge(walk, left.comparator, a, right.comparator, b, scope, answer)
            return None
        if verdict is False:
            walk.findings.expect(unequal, a, b)
        next_a, next_b = a if isinstance(x, Node) else x, b if isinstance(y, Node) else y
        if next_a is a and next_b is b:
            # 10. A container's own __eq__ may see a difference that its parts do not show.
            consulted = (left.consults_eq or right.consults_eq) and scope.is_selected
            if consulted and sees_more(a, x, b, y, attributes):
                walk.findings.add(unlike_by_own_eq, a, b)
            return _open(walk, left, a, x, right, b, y, scope)
        a, b, answer = next_a, next_b, UNASKED
    raise endless_stand_ins()


def _open(
    walk: WalkState,
    left: Rule,
    a: object,
    x: object,
    right: Rule,
    b: object,
    y: object,
    scope: Scope,
) -> Level | None:
    """Apply the rules for containers to `a` and `b`, which were unpacked to `x` and `y`."""
    options = scope.options
    # 11. Both must have the same kind of children. An array can be opened into rows for that.
    ours = as_node(left.comparator, a, x, y, options)
    theirs = as_node(right.comparator, b, y, x, options)
    if not scope.is_selected:
        if ours and theirs and ours.kind is theirs.kind:
            return pair_children(walk, ours, theirs, scope)
        return _search(walk, a, b, scope)

    # 12. A value that is all metadata, such as a random generator, meets only its own kind.
    alike = left.meets(right) and ours is x and theirs is y
    is_description = _is_all_meta(left, a, x) or _is_all_meta(right, b, y)
    if ours and theirs and (alike or not is_description or left.comparator is right.comparator):
        # 13. Metadata come first, and are exact. If they differ, the children are not compared.
        metas = rearrange.without_row_counts(ours.meta, theirs.meta, scope)
        if difference := meta_difference(*metas, options, alike=alike or is_description):
            walk.findings.add(lambda: difference)
            return None
        # 14. The children are paired. The rows of ragged arrays are judged together.
        if ours.rows and _is_ragged(left, a) and _is_ragged(right, b):
            from eqreg._walk.ragged import judge_ragged

            whole = Leaves(
                left.comparator, a, right.comparator, b, options, rearrange.row_numbers(scope, a)
            )
            return judge_ragged(walk, whole, ours, theirs, scope)
        if ours.kind is theirs.kind:
            return pair_children(walk, ours, theirs, scope)
    walk.findings.add(unlike_types, a, b)
    return None


def _judge(
    walk: WalkState,
    left: Comparator,
    a: object,
    right: Comparator,
    b: object,
    scope: Scope,
    answer: object,
) -> None:
    if isinstance(scope, PatternScope) and not scope.is_selected:
        for comparator, leaf in ((left, a), (right, b)):
            has_rows = isinstance(comparator, ArrayComparator) or isinstance(leaf, range)
            scope.pending.refuse_selection_inside(
                has_rows and bool(row_count(leaf)), instance_state(leaf)
            )
        return
    if isinstance(left, ArrayComparator):
        rearrange.refuse_ungathered(scope, a, b)
    pair = Leaves(left, a, right, b, scope.options, rearrange.row_numbers(scope, a))
    if not leaves.judge(walk, pair, answer):
        walk.findings.add(unlike_types, a, b)


def _unpack_both(
    left: Comparator, a: object, right: Comparator, b: object, scope: Scope
) -> tuple[object, object]:
    if isinstance(a, SavedValue) or isinstance(b, SavedValue):
        return unpack_saved_pair(left, a, right, b, scope.options)
    if left is right:
        return left.unpack_pair(a, b, scope.options)
    return left.unpack(a, scope.options), right.unpack(b, scope.options)


def _is_ragged(rule: Rule, value: object) -> bool:
    return isinstance(rule.comparator, ArrayComparator) and rule.comparator.is_ragged(value)


def _is_all_meta(rule: Rule, value: object, opened: object) -> bool:
    if isinstance(value, Iterable) or isinstance(rule.comparator, ArrayComparator):
        return False
    return (
        isinstance(opened, Node)
        and opened.meta is not None
        and not (opened.rows or len(opened.children))
    )


def _search(walk: WalkState, a: object, b: object, scope: Scope) -> Level | None:
    """Look through values that do not line up, for parts that `only` selects."""
    if not walk.remember(a, b, scope):
        return None
    ours, theirs = ({} if side is ABSENT else Parts(side, walk.rules, scope) for side in (a, b))
    assert isinstance(scope, PatternScope)
    return by_key(walk, ours, theirs, scope.but(rename=())), scope


def _unlike_classes(walk: WalkState, a: object, b: object, scope: Scope) -> Difference:
    """Describe classes that do not meet, and name the remedy if nothing else differs."""
    found = unlike_types(a, b)
    if scope.options.check_types:
        with suppress(Exception):
            if walk.matches(a, b, Scope(replace(scope.options, check_types=False, where=None))):
                return replace(found, message=f"{found.message}; they match with check_types=False")
    return found
