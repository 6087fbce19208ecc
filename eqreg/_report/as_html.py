"""Statistics as one page that needs no network and runs no script."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from xml.etree.ElementTree import Element, tostring

from eqreg._model.text import plural, shorten
from eqreg._report.as_text import Line, join_lines, render_lines
from eqreg._report.diff import Diff
from eqreg._report.markup import tag
from eqreg._report.overview import STOPPED, Series, headline, urgency, without_rows, worst_first
from eqreg._report.pictures import array_figure, curve_figure
from eqreg._report.rows import Row

_MEASURES = (
    "rel_l2", "max_abs", "mean_abs", "bias", "cosine", "max_ulps", "atol_needed", "mismatches",
    "count",
)  # fmt: skip
_LINES_OPEN = 15
_MAX_LINES = 300
_MAX_CURVES = 6
_LEAST_FOR_CURVE = 3
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# Each rule is under .eqreg, since a notebook puts the page into its own.
_STYLE = """
.eqreg { font: 14px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; padding: 12px }
.eqreg h1 { font-size: 19px; margin: 0 0 12px }
.eqreg h2 { font-size: 16px; margin: 22px 0 2px }
.eqreg code, .eqreg pre { font: 13px ui-monospace, monospace; overflow-wrap: anywhere }
.eqreg pre { background: #f2f4f7; padding: 10px; margin: 6px 0; overflow-x: auto }
.eqreg small { color: #5b6675; display: block; font-size: 12px }
.eqreg table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px }
.eqreg th, .eqreg td { padding: 3px 6px; text-align: right; border-bottom: 1px solid #dde1e7 }
.eqreg td:first-child, .eqreg td:last-child { text-align: left }
.eqreg td:not(:last-child) { white-space: nowrap }
.eqreg .fails td:first-child { color: #a3001b; border-left: 3px solid }
.eqreg summary { cursor: pointer; padding: 6px 8px }
.eqreg .figures, .eqreg .panels { display: flex; flex-wrap: wrap; gap: 8px 28px }
.eqreg .panels { gap: 8px }
.eqreg figure { margin: 8px 0 0 }
.eqreg img { image-rendering: pixelated; outline: 1px solid #dde1e7; display: block; margin: 4px 0 }
.eqreg text { font-size: 11px; fill: #5b6675 }
.eqreg polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round }
.eqreg .max_abs { stroke: #a3001b }
.eqreg .rel_l2 { stroke: #1c2430; stroke-dasharray: 4 2 }
.eqreg .grid { stroke: #dde1e7 }
.eqreg .nonfinite { stroke: #0050ff; stroke-width: 2; opacity: 0.5 }
"""
_CURVES_KEY = "Solid red is max_abs, dashed black is rel_l2, and blue a NaN or inf with no twin."
_MAPS_KEY = (
    "Each cell is the largest gap in its block: grey for none, yellow to dark red up to the "
    "array's largest, and blue for a NaN or inf with no twin."
)


def render_html(rows: Sequence[Row], diff: Diff, measure: str = "rel_l2") -> str:
    """Write the page, in ASCII so that it can be saved in any encoding."""
    series = worst_first(rows, measure)
    content = tag(
        "div",
        tag("style", _STYLE),
        tag("h1", headline(rows)),
        *_tables(series),
        *_other_differences(diff, rows),
        *_section("Along steps and layers", _CURVES_KEY, _curves(series, rows)),
        *_section("Where the worst arrays differ", _MAPS_KEY, _maps(series, measure)),
        class_="eqreg",
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"eqreg: {'different' if diff else 'equal'}"),
    )
    page = tag("html", head, tag("body", content), lang="en")
    return f"<!doctype html>\n{tostring(page, 'us-ascii', 'html').decode()}\n"


def _tables(series: Sequence[Series]) -> Iterator[Element]:
    """Fold all but the worst lines away, so that the pictures are near."""
    if series:
        yield _table(series[:_LINES_OPEN])
    if rest := series[_LINES_OPEN:]:
        shown = rest[:_MAX_LINES]
        title = plural(len(rest), "more place") + f", and the worst {len(shown)}" * (shown != rest)
        yield tag("details", tag("summary", title), _table(shown))


def _table(series: Sequence[Series]) -> Element:
    lines = [
        tag(
            "tr",
            tag("td", tag("code", each.name)),
            *(tag("td", each.cell(measure)) for measure in _MEASURES),
            tag("td", each.story()),
            class_="passes" if all(row.passed for row in each.rows) else "fails",
        )
        for each in series
    ]
    return tag("table", tag("tr", *(tag("th", name) for name in ("", *_MEASURES, ""))), *lines)


def _other_differences(diff: Diff, rows: Sequence[Row]) -> Iterator[Element]:
    others = without_rows(diff, rows)
    lines = render_lines(others, truncated=False, height=_MAX_LINES) if others else []
    if lines := lines + [Line(text=STOPPED)] * diff.truncated + diff._notes():
        yield tag("h2", "Other differences" if others else "Notes")
        yield tag("pre", join_lines(lines))


def _curves(series: Sequence[Series], rows: Sequence[Row]) -> list[Element]:
    long = [each for each in series if len(each.rows) >= _LEAST_FOR_CURVE][:_MAX_CURVES]
    figures = [curve_figure(each.name, each.rows, each.position()) for each in long]
    # Layers need not be numbered, and the walk takes them in the order in which they ran.
    if len(series) > _LEAST_FOR_CURVE:
        figures.insert(0, curve_figure("all, in order", rows, lambda r: shorten(str(r.path), 34)))
    return figures


def _maps(series: Sequence[Series], measure: str) -> list[Element]:
    """Take the worst of each series in turn, or one rollout's steps would bury all else."""
    pictured = ([row for row in each.rows if row.map or row.thumbnails] for each in series)
    ranked = (sorted(rows, key=partial(urgency, measure=measure))[::-1] for rows in pictured)
    return [array_figure(row) for turn in zip_longest(*ranked) for row in turn if row]


def _section(title: str, key: str, figures: Sequence[Element]) -> list[Element]:
    parts = [tag("h2", title), tag("small", key), tag("div", *figures, class_="figures")]
    return parts if figures else []
