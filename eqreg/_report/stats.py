"""`Stats`: how far apart each pair of arrays is."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import overload

from eqreg._model.difference import as_data
from eqreg._model.text import plural, preview
from eqreg._report.as_json import key_as_data
from eqreg._report.as_text import Line, join_lines
from eqreg._report.diff import Diff
from eqreg._report.rows import MEASURES, Row, badness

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
        from eqreg._report.stats_text import render_stats

        return render_stats(self._rows, self.diff, self._measure)
