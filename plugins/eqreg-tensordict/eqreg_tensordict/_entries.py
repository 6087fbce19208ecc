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
import tensordict
import torch
from numpy.typing import NDArray
from tensordict import (
    LazyStackedTensorDict,
    MemoryMappedTensor,
    NonTensorStack,
    TensorDictBase,
    UnbatchedTensor,
    is_tensor_collection,
    is_tensorclass,
)
from tensordict.utils import is_non_tensor

import eqreg

_DENSE = (torch.Tensor, torch.nn.Parameter)
_TYPED: Any = getattr(tensordict, "TypedTensorDict", ())  # Old releases lack it.
_BOOKKEEPING = (  # Those that have no default in their class.
    *("_tensordict", "_batch_size", "_device", "_td_dim_names", "_consolidated"),
    *("_is_memmap", "_is_shared", "_last_op", "_last_op_queue", "__last_op_queue"),
    *("__lock_parents_weakrefs", "_locked_tensordicts"),
    *("tensordicts", "stack_dim", "hook_in", "hook_out", "_hook_in", "_hook_out"),
    *("_source", "custom_op", "custom_op_kwargs", "inv_op", "inv_op_kwargs"),
)


class Key(enum.Enum):
    """Marks a member of a lazy stack that lacks a key."""

    __eqreg_name__ = "eqreg_tensordict.Key"

    ABSENT = "absent"


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """A non-tensor entry: an object array with one payload for each cell of the batch.

    A `shared` column is one payload, broadcast.
    """

    cells: NDArray[np.object_]
    shared: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch size."""
        return self.cells.shape

    @property
    def payload(self) -> object:
        """The first payload, or None if there are no cells."""
        return self.cells[(0,) * self.cells.ndim] if self.cells.size else None

    def refuse_if_rows_in_payload(self) -> None:
        """Raise for one payload that may be meant as rows, as TensorDict makes of a text array."""
        array, rows = self.payload, self.shape[:1]
        if not (self.shared and isinstance(array, np.ndarray)):
            return
        if array.dtype.kind in "OSTU" and array.shape[:1] == rows > (1,):
            raise ValueError(
                f"an array of {rows[0]} items is one payload of all {rows[0]} rows, so it is "
                "unclear whether each row owns an item. Store NonTensorStack(*array) if so, "
                "or else a list"
            )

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

    __eqreg_name__ = "eqreg_tensordict._entries.Members"

    present: dict[int, Any]
    """The entry in each member that has it, by the member's number."""
    count: int
    axis: int

    @property
    def parts(self) -> list[Any]:
        """One item for every member."""
        return [self.present.get(number, Key.ABSENT) for number in range(self.count)]


def bookkeeping(cls: type) -> set[str]:
    """Name the attributes in which a class of the library keeps its entries and its own state."""
    return {*dir(cls), *_BOOKKEEPING}


def is_batch(value: object) -> bool:
    """Tell whether a value is a TensorDict of any kind or a tensorclass."""
    return is_tensor_collection(value) and not is_non_tensor(value)


def storage(batch: Any) -> Any:
    """Give the TensorDict inside a tensorclass or a ``TypedTensorDict``, or any other as it is."""
    if isinstance(batch, _TYPED):
        return storage(batch._source)
    return batch._tensordict if is_tensorclass(batch) else batch


def declares_fields(batch: object) -> bool:
    """Tell whether a batch is a tensorclass or a ``TypedTensorDict``."""
    return is_tensorclass(batch) or isinstance(batch, _TYPED)


