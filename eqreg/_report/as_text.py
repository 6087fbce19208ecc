"""The text report, which fits on one screen however much differs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from eqreg._model.difference import Difference
from eqreg._model.text import listing, plural, printable, shorten
from eqreg._report.groups import (
    gather,
    merged_steps,
    name_of,
    numbers_in,
    place_of,
    without_numbers,
)

SCREEN = 24
_MAX_MESSAGE_LINES = 6
_MAX_COLUMN = 36
_MAX_TEXT = 160
_WIDTH = 100
_GUTTER = 4
_NAMES_SHOWN = 5
_SETTINGS = ("dtype", "device", "layout")
_LISTED = 3  # The same change of a setting in more places than this is one entry.
_CHANGES = ("transposed", "reshaped")


class Line(NamedTuple):
    """A line in two parts, so that a terminal can colour the path."""

    label: str = ""
    text: str = ""


class _Place(NamedTuple):
    """Differences that say the same.

    In a series their paths differ only in numbers. Otherwise `steps` are those that they share.
    """

    steps: tuple[str, ...]
    members: Sequence[Difference]
    is_series: bool = True


def join_lines(lines: Iterable[Line]) -> str:
    """Give lines as plain text."""
    return "\n".join(line.label + line.text for line in lines)


def render_lines(
    differences: Sequence[Difference], truncated: bool, height: int = SCREEN
) -> list[Line]:
    """Lay out a headline, as many places as fit, and a count of the rest by subtree."""
    if not differences:
        return [Line(text="no differences")]
    places = _places(differences)
    headline = f"{plural(len(differences), 'difference')} in {plural(len(places), 'place')}"
    if truncated:
        headline += " (stopped at the limit; more follow, and they may be worse)"
    return [Line(text=headline), Line(), *_fit(places, height - 2)]


def _places(differences: Sequence[Difference]) -> list[_Place]:
    """Gather the differences that one entry can speak for."""
    alike = gather(differences, lambda each: (_claim(each), without_numbers(each.path)))
    series = [sorted(group, key=lambda each: numbers_in(each.path)) for group in alike]
    places = [_Place(merged_steps([each.path for each in group]), group) for group in series]

    def change(place: _Place) -> Hashable:
        first = place.members[0]
        return _claim(first) if first.kind in _SETTINGS else id(place)

    joined = {id(group[0]): group for group in gather(places, change) if len(group) > _LISTED}
    absorbed = {id(place) for group in joined.values() for place in group[1:]}
    return [
        _joined(joined[id(place)]) if id(place) in joined else place
        for place in places
        if id(place) not in absorbed
    ]


def _claim(difference: Difference) -> Hashable:
    """Give what a message says beside its own values. An entry says that of all its members."""
    kind, details, text = difference.kind, difference.details, _first_line(difference)
    if kind in _SETTINGS:
        return kind, text
    hint = ("transposed" in details, *(bool(details.get(name)) for name in _CHANGES))
    if kind in ("type", "meta"):
        return kind, hint, details.get("name"), text.partition(" " * _GUTTER)[2] * (kind == "type")
    return kind, hint


def _joined(places: Sequence[_Place]) -> _Place:
    members = [each for place in places for each in place.members]
    return _Place(places[0].steps[: _shared_depth(places)], members, is_series=False)


def _shared_depth(places: Sequence[_Place]) -> int:
    levels = zip(*(place.steps for place in places), strict=False)
    return sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, levels))


def render_notes(unmatched: Sequence[str], skipped: Sequence[str]) -> list[Line]:
    """Name the patterns that matched nothing, and what was left out of the comparison."""
    return [
        *_named("patterns that matched nothing", list(map(shorten, unmatched)), height=1),
        *_named("not compared", [shorten(name) for name in skipped], height=3),
    ]


def _named(title: str, names: Sequence[str], height: int) -> list[Line]:
    """List names on at most `height` lines, and count the others."""
    starts = range(0, min(len(names), height * _NAMES_SHOWN), _NAMES_SHOWN)
    lines = []
    for start in starts:
        some = names[start : start + _NAMES_SHOWN]
        text = listing(some, len(names) - start) if start == starts[-1] else ", ".join(some) + ","
        lines.append(Line(text=printable(f"    {text}" if start else f"{title}: {text}")))
    return lines


def _fit(places: Sequence[_Place], height: int) -> list[Line]:
    """Show as many places in full as leave each subtree of the others a line."""
    labels = [_label(place) for place in places[:height]]
    column = _column(labels)
    entries = [_entry(place, label, column) for place, label in zip(places, labels, strict=False)]

    def first(count: int) -> list[Line]:
        return [line for entry in entries[:count] for line in entry]

    if len(places) <= height and len(first(len(places))) <= height:
        return first(len(places))
    subtrees = _subtrees(places)
    counts = range(len(entries), -1, -1)

    def cut_after(count: int) -> list[_Place]:
        return [subtree for last, subtree in subtrees if last >= count]

    fitting = (n for n in counts if len(first(n)) + 1 + len(cut_after(n)) <= height)
    # With more subtrees than lines, the places and the worst subtrees share the screen.
    sharing = next(n for n in counts if len(first(n)) <= height // 2)
    count = next(fitting, sharing)
    lines = first(count)
    if count:
        lines.append(Line(text=f"... and {plural(len(places) - count, 'more place')}:"))
    return lines + _tally(cut_after(count), height - len(lines))


def _subtrees(places: Sequence[_Place]) -> list[tuple[int, _Place]]:
    """Join places by the first step in which they part, each with the number of its last."""
    depth = 1 + _shared_depth([place for place in places if place.is_series] or places)
    subtrees = []
    for numbers in gather(range(len(places)), lambda number: places[number].steps[:depth]):
        members = [each for number in numbers for each in places[number].members]
        subtrees.append((numbers[-1], _Place(places[numbers[0]].steps[:depth], members)))
    return subtrees


def _tally(subtrees: Sequence[_Place], height: int) -> list[Line]:
    """Give each subtree a line with its count and its worst member, the worst subtree first."""
    top, *others = sorted(
        subtrees,
        key=lambda tree: (max(map(severity, tree.members)), len(tree.members)),
        reverse=True,
    )
    # A missing key has no gap to rank it by, but it matters more than the second largest gap.
    others.sort(key=lambda tree: all(each.kind == "value" for each in tree.members))
    ranked = [top, *others]
    shown = ranked if len(ranked) <= height else ranked[: height - 1]
    names = [name_of(tree.steps) for tree in shown]
    column = _column(names)
    lines = []
    for name, tree in zip(names, shown, strict=True):
        worst = max(tree.members, key=severity)
        text = plural(len(tree.members), "difference")
        if place_of(worst.path) != name:
            text += f"; {'worst' if any(severity(worst)) else 'first'} at {place_of(worst.path)}"
        lines.append(Line(_padded(name, column), _clipped(f"{text}: {_brief(worst)}")))
    if rest := ranked[len(shown) :]:
        counts = (
            f"{shorten(name_of(tree.steps), 24)} ({len(tree.members):,})" for tree in rest[:5]
        )
        lines.append(Line(text=listing(counts, len(rest))))
    return lines


def _label(place: _Place) -> str:
    first = place_of(place.members[0].path)
    if len(place.members) == 1:
        return first
    if not place.is_series:
        return f"{first} and {len(place.members) - 1:,} more"
    return f"{name_of(place.steps)} ({len(place.members):,} times; first at {first})"


def _entry(place: _Place, label: str, column: int) -> list[Line]:
    """Show a place's first member in full, and a line for each way in which others are worse."""
    head, *rest = map(_clipped, place.members[0].message.split("\n")[:_MAX_MESSAGE_LINES])
    rest += map(_clipped, _worse_members(place.members))
    if len(label) + _GUTTER <= column or (not rest and len(label + head) + _GUTTER <= _WIDTH):
        return [Line(_padded(label, column), head), *(Line(" " * column, part) for part in rest)]
    return [Line(label), *(Line(" " * column, part) for part in (head, *rest))]


