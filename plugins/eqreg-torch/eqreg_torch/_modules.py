"""Modules and generators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.hooks import RemovableHandle

from eqreg import Comparator, Node, Options
from eqreg_torch._settings import portable
from eqreg_torch._state import stored_state

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_SAVING_HOOKS = (
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
_HOOK_FLAGS = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)
_BOOKKEEPING = {
    *vars(torch.nn.Module()),
    "_compiled_call_impl",
    "_is_torch_compile",
    "_flat_weights",  # An RNN's second list of its own parameters.
    "_flat_weight_refs",
} - {"training"}
_WRAPPERS = (
    "torch.nn.parallel.distributed",
    "torch.nn.parallel.data_parallel",
    "torch.distributed.fsdp.fully_sharded_data_parallel",
    "torch._dynamo.eval_frame",
)


class Modules(Comparator):
    """A module is its class, settings, hooks, parameters, buffers and submodules."""

    covers_subclasses = True

    def family(self, subclass: type, /) -> object:
        generated = subclass.__module__ == "torch.nn.utils.parametrize"
        return (subclass.__name__, subclass.__bases__) if generated else subclass

    def unpack(self, module: torch.nn.Module, options: Options, /) -> Node:
        state = stored_state(module)
        if _is_wrapper(module):
            children = _wrapper_settings(state, options)
        else:
            children = _settings(module, state, options)
        children |= _hooks(state, options)
        for kind in ("_parameters", "_buffers", "_modules"):
            children |= state[kind].items()
        if options.check_private:
            children |= _switches(state)
            if isinstance(module, torch.nn.ModuleDict):  # A loop over it follows this order.
                children["_key_order"] = list(state["_modules"])
        meta: dict[str, object] = {"type": type(module).__qualname__}
        if isinstance(module, torch.nn.Sequential):
            names = list(state["_modules"])
            meta["key_order"] = [] if names == list(map(str, range(len(names)))) else names
        # A wrapper to which nothing was added meets the bare module.
        parts = [name for name in children if name != "training"]
        if _is_wrapper(module) and len(parts) == 1:
            return Node(children, meta=meta, attrs=True, wraps=parts[0])
        return Node(children, meta=meta, attrs=True)


class Generators(Comparator):
    """A generator is its state, which no tolerance loosens."""

    def unpack(self, rng: torch.Generator, options: Options, /) -> Node:
        return Node((), meta={"device": rng.device, "state": rng.get_state()})


def _is_wrapper(module: torch.nn.Module) -> bool:
    return type(module).__module__ in _WRAPPERS


def _wrapper_settings(state: dict[str, Any], options: Options) -> dict[str, object]:
    """Give the one that changes results, or all plain ones. The rest is streams and reducers."""
    if not options.check_private:
        return {"dim": state["dim"]} if state.get("dim") else {}
    return {
        name: value
        for name, value in state.items()
        if isinstance(value, (int, float, str, torch.Tensor)) and _is_setting(name, value)
    }


def _settings(module: Any, state: dict[str, Any], options: Options) -> dict[str, object]:
    settings = {
        name: portable(value, options) for name, value in state.items() if _is_setting(name, value)
    }
    for name, weight in _hooked_weights(module):
        if weight is None:
            settings.pop(name, None)
        else:
            settings[name] = weight
    return settings


def _is_setting(name: str, value: object) -> bool:
    return not (
        name in _BOOKKEEPING
        or name.startswith("__composable_api")
        or isinstance(value, RemovableHandle)
        # FSDP replaces each parameter with a view of its flat one, and frees what the view sees.
        or (isinstance(value, torch.Tensor) and hasattr(value._base, "_is_flat_param"))
    )


def _hooked_weights(module: Any) -> Iterator[tuple[str, torch.Tensor | None]]:
    """Derive the weights that a hook overwrites before each call; None if they are sharded.

    What the module holds under such a name is left over from the last call, and goes stale
    on ``load_state_dict`` and on every optimizer step.
    """
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, WeightNorm):
            yield hook.name, hook.compute_weight(module) if _is_whole(module) else None
        elif isinstance(hook, BasePruningMethod):
            pruning: Any = hook
            yield hook._tensor_name, pruning.apply_mask(module) if _is_whole(module) else None
        elif isinstance(hook, SpectralNorm):  # Its first value: normalizing adds nothing to see.
            yield hook.name, module._parameters.get(f"{hook.name}_orig")


def _is_whole(module: Any) -> bool:
    """Tell whether computing with a module's own parameters needs no other rank."""
    return "_is_fsdp_managed_module" not in vars(module) and all(
        type(each) is torch.nn.Parameter and each.untyped_storage().size()
        for each in module.parameters(recurse=False)
    )


def _hooks(state: dict[str, Any], options: Options) -> dict[str, object]:
    """List the hooks without their serial numbers, which differ between equal modules."""
    hooks = {
        name: [portable(hook, options) for hook in state[name].values() if not _is_sharding(hook)]
        for name in (_HOOKS + _SAVING_HOOKS if options.check_private else _HOOKS)
        if state.get(name)
    }
    return {name: listed for name, listed in hooks.items() if listed}


def _switches(state: dict[str, Any]) -> dict[str, object]:
    """Give the bookkeeping that changes how hooks are called or what is saved, where it is set."""
    places = {serial: n for name in _HOOKS for n, serial in enumerate(state.get(name, ()))}
    switches: dict[str, object] = {
        name: {places.get(serial, serial): flag for serial, flag in state[name].items()}
        for name in _HOOK_FLAGS
        if state.get(name)
    }
    plain = ("_non_persistent_buffers_set", "_is_full_backward_hook")
    return switches | {name: state[name] for name in plain if state.get(name) not in (None, set())}


def _is_sharding(hook: object) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("torch.distributed.")
