"""Runs that are values: steps one after another, or columns with a row for each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from numbers import Real
from typing import Any

from eqreg._api import Comparison, view
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._registry.registry import Registry
from eqreg._report.diff import Diff
from eqreg._runs.steps import (
    Entry,
    Finding,
    Gaps,
    Options,
    Pair,
    Runs,
    gaps_between,
    is_set,
)
from eqreg._views.view import View

_MAX_BLOCK = 1024
_BLOCK_VALUES = 1 << 22
_MASK = "<where>"
_ROOT = Path()

Numbering = Mapping[Path, Sequence[int]]
"""For the lists that both runs have, the indices to show their items under."""


class Stream:
    """A sequence or an iterator of steps. An entry's content is its index and its value."""

    def __init__(self, steps: Iterable[object], registry: Registry | None) -> None:
        self.lists: Collection[Path] = {_ROOT}
        self._steps, self._registry = steps, registry

    def entries(self, key: str | None) -> Iterable[Entry]:
        """Number the steps by their place, or by what each holds under `key`."""
        rows = enumerate(self._steps)
        if key is None:
            return (Entry(row[0], row) for row in rows)
        entries = (
            Entry(_step(view(row[1], registry=self._registry).resolved().parts.get(key)), row)
            for row in rows
        )
        return _in_order(list(entries) if isinstance(self._steps, (list, tuple)) else entries, key)

    def row(self, content: tuple[int, object], numbering: Numbering, is_first: bool) -> object:
        """Give one step, at the path that it has in the whole."""
        return {numbering[_ROOT][0]: content[1]} if numbering else content[1]


class _Column:
    """A part of a nest that has a row for each step."""

    def __init__(self, path: Path, found: View) -> None:
        opened = found.opened()
        assert opened is not None
        self.path, self.cells, self._view = path, opened.children, found
        self.is_list = not found.array
        self.row_size = math.prod(found.array.shape[1:]) if found.array else _MAX_BLOCK

    def row(self, index: int, numbering: Numbering) -> object:
        cell = self.cells[index]
        return {numbering[self.path][0]: cell} if self.path in numbering else cell

    def rows(self, indices: Sequence[int], numbering: Numbering) -> object:
        if not self.is_list:
            import numpy as np

            taken = self._view.comparator.take(self._view.subject, np.array(indices, np.int64))
            if taken is not None:
                return taken
        cells = [self.cells[index] for index in indices]
        numbers = numbering.get(self.path)
        return dict(zip(numbers, cells, strict=True)) if numbers else cells


class _Nest(dict[Hashable, object]):
    """A container that has columns in it."""


