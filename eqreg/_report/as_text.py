"""The text report, which fits on one screen however much differs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from eqreg._model.difference import Difference
from eqreg._model.path import Path, format_step, join_steps
from eqreg._model.text import listing, plural, printable, shorten

_MAX_LINES = 24
_MAX_MESSAGE_LINES = 6
_MAX_COLUMN = 36
_MAX_PATH = 100
_MAX_TEXT = 160
_WIDTH = 100
_GUTTER = 4
_PATTERNS_SHOWN = 5
_NUMBER = re.compile(r"(?<![^./_])\d+(?![^./_])")


class Line(NamedTuple):
    """A line in two parts, so that a terminal can colour the path."""

    label: str = ""
    text: str = ""


def render_lines(
    differences: Sequence[Difference], truncated: bool, unmatched: Sequence[str]
) -> list[Line]:
    """Lay out a headline, as many places as fit, and a count of the rest."""
    if not differences:
        return [Line(text="no differences")]
    groups = _group(differences)
    headline = f"{plural(len(differences), 'difference')} in {plural(len(groups), 'place')}"
    footer = []
    if unmatched:
        names = [shorten(printable(pattern)) for pattern in unmatched[:_PATTERNS_SHOWN]]
        footer.append(Line(text=f"patterns that matched nothing: {listing(names, len(unmatched))}"))

    labels = [_label(group) for group in groups[:_MAX_LINES]]
    column = max((len(label) for label in labels if len(label) <= _MAX_COLUMN), default=0) + _GUTTER
    lines = [Line(text=headline + " (stopped there; more follow)" * truncated), Line()]
    for number, group in enumerate(groups):
        entry = _entry(labels[number], group[0].message, column)
        if len(lines) + len(entry) + len(footer) >= _MAX_LINES:
            lines.append(Line(text=f"... and {plural(len(groups) - number, 'more place')}"))
            break
        lines += entry
    return lines + footer


def _group(differences: Sequence[Difference]) -> list[list[Difference]]:
    """Gather differences of one kind whose paths differ only in numbers."""
    groups: dict[object, list[Difference]] = {}
    for difference in differences:
        groups.setdefault((difference.kind, *map(_outline, difference.path)), []).append(difference)
    return list(groups.values())


def _outline(key: object) -> object:
    if type(key) is str:
        return tuple(_NUMBER.split(key))
    return int if type(key) is int else format_step(key)


def _label(group: Sequence[Difference]) -> str:
    first = shorten(str(Path(group[0].path)), _MAX_PATH)
    if len(group) == 1:
        return first
    steps = map(_merged_step, zip(*(difference.path for difference in group), strict=True))
    return f"{shorten(join_steps(steps), _MAX_PATH)} ({len(group):,} times; first at {first})"


def _merged_step(keys: Sequence[object]) -> str:
    """Write one step of a group's paths, with a star for numbers that vary."""
    first = keys[0]
    if type(first) not in (int, str) or keys.count(first) == len(keys):
        return format_step(first)
    if not isinstance(first, str):
        return "[*]"
    return f"[{'*'.join(_NUMBER.split(first))!r}]"


def _entry(label: str, message: str, column: int) -> list[Line]:
    parts = message.split("\n")[:_MAX_MESSAGE_LINES]
    first, *rest = (shorten(printable(part), _MAX_TEXT) for part in parts)
    if len(label) + _GUTTER <= column:
        return [Line(label.ljust(column), first), *(Line(" " * column, part) for part in rest)]
    if not rest and len(label) + _GUTTER + len(first) <= _WIDTH:
        return [Line(label + " " * _GUTTER, first)]
    return [Line(label), *(Line(" " * column, part) for part in (first, *rest))]
