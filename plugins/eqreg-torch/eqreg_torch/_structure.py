"""What changes how a module trains or runs, though no value in it shows that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

import torch

from eqreg_torch._settings import Fact
from eqreg_torch._state import assigned_by

_WRAPPERS = (
    "torch.nn.parallel.distributed",
    "torch.nn.parallel.data_parallel",
    "torch.distributed.fsdp.fully_sharded_data_parallel",
    "torch._dynamo.eval_frame",
)


def is_wrapper(module: torch.nn.Module) -> bool:
    """Tell DDP, FSDP and their kin, which run another module."""
    return type(module).__module__ in _WRAPPERS


def structure(module: Any, attributes: Mapping[str, object]) -> dict[str, Fact]:
    """Give which parameters are frozen or tied, which buffers persist, and the children's order."""
    facts = {
        f"{name}.requires_grad": Fact(each.requires_grad, each.requires_grad or _is_integer(each))
        for name, each in module._parameters.items()
        if isinstance(each, torch.Tensor)
    }
    cls: type = type(module)
    # No optimizer finds a buffer or a plain tensor in the place of a parameter, so it is frozen.
    for name, each in chain(module._buffers.items(), attributes.items()):
        if isinstance(each, torch.Tensor) and name in _assigned_as_parameters(cls):
            facts[f"{name}.requires_grad"] = Fact(value=False, is_usual=_is_integer(each))
    ties, unsaved = _ties(module), set(getattr(module, "_non_persistent_buffers_set", ()))
    facts["_tied_parameters"] = Fact(ties, not ties)
    facts["_non_persistent_buffers_set"] = Fact(unsaved, not unsaved)
    if not isinstance(module, torch.nn.Sequential):  # It has its order among its metadata.
        is_listed = isinstance(module, torch.nn.ParameterDict)
        names = list((module._keys if is_listed else module._modules).keys())
        facts["_key_order"] = Fact(names, len(names) < 2 or names == _usual_order(cls, names))
    return facts


def _is_integer(tensor: torch.Tensor) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)


@lru_cache(maxsize=1024)
def _assigned(cls: type) -> dict[str, None]:
    """Name, in order, the attributes that the constructors of a class assign."""
    constructors = (vars(base).get("__init__") for base in reversed(cls.__mro__))
    return dict.fromkeys(name for each in constructors for name in assigned_by(each))


@lru_cache(maxsize=1024)
def _assigned_as_parameters(cls: type) -> set[str]:
    """Name the attributes to which a constructor may assign a new parameter."""
    constructors = (vars(base).get("__init__") for base in cls.__mro__)
    return {name for each in constructors for name in assigned_by(each, using="Parameter")}


def _usual_order(cls: type, names: list[str]) -> list[str]:
    """Order children as the constructors assign them, and any others by number or by name.

    Any order would do for a comparison. This one keeps the fact out of most models' hashes.
    """
    assigned = _assigned(cls)
    others = sorted({*names} - {*assigned}, key=lambda x: x.zfill(20) if x.isdecimal() else x)
    return [name for name in assigned if name in names] + others


def _ties(module: Any) -> set[tuple[str, ...]]:
    """Give the names of each tensor that several parts share. A tie within one is that one's."""
    names: defaultdict[int, list[str]] = defaultdict(list)
    for name, tensor in _own_tensors(module):
        names[id(tensor)].append(name)
    children = module._modules.items()
    for name, child in children if len(names) + len(children) > 1 else ():
        # Of several names within one child the least is kept, whatever the order there.
        found = sorted(_tensors_in(child, name, module), reverse=True)
        for identity, path in dict(found).items():
            names[identity].append(path)
    return {tuple(sorted(shared)) for shared in names.values() if len(shared) > 1}


def is_on_meta(module: Any) -> bool:
    """Tell whether a module has parameters, and none of them has values."""
    parameters = (x for _, each in _modules_in(module, "") for x in each._parameters.values())
    flags = (getattr(each, "is_meta", False) for each in parameters if each is not None)
    return next(flags, False) and all(flags)


def _own_tensors(module: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """Give parameters, and the buffers that are saved. A constant may be shared at no risk."""
    unsaved = getattr(module, "_non_persistent_buffers_set", ())
    for name, tensor in chain(module._parameters.items(), module._buffers.items()):
        if tensor is not None and name not in unsaved:
            yield name, tensor


def _tensors_in(child: Any, name: str, parent: object) -> Iterator[tuple[int, str]]:
    for prefix, module in _modules_in(child, name, parent):
        yield from ((id(tensor), f"{prefix}.{key}") for key, tensor in _own_tensors(module))


def _modules_in(child: Any, name: str, parent: object = None) -> Iterator[tuple[str, Any]]:
    """Give each module once. ``named_modules`` may be overridden, and knows no wrappers."""
    seen, stack = {id(parent), id(None)}, [(name, child)]
    while stack:
        prefix, module = stack.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield prefix, module
        is_named = not is_wrapper(module)  # So that a wrapped layer still meets the bare one.
        stack += (
            (f"{prefix}.{key}" if is_named else prefix, each)
            for key, each in module._modules.items()
        )
