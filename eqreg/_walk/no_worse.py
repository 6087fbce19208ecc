"""The observers behind `assert_no_worse`: one measures the baseline, and one judges by that."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from eqreg._arrays.dtypes import holds_numbers, spacing_of
from eqreg._arrays.measures import row_of
from eqreg._model.path import Path
from eqreg._report.arrays import describe_worse
from eqreg._walk.measurer import Measurer, Objection
from eqreg._walk.observer import Leaves

if TYPE_CHECKING:
    from eqreg._arrays.outcome import Outcome
    from eqreg._arrays.pair import ArrayPair
    from eqreg._arrays.scan import Scan

_MEASURES = ("max_abs", "rel_l2")
_NO_ERRORS = dict.fromkeys(_MEASURES, 0.0)
_ROUNDED_TWICE = 1 + 2.0**-12  # Libraries round a double to 16 bits by way of 32.


class _Errors(Measurer):
    """Measures the errors of arrays, and keeps no rows."""

    overrules = True

    def scan(self, pair: ArrayPair) -> Scan:
        return pair.scan(locate=True, measure=True)

    def on_leaves(self, keys: Sequence[Hashable], leaves: Leaves) -> None:
        pass

    @staticmethod
    def _errors(outcome: Outcome) -> dict[str, float]:
        row = row_of(Path(), outcome)
        return {name: getattr(row, name) for name in _MEASURES}


class BaselineErrors(_Errors):
    """Notes the errors of each array by its path, and objects to none."""

    def __init__(self) -> None:
        super().__init__()
        self.by_path: dict[Path, dict[str, float]] = {}

    def on_arrays(
        self, slot: int, keys: Sequence[Hashable], outcome: Outcome, pair: ArrayPair | None
    ) -> Objection | None:
        self.by_path[Path(keys)] = self._errors(outcome)
        return None


class NoWorse(_Errors):
    """Objects to an array whose errors are more than `factor` times the baseline's."""

    def __init__(self, baseline: BaselineErrors, factor: float) -> None:
        super().__init__()
        self._baseline, self._factor = baseline.by_path, factor

    def scan(self, pair: ArrayPair) -> Scan:
        """Widen the tolerance to half a step of the actual dtype, which is what rounding costs."""
        theirs, ours = map(spacing_of, pair.dtypes)
        if ours and theirs and ours != theirs:
            half_step = math.ldexp(_ROUNDED_TWICE, -ours.mantissa_bits - 1)
            rtol, atol = pair.tolerance.rtol, pair.tolerance.atol
            pair.tolerance = pair.tolerance._replace(
                rtol=max(rtol, half_step), atol=max(atol, math.ldexp(half_step, ours.min_exponent))
            )
        return super().scan(pair)

    def on_arrays(
        self, slot: int, keys: Sequence[Hashable], outcome: Outcome, pair: ArrayPair | None
    ) -> Objection | None:
        if outcome.passed or outcome.tally.nonfinite or not all(map(holds_numbers, outcome.dtypes)):
            return outcome.objection()
        ours, theirs = self._errors(outcome), self._baseline.get(Path(keys), _NO_ERRORS)
        if all(ours[name] <= self._factor * theirs[name] for name in _MEASURES):
            return None
        return lambda: describe_worse(outcome.describe(), ours, theirs, self._factor)
