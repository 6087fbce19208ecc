"""Joins batches along their first axis."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import torch
from tensordict import UnbatchedTensor

import eqreg
from eqreg_tensordict._assemble import assemble, check_batch, is_lazy, own_copy, rebuild
from eqreg_tensordict._entries import (
    Column,
    Entries,
    Members,
    declares_fields,
    is_batch,
    readable,
    restack,
    storage,
    wrap,
)
from eqreg_torch import concat_nested

Batch = TypeVar("Batch")
_Pieces = dict[int, Any]
"""The same entry of each piece, by the piece's place in the caller's list."""


def concat(tds: Iterable[Batch]) -> Batch:
    """Join batches along the first axis; the inverse of `chunk`. Nothing is promoted or dropped.

    Non-tensor values that differ between pieces are kept row by row.

    Raises:
        ValueError: If there are no pieces, or they disagree in keys, dtypes or shapes.
        MismatchError: If pieces with no batch axis are not equal.
    """
    __tracebackhide__ = True
    if is_batch(tds):
        raise TypeError("concat takes a list of TensorDicts, not one")
    pieces: _Pieces = dict(enumerate(tds))
    if not pieces:
        raise ValueError("concat needs at least one TensorDict")
    for number, piece in pieces.items():
        check_batch(piece, f"piece {number}")
    joined: Batch = _join(pieces, ())
    return joined


def _join(pieces: _Pieces, path: tuple[str, ...]) -> Any:
    __tracebackhide__ = True
    _agree(pieces, path, "kind", _kind)
    first = next(iter(pieces.values()))
    if isinstance(first, UnbatchedTensor):
        return _common(
            {n: piece.data.as_subclass(torch.Tensor) for n, piece in pieces.items()}, path, first
        )
    if isinstance(first, Column):
        _agree(pieces, path, "row shape", lambda column: column.cells.shape[1:])
        return _join_columns(list(pieces.values()))
    if isinstance(first, torch.Tensor):
        return _join_tensors(pieces, path)
    if isinstance(first, Members):
        raise ValueError(
            f"cannot join {_place(path)}: its members are unlike, "
            "so all pieces must be lazy stacks along one axis"
        )
    _agree(pieces, path, "number of batch axes", lambda batch: batch.batch_dims)
    if not first.batch_dims:
        return _common(pieces, path, first)
    _agree(
        pieces, path, "batch size after the first axis", lambda batch: tuple(batch.batch_size[1:])
    )
    _agree(pieces, path, "names", lambda batch: batch.names)
    return _join_batches(pieces, path)


def _join_batches(pieces: _Pieces, path: tuple[str, ...]) -> Any:
    # A piece with no rows has nothing to lose, and cannot always hold every kind of entry.
    filled = {number: each for number, each in pieces.items() if each.batch_size[0]}
    if 0 < len(filled) < len(pieces):
        keyed = {n: each for n, each in pieces.items() if not is_lazy(each) and Entries(each)}
        if keyed:
            _agree(keyed, path, "set of keys", lambda batch: sorted(Entries(batch)))
        pieces = filled
    first = next(iter(pieces.values()))
    if all(
        is_lazy(each) and storage(each).stack_dim == storage(first).stack_dim
        for each in pieces.values()
    ):
        return wrap(_join_stacks({n: storage(each) for n, each in pieces.items()}, path), first)
    entries = {number: Entries(piece) for number, piece in pieces.items()}
    keys = dict.fromkeys(key for each in entries.values() for key in each)
    joined = {
        key: _join({n: each.get(key) for n, each in entries.items()}, (*path, key)) for key in keys
    }
    rows = sum(piece.batch_size[0] for piece in pieces.values())
    return assemble(joined, (rows, *first.batch_size[1:]), first)


def _join_stacks(stacks: _Pieces, path: tuple[str, ...]) -> Any:
    first = next(iter(stacks.values()))
    if not first.stack_dim:
        return restack(
            [
                rebuild(member, own_copy)
                for stack in stacks.values()
                for member in stack.tensordicts
            ],
            first,
        )
    columns = range(len(first.tensordicts))
    return restack(
        [_join({n: each.tensordicts[i] for n, each in stacks.items()}, path) for i in columns],
        first,
    )


def _join_tensors(pieces: _Pieces, path: tuple[str, ...]) -> torch.Tensor:
    tensors = list(pieces.values())
    if tensors[0].is_nested:
        try:
            return concat_nested(tensors)
        except ValueError as error:
            among = "" if len(pieces) > max(pieces) else f"counting only pieces {list(pieces)}, "
            raise ValueError(f"cannot join {_place(path)}: {among}{error}") from None
    _agree(pieces, path, "dtype", lambda tensor: tensor.dtype)
    _agree(pieces, path, "device", lambda tensor: tensor.device)
    _agree(pieces, path, "row shape", lambda tensor: tuple(tensor.shape[1:]))
    if tensors[0].is_quantized:  # torch.cat would round every piece to the first one's scale.
        _agree(pieces, path, "scale", lambda tensor: (tensor.q_scale(), tensor.q_zero_point()))
    return torch.cat(list(map(readable, tensors)))


def _join_columns(columns: list[Column]) -> Column:
    first, *others = [column for column in columns if column.cells.size] or columns
    if first.shared and all(
        other.shared and _same(first.payload, other.payload) for other in others
    ):
        rows = sum(len(column.cells) for column in columns)
        return Column.repeating(first.payload, (rows, *first.cells.shape[1:]))
    for column in columns:
        column.refuse_if_rows_in_payload()
    return Column(np.concatenate([column.cells for column in columns]))


def _same(a: object, b: object) -> bool:
    """Tell whether one payload can replace the other. Equal ones may differ in a skipped field."""
    with suppress(Exception):  # When in doubt, keep both.
        return a is b or (
            eqreg.equal(a, b) and (repr(a) == repr(b) or pickle.dumps(a) == pickle.dumps(b))
        )
    return False


def _common(pieces: _Pieces, path: tuple[str, ...], result: Any) -> Any:
    """Return a copy of what has no axis to join along, if every piece has the same."""
    __tracebackhide__ = True
    (head, first), *others = pieces.items()
    for number, piece in others:
        if found := eqreg.diff(first, piece):
            context = f"with no batch axis, piece {number} must equal piece {head}"
            raise eqreg.MismatchError(found, f"cannot join {_place(path)}: {context}")
    return rebuild(result, own_copy)


def _agree(
    pieces: _Pieces, path: tuple[str, ...], aspect: str, read: Callable[[Any], object]
) -> None:
    (head, expected), *others = ((number, read(piece)) for number, piece in pieces.items())
    for number, own in others:
        if own != expected:
            raise ValueError(
                f"cannot join {_place(path)}: its {aspect} is {own} in piece {number}, "
                f"but {expected} in piece {head}"
            )


def _kind(entry: object) -> str:
    if isinstance(entry, torch.Tensor) and not isinstance(entry, UnbatchedTensor):
        return "a nested tensor" if entry.is_nested else f"a tensor ({entry.layout})"
    if declares_fields(entry) or isinstance(entry, UnbatchedTensor):
        return f"a {type(entry).__qualname__}"
    kinds = {type(None): "missing", Column: "non-tensor data", Members: "unlike lazy members"}
    return kinds.get(type(entry), "a TensorDict")


def _place(path: tuple[str, ...]) -> str:
    return f"the key {eqreg.Path(path)}" if path else "the batch"
