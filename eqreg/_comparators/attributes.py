"""Reads the state that an object keeps in Python: its ``__dict__`` and slots."""

from __future__ import annotations

import enum
import os
import struct
import sys
import weakref
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import lru_cache
from numbers import Number
from types import MemberDescriptorType
from typing import Any, NamedTuple

from eqreg._model.options import Options

State = dict[str, object]
"""Attributes by name."""

_POINTER = struct.calcsize("P")
_BOOKKEEPING = ("__orig_class__", "_attrs_cached_hash")
_PLAIN = (Number, str, enum.Enum, os.PathLike, date, time, timedelta)


def instance_state(value: object, beyond: type = object) -> State:
    """Read every attribute that an object stores, except in the slots of the class `beyond`."""
    cls: type = type(value)
    state = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
    for name, slot in slots(cls).items():
        if slot.__objclass__ not in beyond.__mro__:
            with suppress(AttributeError):
                state[name] = slot.__get__(value)
    for name in _BOOKKEEPING:
        state.pop(name, None)
    return state


def state_beside_items(value: object, beyond: type = object) -> State:
    """Read the attributes, except those that a mapping holds as items too and compares there."""
    state = instance_state(value, beyond)
    return without(state, also_items(value, state)) | settings_in_c(value)


def is_setting(item: object) -> bool:
    """Tell a number, text, an enum, a function and their like. Bytes or a tuple may hold items."""
    numpy = sys.modules.get("numpy")
    if isinstance(item, _PLAIN) or (numpy and isinstance(item, (numpy.bool_, numpy.dtype))):
        return True
    return callable(item) and not isinstance(item, (weakref.ref, Mapping))


def settings_in_c(value: Any) -> State:
    """Read the capacity of a deque, and the fields that a ``struct_time`` has beyond its items."""
    cls: type = type(value)
    if not _has_settings_in_c(cls):
        return {}
    found = {"maxlen": value.maxlen} if isinstance(value, deque) else value.__reduce__()[1][1]
    return {name: item for name, item in found.items() if item is not None}


@lru_cache(maxsize=1024)
def _has_settings_in_c(cls: type) -> bool:
    unlisted = getattr(cls, "n_fields", 0) != getattr(cls, "n_sequence_fields", 0)
    return issubclass(cls, deque) or (issubclass(cls, tuple) and unlisted)


class Attributes(NamedTuple):
    """What a value has beside what its comparator reads.

    Attributes:
        counted: The attributes that are data.
        spare: Those that count only if the other side counts one of that name.
        repeated: The names of those that are items too, as a record's fields can be.
        exact: The names of the settings, which no tolerance reaches.
    """

    counted: State
    spare: State
    repeated: Collection[str] = ()
    exact: Collection[str] = ()

    def against(self, other: Attributes) -> State:
        """Give the attributes to compare with those of another value."""
        wanted = {name: item for name, item in self.spare.items() if name in other.counted}
        return without(self.counted | wanted, {*self.repeated} & {*other.repeated})


NO_ATTRIBUTES = Attributes({}, {})


@dataclass(frozen=True)
class Extras:
    """Reads the attributes that an object has beside what its comparator reads.

    Attributes:
        known: The names that are the comparator's to read or to leave out.
        is_storage: Takes an object, a name and its value, and tells whether someone declared
            that attribute storage. `check_private` overrules it.
        settings: Takes an object and those attributes, and names the ones that count after all.
        holders: Names the attributes that merely hold a container's items. It too is overruled.
        state: Reads the attributes to choose from.
        private_only: All of them are declared storage.
        has_settings: Those that could be settings are exact. A record's may be measurements.
    """

    known: Collection[str] = ()
    is_storage: Callable[[object, str, object], bool] = lambda value, name, item: False
    settings: Callable[[object, State], set[str]] = lambda value, storage: set()
    holders: Callable[[object], set[str]] = lambda value: set()
    state: Callable[[object], State] = state_beside_items
    private_only: bool = False
    has_settings: bool = True

    def under(self, options: Options) -> Extras | None:
        """Give this reader, unless the options leave it nothing to read."""
        return self if options.check_private or not self.private_only else None

    def read(self, value: object, options: Options) -> Attributes:
        """Give the attributes that count, and those that may."""
        found = without(self.state(value), self.known)
        if not found:
            return NO_ATTRIBUTES
        storage = {name: x for name, x in found.items() if self.is_storage(value, name, x)}
        kept = self.settings(value, storage) if storage else ()
        # A function is exact by itself, and another callable may be a model with weights.
        plain = (name for name, x in found.items() if is_setting(x) and not callable(x))
        exact = list(plain) if self.has_settings else []
        if options.check_private:
            return Attributes(found, {}, also_items(value, found), exact)
        if not (found := without(found, storage.keys() - kept)):
            return NO_ATTRIBUTES
        # A list can equal the items by chance, and must not vanish from that side alone.
        spare = {name: found.pop(name) for name in self.holders(value) if name in found}
        return Attributes(found, spare, also_items(value, found), exact)


def without(state: Mapping[str, object], names: Collection[str]) -> State:
    """Leave some attributes out."""
    return {name: item for name, item in state.items() if name not in names}


def has_attributes(cls: type, beyond: type = object) -> bool:
    """Tell whether instances have room for attributes that are not slots of `beyond`."""
    has_slots = slots(cls).keys() - slots(beyond).keys()
    return bool(cls.__dictoffset__ or has_slots or _has_settings_in_c(cls))


def keeps_state_in_c(cls: type) -> bool:
    """Tell whether instances are larger than their dict, slots and weak references explain."""
    pointers = len(slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return bool(cls.__itemsize__) or cls.__basicsize__ > object.__basicsize__ + pointers * _POINTER


@lru_cache(maxsize=1024)
def slots(cls: type) -> dict[str, MemberDescriptorType]:
    """Give the slots of a class and of its bases."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    }


@lru_cache(maxsize=1024)
def cached_properties(cls: type) -> frozenset[str]:
    """Name the attributes that a class computes from its others. Many libraries have their own."""
    return frozenset(
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if any(kind.__name__ == "cached_property" for kind in type(member).__mro__)
    )


def also_items(value: object, state: Mapping[str, object]) -> set[str]:
    """Name the attributes that a mapping holds as items too: the same object by the same name."""
    if not (state and isinstance(value, Mapping)):
        return set()
    # Asking for a key that it lacks could make a mapping add one.
    names = (key for key in value.keys() if type(key) is str and key in state)  # noqa: SIM118
    return {name for name in names if value[name] is state[name]}
