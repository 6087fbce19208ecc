"""The rules of comparison for one pair of values, in the order in which they apply."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from eqreg._arrays.comparator import ArrayComparator, has_own_equal
from eqreg._comparators.attributes import NO_ATTRIBUTES, State, without
from eqreg._comparators.objects import as_verdict, checked_verdict
from eqreg._comparators.scalars import Builtin
from eqreg._model import context
from eqreg._model.comparator import Kind, Node
from eqreg._model.difference import ABSENT, Difference, unequal
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import meta_difference
from eqreg._model.options import Options
from eqreg._report.wording import one_sided, unlike_by_own_eq
from eqreg._scopes.scope import Scope, plain_scope
from eqreg._views.stored import is_unsaved
from eqreg._views.view import View, caches_against, completed, unrecorded
from eqreg._walk.arrays import judge_arrays, judge_ragged
from eqreg._walk.children import pair_children
from eqreg._walk.fast_paths import are_long_columns, unconfirmed_cells
from eqreg._walk.leaves import judge_leaves, unlike_classes
from eqreg._walk.state import Level, Pairs, WalkState

_STRICT = Options(equal_nan=False)


def visit(walk: WalkState, a: object, b: object, scope: Scope, asked: bool = False) -> Level | None:
    """Settle a pair, or give the level below it. If `equal` was `asked`, it gave no verdict."""
    # 1. A pair that was met before in this scope needs no second look, which also ends cycles.
    if walk.has_seen(a, b, scope):
        return None
    given, walk.findings.scope = (a, b, scope), scope
    # 2. Transforms may put other values in their place.
    if scope.is_transformed:
        is_closed = scope.notes.is_sealed or scope.settings.get("convert")
        for transform in walk.transforms:
            a, b, scope = transform.values(walk, a, b, scope)
        if is_closed and walk.evidence:
            walk.evidence.look(a, b, scope)
    # 3. A value that one side lacks is a difference.
    if a is ABSENT or b is ABSENT:
        walk.findings.add(one_sided, a, b)
        return None
    x, y = View(a, walk.rules, scope.options), View(b, walk.rules, scope.options)
    level = _compare(walk, x, y, scope, asked)
    if level:
        walk.remember(*given)
    return level


def _compare(walk: WalkState, x: View, y: View, scope: Scope, asked: bool) -> Level | None:
    """Apply the rules to two values, and again to whatever stands in for them."""
    options, after = scope.options, None
    while True:
        # 4. An object equals itself, unless a NaN or a pattern inside it could say otherwise.
        if x.value is y.value and options.equal_nan and scope.is_uniform:
            return after
        # 5. The classes must meet.
        if options.check_types and x.rule is not y.rule and not _classes_meet(x, y, scope):
            walk.findings.add(_unlike_classes, walk, x, y, scope)
            return after
        # 6. Attributes that the comparators do not know of are compared after the children.
        ours, theirs = _attributes(walk, x, y, scope)
        if ours or theirs:
            after = _followed_by(_open(walk, x.of(ours), y.of(theirs), scope), after)
        # 7. A comparator may confirm the whole, where nothing below has other options.
        verdict = None if asked else _shortcut(x, y, scope)
        if verdict:
            return after
        if x.is_leaf is not y.is_leaf and scope.is_selected and _denies(x, y, options):
            walk.findings.add(x.comparator.explain, x.subject, y.subject, options)
            return after
        if verdict is False and not x.is_leaf:
            walk.findings.expect(unequal, x.value, y.value)
        # 8. A stand-in starts again at 4.
        if not (simpler := _stand_ins(x, y, scope)):
            break
        (x, y), asked, after = simpler, False, (_then_settle(walk), scope, after)
    # 9. A container's own __eq__ may see a difference that its parts do not show.
    if x.rule.consults_eq and scope.is_selected and _sees_more(x, y, (ours, theirs)):
        walk.findings.add(unlike_by_own_eq, x.value, y.value)
    # 10. A child that one side leaves out as usual is compared if the other side has it.
    if x.rule.is_stored is not y.rule.is_stored:
        _skip(walk, [*unrecorded(x, y), *unrecorded(y, x)], scope)
    x, y = completed(x, y)
    if scope.has_patterns and (scope.pending.naming_a_row or not scope.is_selected):
        x, y = x.by_cell(), y.by_cell()  # A pattern reaches the cells of labels and of nulls.
    asked = asked or scope.is_uniform  # Rule 7 has then asked.
    level = _open(walk, x, y, scope, verdict, asked)
    return _followed_by(level, after) if after else level


def _open(
    walk: WalkState,
    x: View,
    y: View,
    scope: Scope,
    verdict: bool | None = None,
    asked: bool = False,
) -> Level | None:
    """Apply the rules to two nodes, arrays or leaves."""
    # 11. Transforms may put other views in their place.
    if scope.is_transformed:
        for transform in walk.transforms:
            x, y, scope = transform.views(walk, x, y, scope)
        if x.node and x.is_whole and y.is_whole and _shortcut(x, y, scope):
            return None
    # 12. Arrays are scanned, and other leaves are judged by their comparator.
    if x.is_leaf and y.is_leaf and not _have_unlike_nulls(x, y):
        if x.reader and y.reader:
            judge_arrays(walk, x, y, scope, verdict, asked)
        else:
            judge_leaves(walk, x, y, scope, verdict)
        return None
    return _open_nodes(walk, x, y, scope)


def _open_nodes(walk: WalkState, x: View, y: View, scope: Scope) -> Level | None:
    """Apply the rules to two values of which at least one has children."""
    # 13. Both must have the same kind of children. An array is opened into rows for that.
    left, right = x.opened_for(y), y.opened_for(x)
    ours, theirs, is_closed = left.node, right.node, _is_closed(x) or _is_closed(y)
    if not (ours and theirs) or (is_closed and not x.is_like(y)):
        walk.findings.add(unlike_classes, x, y)
        return None
    # 14. Metadata come first, and are exact. If they differ, the children are not compared.
    if ours.labels or theirs.labels:
        scope = scope.exact()
    if ours.meta is not None or theirs.meta is not None:
        is_opened = (x.is_leaf and not x.is_column) or (y.is_leaf and not y.is_column)
        alike = is_closed or (x.rule.meets(y.rule) and not is_opened)
        bends = (ours.labels or theirs.labels) and scope.is_tolerant
        if difference := meta_difference(
            ours.meta, theirs.meta, scope.options, alike=alike, bends=bends
        ):
            walk.findings.add(lambda: difference)
            return None
    if ours.kind is not theirs.kind:
        walk.findings.add(unlike_classes, x, y)
        return None
    walk.met_vacancy |= ours.is_vacant or theirs.is_vacant
    # 15. The children are paired. Ragged rows are judged together, and a shared value once.
    if ours.rows and theirs.rows:
        if x.is_ragged and y.is_ragged:
            return judge_ragged(walk, x, y, scope)
        if _share_a_value(ours, theirs, scope):
            if not scope.pending.may_enter_a_row:
                return visit(walk, ours.children[0], theirs.children[0], scope)
            # A wildcard stands for the row, as in a stack, and not for a part of the value.
            return iter([(0, ours.children[0], theirs.children[0])]), scope, None
        if _have_unlike_dtypes(ours, theirs):
            scope = scope.but(check_types=False)  # The class of a cell is its column's dtype.
        elif are_long_columns(x, y, scope):
            return unconfirmed_cells(x, y, scope), scope, None
    return pair_children(walk, left, right, scope)


def _followed_by(level: Level | None, rest: Level | None) -> Level | None:
    return (level[0], level[1], _followed_by(level[2], rest)) if level else rest


def _then_settle(walk: WalkState) -> Pairs:
    """Leave no stand-in queued, since its comparator may refill it for the next value."""
    walk.settle()
    yield from ()


def _classes_meet(x: View, y: View, scope: Scope) -> bool:
    if not scope.is_selected or x.rule.meets(y.rule):
        return True
    with suppress(ComparisonError):  # It is another class, even if it cannot be read.
        for array, other in ((x, y), (y, x)):
            if isinstance(array.comparator, ArrayComparator) and other.node:
                return other.node.meets_arrays
    return False


def _attributes(walk: WalkState, x: View, y: View, scope: Scope) -> tuple[State, State]:
    ours, theirs = x.attributes, y.attributes
    if ours is theirs and (ours is None or ours is NO_ATTRIBUTES):
        return {}, {}
    lacking = x if ours is None else y if theirs is None else None
    if lacking and lacking.rule.is_stored and x.rule.meets(y.rule):
        # The snapshot is from before this class had its attributes read.
        _skip(walk, (ours or theirs or NO_ATTRIBUTES).counted, scope)
        return {}, {}
    if (scope.notes.rows or scope.is_rearranged) and x.is_column and y.is_column:
        return {}, {}  # Such as the frequency of an index, which describes the order of the rows.
    if (ours is None or theirs is None) and scope.is_selected and not scope.options.check_private:
        return {}, {}  # Under check_types=False, a subclass of list meets a list as a list.
    ours, theirs = ours or NO_ATTRIBUTES, theirs or NO_ATTRIBUTES
    left, right = ours.against(theirs), theirs.against(ours)
    # Version 1 of snapshots did not count some attributes, and left out those it could not save.
    for name, item in (ours.spare | theirs.spare).items():
        if is_unsaved(item) and name in left and name in right and scope.child(name):
            walk.findings.skip(name)
            del left[name], right[name]
    if x.rule.is_stored is not y.rule.is_stored:
        left = without(left, caches_against(x, y).difference(right))
        right = without(right, caches_against(y, x).difference(left))
    return left, right


def _skip(walk: WalkState, keys: Iterable[Hashable], scope: Scope) -> None:
    for key in filter(scope.child, keys):
        walk.findings.skip(key)


def _shortcut(x: View, y: View, scope: Scope) -> bool | None:
    comparator = x.comparator
    if not (scope.is_uniform and comparator is y.comparator and has_own_equal(comparator)):
        return None
    if scope.notes.keeps_booleans and x.rule is not y.rule:
        return None
    return checked_verdict(comparator, comparator.equal(x.subject, y.subject, scope.options))


def _denies(x: View, y: View, options: Options) -> bool:
    """Ask the comparator of a leaf about a value that it unpacks, such as a well-formed sample."""
    comparator = x.comparator
    if comparator is not y.comparator or isinstance(comparator, ArrayComparator):
        return False
    return checked_verdict(comparator, comparator.equal(x.subject, y.subject, options)) is False


def _stand_ins(x: View, y: View, scope: Scope) -> tuple[View, View] | None:
    """Give the view of each value's stand-in, or its own if it has none; None if neither has."""
    a, b, ours, theirs = x.stand_in, y.stand_in, x.node, y.node
    if not ((scope.options.check_types and scope.is_selected) or x.rule.meets(y.rule)):
        a = a if ours is None or ours.wraps is ABSENT else ours.wrapped()
        b = b if theirs is None or theirs.wraps is ABSENT else theirs.wrapped()
    if not scope.options.check_dtype and _dtype_of(ours) != _dtype_of(theirs):
        a = ours.decoded() if ours and ours.decoded else a
        b = theirs.decoded() if theirs and theirs.decoded else b
    if a is ABSENT and b is ABSENT:
        return None
    if not scope.is_selected:  # A snapshot need not hold what `only` leaves out.
        a, b = (() if is_unsaved(side) else side for side in (a, b))
    if ours and theirs and ours.body and theirs.body and (a is ABSENT or b is ABSENT):
        return None  # One is annotated, so the other is too, with its defaults.
    return x if a is ABSENT else x.inner(a), y if b is ABSENT else y.inner(b)


