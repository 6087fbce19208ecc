"""Modules, optimizers and generators. They are read from ``vars``, since properties can mutate."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from eqreg import Comparator, Node, Options

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_BOOKKEEPING = {
    *vars(torch.nn.Module()),
    "_compiled_call_impl",
    "_flat_weights",  # An RNN's second list of its own parameters.
    "_flat_weight_refs",
} - {"training"}
_WRAPPERS = (
    "torch.nn.parallel.distributed",
    "torch.nn.parallel.data_parallel",
    "torch._dynamo.eval_frame",
)
_OPTIMIZER_BOOKKEEPING = ("_optimizer_", "_opt_called", "_warned_", "_zero_grad_profile_name")


@dataclass(frozen=True)
class Importable:
    """A function or class among a module's settings, by a name that means it in any process."""

    name: str


class Modules(Comparator):
    """A module is its class, settings, hooks, parameters, buffers and submodules."""

    covers_subclasses = True

    def family(self, subclass: type, /) -> object:
        generated = subclass.__module__ == "torch.nn.utils.parametrize"
        return (subclass.__name__, subclass.__bases__) if generated else subclass

    def unpack(self, module: torch.nn.Module, options: Options, /) -> Node:
        state, cls = vars(module), type(module)
        meta: dict[str, object] = {"type": cls.__qualname__}
        if cls.__module__ in _WRAPPERS:  # All else in them is machinery, which holds no weights.
            return Node(dict(state["_modules"]), meta=meta, attrs=True)
        children = {
            name: _by_name(value) for name, value in state.items() if _is_setting(name, value)
        }
        # Hooks are stored under serial numbers, which differ between equal modules.
        hooks = {
            name: [_by_name(hook) for hook in state[name].values() if not _is_sharding(hook)]
            for name in _HOOKS
        }
        children |= {name: listed for name, listed in hooks.items() if listed}
        for kind in ("_parameters", "_buffers", "_modules"):
            children |= state[kind].items()
        if isinstance(module, torch.nn.Sequential):
            names = list(state["_modules"])
            meta["key_order"] = [] if names == list(map(str, range(len(names)))) else names
        return Node(children, meta=meta, attrs=True)


class Optimizers(Comparator):
    """An optimizer is its class, its groups with their parameters, and their state."""

    covers_subclasses = True

    def unpack(self, optimizer: torch.optim.Optimizer, options: Options, /) -> Node:
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        numbers = {id(each): number for number, each in enumerate(parameters)}
        # Merely indexing optimizer.state leaves an empty entry in it.
        state = {
            numbers.get(id(key), key): own
            for key, own in optimizer.state.items()
            if not isinstance(own, dict) or own
        }
        cls = type(optimizer)
        private = "_" if cls.__module__.startswith("torch.") else _OPTIMIZER_BOOKKEEPING
        # A scheduler patches `step`, and `defaults` matter only to groups that are added later.
        own = {
            name: value
            for name, value in vars(optimizer).items()
            if not name.startswith(private) and name not in ("step", "defaults")
        }
        return Node(own | {"state": state}, meta={"type": cls.__qualname__}, attrs=True)


class Generators(Comparator):
    """A generator is its state, which no tolerance loosens."""

    def unpack(self, rng: torch.Generator, options: Options, /) -> Node:
        return Node((), meta={"device": rng.device, "state": rng.get_state()})


def _is_setting(name: str, value: object) -> bool:
    return not (
        name in _BOOKKEEPING
        or name.startswith("__composable_api")
        or isinstance(value, RemovableHandle)
    )


def _is_sharding(hook: object) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("torch.distributed.")


def _by_name(value: Any) -> object:
    if isinstance(value, (FunctionType, BuiltinFunctionType, type)):
        module, name = value.__module__, value.__name__
        if getattr(sys.modules.get(module), name, None) is value:
            return Importable(f"{module}.{name}")
    return value
