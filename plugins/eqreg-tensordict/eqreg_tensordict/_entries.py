"""Reads every entry of a TensorDict in one form, however it is stored.

TensorDict's own accessors drop the keys that lazy members do not share, promote their dtypes,
and confuse list payloads with batch axes.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import (
    LazyStackedTensorDict,
    MemoryMappedTensor,
    NonTensorStack,
    TensorDictBase,
    is_tensor_collection,
    is_tensorclass,
)
from tensordict.utils import is_non_tensor

_DENSE = (torch.Tensor, torch.nn.Parameter)


class Key(enum.Enum):
    """Marks a member of a lazy stack that lacks a key."""

    ABSENT = "absent"


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """A non-tensor entry: an object array with one payload for each cell of the batch.

    A `shared` column is one payload, broadcast.
    """

    cells: NDArray[np.object_]
    shared: bool = False

    @property
    def payload(self) -> object:
        """The first payload, or None if there are no cells."""
        return self.cells[(0,) * self.cells.ndim] if self.cells.size else None

    @classmethod
    def repeating(cls, payload: object, shape: tuple[int, ...]) -> Column:
        """Give every cell one payload."""
        cell = np.empty((), dtype=object)
        cell[()] = payload
        return cls(np.broadcast_to(cell, shape), shared=True)

    @classmethod
    def of(cls, entry: Any) -> Column:
        """Read ``NonTensorData`` or a ``NonTensorStack``."""
        if isinstance(entry, Column):
            return entry
        shape = tuple(entry.batch_size)
        if not isinstance(entry, NonTensorStack):
            return cls.repeating(entry.data, shape)
        if not entry.tensordicts:
            return cls.repeating(None, shape)
        return cls(
            np.stack([cls.of(member).cells for member in entry.tensordicts], entry.stack_dim)
        )


@dataclass(frozen=True, eq=False)
class Members:
    """An entry of a lazy stack, member by member, because it cannot be stacked."""

    parts: list[Any]
    axis: int


def is_batch(value: object) -> bool:
    """Tell whether a value is a TensorDict of any kind or a tensorclass."""
    return is_tensor_collection(value) and not is_non_tensor(value)


def storage(batch: Any) -> Any:
    """Give the TensorDict inside a tensorclass, or any other as it is."""
    return batch._tensordict if is_tensorclass(batch) else batch


def unmapped(tensor: torch.Tensor) -> torch.Tensor:
    """View a memory-mapped tensor as a plain one."""
    return tensor.as_subclass(torch.Tensor)


class Entries(Mapping[str, Any]):
    """The entries of one level: tensors, nested batches, columns and `Members`.

    Those of a lazy stack are stacked when they are read, one at a time.
    """

    def __init__(self, batch: Any) -> None:
        self._stored = stored = storage(batch)
        self._entries: dict[str, Any]
        if isinstance(stored, LazyStackedTensorDict):
            members = [Entries(member) for member in stored.tensordicts]
            keys = dict.fromkeys(key for member in members for key in member)
            self._entries = {
                key: Members([member.get(key, Key.ABSENT) for member in members], stored.stack_dim)
                for key in keys
            }
        else:
            self._entries = {key: _plain(entry) for key, entry in stored.items()}
        for key, value in getattr(batch, "_non_tensordict", {}).items():
            self._entries.setdefault(key, Column.repeating(value, tuple(batch.batch_size)))
        for key in getattr(batch, "__dataclass_fields__", ()):  # A field that is None has no key.
            self._entries.setdefault(key, Column.repeating(None, tuple(batch.batch_size)))
        self.apart: Collection[str] = {
            key
            for key, entry in self._entries.items()
            if isinstance(entry, Members) and not _stackable(entry.parts)
        }
        """The keys that are read as `Members`."""

    def __getitem__(self, key: str) -> Any:
        entry = self._entries[key]
        if not isinstance(entry, Members) or key in self.apart:
            return entry
        first = entry.parts[0]
        if isinstance(first, Column):
            return Column(np.stack([part.cells for part in entry.parts], entry.axis))
        if isinstance(first, torch.Tensor):
            return torch.stack(entry.parts, entry.axis)
        return restack(entry.parts, self._stored)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def restack(members: list[Any], like: Any) -> Any:
    """Stack batches lazily along the axis of the stack `like`, under its name."""
    axis = like.stack_dim
    stack = LazyStackedTensorDict(
        *map(storage, members), stack_dim=axis, stack_dim_name=like.names[axis]
    )
    return wrap(stack, members[0])


def wrap(batch: Any, like: Any) -> Any:
    """Put a TensorDict into the tensorclass of `like`, if that is one.

    Its own constructors would run ``__post_init__`` again, which may write to the tensors.
    """
    if not is_tensorclass(like):
        return batch
    absent = like.__dataclass_fields__.keys() - set(batch.keys())
    unset = {key: like._non_tensordict.get(key) for key in absent}
    wrapped = object.__new__(type(like))
    vars(wrapped).update(vars(like), _tensordict=batch, _non_tensordict=unset)
    return wrapped


def _plain(entry: Any) -> Any:
    if type(entry) is MemoryMappedTensor:
        return unmapped(entry)
    return Column.of(entry) if is_non_tensor(entry) else entry


def _stackable(parts: list[Any]) -> bool:
    forms = set(map(_form, parts))
    return len(forms) == 1 and None not in forms


def _form(part: Any) -> object:
    """Give what must agree for parts to stack without loss, or None if they never can."""
    if isinstance(part, Column):
        return Column, part.cells.shape
    if is_batch(part):
        return (
            type(part) if is_tensorclass(part) else TensorDictBase,
            part.batch_size,
            part.device,
            *part.names,
        )
    if (
        type(part) in _DENSE
        and part.layout is torch.strided
        and not (part.is_nested or part.is_quantized)
    ):
        return torch.Tensor, part.shape, part.dtype, part.device
    return None
