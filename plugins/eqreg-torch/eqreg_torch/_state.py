"""Reads what an object stores, without running its properties, which can compute and mutate."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any


def stored_state(value: object) -> dict[str, Any]:
    """Give an object's ``__dict__``, and the slots that a subclass has filled."""
    state = dict(vars(value))
    cls: type = type(value)
    for slot in _slots(cls):
        with suppress(AttributeError):
            state[slot.__name__] = slot.__get__(value)
    return state


@lru_cache(maxsize=256)
def _slots(cls: type) -> list[MemberDescriptorType]:
    return [
        member
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, MemberDescriptorType)
    ]
