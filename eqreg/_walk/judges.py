"""A judge turns the tally of two arrays into a verdict."""

from __future__ import annotations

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
_FINER = 12
"""The bits by which a step is divided, so that half of one can be counted."""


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
        if ours and theirs and ours.mantissa_bits < theirs.mantissa_bits:
            # Half a step and a little more, since libraries round to 16 bits by way of 32.
            fine = ours._replace(mantissa_bits=ours.mantissa_bits + _FINER)
            ulps = max(pair.tolerance.ulps << _FINER, (1 << _FINER - 1) + 1)
            # No half step is less than this share of its value. It adds to `atol`, as ulps do not.
            rtol = max(pair.tolerance.rtol, 2.0 ** -(ours.mantissa_bits + 2))
            pair.tolerance = pair.tolerance._replace(rtol=rtol, spacing=fine, ulps=ulps)

    def objection(self, keys: Sequence[Hashable], outcome: Outcome) -> Objection | None:
        outcome = outcome._replace(tolerance=outcome.tolerance._replace(ulps=0))  # Not the user's.
        if outcome.passed or outcome.tally.nonfinite or not all(map(holds_numbers, outcome.dtypes)):
            return super().objection(keys, outcome)
        ours, theirs = _errors(outcome), self._baseline.get(Path(keys), _NO_ERRORS)
        if all(ours[name] <= self._factor * theirs[name] for name in _MEASURES):
            return None
        return lambda: describe_worse(outcome.describe(), ours, theirs, self._factor)


def _errors(outcome: Outcome) -> dict[str, float]:
    row = row_of(Path(), outcome)
    return {name: getattr(row, name) for name in _MEASURES}
