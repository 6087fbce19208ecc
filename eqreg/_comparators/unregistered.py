"""The rules for classes that nobody registered.

State is compared unless someone who knows the class has declared it storage.
"""

from __future__ import annotations

import enum
from collections import OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from eqreg._comparators import containers, objects
from eqreg._comparators.attributes import (
    Extras,
    State,
    cached_properties,
    has_attributes,
    instance_state,
    keeps_state_in_c,
    state_beside_items,
)
from eqreg._model import context
from eqreg._model.comparator import Comparator
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._model.options import DEFAULTS

_HOLDERS = (list, tuple, deque, dict, OrderedDict, defaultdict)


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
    if objects.is_record(cls):
        if is_container:
            return Reading(items, _fields_of_container(cls))
        sees_more = keeps_state_in_c(cls) or any(field.key for field in objects.fields(cls))
        return Reading(objects.RECORDS, _beside_fields(cls), consults_eq=sees_more)
    if is_container:
        hand_written = objects.owner_of_eq(cls) not in (object, Mapping)
        return Reading(items, _beside_items(cls), hand_written and not _is_handle(cls))
    if cls.__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
        return Reading(objects.OWN_EQUALITY, PRIVATE_ONLY if has_attributes(cls) else None)
    if has_attributes(cls) and not keeps_state_in_c(cls):
        return Reading(objects.PLAIN_OBJECTS)
    return Reading(objects.IDENTITY)


def storage_of(cls: type) -> Extras | None:
    """Give what only `check_private` sees of a container of the standard library."""
    if cls in (LazyDict, LazyList):
        return None
    names = [name for name in ("maxlen", "default_factory") if hasattr(cls, name)]

    def state(value: object) -> State:
        settings = {name: getattr(value, name) for name in names}
        return instance_state(value) | {k: v for k, v in settings.items() if v is not None}

    return replace(PRIVATE_ONLY, state=state) if names or has_attributes(cls) else None


def _beside_fields(cls: type) -> Extras:
    """Count a record's other attributes, and the private ones unless its author left them out."""
    known = {field.name for field in objects.fields(cls) if field.compared}
    is_storage = _declared_storage(cls, private=objects.declares_its_data(cls))
    return Extras(known=known, is_storage=is_storage)


def _fields_of_container(cls: type) -> Extras:
    """Count the fields of a record that has items too, and its other state if undeclared."""

    def state(value: object) -> State:
        return state_beside_items(value) | objects.read_fields(value, DEFAULTS)

    if not objects.declares_its_data(cls):
        is_storage = _declared_storage(cls, private=False)
        return Extras(is_storage=is_storage, holders=_holders_beside_fields, state=state)
    compared = {field.name for field in objects.fields(cls) if field.compared}
    return Extras(is_storage=lambda value, name, item: name not in compared, state=state)


def _beside_items(cls: type) -> Extras | None:
    """Count a container's public attributes, unless it is declared to be its items alone."""
    if not has_attributes(cls):
        return None
    is_private_or_cached = _declared_storage(cls, private=True)
    if issubclass(cls, (UserDict, UserList)):
        return Extras(known={"data"}, is_storage=is_private_or_cached)
    if objects.owner_of_eq(cls) is Mapping or _is_handle(cls):
        return replace(PRIVATE_ONLY, holders=_holders)

    has_own_eq = objects.owner_of_eq(cls) is not object

    def is_storage(value: object, name: str, item: object) -> bool:
        if is_private_or_cached(value, name, item):
            return not (has_own_eq and _is_setting(cls, name, item))
        return _is_own_method(value, item)

    return Extras(is_storage=is_storage, holders=_holders)


def _declared_storage(cls: type, *, private: bool) -> Callable[[object, str, object], bool]:
    """Make the test for skipped fields, cached properties and, if asked, private names."""
    names = objects.skipped_fields(cls) | {*cached_properties(cls)}
    # A pytree that flattens itself may hold its children under private names.
    private = private and not hasattr(cls, "tree_flatten")
    return lambda value, name, item: name in names or (private and name.startswith("_"))


def _is_setting(cls: type, name: str, item: object) -> bool:
    """Tell a private number or text, which a hand-written ``__eq__`` may well look at."""
    is_cached = isinstance(getattr(cls, name, None), cached_property)
    return isinstance(item, (int, float, str, enum.Enum)) and not is_cached


def _is_handle(cls: type) -> bool:
    return callable(getattr(cls, "close", None))


def _is_own_method(value: object, item: object) -> bool:
    """Tell whether an attribute is a shortcut to a method of the object or of one of its parts."""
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


def _holders_beside_fields(value: object) -> set[str]:
    cls: type = type(value)
    return _holders(value) - {field.name for field in objects.fields(cls)}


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


PRIVATE_ONLY = Extras(private_only=True)
"""For a class that declares all of its attributes storage."""
