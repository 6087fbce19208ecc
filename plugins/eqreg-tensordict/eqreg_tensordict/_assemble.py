"""Builds new batches from entries, the reverse of `_entries`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np
import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    NonTensorStack,
    TensorDict,
    UnbatchedTensor,
    is_tensorclass,
)

from eqreg_tensordict._entries import Column, Entries, is_batch, readable, restack, storage, wrap

_PAYLOAD_DEPTH = 6


def check_batch(value: object, name: str) -> None:
    """Raise unless a value is a TensorDict or a tensorclass."""
    if not is_batch(value):
        raise TypeError(f"{name} is a {type(value).__name__}, not a TensorDict")


def is_lazy(batch: Any) -> bool:
    """Tell whether a batch is a lazy stack, or a tensorclass around one."""
    return isinstance(storage(batch), LazyStackedTensorDict)


def assemble(entries: Mapping[str, Any], batch_size: Sequence[int], like: Any) -> Any:
    """Make an unlocked batch with the class, device and axis names of `like`."""
    kept = {
        key: _non_tensor(entry) if isinstance(entry, Column) else entry
        for key, entry in entries.items()
        if not (is_tensorclass(like) and _is_none(entry))
    }
    names = like.names if any(like.names) else None
    return wrap(
        TensorDict(kept, batch_size=list(batch_size), device=like.device, names=names), like
    )


def rebuild(entry: Any, leaf: Callable[[Any], Any]) -> Any:
    """Copy the containers of a batch, and apply `leaf` to each tensor and column."""
    if not is_batch(entry) or isinstance(entry, UnbatchedTensor):
        return leaf(entry)
    if is_lazy(entry) and (stack := storage(entry)).tensordicts:
        return wrap(restack([rebuild(member, leaf) for member in stack.tensordicts], stack), entry)
    return assemble(
        {key: rebuild(each, leaf) for key, each in Entries(entry).items()}, entry.batch_size, entry
    )


def own_copy(entry: Any) -> Any:
    """Copy a tensor or a column, so that pickling it does not bring a larger buffer along."""
    if not isinstance(entry, Column):
        return readable(entry).clone()
    if entry.shared:
        return entry
    return Column(np.frompyfunc(_without_views, 1, 1)(entry.cells, out=np.empty_like(entry.cells)))


def _without_views(payload: Any, depth: int = _PAYLOAD_DEPTH) -> Any:
    if isinstance(payload, torch.Tensor):
        return readable(payload).clone() if payload._is_view() else payload
    if not depth or type(payload) not in (dict, list, tuple):
        return payload
    items = list(payload.values()) if isinstance(payload, dict) else payload
    owned = [_without_views(item, depth - 1) for item in items]
    if all(map(is_, owned, items)):
        return payload
    return (
        dict(zip(payload, owned, strict=True))
        if isinstance(payload, dict)
        else type(payload)(owned)
    )


def _is_none(entry: object) -> bool:
    return isinstance(entry, Column) and entry.shared and entry.payload is None


def _non_tensor(column: Column) -> Any:
    cells = column.cells
    if column.shared or not cells.size or not cells.ndim:
        return NonTensorData(data=column.payload, batch_size=list(cells.shape))
    return NonTensorStack(*(_non_tensor(Column(cells[row, ...])) for row in range(len(cells))))
