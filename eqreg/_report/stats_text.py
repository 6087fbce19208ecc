"""Statistics as text: one screen, worst first."""

from __future__ import annotations

from collections.abc import Sequence

from eqreg._model.text import plural, shorten
from eqreg._report.as_text import SCREEN, Line, render_lines
from eqreg._report.diff import Diff
from eqreg._report.overview import STOPPED, Series, headline, without_rows, worst_first
from eqreg._report.rows import Row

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
