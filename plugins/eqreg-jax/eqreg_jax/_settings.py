"""The static settings of modules and optimizers: exact numbers, and functions by definition."""

from __future__ import annotations

import pkgutil
import sys
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

import jax

from eqreg import Comparator, Node, Options

_LIBRARIES = ("jax", "flax", "optax")
_DERIVATIVE_RULES = ("jvp", "fwd", "bwd")


class Setting:
    """A number, or a function or class that is known by its name."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


class Settings(Comparator):
    """Keeps tolerances off a setting, and lets two calls of ``optax.adam(0.1)`` be equal."""

    def unpack(self, setting: Setting, options: Options, /) -> Node:
        value = setting.value
        if not callable(value):
            return Node((), meta={"setting": value}, labels=True)
        if isinstance(value, partial):
            call = {"func": value.func, "args": value.args, "keywords": value.keywords}
            return Node(as_setting(call), attrs=True)
        if name := _importable_name(value):
            return Node((), meta={"setting": name})
        code = value.__code__
        name = f"{value.__globals__['__name__']}.{code.co_name}, line {code.co_firstlineno}"
        return Node(as_setting(_captured(value)), meta={"setting": name}, attrs=True)


class Jitted(Comparator):
    """A jitted function is its name if it can be imported, so a copy of a model equals it."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        return None if _importable_name(a) and _importable_name(b) else a is b

    def unpack(self, function: Any, options: Options, /) -> object:
        return Setting(function) if _importable_name(function) else function


class CustomDerivatives(Comparator):
    """A function with its own derivative is its name too, or else its function and its rules."""

    covers_subclasses = True

    def unpack(self, function: Any, options: Options, /) -> object:
        if _importable_name(function):
            return Setting(function)
        return Node(vars(function), meta={"type": type(function).__qualname__}, attrs=True)


class Transformations(Comparator):
    """An Optax optimizer is its functions, with the hyperparameters that they captured."""

    def unpack(self, transformation: Any, options: Options, /) -> Node:
        return Node(as_setting(transformation._asdict()), attrs=True)


class Accumulators(Comparator):
    """``optax.MultiSteps`` keeps its optimizer and its schedule as attributes."""

    covers_subclasses = True

    def unpack(self, optimizer: Any, options: Options, /) -> Node:
        return Node(as_setting(vars(optimizer)), attrs=True)


def as_setting(value: Any) -> Any:
    """Wrap the numbers and the known functions in a value. Others follow the general rules."""
    if type(value) in (list, tuple):
        return type(value)(map(as_setting, value))
    if type(value) is dict:
        return {key: as_setting(item) for key, item in value.items()}
    is_known = type(value) is partial or _importable_name(value) or _is_library_closure(value)
    return Setting(value) if is_known or type(value) in (int, float, complex) else value


def _importable_name(value: Any) -> str | None:
    """Give the name that means this very function or class in any process."""
    if callable(value):
        with suppress(AttributeError, ValueError):
            named = _unwrapped(value) if _is_jitted(value) else value
            name = f"{named.__module__}:{named.__qualname__}"
            if named.__module__ in sys.modules and _is_copy(value, pkgutil.resolve_name(name)):
                return name.replace(":", ".")
    return None


def _is_copy(value: Any, original: Any) -> bool:
    """Accept the original, and the new wrapper that ``deepcopy`` makes for ``jax.nn.relu``."""
    if type(value) is not type(original) or isinstance(value, FunctionType):
        return value is original
    return _unwrapped(value) is _unwrapped(original) and all(
        getattr(value, rule, None) is getattr(original, rule, None) for rule in _DERIVATIVE_RULES
    )


def _unwrapped(function: Any) -> Any:
    """Give the function inside JAX's wrappers. A copy of a jitted one has no ``__wrapped__``."""
    if _is_jitted(function):
        return _unwrapped(function.__getstate__()["fun"])
    is_custom = isinstance(function, (jax.custom_jvp, jax.custom_vjp))
    return _unwrapped(function.fun) if is_custom else function


def _is_jitted(value: object) -> bool:
    return type(value).__name__ == "PjitFunction"


def _is_library_closure(value: object) -> bool:
    """Tell whether a name and a line identify the code. In a notebook they would not."""
    if not isinstance(value, FunctionType):
        return False
    return str(value.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES


def _captured(function: FunctionType) -> dict[str, object]:
    captured: dict[str, object] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            if cell.cell_contents is not function:
                captured[name] = cell.cell_contents
    defaults = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
    return captured | {name: given for name, given in defaults.items() if given}
