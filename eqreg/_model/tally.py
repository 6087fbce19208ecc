"""The statistics of a scan over two arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from eqreg._model.foreign import Array, Scalar

ROWS_KEPT = 20

Cell = tuple[int, Scalar, Scalar]
"""A row-major position, and the left and the right value there."""

Box = tuple[tuple[int, int], ...]
"""For each axis, the start and the stop of a range of indices."""

Sum = float | Fraction
"""A fraction where a float would overflow or lose a term."""

_Part = TypeVar("_Part")


@dataclass(slots=True)
class Tally:
    """What a scan found at the positions that its mask keeps. `merge` joins the parts of one.

    Attributes:
        count: How many positions were compared.
        mismatches: How many of them are outside the tolerance.
        nonfinite: How many of the mismatches have a NaN or an infinity.
        first: The first mismatch, as ``(row-major position, left, right)``.
        largest: The first of the finite mismatches with the largest gap.
        first_nonfinite: The first mismatch that has a NaN or an infinity.
        first_infinite: The first such that has no NaN.
        box: For each axis, the ``(start, stop)`` of the indices of the mismatches.
        rows: With two axes or more, the first 20 indices on the first axis that have a mismatch.
        row_count: How many such indices there are.
        ulps_needed: Under `ulps`, the least that covers the finite mismatches.
        finite: How many positions are finite on both sides. All that follows is over these.
        peak: The first position with the largest gap, within the tolerance or not.
        sum_gap: The sum of ``a - b``.
        sum_abs: The sum of ``|a - b|``.
        square_gap: The sum of ``|a - b| ** 2``.
        square_a: The sum of ``|a| ** 2``.
        square_b: The sum of ``|b| ** 2``.
        product: The sum of ``a * b``.
        max_ulps: The largest `Tolerance.steps`, rounded up.
        atol_needed: No less than 0, nor than ``|a - b| - rtol * max(|a|, |b|)`` for any values
            that are not within `ulps`.
        peaks: A NumPy array of the largest gap in each cell of `Scan.grid`. A mismatch that is
            not finite counts as an infinite gap.
    """

    count: int = 0
    mismatches: int = 0

    # These are filled for `Scan.locate`,
    nonfinite: int = 0
    first: Cell | None = None
    largest: Cell | None = None
    first_nonfinite: Cell | None = None
    first_infinite: Cell | None = None
    box: Box = ()
    rows: tuple[int, ...] = ()
    row_count: int = 0
    ulps_needed: int = 0

    # these for `Scan.measure`,
    finite: int = 0
    peak: Cell | None = None
    sum_gap: Sum = 0
    sum_abs: Sum = 0
    square_gap: Sum = 0
    square_a: Sum = 0
    square_b: Sum = 0
    product: Sum = 0

    # and these for `Scan.grid`.
    max_ulps: int = 0
    atol_needed: float = 0.0
    peaks: Array | None = None

    def merge(self, later: Tally, /) -> None:
        """Take in the tally of positions that all come after these, in the same arrays."""
        self.count += later.count
        if later.mismatches:
            self._merge_places(later)
        if later.finite:
            self._merge_sums(later)
        self.peaks = _join(self.peaks, later.peaks, lambda ours, theirs: ours.clip(min=theirs))

    def _merge_places(self, later: Tally) -> None:
        self.mismatches += later.mismatches
        self.nonfinite += later.nonfinite
        self.ulps_needed = max(self.ulps_needed, later.ulps_needed)
        self.first = self.first or later.first
        self.first_nonfinite = self.first_nonfinite or later.first_nonfinite
        self.first_infinite = self.first_infinite or later.first_infinite
        self.largest = _join(self.largest, later.largest, _wider)
        # A row that straddles the two parts must count once.
        shared = int(bool(self.rows and later.rows) and self.box[0][1] - 1 == later.rows[0])
        self.rows = (*self.rows, *later.rows[shared:])[:ROWS_KEPT]
        self.row_count += later.row_count - shared
        self.box = tuple(
            (min(ours[0], theirs[0]), max(ours[1], theirs[1]))
            for ours, theirs in zip(self.box or later.box, later.box, strict=True)
        )

    def _merge_sums(self, later: Tally) -> None:
        self.finite += later.finite
        self.peak = _join(self.peak, later.peak, _wider)
        self.max_ulps = max(self.max_ulps, later.max_ulps)
        self.atol_needed = max(self.atol_needed, later.atol_needed)
        for name in ("sum_gap", "sum_abs", "square_gap", "square_a", "square_b", "product"):
            setattr(self, name, _add(getattr(self, name), getattr(later, name)))


def unravel(position: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Turn a row-major position, or an array of them, into an index."""
    index = []
    for length in reversed(shape):
        position, rest = divmod(position, length)
        index.append(rest)
    return tuple(reversed(index))


def gap_of(cell: Cell) -> Scalar:
    """Give the gap between two finite values. Beyond the range of floats, it is a fraction."""
    _, a, b = cell
    if {type(a), type(b)} == {int, float}:  # Python would round the integer first.
        return abs(Fraction(a) - Fraction(b))
    gap = a - b
    if abs(gap.real) + abs(gap.imag) < math.inf:
        return abs(gap)
    return 4 * Fraction(*abs(a / 4 - b / 4).as_integer_ratio())


def _add(ours: Sum, theirs: Sum) -> Sum:
    """Add as floats, unless that would overflow or lose most of the digits of one term."""
    if not (ours and theirs):
        return ours or theirs
    if isinstance(ours, float) and isinstance(theirs, float):
        total = ours + theirs
        if math.isfinite(total) and 1e-6 < abs(ours / theirs) < 1e6:
            return total
    return Fraction(ours) + Fraction(theirs)


def _wider(ours: Cell, theirs: Cell) -> Cell:
    return max(ours, theirs, key=gap_of)


def _join(
    ours: _Part | None, theirs: _Part | None, both: Callable[[_Part, _Part], _Part]
) -> _Part | None:
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    return both(ours, theirs)
