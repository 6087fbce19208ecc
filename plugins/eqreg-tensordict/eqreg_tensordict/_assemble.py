"""Builds new batches from entries, the reverse of `_entries`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    NonTensorStack,
    TensorDict,
    is_tensorclass,
)

from eqreg_tensordict._entries import Column, is_batch, storage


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


def wrap(batch: Any, like: Any) -> Any:
    """Put a TensorDict into the tensorclass of `like`, if that is one."""
    return type(like).from_tensordict(batch) if is_tensorclass(like) else batch


def _is_none(entry: object) -> bool:
    return isinstance(entry, Column) and entry.shared and entry.payload is None


def _non_tensor(column: Column) -> Any:
    cells = column.cells
    if column.shared or not cells.size or not cells.ndim:
        return NonTensorData(data=column.payload, batch_size=list(cells.shape))
    return NonTensorStack(*(_non_tensor(Column(cells[row, ...])) for row in range(len(cells))))
