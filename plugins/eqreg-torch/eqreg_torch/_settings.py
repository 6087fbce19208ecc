"""The settings of modules and optimizers: exact, and the same in every process."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import torch

from eqreg import Comparator, Node, Options

_MEASURED = (
    np.ndarray,
    torch.Tensor,
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.distributions.Distribution,
)
_MAX_DEPTH = 4


@dataclass(slots=True)
class Fact:
    """Something about a module or an optimizer that takes no place while it is as usual."""

    value: object
    is_usual: bool

    def __call__(self) -> object:
        """Give the value, as `Node.defaults` asks."""
        return self.value


@dataclass(frozen=True)
class Importable:
    """A function or class, by the name under which it is imported."""

    __eqreg_name__ = "eqreg_torch.Importable"

    name: str


@dataclass(frozen=True)
class Group:
    """A process group without its members, since each replica may belong to its own."""

    __eqreg_name__ = "eqreg_torch.Group"

    backend: str
    size: int


class ProcessGroups(Comparator):
    """A process group is its backend and its members."""

    covers_subclasses = True

    def unpack(self, group: Any, options: Options, /) -> Node:
        ranks = torch.distributed.get_process_group_ranks(group)
        return Node((), meta={"backend": group.name(), "ranks": ranks})


def portable(setting: Any, options: Options) -> object:
    """Replace a setting that would go by identity, where something else defines it."""
    if isinstance(setting, (FunctionType, BuiltinFunctionType, type)):
        module, name = setting.__module__, setting.__name__
        if getattr(sys.modules.get(module), name, None) is setting:
            return Importable(f"{module}.{name}")
    if isinstance(setting, torch.distributed.ProcessGroup) and not options.check_private:
        return Group(setting.name(), setting.size())
    return setting


def node_of(owner: object, children: dict[str, object], facts: Mapping[str, Fact]) -> Node:
    """Make the node of a module or an optimizer. A tolerance reaches only its tensors."""
    children |= {name: fact.value for name, fact in facts.items() if not fact.is_usual}
    exact = [name for name, child in children.items() if _may_bend(child)]
    meta = {"type": type(owner).__qualname__}
    return Node(children, meta=meta, attrs=True, exact=exact, defaults=facts)


def _may_bend(child: object) -> bool:
    """Tell a setting in which a tolerance could find a number."""
    return not (isinstance(child, (bool, str)) or _is_measured(child))


def _is_measured(value: object, depth: int = _MAX_DEPTH) -> bool:
    """Tell tensors, what is made of them, and containers that hold nothing else."""
    if isinstance(value, (dict, list, tuple, deque)):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_measured(item, depth - 1) for item in items)
    is_tensordict = hasattr(type(value), "to_tensordict")
    return value is None or isinstance(value, _MEASURED) or is_tensordict
