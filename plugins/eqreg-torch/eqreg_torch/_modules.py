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


@dataclass(frozen=True)
class Importable:
    """A function or class among a module's settings, by a name that means it in any process."""

    name: str


class Modules(Comparator):
    """A module is its class, settings, hooks, parameters, buffers and submodules."""

    covers_subclasses = True

    def unpack(self, module: torch.nn.Module, options: Options, /) -> Node:
        state = vars(module)
        children = {
            name: _by_name(value)
            for name, value in state.items()
            if name not in _BOOKKEEPING and not isinstance(value, RemovableHandle)
        }
        # Hooks are stored under serial numbers, which differ between equal modules.
        children |= {
            name: list(map(_by_name, state[name].values())) for name in _HOOKS if state[name]
        }
        for kind in ("_parameters", "_buffers", "_modules"):
            children |= state[kind].items()
        meta: dict[str, object] = {"type": type(module).__qualname__}
        if isinstance(module, torch.nn.Sequential):
            names = list(state["_modules"])
            meta["key_order"] = [] if names == list(map(str, range(len(names)))) else names
        return Node(children, meta=meta, attrs=True)


class Optimizers(Comparator):
    """An optimizer is its class, its groups with their parameters, and their state."""

    covers_subclasses = True

    def unpack(self, optimizer: torch.optim.Optimizer, options: Options, /) -> Node:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        # Indexing optimizer.state would insert an entry.
        state = {n: own for n, each in enumerate(parameters) if (own := optimizer.state.get(each))}
        # A scheduler patches `step`, and `defaults` matter only to groups that are added later.
        public = {
            name: value
            for name, value in vars(optimizer).items()
            if not name.startswith("_") and name not in ("step", "defaults")
        }
        return Node(
            public | {"state": state}, meta={"type": type(optimizer).__qualname__}, attrs=True
        )


class Generators(Comparator):
    """A generator is its state, which no tolerance loosens."""

    def unpack(self, rng: torch.Generator, options: Options, /) -> Node:
        return Node((), meta={"device": rng.device, "state": rng.get_state()})


def _by_name(value: Any) -> object:
    if isinstance(value, (FunctionType, BuiltinFunctionType, type)):
        module, name = value.__module__, value.__name__
        if getattr(sys.modules.get(module), name, None) is value:
            return Importable(f"{module}.{name}")
    return value
