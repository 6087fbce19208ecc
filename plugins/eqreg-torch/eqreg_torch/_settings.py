"""Gives the settings of modules and optimizers a form that means the same in every process."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch

from eqreg import Comparator, Node, Options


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
