"""Picks the strategy that pairs the children of two nodes."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._scopes.alignment import Alignment
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk.pairing.masks import RowScope, with_mask
from eqreg._walk.pairing.plain import by_key, by_membership, by_position
from eqreg._walk.state import Level, Pairs, WalkState


def pair_children(walk: WalkState, x: Node, y: Node, scope: Scope) -> Level:
    """Give the level below two nodes of one kind."""
    a, b = x.children, y.children
    if x.kind is Kind.SET:
        return by_membership(walk, a, b, scope), scope
    if x.kind is Kind.KEYED:
        ordered = scope.options.check_key_order and not (x.attrs or y.attrs)
        pairs = by_key(walk, a, b, scope, ordered)
    else:
        pairs, scope = _pair_items(walk, x, y, scope)
    if isinstance(a, (LazyDict, LazyList)) or isinstance(b, (LazyDict, LazyList)):
        pairs = walk.forgetting(pairs)
    if _may_load(x) or _may_load(y):
        pairs = _settling(walk, pairs)
    return pairs, scope


def _may_load(node: Node) -> bool:
    """Tell a container whose items come from code that no comparator has vouched for."""
    is_stored = isinstance(node.children, (dict, list, tuple, deque))
    return not (is_stored or node.rows or node.attrs or node.meta is not None)


def _settling(walk: WalkState, pairs: Pairs) -> Pairs:
    """Leave nothing queued when the next item is fetched, which may refill the same buffer."""
    for pair in pairs:
        yield pair
        if walk.queue:
            walk.queue.settle()


def _pair_items(walk: WalkState, x: Node, y: Node, scope: Scope) -> Level:
    a, b = x.children, y.children
    in_memory = all(node.rows or type(node.children) in (list, tuple) for node in (x, y))
    if not isinstance(scope, PatternScope):
        return by_position(walk, a, b, scope, in_memory), scope

    are_rows = x.rows or y.rows
    if are_rows:
        scope = with_mask(walk, scope)
    numbers: Sequence[int] | None = None
    alignment = scope.notes.alignment
    if alignment and _is_column(x, y, alignment):
        scope.pending.refuse_row_numbers()
        a, b = alignment.gather_items(a, b)
        numbers, scope = alignment.left, scope.noting(alignment=None)
    below: Scope = scope
    if are_rows and scope.options.where is not None:
        below = RowScope(scope, (len(a), len(b)), numbers)
    pairs = by_position(walk, a, b, below, in_memory)
    if numbers is not None:
        pairs = ((numbers[index], left, right) for index, left, right in pairs)  # type: ignore[call-overload]
    return pairs, below


def _is_column(x: Node, y: Node, alignment: Alignment) -> bool:
    """Tell a sequence of rows from a sequence of columns, which can have the same length."""
    a, b = x.children, y.children
    if not alignment.fits(a, b):
        return False
    if (
        x.rows
        or y.rows
        or not alignment.is_batch
        or alignment.is_applied
        or min(alignment.counts) < 2
    ):
        return True
    if not all(hasattr(p, "shape") and alignment.fits(p, q) for p, q in zip(a, b, strict=False)):
        return True
    if type(a) is tuple:
        raise ComparisonError(
            "this tuple has as many arrays as the batch has rows, and so has each array, so they "
            "could be rows or columns. With convert, make it a list of rows or a dict of columns"
        )
    return x.meta is None  # Members that are stacked along another axis say so in their metadata.
