"""One run that is a value: steps one after another, or columns with a row for each step."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, make_dataclass, replace
from functools import cache, partial
from numbers import Real
from typing import Any, NamedTuple

from eqreg._model.comparator import Comparator, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._registry.registry import Registry
from eqreg._runs.steps import Entry
from eqreg._views.view import View

_BLOCK_VALUES = 1 << 22
_VALUES_OF_A_CELL = 1 << 10  # A guess, for a cell that is no array.
_ROOT = Path()

Viewer = Callable[[object], View]
Numbering = Mapping[Path, Sequence[int]]
"""For the lists that both runs have, the indices to show their items under."""


class UnsortedError(ComparisonError):
    """The steps of a stream go back, so it would have to be read whole."""


def timeline_of(value: object, viewer: Viewer) -> Stream | Columns:
    """Find the time axis of a value."""
    if hasattr(value, "batch_size") and hasattr(value, "names"):
        return Batch(value)
    if isinstance(value, (Mapping, bytes, set, frozenset)) or not isinstance(value, Iterable):
        return Columns(value, viewer)
    # Tables and some records are iterable, but not over steps. So is a snapshot of any of them.
    found = viewer(value)
    is_stored_nest = found.rule.is_stored and _is_keyed(found.resolved())
    if is_stored_nest or any(hasattr(value, x) for x in ("shape", "_fields", "model_fields_set")):
        return Columns(value, viewer)
    return Stream(value, viewer)


class Stream:
    """A sequence or an iterator of steps. An entry's content is its index and its value."""

    lists: Collection[Path] = {_ROOT}

    def __init__(self, steps: Iterable[object], viewer: Viewer) -> None:
        self._steps, self._viewer = steps, viewer

    def entries(self, key: str | None) -> Iterable[Entry]:
        """Number the steps by their place, or by what each holds under `key`."""
        rows = enumerate(self._steps)
        if key is None:
            return (Entry(row[0], row) for row in rows)
        entries = (
            Entry(_step(self._viewer(row[1]).resolved().parts.get(key)), row) for row in rows
        )
        return _in_order(list(entries) if isinstance(self._steps, (list, tuple)) else entries, key)

    def row(self, content: tuple[int, object], numbering: Numbering, is_first: bool) -> object:
        """Give one step, at the path that it has in the whole."""
        return {numbering[_ROOT][0]: content[1]} if numbering else content[1]


class Columns:
    """A table, an array, or a nest of arrays with a leading axis. An entry's content is its row.

    What lies beside the columns, such as a seed or the start of a rollout, goes with the first row.

    Attributes:
        lists: The paths of the columns that are no arrays, whose cells have paths of their own.
        block_rows: How many rows to copy at most at once, since a row may be a batch of images.
    """

    axis = 0

    def __init__(self, value: object, viewer: Viewer) -> None:
        self._viewer = viewer
        self._columns: list[_Column] = []
        self.length = self._count_steps(value)
        self._nest = self._open(value, _ROOT)
        self.lists: Collection[Path] = {x.path for x in self._columns if not x.view.array}
        self.block_rows = 1 + _BLOCK_VALUES // (1 + sum(x.row_size for x in self._columns))

    def entries(self, key: str | None) -> Iterable[Entry]:
        """Number the rows by their place, or by the column `key`."""
        if key is None:
            return self.rows_from(0)
        cells = enumerate(self._cells(key))
        return _in_order([Entry(_step(cell), (row,)) for row, cell in cells], key)

    def rows_from(self, start: int) -> Iterator[Entry]:
        """Number the rows by their place, from one on."""
        return (Entry(row, (row,)) for row in range(start, self.length))

    def row(self, content: tuple[int], numbering: Numbering, is_first: bool) -> object:
        """Give the value with one cell in the place of each column."""
        return _cut(self._nest, lambda column: column.row(content[0], numbering), is_first)

    def rows(self, indices: Sequence[int], numbering: Numbering, is_first: bool) -> object:
        """Give the value with some rows of each column."""
        return _cut(self._nest, lambda column: column.rows(indices, numbering), is_first)

    def with_columns(self, block: Any, columns: Mapping[str, object]) -> object:
        """Add columns to what `rows` gave."""
        if not isinstance(block, _Excerpt):
            return {"values": block, **columns}
        block.node.children.update(columns)
        return block

    def _view(self, value: object) -> View:
        return self._viewer(value).resolved()

    def _cells(self, key: str) -> Iterable[object]:
        for column in self._columns:
            if column.path == (key,):
                return column.cells
        names = ", ".join(str(each.path) for each in self._columns[:20])
        raise ComparisonError(f"step={key!r} names no column; the run has {names}")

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
        if not _is_container(found) and found.length == self.length:
            return self._column(path, found)
        parts: dict[Hashable, object]
        if _is_rollout(found) and not path:
            steps = self._column(Path(["steps"]), self._view(found.parts["steps"]))
            parts = {**found.parts, "steps": steps}
        else:
            parts = {key: self._open(x, Path([*path, key])) for key, x in found.parts.items()}
        if not (found.node and any(isinstance(x, (_Nest, _Column)) for x in parts.values())):
            return value
        defaults = {
            key: cache(partial(self._open_default, make, Path([*path, key])))
            for key, make in (found.node.defaults or {}).items()
        }
        return _Nest(_excerpt_class(found.label, found.hidden), _form(found), parts, defaults)

    def _open_default(self, make: Callable[[], object], path: Path) -> object:
        return self._open(make(), path)

    def _column(self, path: Path, found: View) -> _Column:
        self._columns.append(_Column(path, found))
        return self._columns[-1]


