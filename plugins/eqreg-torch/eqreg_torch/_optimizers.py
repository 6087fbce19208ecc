"""Optimizers, and the schedulers of their learning rates."""

from __future__ import annotations

from typing import Any

import torch

from eqreg import Comparator, Node, Options
from eqreg_torch._settings import Fact, node_of, portable
from eqreg_torch._state import stored_state

_HOOKS = frozenset(
    f"_optimizer_{event}_{time}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for time in ("pre", "post")
)
_BOOKKEEPING = {
    *_HOOKS,
    "step",  # A scheduler patches it.
    "_opt_called",
    "_warned_capturable_if_run_uncaptured",
    "_zero_grad_profile_name",
}


class Optimizers(Comparator):
    """An optimizer is its class, its groups with their parameters, their state and its hooks."""

    covers_subclasses = True

    def unpack(self, optimizer: torch.optim.Optimizer, options: Options, /) -> Node:
        stored, cls = stored_state(optimizer), type(optimizer)
        children = {
            name: portable(value, options)
            for name, value in stored.items()
            if name not in _BOOKKEEPING and (options.check_private or not _is_storage(cls, name))
        }
        hooks = {
            name: [portable(hook, options) for hook in stored.get(name, {}).values()]
            for name in sorted(_HOOKS)
        }
        children["param_groups"] = list(map(ParamGroup, optimizer.param_groups))
        children["state"] = _numbered_state(optimizer)
        node = node_of(optimizer, children, {name: Fact(x, not x) for name, x in hooks.items()})
        node.exact = [name for name in node.exact if name not in ("param_groups", "state")]
        return node


class Schedulers(Comparator):
    """A scheduler is its attributes. All but its optimizer are settings."""

    covers_subclasses = True

    def unpack(self, scheduler: object, options: Options, /) -> Node:
        state = stored_state(scheduler)
        exact = [name for name in state if name not in ("optimizer", "_schedulers")]
        return Node(state, meta={"type": type(scheduler).__qualname__}, attrs=True, exact=exact)


class ParamGroup(dict[str, object]):
    """A group of parameters. It is a dict in every way, but that its settings are exact."""

    __eqreg_name__ = "dict"


class ParamGroups(Comparator):
    """Keeps a tolerance that is meant for the parameters off the learning rate."""

    covers_subclasses = True

    def family(self, subclass: type, /) -> object:
        return dict

    def unpack(self, group: ParamGroup, options: Options, /) -> Node:
        return Node(dict(group), exact=[name for name in group if name != "params"])


def _is_storage(cls: type, name: str) -> bool:
    if name == "defaults":  # They matter only to groups that are added later.
        return True
    is_torchs = cls.__module__.startswith("torch.")
    return is_torchs and (name.startswith("_") or name in ("rank", "global_rank"))


def _numbered_state(optimizer: torch.optim.Optimizer) -> dict[Any, Any]:
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    numbers = {id(each): number for number, each in enumerate(parameters)}
    # Merely indexing optimizer.state leaves an empty entry in it.
    return {
        numbers.get(id(key), key): own
        for key, own in optimizer.state.items()
        if not isinstance(own, dict) or own
    }
