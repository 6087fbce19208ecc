"""Picks the strategy that pairs the children of two nodes."""

from __future__ import annotations

from collections.abc import Sequence

from eqreg._engine.children import by_key, by_membership, by_position
from eqreg._engine.masks import RowScope, with_mask
from eqreg._engine.rows import Alignment, alignment_of
from eqreg._engine.scope import PatternScope, Scope
from eqreg._engine.state import Level, WalkState
from eqreg._model.comparator import Kind, Node
from eqreg._model.lazy import LazyDict, LazyList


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
    return pairs, scope


def _pair_items(walk: WalkState, x: Node, y: Node, scope: Scope) -> Level:
    a, b = x.children, y.children
    in_memory = all(node.rows or type(node.children) in (list, tuple) for node in (x, y))
    if not isinstance(scope, PatternScope):
        return by_position(walk, a, b, scope, in_memory), scope

    are_rows = x.rows or y.rows
    if are_rows:
        scope = with_mask(walk, scope)
    numbers: Sequence[int] | None = None
    alignment = alignment_of(scope)
    if alignment and alignment.fits(len(a), len(b)) and not _holds_columns(a, b, alignment):
        a, b = alignment.gather_items(a, b, scope)
        numbers, scope = alignment.numbers, scope.but(alignment=None)
    below: Scope = scope
    if are_rows and scope.options.where is not None:
        below = RowScope(scope, (len(a), len(b)), numbers)
    pairs = by_position(walk, a, b, below, in_memory)
    if numbers is not None:
        pairs = ((numbers[index], left, right) for index, left, right in pairs)  # type: ignore[call-overload]
    return pairs, below


def _holds_columns(a: Sequence[object], b: Sequence[object], alignment: Alignment) -> bool:
    """Tell a tuple of a batch's columns from a column, where it is as long as they are."""
    return (
        alignment.is_batch
        and type(a) is type(b) is tuple
        and bool(a)
        and all(alignment.fits_arrays(x, y) for x, y in zip(a, b, strict=False))
    )
