"""The rules for classes that nobody registered.

State is compared unless someone who knows the class has declared it storage.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from eqreg._comparators import containers, objects, records
from eqreg._comparators.attributes import (
    Extras,
    State,
    cached_properties,
    has_attributes,
    instance_state,
    is_setting,
    keeps_state_in_c,
    state_beside_items,
)
from eqreg._comparators.functions import captured
from eqreg._model import context
from eqreg._model.comparator import Comparator, LazyDict, LazyList
from eqreg._model.options import DEFAULTS

_HOLDERS = (list, tuple, deque, dict, OrderedDict, defaultdict)

PRIVATE_ONLY = Extras(private_only=True)
"""For a class that declares all of its attributes storage."""


class Reading(NamedTuple):
    """How to read the instances of a class."""

    comparator: Comparator
    extras: Extras | None = None
    consults_eq: bool = False
    """Its own ``__eq__`` may see state that neither of the two reads."""


def reading_of(cls: type) -> Reading:
    """Apply the first rule that fits."""
    is_container = issubclass(cls, (Mapping, Sequence))
    items = containers.OTHER_MAPPINGS if issubclass(cls, Mapping) else containers.SEQUENCES
    if records.is_record(cls):
        if is_container:
            return Reading(items, _fields_of_container(cls))
        is_partial = any(field.key or not field.is_compared for field in records.fields(cls))
        sees_more = keeps_state_in_c(cls) or (is_partial and _owner_of_eq(cls) is not object)
        return Reading(records.RECORDS, _beside_fields(cls), consults_eq=sees_more)
    if is_container:
        hand_written = _owner_of_eq(cls) not in (object, Mapping)
        return Reading(items, _beside_items(cls), hand_written and not _is_handle(cls))
    if _owner_of_eq(cls) is Set and has_attributes(cls) and not _is_handle(cls):
        return Reading(objects.OWN_EQUALITY, _SETTINGS_ONLY)
    if _owner_of_eq(cls) is not object:
        return Reading(objects.OWN_EQUALITY, PRIVATE_ONLY if has_attributes(cls) else None)
    return Reading(objects.REDUCED if keeps_state_in_c(cls) else objects.PLAIN_OBJECTS)


def beside_standard_items(cls: type) -> Extras | None:
    """Give the reader of what a container of the standard library has beside its items."""
    if cls is deque:
        return Extras()
    if cls is defaultdict:
        return replace(PRIVATE_ONLY, state=_factory)
    return PRIVATE_ONLY if has_attributes(cls) and cls not in (LazyDict, LazyList) else None


def _factory(mapping: Any) -> State:
    return {"default_factory": mapping.default_factory} if mapping.default_factory else {}


def _beside_fields(cls: type) -> Extras:
    """Count a record's other attributes."""
    known = {field.name for field in records.fields(cls) if field.is_compared}
    storage = records.storage_names(cls)
    return Extras(known, lambda value, name, item: name in storage, has_settings=False)


def _fields_of_container(cls: type) -> Extras:
    """Count the fields and the other attributes of a record that has items too."""
    names = {field.name for field in records.fields(cls)}
    return replace(
        _beside_fields(cls),
        known=(),
        holders=lambda value: _holders(value) - names,
        state=lambda value: state_beside_items(value) | records.read_fields(value, DEFAULTS),
    )


def _beside_items(cls: type) -> Extras | None:
    """Count a container's settings, and its public attributes unless its ``__eq__`` does not."""
    if not has_attributes(cls):
        return None
    if _is_handle(cls):
        return replace(PRIVATE_ONLY, holders=_holders)
    cached, is_its_items = cached_properties(cls), _owner_of_eq(cls) is Mapping

    def is_storage(value: object, name: str, item: object) -> bool:
        return name.startswith("_") or name in cached or _leads_back(value, item)

    if issubclass(cls, (UserDict, UserList)):
        return Extras({"data"}, is_storage, _settings)
    if is_its_items:
        return _SETTINGS_ONLY
    return Extras(is_storage=is_storage, settings=_settings, holders=_holders)


def _settings(container: object, attributes: State) -> set[str]:
    """Name the settings among some attributes; of private ones, those that a pickle keeps."""
    cls: type = type(container)
    names = {
        name
        for name, item in attributes.items()
        if is_setting(item) and not (name in cached_properties(cls) or _leads_back(container, item))
    }
    private = {name for name in names if name.startswith("_")}
    return names - private | _pickled(container, private) if private else names


_SETTINGS_ONLY = Extras(is_storage=lambda value, name, item: True, settings=_settings)


def _pickled(value: Any, names: set[str]) -> set[str]:
    """Leave out the attributes that a pickle drops or resets, as it does a cache."""
    cls: Any = type(value)
    state = instance_state(value)
    try:
        if isinstance(cls.__reduce__, FunctionType):
            _, arguments, *optional = value.__reduce__()
            kept = optional[0] if optional else None
        elif getattr(cls, "__getstate__", None) is not getattr(object, "__getstate__", None):
            arguments, kept = (), value.__getstate__()
        else:
            return names
    except Exception:  # It has no pickle, so it has declared nothing.
        return names
    if not isinstance(kept, dict | None) or any(type(x) in (dict, tuple) for x in arguments):
        return names  # They could be anywhere in it.
    return {
        name
        for name in names
        if any(each is state[name] for each in (*arguments, (kept or {}).get(name)))
    }


def _owner_of_eq(cls: type) -> type:
    if cls.__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
        return object
    return next(base for base in cls.__mro__ if "__eq__" in vars(base))


def _is_handle(cls: type) -> bool:
    return callable(getattr(cls, "close", None))


def _leads_back(value: object, item: object) -> bool:
    """Tell a shortcut to a method of the object or of one of its parts, or a callback into it."""
    while isinstance(item, partial):
        item = item.func
    if isinstance(item, FunctionType):
        held = (each() if isinstance(each, weakref.ref) else each for each in captured(item))
        return any(each is value for each in held)
    if not (callable(item) and hasattr(item, "__self__")):
        return False
    return any(item.__self__ is owner for owner in (value, *instance_state(value).values()))


def _holders(value: Any) -> set[str]:
    """Name the attribute that stores a container's items.

    Only one object can be that. Any other with the same content is data that happens to agree.
    """
    state = instance_state(value)
    for name in sorted(state, key=lambda name: not name.startswith("_")):
        if _holds(state[name], value):
            return {alias for alias, item in state.items() if item is state[name]}
    return set()


def _holds(stored: Any, container: Collection[object]) -> bool:
    is_array = bool(getattr(type(stored), "ndim", None) and stored.ndim and len(stored))
    if not (is_array or type(stored) in _HOLDERS) or len(stored) != len(container):
        return False
    if isinstance(stored, dict) != isinstance(container, Mapping):
        return False
    pairs: Iterable[tuple[object, object]] = zip(stored, container, strict=False)
    if isinstance(container, Mapping):
        if stored.keys() != set(container):
            return False
        pairs = ((item, container[key]) for key, item in stored.items())
    if is_array:  # Its rows are made on demand, so they are never the very same objects.
        return not any(context.current().first_difference(x, y) for x, y in pairs)
    return all(x is y or _is_part(x, y) for x, y in pairs)


def _is_part(stored: object, item: object) -> bool:
    """Tell whether an item is a plain wrapper around what is stored, as a dataset's rows are."""
    parts = item.values() if type(item) is dict else item if type(item) in (list, tuple) else ()
    return any(stored is part for part in parts)  # type: ignore[attr-defined]
