"""Saves and restores what running a model changes."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.parameter import is_lazy

import eqreg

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
def same_random_state() -> Iterator[None]:
    """Afterwards, set back the global generators of torch, NumPy and Python."""
    with ExitStack() as stack:
        stack.callback(saved_torch_generators())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(random.setstate, random.getstate())
        yield


@contextmanager
def preserved(model: torch.nn.Module) -> Iterator[None]:
    """Afterwards, set back the random state and each module's attributes, buffers and hooks.

    Buffers alone would not do: a module that regrows a table also notes the table's new size.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not a {type(model).__name__}")
    if any(map(is_lazy, (*model.parameters(), *model.buffers()))):
        raise ValueError("a lazy module has no weights yet; call the model once first")
    with ExitStack() as stack:
        stack.enter_context(same_random_state())
        for module in model.modules():
            state = vars(module)
            for value in (state, *state.values(), *module.buffers(recurse=False)):
                if restore := _saved(value):
                    stack.callback(restore)
        yield


def _saved(value: object) -> Restore | None:
    if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
        return _saved_tensor(value)
    if isinstance(value, torch.Generator):
        state = value.get_state()
        return lambda: value.set_state(state)
    if isinstance(value, (dict, list, set)):
        return _saved_items(value)
    return None


def _saved_tensor(tensor: torch.Tensor) -> Restore:
    storage, values = tensor.detach(), tensor.detach().clone()

    def restore() -> None:
        # Through `data`, so that a graph which the user holds does not count it as a change.
        if not eqreg.equal(tensor.detach(), values):
            tensor.data = storage
            tensor.data.copy_(values)

    return restore


def _saved_items(container: Any) -> Restore:
    def items() -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else [*container]

    before = items()
    content = dict(container) if isinstance(container, dict) else before

    def restore() -> None:
        if list(map(id, items())) != list(map(id, before)):
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)

    return restore