def _dtype_of(node: Node | None) -> str | None:
    return str(node.meta.get("dtype")) if node and isinstance(node.meta, Mapping) else None


def _have_unlike_nulls(x: View, y: View) -> bool:
    """Tell two columns that must be compared cell by cell, so that a report shows each null."""
    if not (x.reader and y.reader and (x.is_column or y.is_column)):
        return False
    from eqreg._arrays.pair import same_flags

    return not same_flags(x.reader.missing(x.subject), y.reader.missing(y.subject))


def _is_closed(view: View) -> bool:
    """Tell a value that meets only its own kind: a dict's view, or one that is all metadata."""
    node = view.node
    if node is None or isinstance(view.comparator, Builtin):
        return node is not None
    return not (node.meta is None or view.rule.is_iterable or node.rows or len(node.children))


def _share_a_value(ours: Node, theirs: Node, scope: Scope) -> bool:
    if not (ours.shared and theirs.shared and len(ours.children) == len(theirs.children) > 0):
        return False
    return scope.options.where is None and not scope.pending.naming_a_row


def _have_unlike_dtypes(ours: Node, theirs: Node) -> bool:
    metas = [node.meta for node in (ours, theirs) if isinstance(node.meta, Mapping)]
    dtypes = {str(meta.get("dtype", "object")) for meta in metas}
    return len(dtypes) > 1 and "object" not in dtypes


