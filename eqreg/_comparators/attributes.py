"""Reads the state that an object keeps in Python: its ``__dict__`` and slots."""

from __future__ import annotations

import dis
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from types import FunctionType, MemberDescriptorType
from typing import Any

from eqreg._comparators.records import skipped_fields

AttributeReader = Callable[[Any], dict[str, Any]]

_POINTER = struct.calcsize("P")


def attribute_reader(cls: type, beyond: type = object) -> AttributeReader | None:
    """Make a function that reads the attributes which `cls` adds to the class `beyond`.

    Returns None if its instances have no room for any.
    """
    slots = {name: slot for name, slot in _slots(cls) if slot.__objclass__ not in beyond.__mro__}
    if not slots and not cls.__dictoffset__:
        return None
    hidden = {"__orig_class__", *_own_attributes(beyond), *skipped_fields(cls)}

    def read(value: Any) -> dict[str, Any]:
        found = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
        for name, slot in slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(value)
        return {
            name: item
            for name, item in found.items()
            if name not in hidden and not _mirrors_item(value, name, item)
        }

    return read


def public_reader(cls: type, besides: Iterable[str]) -> AttributeReader | None:
    """Make a function that reads what was attached to an object beside its declared content.

    Private attributes and cached properties are taken to derive from that content.
    """
    read = attribute_reader(cls)
    if read is None:
        return None
    hidden = {*besides, *_cached_properties(cls)}
    return lambda value: {
        name: item
        for name, item in read(value).items()
        if name not in hidden and not name.startswith("_")
    }


def keeps_state_in_c(cls: type) -> bool:
    """Tell whether instances are larger than their dict, slots and weak references explain."""
    pointers = len(list(_slots(cls))) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return bool(cls.__itemsize__) or cls.__basicsize__ > object.__basicsize__ + pointers * _POINTER


def _slots(cls: type) -> Iterator[tuple[str, MemberDescriptorType]]:
    for base in reversed(cls.__mro__):
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, MemberDescriptorType):
                    yield name, member


def _mirrors_item(value: object, name: str, item: object) -> bool:
    """Tell whether a mapping holds this very attribute as an item too, so it is compared there."""
    return isinstance(value, Mapping) and name in value and value[name] is item


def _cached_properties(cls: type) -> Iterator[str]:
    for base in cls.__mro__:
        yield from (name for name, each in vars(base).items() if isinstance(each, cached_property))


def _own_attributes(cls: type) -> Iterator[str]:
    """Name what a registered class itself sets, which is its comparator's to read or leave out."""
    yield from _cached_properties(cls)
    for base in cls.__mro__:
        yield from getattr(base, "__dataclass_fields__", ())
        for member in vars(base).values():
            function = member.fget if isinstance(member, property) else member
            if isinstance(function, FunctionType):
                yield from _assigned_to_self(function)


def _assigned_to_self(function: FunctionType) -> Iterator[str]:
    for load, store in pairwise(dis.get_instructions(function)):
        # From Python 3.13, one instruction can load two names.
        owner = load.argval[-1] if load.argval and isinstance(load.argval, tuple) else load.argval
        if store.opname == "STORE_ATTR" and owner == "self":
            yield store.argval
