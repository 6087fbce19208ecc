"""How a snapshot lays out its values: like ones are the rows of a table, stored by column.

What the rows have in common is the table's *form*. The rest of a row is its *cells*, each of which
is plain JSON or a link to a row of an earlier table.
"""

from __future__ import annotations

import json
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any

from eqreg._model.foreign import Array
from eqreg._snapshots.archive import ArchiveWriter, are_frames
from eqreg._snapshots.forms import Form, Link, Value

SUFFIX = ".eqreg"
FORMAT = "eqreg snapshot"
VERSION = 2

_POOL_SIZE = 1 << 24
_POOL_ALIGNMENT = 16
_PLAIN = -1
_number_of = attrgetter("number")


@dataclass
class _Table:
    number: int
    form: Form
    sizes: list[int] = field(default_factory=list)
    cells: list[Value] = field(default_factory=list)

    def as_json(self) -> str:
        """Spell the table. A link is the step from the last into its table, which is mostly 1."""
        cells = self.cells
        if width := len(self.form.get("keys", ())):
            cells = list(chain.from_iterable(cells[column::width] for column in range(width)))
        last: dict[int, int] = {}
        steps = []
        for table, row in (cell for cell in cells if type(cell) is tuple):
            steps.append(row - last.get(table, -1))
            last[table] = row
        columns = {
            "sizes": self.sizes,
            "sources": [cell[0] if type(cell) is tuple else _PLAIN for cell in cells],
            "plain": [cell for cell in cells if type(cell) is not tuple],
            "steps": steps,
        }
        filled = {name: column for name, column in columns.items() if column}
        return json.dumps({**self.form, **filled}, separators=(",", ":"))


class Tables:
    """Gathers the rows of one snapshot."""

    def __init__(self, archive: ArchiveWriter) -> None:
        self._archive = archive
        self._tables: list[_Table] = []
        self._by_form: dict[str, list[_Table]] = {}
        self._unique: dict[str, Link] = {}
        self._pooled: dict[str, tuple[_Table, bytearray]] = {}
        self._pooled_size = 0

    def add(self, form: Form, cells: Sequence[Value] = ()) -> Link:
        """Add a row to the first table of its form that comes after all that it links to."""
        newest = max([cell[0] for cell in cells if type(cell) is tuple], default=_PLAIN)
        alike = self._by_form.setdefault(repr(form), [])
        if not alike or alike[-1].number <= newest:
            alike.append(self._open(form))
        table = alike[bisect_right(alike, newest, key=_number_of)]
        table.cells += cells
        table.sizes.append(len(cells))
        return table.number, len(table.sizes) - 1

    def add_once(self, form: Form, cells: Sequence[Value] = ()) -> Link:
        """Reuse the row of an equal immutable value, so that forms which link to it are alike."""
        text = repr((form, cells))
        return self._unique.get(text) or self._unique.setdefault(text, self.add(form, cells))

    def add_pooled(self, form: Form, spelling: str, data: bytes) -> Link:
        """Add the bytes of a small array. `spelling` is the ``repr`` of its form."""
        if self._pooled_size > _POOL_SIZE:
            self._write_pools()
        if spelling not in self._pooled:
            self._pooled[spelling] = self._open(form.copy()), bytearray()
        table, joined = self._pooled[spelling]
        joined += data
        self._pooled_size += len(data)
        table.sizes.append(0)
        return table.number, len(table.sizes) - 1

    def close(self, root: Value) -> None:
        """Write what is left, and then the document, with one table on each line."""
        self._write_pools()
        header = json.dumps({"format": FORMAT, "version": VERSION, "root": root})
        lines = ",\n".join(table.as_json() for table in self._tables)
        self._archive.add_document(f'{header[:-1]}, "tables": [\n{lines}\n]}}\n'.encode())

    def _open(self, form: Form) -> _Table:
        self._tables.append(_Table(len(self._tables), form))
        return self._tables[-1]

    def _write_pools(self) -> None:
        """Join the small arrays into two members, since a member has some 400 bytes of overhead."""
        pools: dict[bool, tuple[bytearray, list[Form]]] = {}
        for table, joined in self._pooled.values():
            form = table.form
            dtype, shape = form["dtype"], (len(table.sizes), *form["shape"])
            if are_frames(dtype, shape) and len(table.sizes) > 1:
                form["start"] = 0
                form["pool"] = self._archive.add_array(dtype, shape, [joined], len(joined), False)
                continue
            pool, forms = pools.setdefault(is_float(dtype), (bytearray(), []))
            pool += bytes(-len(pool) % _POOL_ALIGNMENT)
            form["start"] = len(pool)
            pool += joined
            forms.append(form)
        for holds_floats, (pool, forms) in pools.items():
            name = self._archive.add_array("|u1", (len(pool),), [pool], len(pool), holds_floats)
            for form in forms:
                form["pool"] = name
        self._pooled, self._pooled_size = {}, 0


def is_float(dtype: str) -> bool:
    """Tell by its code, such as ``<f4``, whether a dtype is real or complex floating point."""
    return dtype[1] in "fc"


def rows_of(table: Any, earlier: Sequence[Sequence[object]]) -> list[Sequence[object]]:
    """Give the cells of each row of a table, with the values of `earlier` tables for links."""
    plain, steps = iter(table.get("plain", ())), iter(table.get("steps", ()))
    last: dict[int, int] = {}
    cells = []
    for source in table.get("sources", ()):
        if source == _PLAIN:
            cells.append(next(plain))
        else:
            last[source] = row = last.get(source, -1) + next(steps)
            cells.append(follow((source, row), earlier))
    sizes = table["sizes"]
    if sum(sizes) != len(cells) or min(sizes) < 0:
        raise ValueError("a table has not the cells that it states")
    if table.get("keys"):
        return [cells[row :: len(sizes)] for row in range(len(sizes))]
    return [cells[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]


def follow(value: Any, earlier: Sequence[Sequence[object]]) -> Any:
    """Give a plain value as it is, and for a link the value in its row."""
    if not isinstance(value, (list, tuple, dict)):
        return value
    table, row = (value["entry"], 0) if isinstance(value, dict) else value  # As in version 1.
    if table < 0 or row < 0:
        raise ValueError("a link leads nowhere")
    return earlier[table][row]


def pooled_rows(form: Form, pool: Array, count: int) -> Array:
    """Give the small arrays of one table as the rows of one array."""
    import numpy as np

    dtype, shape = np.dtype(form["dtype"]), (count, *form["shape"])
    if dtype.hasobject or not 0 <= form["start"] <= pool.size - math.prod(shape) * dtype.itemsize:
        raise ValueError("an array is not plain data within its pool")
    return np.ndarray(shape, dtype, pool, form["start"])
