"""A finished scan, with what it takes to judge and to describe it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from eqreg._arrays.allowances import needed, passes
from eqreg._arrays.tolerance import Tolerance
from eqreg._model.difference import Difference
from eqreg._model.tally import Tally, gap_of
from eqreg._report.arrays import Excess, describe_arrays


class Outcome(NamedTuple):
    """The tally of two whole arrays. A ragged axis of their `shape` is None."""

    tally: Tally
    shape: tuple[int | None, ...]
    dtypes: tuple[str, str]
    tolerance: Tolerance
    allowances: dict[str, float]
    index_of: Callable[[int], tuple[int, ...]]

    @property
    def passed(self) -> bool:
        """The verdict."""
        return passes(self.tally, self.allowances)

    def objection(self) -> Callable[[], Difference] | None:
        """Give `describe`, unless the arrays pass."""
        return None if self.passed else self.describe

    def severity(self) -> tuple[bool, float]:
        """Give a key by which the worse of two failures is the greater."""
        largest = self.tally.largest
        return self.tally.nonfinite > 0, gap_of(largest) if largest else 0

    def renumbered(self, numbers: Sequence[int] | None) -> Outcome:
        """Give gathered rows back the numbers that they had. A box would not fit those."""
        if numbers is None:
            return self

        def index_of(position: int) -> tuple[int, ...]:
            row, *rest = self.index_of(position)
            return int(numbers[row]), *rest

        rows = tuple(int(numbers[row]) for row in self.tally.rows)
        return self._replace(tally=replace(self.tally, rows=rows, box=()), index_of=index_of)

    def describe(self) -> Difference:
        """Put the tally into words and details."""
        tally, tolerance = self.tally, self.tolerance
        if not tally.mismatches:
            return Difference(
                message="the comparator finds a difference that the values do not show"
            )
        excesses = [
            Excess(name, most, needed(name, tally)) for name, most in self.allowances.items()
        ]
        if tolerance.ulps and tally.largest:
            excesses.append(Excess("ulps", tolerance.ulps, tally.ulps_needed))
        return describe_arrays(
            tally, self.shape, self.dtypes, self.index_of, tolerance.measure, excesses
        )
