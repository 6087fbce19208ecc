"""Comparators for batches and for the entries that only batches have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, is_tensorclass

from eqreg import Comparator, Node, Options
from eqreg_tensordict._entries import Column, Entries, Members, bookkeeping, storage, unmapped


class Batches(Comparator):
    """TensorDicts of every kind, and tensorclasses."""

    def reads(self, registered: type, /) -> set[str] | None:
        # The other classes keep modules, files and connections, under too many names to list.
        listed = registered in (TensorDictBase, TensorDict, LazyStackedTensorDict)
        return bookkeeping(registered) if listed else None

    def unpack(self, batch: Any, options: Options, /) -> Node:
        entries = Entries(batch)
        meta = {"batch_size": tuple(batch.batch_size), "names": tuple(batch.names)}
        children = entries if isinstance(storage(batch), LazyStackedTensorDict) else dict(entries)
        attrs, unbatched = is_tensorclass(batch), entries.unbatched()
        return Node(children, meta=meta, attrs=attrs, batch="batch_size", unbatched=unbatched)


class Columns(Comparator):
    """Non-tensor entries, row by row, whether they are one payload or a stack."""

    covers_subclasses = True

    def take(self, entry: Any, rows: Any, /) -> object:
        column = Column.of(entry)
        return Column(column.cells[rows], column.shared)

    def unpack(self, entry: Any, options: Options, /) -> object:
        column = Column.of(entry)
        if not column.cells.ndim:
            return column.cells[()]
        return Node(_Rows(column), meta={"shape": column.shape}, rows=True, shared=column.shared)


class _Rows(Sequence[Any]):
    """Rows on demand, since a shared payload may have millions."""

    def __init__(self, column: Column) -> None:
        self._cells, self._shared = column.cells, column.shared

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        row = self._cells[index]
        return row if self._cells.ndim == 1 else Column(row, self._shared)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells) if self._cells.ndim == 1 else super().__iter__()


class Stacks(Comparator):
    """Entries that differ in form between the members of a lazy stack."""

    def unpack(self, members: Members, options: Options, /) -> Node:
        meta, are_rows = {"stack_dim": members.axis}, members.axis == 0
        return Node(members.parts, meta=meta, rows=are_rows, meets_arrays=are_rows)


class Mapped(Comparator):
    """Memory-mapped tensors, without their file names."""

    covers_subclasses = True

    def unpack(self, tensor: Any, options: Options, /) -> object:
        return unmapped(tensor)
