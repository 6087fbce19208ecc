"""Flax Linen and NNX. A ``State`` needs nothing here: it is a mapping of variables."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from flax import nnx

from eqreg import Comparator, Node, Options
from eqreg_jax._settings import as_setting

_BOOKKEEPING = ("_pytree__state", "_pytree__nodes", "_object__state")
_FLAGS = ("_initializing", "_is_setup")
_STORAGE = ("hijax", "ref", "eager_sharding")


class LinenModules(Comparator):
    """A Linen module is its fields, which are settings, and any variables that it is bound to."""

    covers_subclasses = True  # Outside setup, which only a bound module runs, they are frozen.

    def unpack(self, module: Any, options: Options, /) -> Node:
        settings = {
            each.name: getattr(module, each.name) for each in fields(module) if each.compare
        }
        if (scope := module.scope) is None:
            return Node(settings, attrs=True, exact=list(settings))
        # The parent of a bound module is its scope or leads there, and that holds a trace.
        bound = {"variables": scope.variables(), "rngs": scope.rngs, "mutable": scope.mutable}
        return Node(settings | {"parent": None, "scope": bound}, attrs=True, exact=list(settings))


class Modules(Comparator):
    """A module, optimizer, metric or ``Rngs`` is its class and all of its attributes."""

    covers_subclasses = True

    def unpack(self, module: Any, options: Options, /) -> Node:
        is_data = vars(module).get("_pytree__nodes", {})
        children = {
            name: item if is_data.get(name) else as_setting(item)
            for name, item in vars(module).items()
            if name not in _BOOKKEEPING
        }
        if options.check_private:
            children |= _bookkeeping(module)
        return Node(children, meta={"type": type(module).__qualname__}, attrs=True)


def _bookkeeping(module: Any) -> dict[str, object]:
    """Give which attributes are data, and the flags. The trace that made a module is no state."""
    state = vars(module).get("_pytree__state")
    return {
        "_pytree__nodes": dict(vars(module).get("_pytree__nodes", {})),
        "_pytree__state": {name: getattr(state, name, None) for name in _FLAGS},
    }


class Containers(Comparator):
    """``nnx.List`` and ``nnx.Dict``, which keep their items as attributes."""

    covers_subclasses = True

    def unpack(self, container: Any, options: Options, /) -> Node:
        if type(container) is nnx.Dict:
            return Node({name: _item(item) for name, item in container.items()})
        others = vars(container).keys() - {*_BOOKKEEPING, "_length"}
        if type(container) is nnx.List and all(str(name).isdigit() for name in others):
            return Node(list(map(_item, container)))
        return Modules().unpack(container, options)


def _item(item: object) -> object:
    """Know a layer that is a function by its name. A number here is data, as in any list."""
    return as_setting(item) if callable(item) else item


class Variables(Comparator):
    """A variable is its class, its metadata and its value, read without running its hooks."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        return ("_raw_value", "_trace_state", "_var_metadata")

    def unpack(self, variable: Any, options: Options, /) -> Node:
        metadata = {
            name: as_setting(item)
            for name, item in variable.get_metadata().items()
            if options.check_private or name not in _STORAGE
        }
        children = {**metadata, "value": variable.get_raw_value()}
        return Node(children, meta={"type": type(variable).__qualname__}, attrs=True)
