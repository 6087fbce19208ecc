"""A finished scan: whether it keeps its allowances, and its figures for a report or for `stats`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from eqreg._arrays.tolerance import Tolerance, coarser_spacing, holds_numbers, special
from eqreg._model.difference import Difference
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._model.tally import Sum, Tally, gap_of
from eqreg._report.rows import Row
from eqreg._report.wording import Excess, describe_arrays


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


def allowances_for(dtypes: tuple[str, str], options: Options) -> dict[str, float]:
    """Give the allowances that were stated and that apply to these dtypes, by name."""
    found = {}
    if options.max_mismatch is not None and all(map(holds_numbers, dtypes)):
        found["max_mismatch"] = options.max_mismatch
    if options.rel_l2 is not None and coarser_spacing(*dtypes):
        found["rel_l2"] = options.rel_l2
    return found


def needed(name: str, tally: Tally) -> float:
    """Give the least value of an allowance that arrays with some mismatches would keep."""
    # Rounded like the user's own number, so that 3 values of 10 keep a share of 0.3.
    return tally.mismatches / tally.count if name == "max_mismatch" else rel_l2(tally)


def passes(tally: Tally, allowances: dict[str, float]) -> bool:
    """Give the verdict on two arrays."""
    if not tally.mismatches:
        return True
    if tally.nonfinite or not allowances:
        return False
    return all(needed(name, tally) <= allowed for name, allowed in allowances.items())


def rel_l2(tally: Tally) -> float:
    """Give the norm of the gaps over the larger norm of the two sides."""
    if not tally.square_gap:
        return 0.0
    ratio = Fraction(tally.square_gap) / Fraction(max(tally.square_a, tally.square_b))
    return max(root(ratio), math.ulp(0))  # Never zero, which a bound of zero would pass.


def root(square: Fraction) -> float:
    """Take the square root of a fraction that may itself be too small for a float."""
    half = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(square / Fraction(4) ** half), half)


def row_of(path: Path, outcome: Outcome) -> Row:
    """Give the figures of a scan that had a grid."""
    tally, dtypes = outcome.tally, outcome.dtypes
    finite = max(1, tally.finite)
    return Row(
        path=path,
        count=tally.count,
        mismatches=tally.mismatches,
        nonfinite=tally.nonfinite,
        max_abs=_float(gap_of(tally.peak)) if tally.peak else 0.0,
        max_index=outcome.index_of(tally.peak[0]) if tally.peak else None,
        mean_abs=_float(tally.sum_abs / finite),
        bias=_float(tally.sum_gap / finite),
        rel_l2=rel_l2(tally),
        cosine=_cosine(tally),
        max_ulps=tally.max_ulps if coarser_spacing(*dtypes) else None,
        # No tolerance applies to booleans.
        atol_needed=math.inf if "bool" in dtypes and tally.mismatches else tally.atol_needed,
        shape=outcome.shape,
        dtypes=dtypes,
        passed=outcome.passed,
    )


def outcome_of_numbers(
    a: Scalar, a_dtype: str, b: Scalar, b_dtype: str, options: Options
) -> Outcome | None:
    """Measure a float against a number, as arrays of one value; None if they are identical."""
    dtypes, classes = (a_dtype, b_dtype), [isinstance(each, float) for each in (a, b)]
    if not (any(classes) and isinstance(a, (int, float)) and isinstance(b, (int, float))):
        return None
    tolerance = Tolerance.between(*dtypes, options)
    if a == b or "bool" in dtypes:
        return None
    tally = Tally(count=1, mismatches=int(not tolerance.matches(a, b)))
    if special(a) or special(b):
        if not tally.mismatches:
            return None
        tally.nonfinite = 1
    else:
        x, y = Fraction(a), Fraction(b)
        tally.finite, tally.peak = 1, (0, x, y)
        tally.sum_gap, tally.sum_abs, tally.square_gap = x - y, abs(x - y), (x - y) ** 2
        tally.square_a, tally.square_b, tally.product = x * x, y * y, x * y
        tally.max_ulps = math.ceil(tolerance.steps(a, b)) if tolerance.spacing else 0
        if not 0 < tally.max_ulps <= tolerance.ulps:
            excess = max(Fraction(0), abs(x - y) - Fraction(tolerance.rtol) * max(abs(x), abs(y)))
            near = _float(excess)
            tally.atol_needed = near if near >= excess else math.nextafter(near, math.inf)
    allowances = allowances_for(dtypes, replace(options, max_mismatch=None))
    return Outcome(tally, (), dtypes, tolerance, allowances, lambda _: ())


def _cosine(tally: Tally) -> float:
    """Give 1 for equal vectors, even of zeros, and 0 if just one of them is zero."""
    if not tally.square_gap:
        return 1.0
    if not tally.product:
        return 0.0
    square = Fraction(tally.product) ** 2 / (Fraction(tally.square_a) * Fraction(tally.square_b))
    return min(1.0, root(square)) * (1 if tally.product > 0 else -1)


def _float(number: Sum) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
