"""Saves and restores what running a model changes."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import filterfalse
from typing import Any, TypeGuard

import numpy as np
import torch
from torch.nn.parameter import is_lazy

import eqreg
from eqreg_torch._layers.tensors import is_dense, is_plain
from eqreg_torch._layers.waits import is_on_device, read, same, to_host

Restore = Callable[[], object]


def saved_torch_generators() -> Restore:
    """Note the state of torch's global generators."""
    host = torch.get_rng_state()
    devices = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]

    def restore() -> None:
        torch.set_rng_state(host)
        torch.cuda.set_rng_state_all(devices)

    return restore


@contextmanager
def preserved(*models: torch.nn.Module) -> Iterator[Restore]:
    """Afterwards, set back the random state and each module's weights, attributes and hooks.

    It gives the function that does so, to be called between runs. Buffers alone would not do: a
    module that regrows a table also notes the table's new size.
    """
    for model in models:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"expected a torch.nn.Module, not a {type(model).__name__}")
        if any(map(is_lazy, (*model.parameters(), *model.buffers()))):
            raise ValueError("a lazy module has no weights yet; call the model once first")
    values = {
        id(value): value
        for model in models
        for module in model.modules()
        for value in (vars(module), *vars(module).values(), *module.buffers(recurse=False))
    }
    weights = {each: None for model in models for each in model.parameters() if _has_values(each)}
    buffers = filter(_is_buffer, values.values())
    steps: list[Restore] = [
        *filter(None, map(_saved, values.values())),
        _saved_tensors([*buffers, *filterfalse(is_on_device, weights)]),
        _saved_on_host([*filter(is_on_device, weights)]),
        saved_torch_generators(),
        partial(np.random.set_state, np.random.get_state()),  # noqa: NPY002
        partial(random.setstate, random.getstate()),
    ]

    def restore() -> None:
        with ExitStack() as stack:
            for step in steps:
                stack.callback(step)

    try:
        yield restore
    finally:
        restore()


def _has_values(weight: torch.Tensor) -> bool:
    return type(weight.data) is torch.Tensor and is_dense(weight) and not weight.is_meta


def _saved_on_host(weights: list[torch.Tensor]) -> Restore:
    """Keep a copy on the host, where there is room. Checksums tell on the device what changed."""
    storages = [each.detach() for each in weights]
    batched = iter(to_host(list(filter(is_plain, storages))))
    copies = [next(batched) if is_plain(x) else x.to("cpu", copy=True) for x in storages]
    before = eqreg.checksums(storages)

    def restore() -> None:
        after = eqreg.checksums(storages)
        for number, (weight, storage) in enumerate(zip(weights, storages, strict=True)):
            if not weight.is_set_to(storage):
                weight.data = storage
            if after.get(f"[{number}]") != before.get(f"[{number}]"):
                weight.data.copy_(copies[number])

    return restore


def _saved(value: object) -> Restore | None:
    if isinstance(value, torch.Generator):
        state = value.get_state()
        return lambda: value.set_state(state)
    if isinstance(value, (dict, list, set)):
        return _saved_items(value)
    return None


def _is_buffer(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter)


def _saved_tensors(tensors: list[torch.Tensor]) -> Restore:
    saved = [(each, each.detach(), each.detach().clone()) for each in tensors]

    def restore() -> None:
        are_same = read(same(tensor.detach(), values) for tensor, _, values in saved)
        for (tensor, storage, values), is_same in zip(saved, are_same, strict=True):
            if not is_same:
                # Through `data`, so that a graph which the user holds does not see a change.
                tensor.data = storage
                tensor.data.copy_(values)

    return restore


def _saved_items(container: Any) -> Restore:
    def items() -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else [*container]

    before = items()
    content = dict(container) if isinstance(container, dict) else [*before]

    def restore() -> None:
        if list(map(id, items())) != list(map(id, before)):
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)

    return restore