def _sees_more(x: View, y: View, attributes: tuple[State, State]) -> bool:
    """Tell whether two live containers are unequal by ``==``, though all their parts agree."""
    ours, theirs = x.node, y.node
    if type(x.value) is not type(y.value) or not (ours and theirs):
        return False
    if len(ours.children) != len(theirs.children) or not _are_unequal(x.value, y.value):
        return False

    def parts() -> Iterator[tuple[object, object]]:
        if ours.kind is Kind.KEYED:
            yield set(ours.children), set(theirs.children)
            yield from ((item, theirs.children[key]) for key, item in ours.children.items())
        else:
            yield from zip(ours.children, theirs.children, strict=False)
        yield attributes

    with suppress(ComparisonError, LookupError):  # The walk will come to the cause by itself.
        # Asking the parts first keeps nested containers from each making the same trial.
        if not any(_are_unequal(*pair) for pair in parts()):
            return not any(context.current().first_difference(*pair, _STRICT) for pair in parts())
    return False


def _are_unequal(a: object, b: object) -> bool:
    """Tell whether ``==`` plainly says no. An error or an elementwise answer says nothing."""
    try:
        return as_verdict(a == b) is False or as_verdict(b == a) is False
    except Exception:
        return False


def _unlike_classes(walk: WalkState, x: View, y: View, scope: Scope) -> Difference:
    """Describe classes that do not meet, and name the remedy if nothing else differs."""
    found = unlike_classes(x, y)
    loose = plain_scope(replace(scope.options, check_types=False, where=None))
    with suppress(Exception):
        if walk.matches(x.value, y.value, loose):
            return replace(found, message=f"{found.message}; they match with check_types=False")
    return found
