"""Lines two checkpoints up before they are compared: subtrees, key prefixes and tied weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eqreg._engine.engine import engine_for
from eqreg._engine.resolve import form, resolve
from eqreg._model.pattern import any_depth, parse_pattern
from eqreg._model.text import listing, preview

_KEYS_SHOWN = 8


def children_of(value: object) -> Any:
    """Give the mapping or the sequence that a value unpacks to; nothing for a leaf."""
    engine = engine_for(None)
    node = resolve(value, engine.rules, engine.defaults).node
    return node.children if node and form(node) != "set" else ()


def keys_of(children: Any) -> Sequence[Any]:
    """Give the keys of a mapping, or the indices of a sequence."""
    return list(children.keys()) if hasattr(children, "keys") else range(len(children))


def select(value: object, path: str) -> object:
    """Give the one subtree that a path names."""
    for step in parse_pattern(path).steps:
        children = children_of(value)
        keys = keys_of(children)
        found = [key for key in keys if step(key)] or [key for key in keys if step(str(key))]
        if len(found) != 1 or step is any_depth:
            there = listing(map(preview, keys[:_KEYS_SHOWN]), len(keys)) or "none"
            raise ValueError(
                f"{path} does not name one subtree; the keys where it fails are {there}"
            )
        value = children[found[0]]
    return value


def strip_prefixes(value: object, prefixes: Sequence[str]) -> object:
    """Remove prefixes, in any order and number, from the keys of dicts within dicts and lists."""
    copies: dict[int, Any] = {}

    def strip(item: object) -> object:
        if id(item) in copies:
            return copies[id(item)]
        if type(item) is list:
            copies[id(item)] = []
            copies[id(item)] += map(strip, item)
        elif isinstance(item, dict):
            copies[id(item)] = stripped = {}
            for key, child in item.items():
                bare = _bare(key, prefixes)
                if bare in stripped:
                    raise ValueError(f"two keys would both become {bare!r} without their prefixes")
                stripped[bare] = strip(child)
        return copies.get(id(item), item)

    return strip(value) if prefixes else value


def _bare(key: Any, prefixes: Sequence[str]) -> Any:
    while isinstance(key, str) and (
        prefix := next((each for each in prefixes if each and key.startswith(each)), "")
    ):
        key = key.removeprefix(prefix)
    return key


def restore_ties(once: object, other: object) -> object:
    """Add to `once` the names that it lacks for tensors which `other` holds under several.

    The restored name points at `once`'s own tensor, so its values are still compared.
    """
    if not (isinstance(once, dict) and isinstance(other, dict)):
        return once
    kept = {
        id(tensor): key for key, tensor in other.items() if key in once and hasattr(tensor, "shape")
    }
    lacking = {key: kept.get(id(tensor)) for key, tensor in other.items() if key not in once}
    return once | {key: once[twin] for key, twin in lacking.items() if twin is not None}
