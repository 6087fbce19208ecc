"""Makes fields of numbers, with tolerances that cover all that the options would let match."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement

import numpy as np

from eqreg._arrays.tolerance import Tolerance
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._pairing.blocking import Field

MAX_WIDTH = 32
"""How many items of a row are read one by one."""

_PROJECTIONS = 8
_CHUNK = 1 << 18
_LARGEST = 1e150  # No gap or sum of values that are clipped to it overflows.
_ROUNDING = 2.0**-48


def fields_of_numbers(
    table: Array, rows: Array, is_open: Array, rtol: float, atol: float
) -> Iterator[Field]:
    """Give fields for a row of numbers for each of `rows`, each for those that are open by then."""
    if table.dtype.kind == "c":  # Each part may be off by a share of both.
        table = np.concatenate([table.real, table.imag], axis=1)
        rtol, atol = 0, atol + 2 * rtol * float(abs(_bounded(table)).max(initial=0))
    columns = np.arange(width := table.shape[1])
    if width > MAX_WIDTH:
        # The first columns may all be padding, so those that vary most are read.
        spreads = np.ptp(_bounded(table[:: 1 + table.size // _CHUNK]), axis=0)
        columns = (-spreads).argsort(kind="stable")[:MAX_WIDTH]
        sums, size = _projections(table)
        slack = width * (atol + 2 * (rtol + width * _ROUNDING) * size)
        for values in sums.T:
            own = is_open[rows]
            yield Field(rows[own], values[own], 0, slack)
    for column in columns:
        if not (own := is_open[rows]).any():
            return
        some, values = rows[own], table[own, column]
        if not (rtol or atol):
            yield Field(some, _bits(values) if values.dtype.kind == "f" else values)
            continue
        if atol < math.inf and not (is_finite := np.isfinite(values)).all():
            yield Field(some, _bits(np.where(is_finite, 0, values)))
        yield Field(some, _bounded(values), rtol, atol)


def _bits(floats: Array) -> Array:
    """Give the same integer for floats that are equal, and for all NaNs."""
    with np.errstate(all="ignore"):
        return np.where(np.isnan(floats), np.nan, floats.astype(np.float64) + 0).view(np.int64)


def _bounded(numbers: Array) -> Array:
    with np.errstate(all="ignore"):
        doubles = numbers.astype(np.float64)
    return np.where(np.isfinite(numbers), doubles.clip(-_LARGEST, _LARGEST), 0)


def _projections(table: Array) -> tuple[Array, float]:
    """Give a few weighted sums of each row, with weights under one, and the largest value."""
    weights = np.random.default_rng(0).uniform(-1, 1, (table.shape[1], _PROJECTIONS))
    sums, size = np.empty((len(table), _PROJECTIONS)), 0.0
    step = max(1, _CHUNK // table.shape[1])
    for start in range(0, len(table), step):
        chunk = _bounded(table[start : start + step])
        sums[start : start + step], size = chunk @ weights, max(size, float(abs(chunk).max()))
    return sums, size


def covering_tolerance(dtypes: Collection[str], options: Options) -> tuple[float, float]:
    """Give an `rtol` and an `atol` that cover whatever matches among numbers of these dtypes."""
    rtol = atol = 0.0
    for pair in combinations_with_replacement(dtypes, 2):
        each = Tolerance.between(*pair, options)
        rtol, atol = max(rtol, each.rtol), max(atol, each.atol)
        if each.spacing and options.rel_l2 is not None:
            atol = math.inf
        elif each.spacing and each.ulps:
            step = math.ldexp(min(each.ulps, 2**64), 1 - each.spacing.mantissa_bits)
            rtol, atol = max(rtol, step), max(atol, math.ldexp(step, each.spacing.min_exponent))
    if rtol >= 0.5 or atol >= _LARGEST:
        return 0, math.inf
    # Integers and long doubles are rounded to doubles here, and so is the rule's own arithmetic.
    return (rtol + _ROUNDING, atol * (1 + _ROUNDING) + 1e-300) if rtol or atol else (0, 0)
