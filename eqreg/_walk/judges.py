"""A judge turns the tally of two arrays into a verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar

from eqreg._arrays.outcome import Outcome, row_of
from eqreg._arrays.tolerance import holds_numbers, spacing_of
from eqreg._model.difference import Difference
from eqreg._model.path import Path
from eqreg._report.wording import describe_worse

if TYPE_CHECKING:
    from eqreg._arrays.pair import ArrayPair

Objection = Callable[[], Difference]
"""Describes why two arrays do not pass."""

_MEASURES = ("max_abs", "rel_l2")
_NO_ERRORS = dict.fromkeys(_MEASURES, 0.0)
_ROUNDED_TWICE = 1 + 2.0**-12  # Libraries round a double to 16 bits by way of 32.


class Judge:
    """Goes by the tolerances and the allowances in force."""

    overrules: ClassVar[bool] = False
    """It has a rule of its own, which may differ by path. Every pair is then measured in full."""

    def prepare(self, pair: ArrayPair) -> None:
        """Change the tolerance under which two arrays are about to be scanned."""

    def objection(self, keys: Sequence[Hashable], outcome: Outcome) -> Objection | None:
        """Object to two arrays, unless they pass."""
        return None if outcome.passed else outcome.describe


BY_TOLERANCE = Judge()


class Baseline(Judge):
    """Passes all arrays, and notes their errors as the standard for `NoWorse`."""

    overrules = True

    def __init__(self) -> None:
        self.errors: dict[Path, dict[str, float]] = {}

    def objection(self, keys: Sequence[Hashable], outcome: Outcome) -> None:
        self.errors[Path(keys)] = _errors(outcome)


class NoWorse(Judge):
    """Objects to an array whose errors are more than `factor` times the baseline's."""

    overrules = True

    def __init__(self, baseline: Baseline, factor: float) -> None:
        self._baseline, self._factor = baseline.errors, factor

    def prepare(self, pair: ArrayPair) -> None:
        """Widen the tolerance to half a step of the actual dtype, which is what rounding costs."""
        theirs, ours = map(spacing_of, pair.dtypes)
        if ours and theirs and ours != theirs:
            half_step = math.ldexp(_ROUNDED_TWICE, -ours.mantissa_bits - 1)
            rtol, atol = pair.tolerance.rtol, pair.tolerance.atol
            pair.tolerance = pair.tolerance._replace(
                rtol=max(rtol, half_step), atol=max(atol, math.ldexp(half_step, ours.min_exponent))
            )

    def objection(self, keys: Sequence[Hashable], outcome: Outcome) -> Objection | None:
        if outcome.passed or outcome.tally.nonfinite or not all(map(holds_numbers, outcome.dtypes)):
            return super().objection(keys, outcome)
        ours, theirs = _errors(outcome), self._baseline.get(Path(keys), _NO_ERRORS)
        if all(ours[name] <= self._factor * theirs[name] for name in _MEASURES):
            return None
        return lambda: describe_worse(outcome.describe(), ours, theirs, self._factor)


def _errors(outcome: Outcome) -> dict[str, float]:
    row = row_of(Path(), outcome)
    return {name: getattr(row, name) for name in _MEASURES}
