"""A finished scan, with what it takes to judge and to describe it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from eqreg._arrays.allowances import needed, passes
from eqreg._arrays.tolerance import Tolerance
from eqreg._model.difference import Difference
from eqreg._model.tally import Tally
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
        if tolerance.ulps:
            excesses.append(Excess("ulps", tolerance.ulps, tally.max_ulps))
        return describe_arrays(
            tally, self.shape, self.dtypes, self.index_of, tolerance.measure, excesses
        )
