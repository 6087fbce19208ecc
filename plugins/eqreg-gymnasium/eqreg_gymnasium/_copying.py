"""Copies what an environment returns, since environments and policies reuse their buffers."""

from __future__ import annotations

import threading
from collections import OrderedDict, UserDict, UserList, defaultdict, deque
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import is_dataclass
from types import NoneType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

import eqreg

_SCALARS = frozenset({bool, int, float, str, bytes, NoneType})
_WITHOUT_DATA = {object, type(threading.Lock()), type(threading.RLock())}
_SHARED_SAFELY = _SCALARS | _WITHOUT_DATA | {np.bool_, np.int64, np.float32, np.float64}


class Uncopied:
    """Takes the place of what could not be copied. It can be ignored, but not compared."""

    def __init__(self, value: object) -> None:
        self.name = type(value).__qualname__

    def refuse(self) -> NoReturn:
        """Raise the error that says why."""
        raise eqreg.ComparisonError(
            f"a {self.name} cannot be copied, so nothing tells what it held at this step. "
            "Return its readings in its place, or give it a __deepcopy__"
        )


def copied(value: Any, *, strict: bool = True) -> Any:
    """Copy all that can change. What cannot be copied raises, or else becomes `Uncopied`."""
    cls = type(value)
    if cls in _SHARED_SAFELY:
        return value
    if cls is np.ndarray and not value.dtype.hasobject:
        return value.copy("K")
    if cls is dict:
        return {key: copied(item, strict=strict) for key, item in value.items()}
    if cls in (list, tuple):
        return cls(copied(item, strict=strict) for item in value)
    if getattr(value, "requires_grad", False):
        return value.detach().clone()
    try:
        return deepcopy(value)
    except (TypeError, ValueError, RuntimeError):  # It holds a handle, or a tensor with a graph.
        return _copied_by_parts(value, strict)


def _copied_by_parts(value: Any, strict: bool) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(copied(item, strict=strict) for item in value)
    if isinstance(value, (dict, list, deque, np.ndarray)):
        twin: Any = copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            twin[key] = copied(item, strict=strict)
        return twin
    if isinstance(value, (UserDict, UserList, SimpleNamespace)) or is_dataclass(value):
        record: Any = copy(value)
        for name in getattr(value, "__dict__", None) or getattr(value, "__dataclass_fields__", ()):
            object.__setattr__(record, name, copied(getattr(value, name), strict=strict))
        return record
    return Uncopied(value).refuse() if strict else Uncopied(value)


def plain(value: Any) -> Any:
    """Copy a value into NumPy's arrays and Python's numbers, whichever library made it."""
    cls = type(value)
    if cls in _SCALARS:
        return value
    if cls is np.ndarray and value.ndim and not value.dtype.hasobject:
        return value.copy()
    if cls in (dict, OrderedDict, defaultdict):
        return {key: plain(item) for key, item in value.items()}
    if cls in (list, tuple):
        return cls(map(plain, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(plain, value))
    if (cls is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcU":
        return value.item()
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        with suppress(TypeError):  # NumPy may lack its dtype.
            return plain(np.asarray(value.detach().cpu() if hasattr(value, "detach") else value))
    return copied(value, strict=False)


def plain_reward(reward: Any) -> Any:
    """Do as `plain`, and give whole numbers as floats, which is how vectors pay them."""
    reward = plain(reward)
    if type(reward) is dict:
        return {agent: plain_reward(each) for agent, each in reward.items()}
    return float(reward) if type(reward) is int and float(reward) == reward else reward