def _worse_members(members: Sequence[Difference]) -> Iterable[str]:
    if len(members) == 1:
        return
    # NaNs and infinities get a line of their own, or one of them would hide the largest gap.
    worst = max(members, key=lambda each: severity(each)._replace(nonfinite=0))
    if worst is not members[0] and (severity(worst).gap or not severity(worst).nonfinite):
        yield f"worst at {place_of(worst.path)}: {_largest_gap(worst)}"
    if broken := [each for each in members if severity(each).nonfinite]:
        count = sum(severity(each).nonfinite for each in broken)
        first = place_of(broken[0].path)
        yield f"{count:,} NaN or inf, in {len(broken):,} of them; first at {first}"


def _brief(difference: Difference) -> str:
    """Say on one line what is worst about a difference."""
    size = severity(difference)
    if size.nonfinite and size.values:
        return f"{size.nonfinite:,} NaN or inf"
    return _largest_gap(difference)


def _largest_gap(difference: Difference) -> str:
    cell = largest_cell(difference)
    if not cell.get("index"):
        return _first_line(difference)
    return (
        f"{cell['index']}   {cell['left']} != {cell['right']}    gap {severity(difference).gap:.4g}"
    )


def _first_line(difference: Difference) -> str:
    return difference.message.partition("\n")[0]


def _column(labels: Iterable[str]) -> int:
    return max((len(label) for label in labels if len(label) <= _MAX_COLUMN), default=0) + _GUTTER


def _padded(label: str, column: int) -> str:
    return (label + " " * _GUTTER).ljust(column)


def _clipped(text: str) -> str:
    return shorten(printable(text), _MAX_TEXT)


class Severity(NamedTuple):
    """How many NaNs and infinities have no twin, the largest finite gap, and how many differ."""

    nonfinite: float = 0
    gap: float = 0
    values: float = 0


def severity(difference: Difference) -> Severity:
    """Measure a difference. One that is not between numbers measures zero."""
    details = difference.details
    gap = _number(largest_cell(difference) or details, "gap")
    return Severity(_number(details, "nonfinite"), gap, _number(details, "count"))


def largest_cell(difference: Difference) -> Mapping[str, object]:
    """Give the details of an array's largest finite gap; nothing for any other difference."""
    cell = difference.details.get("largest")
    return cell if isinstance(cell, Mapping) and {"gap", "left", "right"} <= cell.keys() else {}


def _number(details: Mapping[str, object], key: str) -> float:
    """Read a number. Details hold text in place of a gap that is too large for JSON."""
    value = details.get(key, 0)
    if isinstance(value, (int, float)):
        return value
    return math.inf if key == "gap" else 0
