"""`Stats`, and its text."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import overload

from eqreg._model.difference import as_data
from eqreg._model.text import plural, preview, shorten
from eqreg._report.as_text import SCREEN, Line, join_lines, render_lines
from eqreg._report.diff import Diff, key_as_data
from eqreg._report.rows import (
    MEASURES,
    STOPPED,
    Row,
    Series,
    badness,
    headline,
    without_rows,
    worst_first,
)

_FORMAT_VERSION = 1
_FIGURES = [field.name for field in fields(Row) if field.compare and field.name != "path"]


class Stats(Sequence[Row]):
    """A row for each pair of numeric arrays, and of floats that are not identical.

    The rows are in the order of the walk; the text and the page put the worst first.

    Attributes:
        diff: The verdict on the same values under the same options.
    """

    def __init__(self, rows: Iterable[Row], diff: Diff, /) -> None:
        self._rows = tuple(rows)
        self._measure = "rel_l2"
        self.diff = diff

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def __bool__(self) -> bool:
        return bool(self._rows or self.diff)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Stats) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._rows)

    def __repr__(self) -> str:
        failed = sum(not row.passed for row in self)
        return f"<Stats: {plural(len(self), 'row')}, {failed:,} outside the tolerance>"

    def __str__(self) -> str:
        return join_lines(self._lines())

    def sorted_by(self, name: str, /) -> Stats:
        """Order the rows by one figure, worst first. Those with `nonfinite` precede all others.

        The worst `cosine` is the lowest, and the worst `bias` is the furthest from zero.
        """
        if name not in MEASURES:
            raise ValueError(f"cannot sort by {preview(name)}; choose from {', '.join(MEASURES)}")
        ranked = Stats(sorted(self, key=lambda row: badness(row, name), reverse=True), self.diff)
        ranked._measure = name
        return ranked

    def to_json(self) -> str:
        """Give every row and the diff as strict JSON, with a format version."""
        rows = [
            {"path": str(row.path), "keys": list(map(key_as_data, row.path))}
            | {name: as_data(getattr(row, name)) for name in _FIGURES}
            for row in self
        ]
        report = {"version": _FORMAT_VERSION, "rows": rows, "diff": json.loads(self.diff.to_json())}
        return json.dumps(report, allow_nan=False)

    def to_html(self) -> str:
        """Give one self-contained page: the table, and pictures of the worst arrays."""
        from eqreg._report.as_html import render_html

        return render_html(self._rows, self.diff, self._measure)

    def _repr_html_(self) -> str:
        return self.to_html()

    def _lines(self) -> list[Line]:
        return render_stats(self._rows, self.diff, self._measure)


_MEASURES = ("rel_l2", "max_abs", "atol_needed", "mismatches", "count")
_MAX_NAME = 64
_LEAST_FOR_OTHERS = 8


def render_stats(rows: Sequence[Row], diff: Diff, measure: str = "rel_l2") -> list[Line]:
    """Lay out the series that are worst by `measure`, and then the differences that have no row."""
    series, others = worst_first(rows, measure), without_rows(diff, rows)
    head = [Line(text=headline(rows))]
    tail = [Line(text=STOPPED)] * diff.truncated + diff._notes()
    room = SCREEN - len(head) - len(tail)
    if others:
        height = max(_LEAST_FOR_OTHERS, room - len(series) - 3)
        title, _, *places = render_lines(others, truncated=False, height=height + 1)
        tail = [Line(), Line(text=f"also {title.text}"), *places, *tail]
        room = SCREEN - len(head) - len(tail)
    if not series:
        return head + tail
    shown = series if len(series) <= room - 2 else series[: room - 3]
    table = _table(shown, list(dict.fromkeys([measure, *_MEASURES])))
    if rest := series[len(shown) :]:
        failing = sum(not all(row.passed for row in each.rows) for each in rest)
        table.append(
            Line(text=f"... and {plural(len(rest), 'more place')}, {failing:,} outside it")
        )
    return [*head, Line(), *table, *tail]


def _table(shown: Sequence[Series], measures: Sequence[str]) -> list[Line]:
    names = ["", *(shorten(series.name, _MAX_NAME) for series in shown)]
    cells = [measures, *([series.cell(measure) for measure in measures] for series in shown)]
    stories = ["", *(series.story() for series in shown)]
    name_width = max(map(len, names))
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    return [
        Line(name.ljust(name_width), f"{''.join(map(str.rjust, row, widths))}  {story}".rstrip())
        for name, row, story in zip(names, cells, stories, strict=True)
    ]
