"""Statistics as one page with pictures, which needs no network and runs no script."""

from __future__ import annotations

import base64
import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from xml.etree.ElementTree import Element, tostring

from eqreg._model.text import plural, shorten
from eqreg._report.as_text import Line, join_lines, render_lines
from eqreg._report.diff import Diff
from eqreg._report.groups import place_of
from eqreg._report.rows import (
    STOPPED,
    Map,
    Row,
    Series,
    Thumbnails,
    headline,
    urgency,
    without_rows,
    worst_first,
)

_MEASURES = (
    "rel_l2", "max_abs", "mean_abs", "bias", "cosine", "max_ulps", "atol_needed", "mismatches",
    "count",
)  # fmt: skip
_LINES_OPEN = 15
_MAX_LINES = 300
_MAX_CURVES = 6
_LEAST_FOR_CURVE = 3
_PALETTED, _RGB = 3, 2
_NOT_FINITE = 255
_LARGEST = 254
_MAP_SIDE = 256
_IMAGE_SIDE = 160
_MAX_CELL = 32
_WIDTH, _HEIGHT, _LEFT, _TOP = 420, 120, 48, 8
_MAX_POINTS = 210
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


def tag(name: str, /, *content: str | Element, **attributes: object) -> Element:
    """Make an element that holds text or else elements. ``class_`` gives ``class``."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if not isinstance(part, str)])
    return element


def png_address(pixels: bytes, width: int, height: int, palette: bytes = b"") -> str:
    """Give a ``data:`` address for rows of RGB pixels, or of indices into an RGB palette."""
    stride = len(pixels) // height
    rows = b"".join(b"\0" + pixels[at : at + stride] for at in range(0, len(pixels), stride))
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8, _PALETTED if palette else _RGB),
        *([b"PLTE" + palette] if palette else []),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    file = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"


def _shade(level: int) -> bytes:
    """Go from yellow to dark red. No gap is so small that it looks like none."""
    share = (level - 1) / (_LARGEST - 1)
    return bytes(round(a + (b - a) * share) for a, b in ((255, 140), (224, 0), (130, 20)))


_GREY, _BLUE = bytes([242, 244, 247]), bytes([0, 80, 255])
_PALETTE = b"".join([_GREY, *map(_shade, range(1, _NOT_FINITE)), _BLUE])


def array_figure(row: Row) -> Element:
    """Show where an array differs: as left, right and difference if it is an image."""
    shape = ", ".join("ragged" if size is None else str(size) for size in row.shape)
    notes = [f"{' and '.join(dict.fromkeys(row.dtypes))} [{shape}]"]
    if row.max_abs:
        notes.append(f"largest gap {row.max_abs:.3g} at {list(row.max_index or ())}")
    if row.nonfinite:
        notes.append(f"{row.nonfinite:,} NaN or inf")
    panels = _images(row.thumbnails) if row.thumbnails else []
    # One image of a batch would hide where the others differ.
    if row.map and not (row.thumbnails and not row.thumbnails.index):
        panels.append(_map(row.map))
    return _figure(place_of(row.path), ", ".join(notes), tag("div", *panels, class_="panels"))


def curve_figure(title: str, rows: Sequence[Row], name: Callable[[Row], str]) -> Element:
    """Plot the error along rows, on a logarithmic scale. Many rows are reduced by maxima."""
    size = math.ceil(len(rows) / _MAX_POINTS)
    blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
    curves = {
        measure: [max(getattr(row, measure) for row in block) for block in blocks]
        for measure in ("max_abs", "rel_l2")
    }
    powers = [math.log10(y) for curve in curves.values() for y in curve if 0 < y < math.inf] or [0]
    low, high = math.ceil(min(powers)) - 1, math.floor(max(powers)) + 1
    floor, right = _TOP + _HEIGHT, _LEFT + _WIDTH

    def x(number: int) -> float:
        return round(_LEFT + _WIDTH * (number + 0.5) / len(blocks), 1)

    def y(power: float) -> float:
        return round(_TOP + (_HEIGHT - 16) * (high - min(power, high)) / (high - low), 1)

    parts = [_text("0", _LEFT - 6, floor + 4, "end"), _rule(_LEFT, floor, right, floor, "grid")]
    for power in range(high, low - 1, -math.ceil((high - low) / 4)):
        parts.append(_text(f"1e{power}", _LEFT - 6, y(power) + 4, "end"))
        parts.append(_rule(_LEFT, y(power), right, y(power), "grid"))
    for number, block in enumerate(blocks):
        if any(row.nonfinite for row in block):
            parts.append(_rule(x(number), _TOP, x(number), floor, "nonfinite"))
    for measure, curve in curves.items():
        points = (f"{x(n)},{y(math.log10(gap)) if gap else floor}" for n, gap in enumerate(curve))
        parts.append(tag("polyline", points=" ".join(points), class_=measure))
    parts.append(_text(name(rows[0]), _LEFT, floor + 16, "start"))
    parts.append(_text(name(rows[-1]), right, floor + 16, "end"))
    peak = max(rows, key=lambda row: row.rel_l2)
    note = f"largest rel_l2 {peak.rel_l2:.3g} at {name(peak)}"
    return _figure(title, note, tag("svg", *parts, width=right + 4, height=floor + 22, role="img"))


def _figure(title: str, note: str, content: Element) -> Element:
    return tag("figure", tag("figcaption", tag("code", title), tag("small", note)), content)


def _text(text: str, x: float, y: float, anchor: str) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _rule(x1: float, y1: float, x2: float, y2: float, style: str) -> Element:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=style)


def _map(found: Map) -> Element:
    axes = len(found.shape)
    height, width = len(found.gaps), len(found.gaps[0])
    gaps = [gap for line in found.gaps for gap in line]
    largest = max(filter(math.isfinite, gaps), default=0) or 1
    levels = bytes(
        max(math.ceil(_LARGEST * (gap / largest)), gap > 0) if math.isfinite(gap) else _NOT_FINITE
        for gap in gaps
    )
    directions = {"down": (0, found.split, found.down), "across": (found.split, axes, found.across)}
    caption = "; ".join(
        f"{f'axis {start}' if stop - start == 1 else f'axes {start} to {stop - 1}'} {direction}"
        + f", {size:,} to a cell" * (size > 1)
        for direction, (start, stop, size) in directions.items()
        if stop > start
    )
    size = (min(_MAP_SIDE, _MAX_CELL * width), min(_MAP_SIDE, _MAX_CELL * height))
    return _panel(png_address(levels, width, height, _PALETTE), size, caption)


def _images(images: Thumbnails) -> list[Element]:
    width, height = images.width, images.height
    zoom = _IMAGE_SIDE / max(width, height)
    size = math.ceil(width * zoom), math.ceil(height * zoom)
    which = f" {list(images.index)}" if images.index else ""
    levels = bytes(min(level, _LARGEST) for level in images.difference)
    return [
        _panel(png_address(images.left, width, height), size, f"left{which}"),
        _panel(png_address(images.right, width, height), size, f"right{which}"),
        _panel(png_address(levels, width, height, _PALETTE), size, f"difference{which}"),
    ]


def _panel(address: str, size: tuple[int, int], caption: str) -> Element:
    image = tag("img", src=address, width=size[0], height=size[1], alt=caption)
    return tag("div", image, tag("small", caption))
