"""Modules and generators."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterator
from functools import cache
from types import MethodType
from typing import Any, ClassVar, NoReturn

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.hooks import RemovableHandle

from eqreg import Comparator, ComparisonError, Node, Options
from eqreg_torch._settings import Fact, node_of, portable
from eqreg_torch._state import assigned_by, stored_state
from eqreg_torch._structure import is_on_meta, is_wrapper, structure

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
_LIBRARY_HOOKS = ("torch.distributed.", "transformers.utils.output_capturing")
"""The modules whose hooks only shard a model, or listen to it."""


class Modules(Comparator):
    """A module is its class, settings, hooks, parameters, buffers and submodules."""

    covers_subclasses = True
    caches: ClassVar[tuple[str, ...]] = ()
    """The attributes that merely running the module leaves behind."""

    def family(self, subclass: type, /) -> object:
        generated = subclass.__module__ == "torch.nn.utils.parametrize"
        return (subclass.__name__, subclass.__bases__) if generated else subclass

    def unpack(self, module: torch.nn.Module, options: Options, /) -> Node:
        state = stored_state(module)
        if is_wrapper(module):
            children = _wrapper_settings(state, options)
            facts = structure(module, {}) | _hung_on_wrapper(module, state, options)
        else:
            derived = dict(_hooked_weights(module))
            children = _settings(module, state, derived, options)
            facts = structure(module, children)
            children |= {name: weight for name, weight in derived.items() if weight is not None}
        children |= _hooks(state, options)
        for kind in ("_parameters", "_buffers", "_modules"):
            children |= state[kind].items()
        if options.check_private:
            children |= _switches(state)
        for name in self.caches:
            children.pop(name, None)
        node = node_of(module, children, facts)
        node.is_vacant = is_on_meta(module)
        if isinstance(module, torch.nn.Sequential):
            names = list(state["_modules"])
            is_numbered = names == list(map(str, range(len(names))))
            node.meta = {
                "type": type(module).__qualname__,
                "key_order": [] if is_numbered else names,
            }
        # A wrapper to which nothing was added meets the bare module.
        parts = [name for name in node.children if name != "training"]
        if is_wrapper(module) and len(parts) == 1:
            node.wraps = parts[0]
        return node


class PretrainedModels(Modules):
    """A model of transformers is a module that keeps what its last generation compiled and used."""

    caches = (
        "_cache",
        "_compiled_call",
        "_last_compile_config",
        "_output_capturing_hooks_installed",
        "_previous_max_cache_length",
    )


class CompiledModules(Comparator):
    """TorchScript and FX keep their program in objects that nothing can read whole."""

    covers_subclasses = True

    def family(self, subclass: type, /) -> object:
        return subclass.__module__, subclass.__qualname__  # FX makes a class for each instance.

    def unpack(self, module: torch.nn.Module, options: Options, /) -> NoReturn:
        raise ComparisonError(
            "a module of TorchScript or FX hides its state. Compare its state_dict() and its code"
        )


class Generators(Comparator):
    """A generator is its state, which no tolerance loosens."""

    def unpack(self, rng: torch.Generator, options: Options, /) -> Node:
        return Node((), meta={"device": rng.device, "state": rng.get_state()})


def _hung_on_wrapper(wrapper: object, state: dict[str, Any], options: Options) -> dict[str, Fact]:
    cls: type = type(wrapper)
    return {
        name: Fact(portable(value, options), is_usual=False)
        for name, value in state.items()
        if not name.startswith("_") and name not in _own_names(cls) and _is_setting(name, value)
    }


@cache
def _own_names(wrapper: type) -> set[str]:
    """Name the attributes that torch itself sets, which are others in each of its releases."""
    owners: list[object] = [*wrapper.__mro__]
    if "fsdp" in wrapper.__module__:  # Its constructor leaves the work to these functions.
        owners.append(sys.modules["torch.distributed.fsdp._init_utils"])
    functions = (each for owner in owners for each in vars(owner).values())
    return {"get_compiler_config", *(name for each in functions for name in assigned_by(each))}


def _wrapper_settings(state: dict[str, Any], options: Options) -> dict[str, object]:
    """Give the one that changes results, or all plain ones. The rest is streams and reducers."""
    if not options.check_private:
        return {"dim": state["dim"]} if state.get("dim") else {}
    return {
        name: value
        for name, value in state.items()
        if isinstance(value, (int, float, str, torch.Tensor)) and _is_setting(name, value)
    }


def _settings(
    module: Any, state: dict[str, Any], derived: Container[str], options: Options
) -> dict[str, object]:
    return {
        name: portable(value, options)
        for name, value in state.items()
        if _is_setting(name, value) and not _is_restored_method(module, name, value)
        if name not in derived
    }


def _is_setting(name: str, value: object) -> bool:
    return not (
        name in _BOOKKEEPING
        or name.startswith("__composable_api")
        or isinstance(value, RemovableHandle)
        # FSDP replaces each parameter with a view of its flat one, and frees what the view sees.
        or (isinstance(value, torch.Tensor) and hasattr(value._base, "_is_flat_param"))
    )


def _is_restored_method(module: Any, name: str, value: object) -> bool:
    """Tell a method that was patched for a call and then put back, as PEFT does to generate.

    It is the module's own, or else that of the only child, to which such a module delegates.
    """
    if not isinstance(value, MethodType):
        return False
    owners = [module] if hasattr(type(module), name) else list(module._modules.values())
    is_owners = len(owners) == 1 and value.__self__ is owners[0]
    return is_owners and value.__func__ is getattr(type(owners[0]), name, None)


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
        name: [portable(hook, options) for hook in state[name].values() if _is_users(hook)]
        for name in (_HOOKS + _SAVING_HOOKS if options.check_private else _HOOKS)
        if state.get(name)
    }
    return {name: listed for name, listed in hooks.items() if listed}


def _switches(state: dict[str, Any]) -> dict[str, object]:
    """Give the bookkeeping that changes how hooks are called, where it is set."""
    places = {serial: n for name in _HOOKS for n, serial in enumerate(state.get(name, ()))}
    switches: dict[str, object] = {
        name: {places.get(serial, serial): flag for serial, flag in state[name].items()}
        for name in _HOOK_FLAGS
        if state.get(name)
    }
    if state.get("_is_full_backward_hook") is not None:
        switches["_is_full_backward_hook"] = state["_is_full_backward_hook"]
    return switches


def _is_users(hook: object) -> bool:
    return not str(getattr(hook, "__module__", "")).startswith(_LIBRARY_HOOKS)