class Columns:
    """A table, an array, or a nest of arrays with a leading axis. An entry's content is its row.

    What lies beside the columns, such as a seed or the start of a rollout, goes with the first row.

    Attributes:
        lists: The paths of the columns that are no arrays, whose cells have paths of their own.
        unstated: The keys that the value leaves out while they hold their usual values.
    """

    def __init__(self, value: object, registry: Registry | None, mask: object = None) -> None:
        self._registry = registry
        self._columns: list[_Column] = []
        self.length = self._count_steps(value)
        self._nest = self._open(value, _ROOT)
        node = self._view(value).node
        self.unstated = {*node.defaults} - {*node.children} if node and node.defaults else set()
        if mask is not None:
            nest = self._nest if isinstance(self._nest, _Nest) else {"values": self._nest}
            self._nest = _Nest(nest | {_MASK: self._open(mask, Path([_MASK]))})
        self.lists: Collection[Path] = {each.path for each in self._columns if each.is_list}
        # A block of rows is a copy, and a row may be a batch of images.
        self.block_rows = 1 + _BLOCK_VALUES // (1 + sum(each.row_size for each in self._columns))

    def entries(self, key: str | None) -> Iterable[Entry]:
        """Number the rows by their place, or by the column `key`."""
        if key is None:
            return self.rows_from(0)
        column = self._nest.get(key) if isinstance(self._nest, _Nest) else None
        if not isinstance(column, _Column):
            names = ", ".join(str(each.path) for each in self._columns[:10])
            raise ComparisonError(f"step={key!r} names no column; the run has {names}")
        cells = enumerate(column.cells)
        return _in_order([Entry(_step(cell), (row,)) for row, cell in cells], key)

    def leave_out(self, keys: Collection[Hashable]) -> None:
        """Drop some columns."""
        if isinstance(self._nest, _Nest):
            self._nest = _Nest({k: x for k, x in self._nest.items() if k not in keys})

    def rows_from(self, start: int) -> Iterator[Entry]:
        """Number the rows by their place, from one on."""
        return (Entry(row, (row,)) for row in range(start, self.length))

    def row(self, content: tuple[int], numbering: Numbering, is_first: bool) -> object:
        """Give a nest with one row of each column."""
        return _rebuilt(self._nest, lambda column: column.row(content[0], numbering), is_first)

    def rows(self, indices: Sequence[int], numbering: Numbering, is_first: bool) -> object:
        """Give a nest with some rows of each column."""
        return _rebuilt(self._nest, lambda column: column.rows(indices, numbering), is_first)

    def _view(self, value: object) -> View:
        return view(value, registry=self._registry).resolved()

    def _count_steps(self, value: object) -> int:
        """Go by the arrays. Lists count only if there are none, as they may be lists of arrays."""
        top = self._view(value)
        if _is_rollout(top):
            return self._view(top.parts["steps"]).length or 0
        arrays: dict[int, Path] = {}
        lists: dict[int, Path] = {}
        pending = [(_ROOT, top)]
        for path, found in pending:
            if _is_container(found):
                pending += [(Path([*path, k]), self._view(x)) for k, x in found.parts.items()]
            elif found.length is not None:
                (arrays if _is_array(found) else lists).setdefault(found.length, path)
        lengths = arrays or lists
        if len(lengths) > 1:
            (n, first), (m, second), *_ = lengths.items()
            raise ComparisonError(
                f"the run has {n:,} rows at {first} but {m:,} at {second}, so it has no one "
                "time axis. Pass only the parts that have a row for each step"
            )
        if not lengths:
            raise TypeError(
                f"a {top.class_name} with no time axis is not a run. Pass a list or an iterator of "
                "steps, a table, arrays with a row for each step, or the path of a log"
            )
        return next(iter(lengths))

    def _open(self, value: object, path: Path) -> object:
        """Give a column, a nest that holds some, or else the value as it is."""
        found = self._view(value)
        if _is_rollout(found) and not path:
            steps = _Column(Path(["steps"]), self._view(found.parts["steps"]))
            self._columns.append(steps)
            return _Nest(start=found.parts["start"], steps=steps)
        if not _is_container(found) and found.length == self.length:
            self._columns.append(_Column(path, found))
            return self._columns[-1]
        nest = _Nest({key: self._open(x, Path([*path, key])) for key, x in found.parts.items()})
        return nest if any(isinstance(x, (_Nest, _Column)) for x in nest.values()) else value


class Batch(Columns):
    """A TensorDict, whose steps lie along the batch axis named ``time``, or else the last."""

    def __init__(self, batch: Any) -> None:
        if not batch.batch_size:
            raise ValueError("the TensorDict has no time axis; set its batch_size")
        axis = batch.names.index("time") if "time" in batch.names else len(batch.batch_size) - 1
        self._batch, self._before = batch, (slice(None),) * axis
        self.length, self.lists = batch.batch_size[axis], ()
        self.block_rows = 1 + _BLOCK_VALUES * self.length // (1 + batch.bytes())

    def entries(self, key: str | None) -> Iterable[Entry]:
        if key is None:
            return super().entries(None)
        cells = (self._batch[(*self._before, row)].get(key, None) for row in range(self.length))
        return _in_order([Entry(_step(cell), (row,)) for row, cell in enumerate(cells)], key)

    def row(self, content: tuple[int], numbering: Numbering, is_first: bool) -> object:
        return self._batch[(*self._before, content[0])]

    def rows(self, indices: Sequence[int], numbering: Numbering, is_first: bool) -> object:
        return self._batch[(*self._before, list(indices))]


