"""`convert`, `rename` and `only`: the transforms that need no more than the place itself."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import chain, islice, repeat
from typing import Any

from eqreg._comparators.attributes import instance_state
from eqreg._model.comparator import Kind, LazyList, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.secrets import names_a_secret
from eqreg._pairing.rows import noting_origin
from eqreg._scopes.scope import Scope
from eqreg._views.stored import is_unsaved
from eqreg._views.view import View
from eqreg._walk.state import Transform, WalkState

_ITEMS_TRIED = 16


class Convert(Transform):
    """Compares what a function makes of each side."""

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        if not scope.settings.get("convert"):
            return a, b, scope
        if a is ABSENT or b is ABSENT:
            walk.findings.scope = scope.noting(is_selected=False)  # Show nothing unconverted.
            return a, b, scope
        walk.settle()  # The function may refill the buffer that it gave last time.
        ours, theirs = scope.converted(a), scope.converted(b)
        is_refilled = (_buffers(ours) & _buffers(theirs)) - (_buffers(a) & _buffers(b))
        if is_refilled:
            ours, theirs = deepcopy(scope.converted(a)), scope.converted(b)
        inner = noting_origin(walk, ours, theirs, scope.but(convert=None))
        # A function such as `asdict` keeps the names of secret fields, and loses their class.
        hidden = {name for side in (a, b) for name in View(side, walk.rules, scope.options).hidden}
        return ours, theirs, inner.below((), hidden)


def _buffers(value: Any, depth: int = 2) -> set[int]:
    """Give the addresses of the arrays in a value, or in the first items of its containers."""
    if isinstance(value, (dict, list, tuple)):
        items = islice(
            value.values() if isinstance(value, dict) else value, _ITEMS_TRIED if depth else 0
        )
        return {address for item in items for address in _buffers(item, depth - 1)}
    with suppress(Exception):  # Most values are no arrays, and some arrays have no address.
        if hasattr(value, "data_ptr"):
            return {value.data_ptr()}
        if value.shape:
            return {getattr(value, "__array_interface__", {}).get("data", [id(value)])[0]}
    return set()


class Rename(Transform):
    """Rewrites the keys of both sides."""

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        if not scope.renames:
            return x, y, scope
        hidden = [*self._renamed_secrets(x, scope), *self._renamed_secrets(y, scope)]
        return self._renamed(x, scope), self._renamed(y, scope), scope.below((), hidden)

    @staticmethod
    def _renamed_secrets(view: View, scope: Scope) -> list[str]:
        """Give the keys by which credentials are known, which stay secret under another name."""
        keys = view.node.children.keys() if view.node and view.node.kind is Kind.KEYED else ()
        return [key for key in keys if names_a_secret(key) and scope.renamed(key) != key]

    @staticmethod
    def _renamed(view: View, scope: Scope) -> View:
        node = view.node
        if not (node and node.kind is Kind.KEYED):
            return view
        children = scope.rekeyed(node.children)
        if children is node.children:
            return view
        return view.with_node(children=children, exact=list(map(scope.renamed, node.exact)))


class Only(Transform):
    """On the way to what is selected, strips two values down to their children."""

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        if scope.is_selected:
            return a, b, scope
        a, b = (() if side is ABSENT or is_unsaved(side) else side for side in (a, b))
        return a, b, scope

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        if scope.is_selected:
            return x, y, scope
        for view, other in ((x, y), (y, x)):
            if view.is_leaf and not _has_items(other):
                refuse_selection_inside(view, scope)
        ours, theirs = _with_children(x, y), _with_children(y, x)
        if Kind.KEYED in (ours.kind, theirs.kind):
            ours, theirs = (_by_key(node) for node in (ours, theirs))
        else:
            length = max(len(ours.children), len(theirs.children))
            ours, theirs = (_padded(node, length) for node in (ours, theirs))
        return x.of(ours), y.of(theirs), scope


def _has_items(view: View) -> bool:
    return bool(view.node and view.node.kind is Kind.SEQUENCE and view.length)


def _with_children(view: View, other: View) -> Node:
    """Give a value's node. An array has rows here only if the other side has items to match."""
    node = (view.opened_for(other) if _has_items(other) else view).node
    return node if node and node.kind is not Kind.SET else Node(())


def _by_key(node: Node) -> Node:
    children = node.children if node.kind is Kind.KEYED else dict(enumerate(node.children))
    return Node(children, attrs=True, exact=node.exact, lazy=node.lazy)


def _padded(node: Node, length: int) -> Node:
    """Make up for a shorter length, which counts only if something is selected in the surplus."""
    items: Sequence[object] = node.children
    if len(items) < length:
        items = LazyList(
            length, lambda: chain(node.children, repeat(ABSENT, length - len(node.children)))
        )
    is_shared = node.shared and items is node.children
    return Node(items, exact=node.exact, lazy=node.lazy, rows=node.rows, shared=is_shared)


def refuse_selection_inside(leaf: View, scope: Scope) -> None:
    """Raise if `only` would select some of a leaf's rows or attributes."""
    names, pending = instance_state(leaf.subject), scope.pending
    naming = (each for each, rest in pending.remaining() if each.selects and rest[0].name in names)
    by_row = pending.may_select_rows if pending.may_select_rows and leaf.length else None
    if text := by_row or next((each.pattern.text for each in naming), None):
        raise ComparisonError(
            f"only={text!r} leads into a value that is compared whole. Select all of it, pick an "
            "array's values with where, or skip it with ignore"
        )
