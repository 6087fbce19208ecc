"""The rules that judge a whole array, when not all of its values match."""

from __future__ import annotations

import math
from fractions import Fraction

from eqreg._arrays.dtypes import coarser_spacing, holds_numbers
from eqreg._model.options import Options
from eqreg._model.tally import Tally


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
