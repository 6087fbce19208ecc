"""Functions and classes: by the name under which they can be imported, or else by what they do."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from xxhash import xxh3_128_hexdigest

from eqreg._comparators.attributes import State
from eqreg._model.comparator import Node


def by_name(value: Any) -> Node | None:
    """Give the node of a function or a class whose module has this very object under its name."""
    module = getattr(getattr(value, "__objclass__", value), "__module__", None)
    if not isinstance(module, str):
        return None
    for name in (getattr(value, "__qualname__", None), getattr(value, "__name__", None)):
        found: object = sys.modules.get(module)
        for part in name.split(".") if isinstance(name, str) else [""]:
            found = getattr(found, "__dict__", {}).get(part)  # A lazy module would import.
        if getattr(found, "__func__", found) is value:  # A static method is wrapped there.
            return Node((), meta={"name": f"{module}.{name}".removeprefix("builtins.")})
    return None


def unpack_function(function: FunctionType) -> Node:
    """Give the name of a function and, if that does not lead to it, all that it runs on."""
    if named := by_name(function):
        return named
    code = function.__code__
    parts = {
        "__defaults__": function.__defaults__,
        "__kwdefaults__": function.__kwdefaults__,
        "__closure__": _closure(function),
        "__globals__": _foreign_globals(function),
        "__dict__": vars(function),
    }
    parts = {name: part for name, part in parts.items() if part}
    meta = {"name": f"{function.__module__}.{function.__qualname__}", "code": _digest(code)}
    return Node(parts, meta=meta, attrs=True, exact=list(parts))


def unpack_module(module: ModuleType) -> Node | None:
    """Give the name of a module, if it is the one that is imported under that name."""
    name = getattr(module, "__name__", "")
    return Node((), meta={"name": name}) if sys.modules.get(name) is module else None


def unpack_builtin(function: Any) -> object:
    """Give the name of a function that is written in C, with its object if it is a method."""
    if named := by_name(function):
        return named
    owner = getattr(function, "__self__", None)
    if owner is None or isinstance(owner, ModuleType):
        return function
    return Node({"__self__": owner}, meta={"name": function.__qualname__}, attrs=True)


def unpack_partial(call: functools.partial[object]) -> Node:
    """Give the function and the arguments of a partial call."""
    parts = {"func": call.func, "args": call.args, "keywords": call.keywords}
    return Node(parts, attrs=True, exact=["keywords"])


def unpack_method(method: MethodType) -> Node:
    """Give a bound method's parts; its own ``__eq__`` wants the very same object."""
    return Node({"__func__": method.__func__, "__self__": method.__self__}, attrs=True)


def captured(function: FunctionType) -> list[object]:
    """Give what a function holds on to: its defaults, and the variables of its closure."""
    return [*(function.__defaults__ or ()), *_closure(function).values()]


def _closure(function: FunctionType) -> State:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not bound yet.
            found[name] = cell.cell_contents
    return found


def _foreign_globals(function: FunctionType) -> State:
    """Give the globals that a function reads, unless they are those of an imported module."""
    space = function.__globals__
    if getattr(sys.modules.get(space.get("__name__", "")), "__dict__", None) is space:
        return {}
    names = (name for code in _nested(function.__code__) for name in code.co_names)
    return {name: space[name] for name in names if name in space}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _digest(code: CodeType) -> str:
    """Hash what code does, and not the file or the line that it stands in."""
    described = [
        (
            (x.co_code, getattr(x, "co_exceptiontable", b""), x.co_flags),
            (x.co_argcount, x.co_posonlyargcount, x.co_kwonlyargcount),
            (x.co_names, x.co_varnames, x.co_freevars, x.co_cellvars),
            list(map(_spell, x.co_consts)),
        )
        for x in _nested(code)
    ]
    return xxh3_128_hexdigest(ascii(described).encode())


def _spell(constant: object) -> object:
    if isinstance(constant, frozenset):  # Its order goes by the hash seed.
        return sorted(map(ascii, constant))
    return "code" if isinstance(constant, CodeType) else ascii(constant)