def _is_rollout(found: View) -> bool:
    return bool(found.node and found.node.attrs) and found.parts.keys() == {"start", "steps"}


def _is_array(found: View) -> bool:
    return bool(found.array or (found.node and found.node.rows))


def _is_container(found: View) -> bool:
    """Tell what has columns in it from a column. A tuple is the former, as in a scan's state."""
    node = found.node
    return node is not None and (isinstance(node.children, Mapping) or found.label == "tuple")


def _rebuilt(nest: object, read: Callable[[_Column], object], with_constants: bool) -> object:
    if not isinstance(nest, _Nest):
        return read(nest) if isinstance(nest, _Column) else nest
    return {
        key: _rebuilt(part, read, with_constants)
        for key, part in nest.items()
        if with_constants or isinstance(part, (_Nest, _Column))
    }


def _step(cell: Any) -> object:
    """Read the number of a step, which may be an array, or a float as in a column with gaps."""
    if isinstance(cell, frozenset) and len(cell) == 1:  # So a table gives the labels of its index.
        [cell] = cell
    if getattr(cell, "shape", None) in ((), (1,)):
        cell = cell.item()
    if not isinstance(cell, Real) or math.isnan(cell):
        return None
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _in_order(entries: Iterable[Entry], key: str) -> Iterator[Entry]:
    """Sort a list by step, and hold a stream to that order. A row with no step keeps its place."""
    if isinstance(entries, list):
        numbered = iter(sorted((x for x in entries if x.step is not None), key=lambda x: x.step))
        entries = [each if each.step is None else next(numbered) for each in entries]
    latest, unnumbered = None, 0
    for entry in entries:
        if entry.step is None:
            unnumbered += 1
        elif latest is not None and entry.step < latest:
            raise ComparisonError(
                f"{key} goes back from {latest} to {entry.step} in a run that is read as a "
                "stream. Pass a list of its rows, which can be sorted"
            )
        else:
            latest = entry.step
        yield entry
    if unnumbered and latest is None:
        raise ComparisonError(f"step={key!r} names no number in any row of the run")


def _timeline(value: object, registry: Registry | None, mask: object) -> Stream | Columns:
    if hasattr(value, "batch_size") and hasattr(value, "names"):
        return Batch(value)
    is_nest = isinstance(value, Mapping) or any(hasattr(value, x) for x in ("shape", "_fields"))
    if isinstance(value, (bytes, set, frozenset)) or not isinstance(value, Iterable) or is_nest:
        return Columns(value, registry, mask)
    found = view(value, registry=registry)
    # What a snapshot gives for a record or a table is iterable, though its original is not.
    if found.rule.is_stored and isinstance(getattr(found.resolved().node, "children", 0), Mapping):
        return Columns(value, registry, mask)
    return Stream(value, registry)


