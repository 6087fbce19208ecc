"""The figures of the page: maps of where arrays differ, images, and curves along a series."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

from eqreg._report.groups import place_of
from eqreg._report.markup import png_address, tag
from eqreg._report.rows import Map, Row, Thumbnails

_NOT_FINITE = 255
_LARGEST = 254
_MAP_SIDE = 256
_IMAGE_SIDE = 160
_MAX_CELL = 32
_WIDTH, _HEIGHT, _LEFT, _TOP = 420, 120, 48, 8
_MAX_POINTS = 210


def _shade(level: int) -> tuple[int, ...]:
    """Go from yellow to dark red. No gap is so small that it looks like none."""
    share = (level - 1) / (_LARGEST - 1)
    return tuple(round(a + (b - a) * share) for a, b in ((255, 140), (224, 0), (130, 20)))


_PALETTE = bytes(
    [
        242,
        244,
        247,
        *(part for level in range(1, _NOT_FINITE) for part in _shade(level)),
        0,
        80,
        255,
    ]
)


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
