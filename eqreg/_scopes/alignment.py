"""Rows that are paired in another order than the one in which they stand.

A value is a *column* of a batch if its first axis has as many rows as the batch, on both sides.
Each column is gathered, by its comparator's `take` or item by item, or else it is refused.
Any other value is compared as it stands.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from eqreg._model.comparator import Comparator
from eqreg._model.foreign import Array


@dataclass(frozen=True, eq=False)
class Alignment:
    """Which row of the right side goes with which of the left. It holds for every column.

    Attributes:
        left: The paired rows of the left side, ascending. Paths use these numbers.
        right: The partner of each.
        counts: How many rows each side has.
        is_batch: The rows run through arrays, and are not just the items of one sequence.
        dimension: The name of the rows' axis, if the key's library names its axes.
        is_trial: It is one guess among many, so masks that differ just mean a wrong guess.
        is_applied: The rows have been gathered, so only their numbers are left to restore.
    """

    left: Sequence[int]
    right: Sequence[int]
    counts: tuple[int, int]
    is_batch: bool = True
    dimension: Hashable | None = None
    is_trial: bool = False
    is_applied: bool = False

    def fits(self, a: object, b: object) -> bool:
        """Tell whether two values have the rows that make them a column."""
        return (row_count(a), row_count(b)) == self.counts

    def applied(self) -> Alignment:
        """Give the alignment of the values that `gather` returns."""
        return replace(self, counts=(len(self.left), len(self.left)), is_applied=True)

    def gather(
        self, left: Comparator, a: object, right: Comparator, b: object
    ) -> tuple[object, object] | None:
        """Take the paired rows of two arrays or tables at once; None if they are not such."""
        if self.is_applied or not (can_take(left) and can_take(right) and self.fits(a, b)):
            return None
        import numpy as np

        x = left.take(a, np.asarray(self.left, np.int64))
        y = right.take(b, np.asarray(self.right, np.int64))
        return None if x is None or y is None else (x, y)

    def gather_items(
        self, a: Sequence[object], b: Sequence[object]
    ) -> tuple[Sequence[object], Sequence[object]]:
        """Take the paired items of two sequences."""
        if self.is_applied:
            return a, b
        ours, theirs = list(a), list(b)
        return [ours[row] for row in self.left], [theirs[row] for row in self.right]


@dataclass(frozen=True, eq=False)
class Rearranged:
    """A place whose values were converted or aligned. The path of a mask may lead through it."""

    keys: Sequence[Hashable]
    a: object
    b: object
    alignment: Alignment | None
    outer: Rearranged | None

    @property
    def moves_rows(self) -> bool:
        """Whether rows are paired anew here or further up."""
        return bool(self.alignment or (self.outer and self.outer.moves_rows))


def can_take(comparator: Comparator) -> bool:
    """Tell whether a comparator's values may be arrays or tables that it can gather from."""
    return type(comparator).take is not Comparator.take


def row_count(value: Array) -> int | None:
    """Give the length of a value's first axis, or None if it has none."""
    for count in (lambda: value.shape[0], lambda: len(value), lambda: value.size(0)):
        try:
            return int(count())
        except Exception:  # Each library raises its own error for the spellings that it lacks.
            continue
    return None