def readable(tensor: Any) -> Any:
    """Raise `ComparisonError` for a tensor whose storage was freed: copying it would crash."""
    if not isinstance(tensor, torch.Tensor):  # An UnbatchedTensor of an old release.
        readable(tensor.data)
    elif _is_dense(tensor):
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in steps)
        if last * tensor.itemsize >= tensor.untyped_storage().nbytes():
            eqreg.flatten_with_path(tensor)  # It knows the tensors that rightly store less.
    elif tensor.is_nested or tensor.is_quantized or tensor.layout is not torch.strided:
        eqreg.flatten_with_path(tensor)
    elif type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        readable(tensor.as_subclass(torch.Tensor))
    return tensor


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
            self._entries = _by_member(stored)
        else:
            self._entries = {key: _plain(entry) for key, entry in stored.items()}
        for key, value in getattr(batch, "_non_tensordict", {}).items():
            self._entries.setdefault(key, Column.repeating(value, tuple(batch.batch_size)))
        for key in getattr(batch, "__dataclass_fields__", ()):  # A field that is None has no key.
            self._entries.setdefault(key, Column.repeating(None, tuple(batch.batch_size)))
        self.apart: Collection[str] = {
            key
            for key, entry in self._entries.items()
            if isinstance(entry, Members) and not _stackable(entry)
        }
        """The keys that are read as `Members`."""

    def unbatched(self) -> list[str]:
        """Name the entries that declare that they have no rows."""
        return [key for key, entry in self._entries.items() if isinstance(entry, UnbatchedTensor)]

    def __getitem__(self, key: str) -> Any:
        entry = self._entries[key]
        if not isinstance(entry, Members) or key in self.apart:
            return entry
        parts = entry.parts
        if isinstance(parts[0], Column):
            return Column(np.stack([part.cells for part in parts], entry.axis))
        if isinstance(parts[0], torch.Tensor):
            return torch.stack(list(map(readable, parts)), entry.axis)
        return restack(parts, self._stored)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _by_member(stack: Any) -> dict[str, Any]:
    present: dict[str, dict[int, Any]] = {}
    for number, member in enumerate(stack.tensordicts):
        for key, entry in Entries(member).items():
            present.setdefault(key, {})[number] = entry
    count = len(stack.tensordicts)
    return {key: Members(parts, count, stack.stack_dim) for key, parts in present.items()}


def restack(members: list[Any], like: Any) -> Any:
    """Stack batches lazily along the axis of the stack `like`, under its name."""
    axis = like.stack_dim
    stack = LazyStackedTensorDict(
        *map(storage, members), stack_dim=axis, stack_dim_name=like.names[axis]
    )
    return wrap(stack, members[0])


def wrap(batch: Any, like: Any) -> Any:
    """Put a TensorDict into the class of `like`, if that is one that declares its fields.

    Its own constructors would run ``__post_init__`` again, which may write to the tensors.
    """
    if not declares_fields(like):
        return batch
    wrapped = object.__new__(type(like))
    if isinstance(like, _TYPED):
        added = vars(like).keys() - bookkeeping(TensorDictBase)
        vars(wrapped).update({name: vars(like)[name] for name in added}, _source=batch)
        return wrapped
    absent = like.__dataclass_fields__.keys() - set(batch.keys())
    unset = {key: like._non_tensordict.get(key) for key in absent}
    vars(wrapped).update(vars(like), _tensordict=batch, _non_tensordict=unset)
    return wrapped


def _plain(entry: Any) -> Any:
    if type(entry) is MemoryMappedTensor:
        return unmapped(entry)
    return Column.of(entry) if is_non_tensor(entry) else entry


def _stackable(members: Members) -> bool:
    forms = set(map(_form, members.present.values()))
    return len(members.present) == members.count and len(forms) == 1 and None not in forms


def _form(part: Any) -> object:
    """Give what must agree for parts to stack without loss, or None if they never can."""
    if isinstance(part, Column):
        return Column, part.cells.shape
    if is_batch(part):
        return (
            type(part) if declares_fields(part) else TensorDictBase,
            part.batch_size,
            part.device,
            *part.names,
        )
    return (torch.Tensor, part.shape, part.dtype, part.device) if _is_dense(part) else None


def _is_dense(entry: Any) -> bool:
    return (
        type(entry) in _DENSE
        and entry.layout is torch.strided
        and not (entry.is_nested or entry.is_quantized)
    )
