"""Rows that are paired in another order than the one in which they stand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from eqreg._engine.scope import PatternScope, Scope
from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError


@dataclass(frozen=True, eq=False)
class Alignment:
    """Which row of the right side goes with which of the left. It holds for every column.

    Attributes:
        left: The paired rows of the left side, ascending.
        right: The partner of each.
        counts: How many rows each side has.
        is_batch: The rows run through arrays, and are not just the items of one sequence.
        is_applied: The rows have been gathered, so only their numbers are left to restore.
    """

    left: Sequence[int]
    right: Sequence[int]
    counts: tuple[int, int]
    is_batch: bool = True
    is_applied: bool = False

    @property
    def numbers(self) -> Sequence[int]:
        """The number of each pair in a path, which is that of its left row."""
        return self.left

    def fits(self, left: int | None, right: int | None) -> bool:
        """Tell whether two values with these many rows are columns."""
        return (left, right) == self.counts

    def fits_arrays(self, a: object, b: object) -> bool:
        """Tell whether two values are arrays, and columns."""
        return hasattr(a, "dtype") and self.fits(row_count(a), row_count(b))

    def applied(self) -> Alignment:
        """Give the alignment of the values that `gather` returns."""
        return replace(self, counts=(len(self.left), len(self.left)), is_applied=True)

    def gather(
        self, left: Comparator, a: object, right: Comparator, b: object
    ) -> tuple[object, object] | None:
        """Take the paired rows of two arrays or tables at once; None if they are not such."""
        if self.is_applied or not (can_take(left) and can_take(right)):
            return None
        if not self.fits(row_count(a), row_count(b)):
            return None
        import numpy as np

        x = left.take(a, np.asarray(self.left, np.int64))
        y = right.take(b, np.asarray(self.right, np.int64))
        return None if x is None or y is None else (x, y)

    def gather_items(
        self, a: Sequence[object], b: Sequence[object], scope: PatternScope
    ) -> tuple[Sequence[object], Sequence[object]]:
        """Take the paired items of two sequences."""
        refuse_row_numbers(scope)
        if self.is_applied:
            return a, b
        ours, theirs = list(a), list(b)
        return [ours[row] for row in self.left], [theirs[row] for row in self.right]


def alignment_of(scope: Scope) -> Alignment | None:
    """Give the alignment that holds for the columns at or below a place."""
    alignment = scope.settings.get("alignment")
    return alignment if isinstance(alignment, Alignment) else None


def can_take(comparator: Comparator) -> bool:
    """Tell whether a comparator's values may be arrays or tables that it can gather from."""
    return type(comparator).take is not Comparator.take


def row_count(value: object) -> int | None:
    """Give the length of an array's or a table's first axis, or None if it has none."""
    for count in (lambda: value.shape[0], lambda: len(value), lambda: value.size(0)):  # type: ignore[arg-type,attr-defined]
        try:
            return int(count())
        except Exception:  # Each library raises its own error for the spellings that it lacks.
            continue
    return None


def refuse_row_numbers(scope: PatternScope) -> None:
    """Raise if a pattern singles out one of the rows at this place."""
    if text := scope.pending.naming_a_row:
        raise ComparisonError(
            f"the pattern {text} names a row by its number, which under align_by or unordered "
            "is another on each side. Use [*]"
        )
