"""Lines two checkpoints up before they are compared: subtrees, key prefixes and tied weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eqreg._engine import lookup
from eqreg._engine.engine import engine_for
from eqreg._engine.scope import Scope
from eqreg._model.pattern import parse_pattern


def select(value: object, path: str) -> object:
    """Give the one subtree that a path names."""
    try:
        return lookup.select(value, parse_pattern(path).steps, engine_for().rules, Scope())
    except LookupError as error:
        raise ValueError(f"{path} does not name one subtree; {error}") from None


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
