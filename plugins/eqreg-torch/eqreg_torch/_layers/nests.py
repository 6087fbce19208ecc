"""Reads and replaces the values that modules pass to each other, wherever they are nested."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")
Keys = tuple[Hashable, ...]
Leaves = dict[Keys, Any]
"""Tensors, numeric arrays and numbers, by the keys that lead to them."""

_CONTAINERS = (Mapping, list, tuple, deque)
_DISTRIBUTIONS = (torch.distributions.Distribution, torch.distributions.Transform)
_CODE = (torch.nn.Module, type, ModuleType, Enum)


class Family(str):
    """The key that leads into a distribution or a transform: the name of its class in torch."""

    __slots__ = ()


def families(found: Iterable[Keys]) -> list[str]:
    """Name the distributions and transforms that these keys lead through, in order."""
    places = (keys[: n + 1] for keys in found for n, key in enumerate(keys) if type(key) is Family)
    return [str(place[-1]) for place in dict.fromkeys(places)]


def leaves(nest: object) -> Leaves:
    """Find the leaves of containers, and the tensors of other objects, such as caches."""
    found: Leaves = {}
    ancestors: set[int] = set()
    opened: set[int] = set()

    def visit(value: object, keys: Keys, numbers: bool) -> None:
        if isinstance(value, torch.Tensor) or (numbers and _is_numeric(value)):
            found[keys] = value
        elif id(value) not in ancestors and id(value) not in opened:
            # The numbers in an object of unknown purpose are settings, counters and clocks.
            is_data = isinstance(value, _CONTAINERS + _DISTRIBUTIONS) or is_dataclass(value)
            (ancestors if is_data else opened).add(id(value))
            for key, child in _children(value).items():
                visit(child, (*keys, key), numbers and is_data)
            ancestors.discard(id(value))

    visit(nest, (), True)
    return found


def put(nest: Any, keys: Keys, leaf: object, undo: ExitStack) -> Any:
    """Give the nest with another leaf at `keys`.

    Only tuples are rebuilt. Were a cache copied, its owner would miss what a module adds to it.
    So anything else is changed in place, and `undo` learns how to change it back.
    """
    if not keys:
        return leaf
    key, old = keys[0], _children(nest)[keys[0]]
    new = put(old, keys[1:], leaf, undo)
    if new is old:
        return nest
    if isinstance(nest, tuple):
        items = [new if index == key else item for index, item in enumerate(nest)]
        return getattr(nest, "_make", type(nest))(items)

    def take_back() -> None:
        if _children(nest).get(key) is new:
            _assign(nest, key, old)

    _assign(nest, key, new)
    undo.callback(take_back)
    return nest


def copy_nest(
    nest: T, copy_tensor: Callable[[torch.Tensor], torch.Tensor], shared: Iterable[object]
) -> T:
    """Copy a nest deeply, except for the `shared` objects in it."""
    found = {keys: each for keys, each in leaves(nest).items() if isinstance(each, torch.Tensor)}
    tensors = {id(each): each for each in found.values()}
    copies = {number: copy_tensor(each) for number, each in tensors.items()}
    twin = copy.deepcopy(nest, copies | {id(each): each for each in shared})
    for keys, leaf in leaves(twin).items():  # A TensorDict makes its own copies.
        if keys in found and leaf is not found[keys]:
            ours = copies[id(found[keys])]
            if leaf is not ours:
                twin = put(twin, keys, ours, ExitStack())
    return twin


def _is_numeric(value: object) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "biufc"
    return type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64)


def _children(value: Any) -> Mapping[Any, object]:
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, _CONTAINERS):
        return dict(enumerate(value))
    if isinstance(value, _CODE):
        return {}
    if isinstance(value, _DISTRIBUTIONS):  # The `loc` of a Normal is no partner of a Laplace's.
        family = next(cls for cls in type(value).__mro__ if cls.__module__.startswith("torch."))
        return {Family(family.__name__): vars(value)}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return getattr(value, "__dict__", {})


def _assign(nest: Any, key: Any, value: object) -> None:
    # A locked or read-only container keeps its value, whose error then travels on and is seen.
    with suppress(TypeError, RuntimeError):
        if isinstance(nest, _CONTAINERS):
            nest[key] = value  # type: ignore[index]
        elif key in getattr(nest, "__dict__", ()):
            vars(nest)[key] = value
        else:
            object.__setattr__(nest, key, value)
