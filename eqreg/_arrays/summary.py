"""Gathers the statistics of an array difference, one block at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from eqreg._arrays.blocks import unravel
from eqreg._arrays.kernel import gaps, is_numeric, kind, pick
from eqreg._arrays.tolerance import Tolerance, describe_gap
from eqreg._model.difference import Difference
from eqreg._model.text import excerpt, listing, parting, plural, preview

_ROWS_KEPT = 20
_ROWS_SHOWN = 3
_SINGLE = ("float32", "float16", "bfloat16", "float8", "complex64", "complex32")


class Block(NamedTuple):
    """Values of both sides, and which differ.

    `where` is the row-major position of the first, or for sparse arrays that of each.
    """

    where: Any
    a: Any
    b: Any
    bad: Any
    kept: Any


class _Cell(NamedTuple):
    position: int
    a: Any
    b: Any


class Summary:
    """How many values differ, in which rows, and which are first and furthest apart."""

    def __init__(
        self, shape: tuple[int, ...], dtypes: tuple[str, str], tolerance: Tolerance, xp: Any
    ) -> None:
        self._shape, self._dtypes, self._tolerance, self._xp = shape, dtypes, tolerance, xp
        self._total = math.prod(shape)
        self._count = self._row_count = 0
        self._rows: list[int] = []
        self._last_row = -1
        self._first: _Cell | None = None
        self._largest: _Cell | None = None
        self._largest_gap = -1.0

    def add(self, block: Block) -> None:
        """Take in the next block."""
        xp = self._xp
        if block.kept is not None:
            self._total -= len(block.kept) - int(xp.count_nonzero(block.kept))
        if block.bad is None:
            return
        offsets = xp.where(block.bad)[0]
        self._count += len(offsets)
        self._first = self._first or self._cell(block, int(offsets[0]))
        if len(self._shape) > 1:
            self._add_rows(_positions(block, offsets) // math.prod(self._shape[1:]))
        if is_numeric(block.a) and is_numeric(block.b) and "bool" not in self._dtypes:
            sizes = gaps(block.a, block.b, xp)
            sizes[~block.bad] = -1
            worst = int(sizes.argmax())
            if sizes[worst] > self._largest_gap:
                self._largest, self._largest_gap = self._cell(block, worst), sizes[worst]

    def difference(self) -> Difference:
        """Put the statistics into words and details."""
        if self._first is None:
            return Difference(
                message="the comparator finds a difference that the values do not show"
            )
        cells = {"first": self._describe(self._first)}
        if self._largest:
            cells["largest"] = self._describe(self._largest)
        details: dict[str, Any] = {"count": self._count, "total": self._total, **cells}
        if not self._shape:
            return Difference(message=_contrast(cells["first"]), details=details)

        headline = f"{self._count:,} of {plural(self._total, 'value')} "
        headline += (
            f"{'differs' if self._count == 1 else 'differ'} ({_share(self._count / self._total)})"
        )
        if self._rows:
            details |= {"rows": self._rows, "row_count": self._row_count}
            rows = listing(self._rows[:_ROWS_SHOWN], self._row_count)
            headline += f", in {'row' if self._row_count == 1 else 'rows'} {rows}"
        if self._largest and self._largest.position == self._first.position:
            del cells["largest"]
        width = max(len(str(cell["index"])) for cell in cells.values())
        lines = [
            f"{name:<9}{cell['index']!s:<{width}}   {_contrast(cell)}"
            for name, cell in cells.items()
        ]
        return Difference(message="\n".join([headline, *lines]), details=details)

    def _add_rows(self, rows: Any) -> None:
        """Count the distinct rows among ascending row numbers."""
        later = rows[1:][rows[1:] != rows[:-1]]
        opening = [int(rows[0])] if int(rows[0]) != self._last_row else []
        self._rows = (self._rows + opening + later[:_ROWS_KEPT].tolist())[:_ROWS_KEPT]
        self._row_count += len(opening) + len(later)
        self._last_row = int(rows[-1])

    def _cell(self, block: Block, offset: int) -> _Cell:
        a, b = (
            side[offset] if kind(side) in "Mm" else pick(side, [offset], self._xp)[0]
            for side in (block.a, block.b)
        )
        return _Cell(int(_positions(block, offset)), a, b)

    def _describe(self, cell: _Cell) -> dict[str, Any]:
        left, right = map(_show, (cell.a, cell.b), self._dtypes)
        if type(cell.a) is type(cell.b) and isinstance(cell.a, (str, bytes)):
            left, right = (excerpt(side, parting(cell.a, cell.b)) for side in (cell.a, cell.b))
        elif left == right:  # 0.1 in float32 and in float64
            left, right = map(_show, (cell.a, cell.b), ("", ""))
        described = {
            "index": list(unravel(cell.position, self._shape)),
            "left": left,
            "right": right,
        }
        return described | (self._tolerance.measure(cell.a, cell.b) if self._largest else {})


def _positions(block: Block, offsets: Any) -> Any:
    return block.where + offsets if isinstance(block.where, int) else block.where[offsets]


def _show(value: Any, dtype: str) -> str:
    """Write a value with no more digits than its dtype has."""
    if dtype.startswith(_SINGLE) and isinstance(value, (float, complex)):
        return str(np.float32(value) if isinstance(value, float) else np.complex64(value))
    return str(value) if isinstance(value, np.generic) else preview(value)


def _contrast(cell: dict[str, Any]) -> str:
    return f"{cell['left']} != {cell['right']}    {describe_gap(cell)}".rstrip()


def _share(fraction: float) -> str:
    if fraction == 1:
        return "100%"
    return "under 0.1%" if fraction < 0.001 else f"{min(fraction, 0.999):.1%}"
