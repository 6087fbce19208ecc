"""The rows of `Stats`, and how they are gathered into series and ranked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eqreg._model.difference import Difference
from eqreg._model.path import Path
from eqreg._model.text import plural
from eqreg._report.diff import Diff
from eqreg._report.groups import (
    gather,
    merged_steps,
    name_of,
    numbers_in,
    place_of,
    without_numbers,
)
from eqreg._report.wording import rounded_up


@dataclass(frozen=True)
class Map:
    """Where two arrays differ: the largest gap in each block of them.

    Their `shape` is seen as a table, with the axes before `split` down and the others across.
    For ragged arrays it is that of the packed rows. A block is `down` by `across` values.
    A NaN or an infinity with no twin is an infinite gap.
    """

    gaps: tuple[tuple[float, ...], ...]
    split: int
    down: int
    across: int
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Thumbnails:
    """Two images and their difference, as rows of 8-bit pixels.

    `left` and `right` are RGB, on one scale. `difference` has one byte for each pixel: the
    largest gap in its block, from 0 for none to 255 for the largest. `index` is that of the
    image in a batch, and is empty for a lone one.
    """

    width: int
    height: int
    left: bytes
    right: bytes
    difference: bytes
    index: tuple[int, ...]


@dataclass(frozen=True)
class Row:
    """How far apart two arrays, or two floats, are. docs/reference.md defines each field."""

    path: Path
    count: int
    mismatches: int
    nonfinite: int
    max_abs: float
    max_index: tuple[int, ...] | None
    mean_abs: float
    bias: float
    rel_l2: float
    cosine: float
    max_ulps: int | None
    atol_needed: float
    shape: tuple[int | None, ...]
    dtypes: tuple[str, str]
    passed: bool
    map: Map | None = field(default=None, repr=False, compare=False)
    thumbnails: Thumbnails | None = field(default=None, repr=False, compare=False)


MEASURES = (
    "count", "mismatches", "nonfinite", "max_abs", "mean_abs", "bias", "rel_l2", "cosine",
    "max_ulps", "atol_needed",
)  # fmt: skip


def badness(row: Row, measure: str = "rel_l2") -> tuple[bool, float]:
    """Give a key by which the worst row is the greatest."""
    value = getattr(row, measure) or 0
    return row.nonfinite > 0, -value if measure == "cosine" else abs(value)


STOPPED = "the list of differences stopped at its limit, so values that have no row may differ too"


class Series(NamedTuple):
    """Rows whose paths differ only in numbers, in the order of those: steps, or layers."""

    name: str
    rows: Sequence[Row]

    def worst(self, measure: str) -> Row:
        """Find the worst row by one measure alone, whatever NaNs the others have."""
        return max(self.rows, key=lambda row: badness(row, measure)[1])

    def cell(self, measure: str) -> str:
        """Write a measure for a table: the sum if it is a count, or else the worst."""
        if measure in ("count", "mismatches", "nonfinite"):
            return f"{sum(getattr(row, measure) for row in self.rows):,}"
        value = getattr(self.worst(measure), measure)
        if value is None:
            return ""
        if measure == "atol_needed":  # Readers paste it into a test.
            return rounded_up(value)
        return f"{value:.6f}" if measure == "cosine" else f"{value:.3g}"

    def story(self) -> str:
        """Say where the largest gap is, and for several rows where the error starts."""
        worst = self.worst("max_abs")
        broken = [row for row in self.rows if row.nonfinite]
        parts = []
        if len(self.rows) == 1:
            parts += [f"{worst.nonfinite:,} NaN or inf"] * len(broken)
            if worst.max_abs and worst.max_index:
                parts.append(f"largest gap at {list(worst.max_index)}")
            return ", ".join(parts)
        position = self.position()
        first = next(filter(differs, self.rows))
        if first.max_abs:
            parts.append(f"starts at {position(first)} with {first.max_abs:.3g}")
        if worst.max_abs > first.max_abs:
            parts.append(f"grows to {worst.max_abs:.3g} at {position(worst)}")
        failing = next((row for row in self.rows if not row.passed), first)
        if failing is not first and not failing.nonfinite:
            parts.append(f"fails from {position(failing)}")
        if broken:
            parts.append(f"NaN or inf from {position(broken[0])}")
        return ", ".join(parts)

    def position(self) -> Callable[[Row], str]:
        """Give a function that names a row by the numbers that vary along the series."""
        columns = zip(*(numbers_in(row.path) for row in self.rows), strict=True)
        varying = [index for index, column in enumerate(columns) if len(set(column)) > 1]
        return lambda row: f"[{', '.join(f'{numbers_in(row.path)[i]:.15g}' for i in varying)}]"


def differs(row: Row) -> bool:
    """Tell whether a row's two sides are not identical."""
    return bool(row.max_abs or row.nonfinite or row.mismatches)


def urgency(row: Row, measure: str = "rel_l2") -> tuple[bool, bool, float]:
    """Rank as `badness` does, but let no row that passes push one that fails off the screen."""
    nonfinite, size = badness(row, measure)
    return nonfinite, not row.passed, size


def worst_first(rows: Sequence[Row], measure: str = "rel_l2") -> list[Series]:
    """Gather the rows into series, and leave out those in which all is identical."""
    found = []
    for group in gather(rows, lambda row: without_numbers(row.path)):
        if any(map(differs, group)):
            group.sort(key=lambda row: numbers_in(row.path))
            merged = f"{name_of(merged_steps([row.path for row in group]))} ({len(group):,} times)"
            found.append(Series(merged if len(group) > 1 else place_of(group[0].path), group))
    return sorted(
        found, key=lambda series: max(urgency(row, measure) for row in series.rows), reverse=True
    )


def headline(rows: Sequence[Row]) -> str:
    """Count the rows by how they fared."""
    if not rows:
        return "no arrays or unequal floats"
    counts = {
        "outside the tolerance": sum(not row.passed for row in rows),
        "within it": sum(row.passed and differs(row) for row in rows),
        "identical": sum(not differs(row) for row in rows),
    }
    parts = [f"{count:,} {state}" for state, count in counts.items() if count or "outside" in state]
    return f"{plural(len(rows), 'pair')} of arrays or floats: {', '.join(parts)}"


def without_rows(diff: Diff, rows: Sequence[Row]) -> list[Difference]:
    """Pick the differences that no row accounts for, such as those of text, keys and shapes."""
    measured = {row.path for row in rows}
    # A jagged tensor has one row of statistics, but a difference for each of its own rows.
    return [
        each
        for each in diff
        if each.kind != "value" or not (each.path in measured or each.path[:-1] in measured)
    ]
