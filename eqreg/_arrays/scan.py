"""What a backend is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eqreg._arrays.tolerance import Tolerance
from eqreg._model.foreign import Array
from eqreg._model.tally import Tally


@dataclass(slots=True)
class Scan:
    """One pass over two arrays of one shape, whose metadata agree.

    With neither `locate` nor `measure`, only a verdict is wanted: the pass may stop early, and
    only whether `Tally.mismatches` is zero counts.

    Attributes:
        a: The left array.
        b: The right array.
        tolerance: The rule for one pair of values.
        where: None, or a mask over the leading axes. It may be another library's array.
        locate: Count the values that differ, and say where they are.
        measure: Also sum the values and their gaps, and find the largest gap.
        grid: Given as ``(width, down, across)`` if `Tally.max_ulps`, `atol_needed` and `peaks`
            are wanted too. Position ``p`` lies in the cell
            ``(p // width // down, p % width // across)`` of `peaks`.
    """

    a: Array
    b: Array
    tolerance: Tolerance
    where: Array | None = None
    locate: bool = False
    measure: bool = False
    grid: tuple[int, int, int] | None = None


Backend = Callable[[Sequence[Scan]], Sequence[Tally | None]]
"""Makes many scans at once. It answers None for each one that it leaves to the reference."""