class Values(Runs):
    """Two runs that are in memory, or are read as they go.

    Attributes:
        options: Those given, with a mask over the whole run turned into a column of both.
    """

    def __init__(
        self, a: object, b: object, key: str | None, options: Options, *, are_files: bool
    ) -> None:
        if a is b and isinstance(a, Iterator):
            raise ValueError("both runs are the same iterator, which can be read only once")
        mask = options.get("where")
        mask = None if isinstance(mask, (str, Path)) else mask
        self._wholes, self._is_numbered = (a, b), key is not None
        self.may_be_empty = not (key or are_files or any(isinstance(x, Iterator) for x in (a, b)))
        self._a, self._b = (_timeline(each, options.get("registry"), mask) for each in (a, b))
        self._lists = {*self._a.lists} & {*self._b.lists}
        has_mask_column = mask is not None and type(self._a) is type(self._b) is Columns
        if key and type(self._a) is Columns and type(self._b) is Columns:
            # A slice of a frame has its old row numbers as an index, which pairing by step undoes.
            for ours, theirs in ((self._a, self._b), (self._b, self._a)):
                ours.leave_out(theirs.unstated)
        self.options = {**options, "where": Path([_MASK])} if has_mask_column else options
        super().__init__(self._a.entries(key), self._b.entries(key))

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        found = comparison.diff(*self._rows(pair))
        if not (found or self.compared) and self._are_columns:
            found = comparison.diff(*self._blocks([pair]))  # A cell need not show its dtype.
        return Finding(pair.step, found)

    def measure(self, pair: Pair, options: Options) -> Gaps:
        return gaps_between(*self._rows(pair), options)

    def suspects(self, comparison: Comparison) -> Iterator[Pair]:
        """Compare columns in blocks that double, and go row by row only in one that differs."""
        # An allowance is a share of what it is given, so a block could hide one bad row.
        if not self._are_columns or is_set(self.options, "rel_l2", "max_mismatch", "convert"):
            return self.pairs
        if not self._is_numbered:
            self.compared = start = self._count_agreeing_rows(comparison)
            self.pairs = self._merge(*(each.rows_from(start) for each in self._columns()))
        return self._screened(comparison)

    def _screened(self, comparison: Comparison) -> Iterator[Pair]:
        pairs, size = self.pairs, 1
        while block := list(islice(pairs, size)):
            common = [pair for pair in block if pair.left and pair.right]
            # A row that is paired twice would hide itself under its own index.
            is_plain = len({pair.contents[0] for pair in common}) == len(block)
            if is_plain and not comparison.diff(*self._blocks(block)):
                self.compared += len(block)
            else:
                rest = iter(block)
                self.pairs = chain(rest, pairs)
                yield from rest
            size = min(2 * size, _MAX_BLOCK, self._columns()[0].block_rows)

    def _count_agreeing_rows(self, comparison: Comparison) -> int:
        """Pass over rows that pair by their place, with no work for each one."""
        a, b = self._columns()
        start, size, end = 0, 1, min(a.length, b.length)
        while size and (rows := range(start, min(start + size, end))):
            numbering = dict.fromkeys(self._lists, rows)
            if comparison.diff(*(each.rows(rows, numbering, not start) for each in (a, b))):
                end, size = rows.stop, len(rows) // 2
            else:
                start, size = rows.stop, min(2 * size, a.block_rows)
        return start

    def _columns(self) -> tuple[Columns, Columns]:
        assert isinstance(self._a, Columns)
        assert isinstance(self._b, Columns)
        return self._a, self._b

    def conclude(self, comparison: Comparison) -> Finding | None:
        """Compare the classes and the metadata of two nests, which no row shows."""
        is_masked = self.compared and is_set(self.options, "where")
        if self._is_numbered or is_masked or not self._are_columns:
            return None
        found = comparison.diff(*self._wholes)
        forms = [each for each in found if each.kind != "value" or not self.compared]
        return Finding(0, Diff(forms)) if forms else None

    @property
    def _are_columns(self) -> bool:
        return isinstance(self._a, Columns) and isinstance(self._b, Columns)

    def _rows(self, pair: Pair) -> tuple[object, object]:
        if self._are_columns and is_set(self.options, "where"):
            return self._blocks([pair])  # A mask reaches only arrays, which a cell need not be.
        left, right = pair.contents
        numbering, is_first = dict.fromkeys(self._lists, left[:1]), not self.compared
        return self._a.row(left, numbering, is_first), self._b.row(right, numbering, is_first)

    def _blocks(self, pairs: Sequence[Pair]) -> tuple[object, object]:
        a, b = self._columns()
        left, right = ([pair.contents[side][0] for pair in pairs] for side in (0, 1))
        numbering, is_first = dict.fromkeys(self._lists, left), not self.compared
        return a.rows(left, numbering, is_first), b.rows(right, numbering, is_first)
