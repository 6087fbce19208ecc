"""What a format cannot store, which is given back before two files are compared."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial

from eqreg._model.comparator import LazyDict, LazyList
from eqreg._model.loader import Loader
from eqreg._scopes.scope import Scope

_NOTES = "__metadata__"
"""The key under which notes are compared. safetensors reserves it, so no tensor has it."""


def line_up(
    x: object, y: object, left: Loader, right: Loader, scope: Scope
) -> tuple[object, object]:
    """Give back to each value what its format cannot store, where the other value shows it."""
    x = _restore_ties(x, y, scope) if left.stores_ties_once else x
    y = _restore_ties(y, x, scope) if right.stores_ties_once else y
    x = _restore_dicts(x, y, scope) if left.flattens_dicts else x
    y = _restore_dicts(y, x, scope) if right.flattens_dicts else y
    return x, y


def with_notes(
    x: object, y: object, left: dict[str, object], right: dict[str, object]
) -> tuple[object, object]:
    """Put each file's notes into its dict, so that paths and patterns reach them."""
    if not (left or right):
        return x, y
    if not (isinstance(x, dict) and isinstance(y, dict)) or _NOTES in x or _NOTES in y:
        raise ValueError(f"notes can be compared only beside dicts that lack the key {_NOTES}")
    return x | {_NOTES: left}, y | {_NOTES: right}


def _restore_ties(once: object, other: object, scope: Scope) -> object:
    """Add to `once` the names that it lacks for tensors which `other` holds under several.

    The restored name points at `once`'s own tensor, so its values are still compared.
    """
    if not (isinstance(once, dict) and isinstance(other, dict)):
        return once
    ours = {scope.renamed(key): tensor for key, tensor in once.items()}
    twins = {
        id(tensor): ours[name]
        for key, tensor in other.items()
        if (name := scope.renamed(key)) in ours and hasattr(tensor, "shape")
    }
    lacking = (key for key in other if scope.renamed(key) not in ours)
    return once | {key: twins[id(other[key])] for key in lacking if id(other[key]) in twins}


def _restore_dicts(flat: object, other: object, scope: Scope) -> object:
    """Give `flat` the keys that saving `other` would turn into text, and its empty dicts.

    Only the lazy containers were flattened. A value below them was stored whole, and stays as is.
    """
    if isinstance(flat, LazyDict) and not flat and _is_hollow(other):
        return other  # It fills a gap in a list.
    if isinstance(flat, LazyDict) and isinstance(other, dict):
        return LazyDict(dict(_restored_readers(flat, other, scope)))
    if isinstance(flat, LazyList) and isinstance(other, list):
        surplus = other[len(flat) :]
        dropped = surplus if all(map(_is_hollow, surplus)) else []

        def items() -> Iterator[object]:
            for index, item in enumerate(flat):
                yield _restore_dicts(item, other[index], scope) if index < len(other) else item
            yield from dropped

        return LazyList(len(flat) + len(dropped), items)
    return flat


def _restored_readers(
    flat: LazyDict, other: dict[Hashable, object], scope: Scope
) -> Iterator[tuple[Hashable, Callable[[], object]]]:
    def read(text: Hashable, partner: object) -> object:
        return _restore_dicts(flat[text], partner, scope)

    # Keys that read alike, such as 0 and "0", are left alone: neither can claim the text.
    spellings = Counter(map(str, other))
    originals: dict[Hashable, Hashable] = {str(k): k for k in other if spellings[str(k)] == 1}
    partners = {scope.renamed(key): value for key, value in other.items()}
    names = set()
    for text in flat:
        key = originals.get(text, text)
        names.add(name := scope.renamed(key))
        yield key, partial(read, text, partners.get(name))
    for key, value in other.items():
        if scope.renamed(key) not in names and _is_hollow(value):
            yield key, partial(other.get, key)


def _is_hollow(value: object) -> bool:
    """Tell whether a value is only empty dicts, of which flattening leaves no trace."""
    if isinstance(value, dict) and type(value) in (dict, OrderedDict, defaultdict):
        return all(map(_is_hollow, value.values()))
    return type(value) is list and bool(value) and all(map(_is_hollow, value))
