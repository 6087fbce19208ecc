"""Turns the sums of a tally into the figures of a row of `Stats`."""

from __future__ import annotations

import math
from fractions import Fraction

from eqreg._arrays.allowances import rel_l2, root
from eqreg._arrays.dtypes import coarser_spacing
from eqreg._arrays.outcome import Outcome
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
