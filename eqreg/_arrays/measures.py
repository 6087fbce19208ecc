"""Turns the sums of a tally into the figures of a row of `Stats`."""

from __future__ import annotations

import math
from fractions import Fraction

from eqreg._arrays.allowances import rel_l2, root
from eqreg._arrays.dtypes import coarser_spacing
from eqreg._arrays.outcome import Outcome
from eqreg._arrays.tolerance import Tolerance, special
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._model.tally import Sum, Tally, gap_of
from eqreg._report.rows import Row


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
    return Outcome(tally, (), dtypes, tolerance, {}, lambda _: ())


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
