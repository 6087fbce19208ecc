"""Comparators for batches and for the entries that only batches have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensordict import LazyStackedTensorDict, TensorDict, TensorDictBase, is_tensorclass

from eqreg import Comparator, Node, Options
from eqreg_tensordict._entries import Column, Entries, Key, Members, bookkeeping, unmapped


class Batches(Comparator):
    """TensorDicts of every kind, and tensorclasses."""

    def reads(self, registered: type, /) -> set[str] | None:
        # The other classes keep modules, files and connections, under too many names to list.
        listed = registered in (TensorDictBase, TensorDict, LazyStackedTensorDict)
        return bookkeeping(registered) if listed else None

    def unpack(self, batch: Any, options: Options, /) -> Node:
        return _node(batch, Entries(batch))

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        left, right = Entries(a), Entries(b)
        # An entry that one lazy stack cannot stack is compared member by member in both.
        left.apart = right.apart = {*left.apart, *right.apart}
        return _node(a, left), _node(b, right)


def _node(batch: Any, entries: Entries) -> Node:
    meta = {"batch_size": tuple(batch.batch_size), "names": tuple(batch.names)}
    return Node(entries, meta=meta, attrs=is_tensorclass(batch))


class Columns(Comparator):
    """Non-tensor entries, row by row, whether they are one payload or a stack."""

    covers_subclasses = True

    def take(self, entry: Any, rows: Any, /) -> object:
        column = Column.of(entry)
        return Column(column.cells[rows], column.shared)

    def unpack(self, entry: Any, options: Options, /) -> object:
        cells = Column.of(entry).cells
        if not cells.ndim:
            return cells[()]
        rows = cells.tolist() if cells.ndim == 1 else list(map(Column, cells))
        return Node(rows, meta={"shape": cells.shape}, rows=True)

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        left, right = Column.of(a), Column.of(b)
        x, y = left.cells, right.cells
        if x.shape != y.shape:  # Their rows are read only if align_by or unordered pairs them.
            return _on_demand(x), _on_demand(y)
        if left.shared and right.shared and x.size and options.where is None:
            return left.payload, right.payload  # Once, and not once for each of a million rows.
        return self.unpack(left, options), self.unpack(right, options)


def _on_demand(cells: Any) -> Node:
    return Node(_Rows(cells) if cells.ndim else (), meta={"shape": cells.shape}, rows=True)


class _Rows(Sequence[Any]):
    def __init__(self, cells: Any) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        return self._cells[index] if self._cells.ndim == 1 else Column(self._cells[index])


class Stacks(Comparator):
    """Entries that differ in form between the members of a lazy stack."""

    def unpack(self, members: Members, options: Options, /) -> Node:
        return Node(members.parts, meta={"stack_dim": members.axis}, rows=members.axis == 0)

    def unpack_pair(self, a: Members, b: Members, options: Options, /) -> tuple[object, object]:
        numbers = sorted({*a.present, *b.present})
        if a.count != b.count or len(numbers) == a.count or options.where is not None:
            return super().unpack_pair(a, b, options)
        # Walking the members that lack the key on both sides would cost keys times members.
        left, right = (
            Node(
                {n: side.present.get(n, Key.ABSENT) for n in numbers}, meta={"stack_dim": side.axis}
            )
            for side in (a, b)
        )
        return left, right


class Mapped(Comparator):
    """Memory-mapped tensors, without their file names."""

    covers_subclasses = True

    def unpack(self, tensor: Any, options: Options, /) -> object:
        return unmapped(tensor)