class Batch(Columns):
    """A TensorDict, whose steps lie along the batch axis named ``time``, or else the last."""

    def __init__(self, batch: Any) -> None:
        if not batch.batch_size:
            raise ValueError("the TensorDict has no time axis; set its batch_size")
        self.axis = batch.names.index("time") if "time" in batch.names else len(batch.names) - 1
        self._batch, self._before = batch, (slice(None),) * self.axis
        self.length, self.lists = batch.batch_size[self.axis], ()
        self.block_rows = 1 + _BLOCK_VALUES * self.length // (1 + batch.bytes())

    def row(self, content: tuple[int], numbering: Numbering, is_first: bool) -> Any:
        return self._batch[(*self._before, content[0])]

    def rows(self, indices: Sequence[int], numbering: Numbering, is_first: bool) -> object:
        return self._batch[(*self._before, list(indices))]

    def with_columns(self, block: Any, columns: Mapping[str, object]) -> object:
        return block.copy().update(columns)

    def _cells(self, key: str) -> Iterable[object]:
        return (self.row((row,), {}, is_first=False).get(key, None) for row in range(self.length))


class _Column:
    """A part of a nest that has a row for each step."""

    def __init__(self, path: Path, found: View) -> None:
        self.path, self.view = path, found
        self.row_size = math.prod(found.array.shape[1:]) if found.array else _VALUES_OF_A_CELL
        opened = found.opened()  # A masked array does not open.
        self.cells: Sequence[object] = opened.children if opened else found.subject

    def row(self, index: int, numbering: Numbering) -> object:
        cell = self.cells[index]
        return {numbering[self.path][0]: cell} if self.path in numbering else cell

    def rows(self, indices: Sequence[int], numbering: Numbering) -> object:
        if self.view.array:
            import numpy as np

            taken = self.view.comparator.take(self.view.subject, np.array(indices, np.int64))
            if taken is not None:
                return taken
        cells = [self.cells[index] for index in indices]
        if self.path not in numbering:
            return cells
        form = replace(
            _form(self.view), children=dict(zip(numbering[self.path], cells, strict=True))
        )
        return _excerpt_class(self.view.label, frozenset())(form)


class _Nest(NamedTuple):
    """A container that has columns in it. `defaults` open the parts that it leaves out as usual."""

    excerpt: type[_Excerpt]
    form: Node
    parts: Mapping[Hashable, object]
    defaults: Mapping[Hashable, Callable[[], object]]


def _cut(part: object, read: Callable[[_Column], object], with_constants: bool) -> object:
    """Rebuild a nest with what `read` gives of each column."""
    if not isinstance(part, _Nest):
        return read(part) if isinstance(part, _Column) else part

    def default(make: Callable[[], object]) -> object:
        return _cut(make(), read, with_constants)

    children = {
        key: _cut(each, read, with_constants)
        for key, each in part.parts.items()
        if with_constants or isinstance(each, (_Nest, _Column))
    }
    defaults = {key: partial(default, make) for key, make in part.defaults.items()}
    return part.excerpt(replace(part.form, children=children, defaults=defaults))


class _Excerpt:
    """Some rows of a container. A dict would lose its class, and what is exact or secret in it."""

    def __init__(self, node: Node) -> None:
        self.node = node


def _form(found: View) -> Node:
    """Give an empty node that says all that a value's does, but for its number of rows."""
    node = found.node or Node({})
    meta, count = node.meta, found.batch_key
    if isinstance(meta, Mapping):
        meta = {key: each for key, each in meta.items() if key != count}
    exact = [*node.exact, *(found.attributes.exact if found.attributes else ())]
    return Node(
        {}, meta=meta, attrs=node.attrs, ordered=node.ordered, labels=node.labels, exact=exact
    )


@cache
def _excerpt_class(label: str, hidden: frozenset[str]) -> type[_Excerpt]:
    """Only a class can say which fields are secret, by hiding them from its ``repr``."""
    fields = [(name, object, field(repr=False)) for name in hidden]
    name, names = label.rpartition(".")[2], {"__eqreg_name__": label}
    return make_dataclass(
        name, fields, bases=(_Excerpt,), namespace=names, init=False, repr=False, eq=False
    )


class _Excerpts(Comparator):
    covers_subclasses = True

    def family(self, subclass: type, /) -> object:
        """Let a row of a dict of columns meet an item of a list of dicts."""
        label = vars(subclass)["__eqreg_name__"]
        return dict if label == "dict" else label

    def unpack(self, value: _Excerpt, options: Options, /) -> Node:
        return value.node


def register_excerpts(registry: Registry) -> None:
    """Teach a registry what `Columns` give."""
    registry.register(_Excerpt, _Excerpts())


def _is_rollout(found: View) -> bool:
    return bool(found.node and found.node.attrs) and found.parts.keys() == {"start", "steps"}


def _is_array(found: View) -> bool:
    return bool(found.array or (found.node and found.node.rows))


def _is_keyed(found: View) -> bool:
    return found.node is not None and isinstance(found.node.children, Mapping)


def _is_container(found: View) -> bool:
    """Tell what has columns in it from a column. A tuple is the former, as in a scan's state."""
    return _is_keyed(found) or found.label == "tuple"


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
            raise UnsortedError(
                f"{key} goes back from {latest} to {entry.step} in a run that is read as a "
                "stream. Pass a list of its rows, which can be sorted"
            )
        else:
            latest = entry.step
        yield entry
    if unnumbered and latest is None:
        raise ComparisonError(f"step={key!r} names no number in any row of the run")
