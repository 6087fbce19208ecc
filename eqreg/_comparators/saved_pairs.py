"""Makes up for the rules that need both sides of a pair live, where a side is saved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from types import NoneType
from typing import cast

from eqreg._comparators.attributes import instance_state
from eqreg._comparators.saved import Saved
from eqreg._model.comparator import Comparator, Kind, Node
from eqreg._model.options import Options
from eqreg._model.text import class_name

_SCALARS = (str, bytes, int, float, bool, NoneType)


def unpack_saved_pair(
    left: Comparator, a: object, right: Comparator, b: object, options: Options
) -> tuple[object, object]:
    """Give two values the forms of `Comparator.unpack_pair` that follow from their nodes.

    A snapshot holds what `unpack` gave, since it cannot know what it will be compared with.
    """
    x, y = left.unpack(a, options), right.unpack(b, options)
    if not (isinstance(x, Node) and isinstance(y, Node)):
        return x, y
    if (
        options.where is None
        and has_one_payload(left, a, x, options)
        and has_one_payload(right, b, y, options)
        and x.meta == y.meta
    ):
        return x.children[0], y.children[0]
    return _in_shared_order(x, y), _in_shared_order(y, x)


def has_one_payload(comparator: Comparator, value: object, node: Node, options: Options) -> bool:
    """Tell whether all rows are one object, which the comparator compares in their place."""
    if not (node.rows and isinstance(node.children, list) and node.children):
        return False
    if isinstance(value, Saved):
        return value._saved.has_one_payload
    payload, _ = comparator.unpack_pair(value, value, options)
    return all(row is payload for row in node.children)


def _in_shared_order(node: Node, other: Node) -> Node:
    """Limit an order of keys that is metadata to the keys of both, so that a lost key shows."""
    meta = node.meta
    if node.attrs or not (isinstance(meta, Mapping) and "key_order" in meta):
        return node
    if not (node.kind is other.kind is Kind.KEYED and meta["key_order"] == list(node.children)):
        return node
    order = [key for key in node.children if key in other.children]
    return Node(node.children, meta={**meta, "key_order": order})


def as_live(stand_in: object, live: object) -> object:
    """Copy a live container, with the saved one's private strings and numbers for its own.

    That is as near as its class's ``__eq__`` can come to being asked about the saved one.
    Any other value is given back as it is.
    """
    if not isinstance(stand_in, Saved) or isinstance(live, Saved):
        return stand_in
    if class_name(type(stand_in)) != class_name(type(live)):
        return stand_in
    state = instance_state(live)
    changed = {
        name: item
        for name, item in stand_in._saved.private_extras.items()
        if _is_flat(item) and not (_is_flat(state.get(name)) and item == state.get(name))
    }
    twin = copy(live) if changed else live
    for name, item in changed.items() if twin is not live else ():
        object.__setattr__(twin, name, item)
    return twin


def _is_flat(value: object) -> bool:
    """Tell whether a value is surely saved as itself, with no stand-in inside it."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    items = value if type(value) in (list, tuple, set, frozenset) else [value]
    return all(type(item) in _SCALARS for item in cast("Iterable[object]", items))
