"""Reads what an object stores, without running its properties, which can compute and mutate."""

from __future__ import annotations

import dis
import inspect
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any

import torch


def stored_state(value: object) -> dict[str, Any]:
    """Give an object's ``__dict__``, and the slots that a subclass has filled."""
    state = dict(vars(value))
    cls: type = type(value)
    for slot in _slots(cls):
        with suppress(AttributeError):
            state[slot.__name__] = slot.__get__(value)
    return state


def hung_on(tensor: object) -> dict[str, object]:
    """Give the public attributes that were set on a tensor, such as the scale of its codes."""
    state = vars(tensor)
    if not state or isinstance(tensor, torch.nn.Parameter):  # A parameter's own copy drops them.
        return {}
    own = ("persistent",) if state.get("_is_buffer") else ()  # nn.Buffer tells its module so.
    return {name: x for name, x in state.items() if not name.startswith("_") and name not in own}


def assigned_by(function: object, *, using: str | None = None) -> tuple[str, ...]:
    """Name the attributes that a function sets, in order. Nothing else records a class's own.

    With `using`, name only those whose value is computed with a global or attribute of that name.
    """
    function = inspect.unwrap(function) if isinstance(function, FunctionType) else None
    stores = _stores(function.__code__) if isinstance(function, FunctionType) else ()
    return tuple(name for name, used in stores if using is None or using in used)


@lru_cache(maxsize=4096)
def _stores(code: CodeType) -> list[tuple[str, set[str]]]:
    """Give each attribute that is set, and the names that were read since the last assignment."""
    stores: list[tuple[str, set[str]]] = []
    used: set[str] = set()
    for each in dis.get_instructions(code):
        if each.opname == "STORE_ATTR":
            stores.append((each.argval, used))
        if each.opname.startswith(("STORE_", "POP_TOP")):
            used = set()
        elif each.opcode in dis.hasname:
            used.add(each.argval)
    return stores


@lru_cache(maxsize=256)
def _slots(cls: type) -> list[MemberDescriptorType]:
    return [
        member
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, MemberDescriptorType)
    ]
