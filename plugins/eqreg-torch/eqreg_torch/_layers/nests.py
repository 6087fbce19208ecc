"""Reads and replaces the values that modules pass to each other, wherever they are nested."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, MutableSequence, Sequence
from contextlib import ExitStack, suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

import eqreg

T = TypeVar("T")
Keys = tuple[Hashable, ...]
Leaves = dict[Keys, Any]
"""Tensors, numeric arrays and numbers, by the keys that lead to them."""

_DISTRIBUTIONS = (torch.distributions.Distribution, torch.distributions.Transform)
_CODE = (torch.nn.Module, type, ModuleType, Enum)


class Family(str):
    """The key that leads into a distribution or a transform: the name of its class in torch."""

    __slots__ = ()


def families(found: Iterable[Keys]) -> list[str]:
    """Name the distributions and transforms that these keys lead through, in order."""
    places = (keys[: n + 1] for keys in found for n, key in enumerate(keys) if type(key) is Family)
    return [str(place[-1]) for place in dict.fromkeys(places)]


def leaves(nest: object, registry: eqreg.Registry | None = None) -> Leaves:
    """Find the leaves of containers, and the tensors of other objects, such as caches."""
    found: Leaves = {}
    closed: dict[int, object] = {}  # It holds each value, since a comparator may have made it.

    def visit(value: object, keys: Keys, numbers: bool) -> None:
        if isinstance(value, torch.Tensor) or (numbers and _is_numeric(value)):
            found[keys] = value
        elif id(value) not in closed:
            closed[id(value)] = value
            parts, are_data = _open(value, registry)
            for key, part in parts.items():
                visit(part, (*keys, key), numbers and are_data)
            if are_data:  # Data count in each place that holds them, and other objects once.
                del closed[id(value)]

    visit(nest, (), True)
    return found


def put(
    nest: Any, keys: Keys, leaf: object, undo: ExitStack, registry: eqreg.Registry | None = None
) -> Any:
    """Give the nest with another leaf at `keys`.

    Only tuples are rebuilt. Were a cache copied, its owner would miss what a module adds to it.
    So anything else is changed in place, and `undo` learns how to change it back.
    """
    if not keys:
        return leaf
    key, old = keys[0], _open(nest, registry).parts[keys[0]]
    new = put(old, keys[1:], leaf, undo, registry)
    if new is old:
        return nest
    if isinstance(nest, tuple):
        is_index = type(key) is int
        items = [new if x is old and (n == key or not is_index) else x for n, x in enumerate(nest)]
        return getattr(nest, "_make", type(nest))(items)

    def take_back() -> None:
        if _open(nest, registry).parts.get(key) is new:
            _replace(nest, key, new, old)

    _replace(nest, key, old, new)
    undo.callback(take_back)
    return nest


def copy_nest(
    nest: T, copy_tensor: Callable[[torch.Tensor], torch.Tensor], shared: Iterable[object]
) -> T:
    """Copy a nest deeply, except for the `shared` objects in it."""
    storage = _unregistered()  # A tensor that the user's comparator leaves out needs a copy too.
    found = {keys: x for keys, x in leaves(nest, storage).items() if isinstance(x, torch.Tensor)}
    tensors = {id(each): each for each in found.values()}
    copies = {number: copy_tensor(each) for number, each in tensors.items()}
    twin = copy.deepcopy(nest, copies | {id(each): each for each in shared})
    for keys, leaf in leaves(twin, storage).items():  # A TensorDict makes its own copies.
        if keys in found and leaf is not found[keys]:
            ours = copies[id(found[keys])]
            if leaf is not ours:
                twin = put(twin, keys, ours, ExitStack(), storage)
    return twin


def _is_numeric(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc"
    return type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64)


class _Level(NamedTuple):
    parts: Mapping[Any, object]
    are_data: bool = False
    """The numbers in an object of unknown purpose are settings, counters and clocks."""


@cache
def _unregistered() -> eqreg.Registry:
    """Give a registry that has the plugins, and none of the user's registrations."""
    return eqreg.Registry()


def _open(value: Any, registry: eqreg.Registry | None) -> _Level:
    """Read one level of a value as a comparison does."""
    if isinstance(value, _CODE):
        return _Level({})
    # The `loc` of a Normal is no partner of a Laplace's, and its caches need replacing too.
    if isinstance(value, _DISTRIBUTIONS):
        family = next(cls for cls in type(value).__mro__ if cls.__module__.startswith("torch."))
        return _Level({Family(family.__name__): vars(value)}, are_data=True)
    # The private attributes of a container only hold its items again.
    is_container = isinstance(value, (Mapping, Sequence))
    view = eqreg.view(value, check_private=not is_container, registry=registry)
    if isinstance(view.value, torch.Tensor):
        return _Level({"value": view.value}, are_data=True)
    if view.node is None:  # It is compared whole, but may hold tensors.
        return _Level(view.parts or getattr(value, "__dict__", {}))
    if isinstance(value, tuple) and view.value is value:  # A namedtuple meets a tuple.
        return _Level(dict(enumerate(value)), are_data=True)
    return _Level(view.parts, is_dataclass(value) or not view.node.attrs)


def _replace(nest: Any, key: Any, old: object, new: object) -> None:
    """Write where the old part is held, which a comparator may have shown under another key.

    A part that is computed, locked or read-only stays, so its error travels on and is seen.
    """
    state = getattr(nest, "__dict__", {})
    with suppress(AttributeError, LookupError, TypeError, RuntimeError):
        if isinstance(nest, MutableSequence) or (isinstance(nest, Mapping) and key in nest):
            nest[key] = new  # type: ignore[index]
            return
        slots = (name for cls in type(nest).__mro__ for name in vars(cls).get("__slots__", ()))
        for name in (key, *state, *slots):
            if name in state and state[name] is old:
                state[name] = new
                return
            if isinstance(name, str) and getattr(nest, name, None) is old:
                object.__setattr__(nest, name, new)
                return
