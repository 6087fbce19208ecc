"""The tolerance rule inside a kernel, and the header of the table that states it."""

# mypy: allow-untyped-decorators
# ruff: noqa: PLR0124  (capitals are fixed when a kernel is compiled; x != x finds NaN)

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from eqreg_torch._gpu.values import codes, load_real

(
    _RTOL_HIGH, _RTOL_LOW, _ATOL, _SAFE_RTOL, _SAFE_ATOL, _RELATIVE_DOUBT, _LEAST_DOUBT,
    _STEPS_PER_BINADE, _SUBNORMAL_SCALE, _MIN_EXPONENT, _EQUAL_NAN, _ULPS, LEFT_CODES,
) = map(tl.constexpr, range(13))  # fmt: skip
RIGHT_CODES = tl.constexpr(LEFT_CODES.value + 256)
HEADER = tl.constexpr(RIGHT_CODES.value + 256)

_SCREEN_MARGIN = 1 - 2.0**-20  # Several times the rounding error of the screen in float32.


class Rule(NamedTuple):
    """The fields of a scan's tolerance, for a check that has no scan to take one from."""

    rtol: float
    atol: float
    equal_nan: bool
    ulps: int
    spacing: tuple[int, int] | None


@lru_cache(maxsize=64)
def fits(rule: Rule) -> bool:
    """Tell whether float64 holds the bounds, and their products with float32s, without loss."""
    return rule.ulps < 1 << 63 and all(
        not bound or (2.0**-500 < bound < 2.0**500 and float(bound) == bound)
        for bound in (rule.rtol, rule.atol)
    )


@lru_cache(maxsize=64)
def header(rule: Rule, left: torch.dtype, right: torch.dtype) -> NDArray[np.int64]:
    """State a rule for the functions below."""
    rtol, atol = float(rule.rtol), float(rule.atol)
    # In two halves, each of whose products with a float32 is exact in float64.
    high = float((np.float64(rtol).view(np.int64) >> 27 << 27).view(np.float64))
    rounds = rtol > 0 and torch.float64 in (left, right)
    mantissa_bits, min_exponent = rule.spacing or (0, 0)
    reals = [
        high,
        rtol - high,
        atol,
        min(rtol, 1) * _SCREEN_MARGIN if rtol > 2.0**-100 else 0,
        min(atol, 1e30) * _SCREEN_MARGIN,
        rtol * 2.0**-51 if rounds else 0,
        2.0**-1070 if rounds else 0,
        2.0**mantissa_bits,
        2.0**-min_exponent,
    ]
    integers = [min_exponent, rule.equal_nan, rule.ulps]
    parts = np.array(reals, np.float64).view(np.int64), np.array(integers, np.int64)
    return np.concatenate([*parts, codes(left), codes(right)])


@triton.jit
def clearly_match(x: tl.tensor, y: tl.tensor, table: tl.tensor) -> tl.tensor:
    """Screen values cheaply, in their own precision and against a slightly smaller tolerance."""
    rtol = load_real(table + _SAFE_RTOL).to(x.dtype)
    atol = load_real(table + _SAFE_ATOL).to(x.dtype)
    # Strictly less, or an infinite gap would fit an infinite allowance.
    close = tl.abs(x - y) < atol + rtol * tl.maximum(tl.abs(x), tl.abs(y))
    twin_nans = tl.where((x != x) & (y != y), tl.load(table + _EQUAL_NAN).to(tl.int32), 0) != 0
    return close | (x == y) | twin_nans


@triton.jit
def decide(x: tl.tensor, y: tl.tensor, table: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Mark the finite float64s that are surely within `rtol` and `atol`, and those surely not.

    Each rounding error is kept, so even a gap that equals its allowance is mostly settled here.
    """
    size = tl.maximum(tl.abs(x), tl.abs(y))
    excess, first = _add(tl.maximum(x, y), -tl.minimum(x, y))
    excess, second = _add(excess, -load_real(table + _ATOL))
    excess, third = _add(excess, -load_real(table + _RTOL_HIGH) * size)
    excess, fourth = _add(excess, -load_real(table + _RTOL_LOW) * size)
    excess += (first + second) + (third + fourth)
    doubt = (tl.abs(first) + tl.abs(second) + tl.abs(third) + tl.abs(fourth)) * 2.0**-50
    doubt += load_real(table + _RELATIVE_DOUBT) * size + load_real(table + _LEAST_DOUBT)
    return excess <= -doubt, excess > doubt  # After an overflow, it is NaN and so neither.


@triton.jit
def atol_needed(x: tl.tensor, y: tl.tensor, table: tl.tensor) -> tl.tensor:
    """Give an `atol` under which finite float64s match, whichever way this was rounded."""
    rtol = load_real(table + _RTOL_HIGH) + load_real(table + _RTOL_LOW)
    gap, error = _add(tl.maximum(x, y), -tl.minimum(x, y))
    padded = gap + gap * 2.0**-49 - rtol * tl.maximum(tl.abs(x), tl.abs(y))
    return tl.where(rtol + tl.abs(error) == 0, gap, padded)


@triton.jit
def within_ulps(steps: tl.tensor, table: tl.tensor) -> tl.tensor:
    """Tell which counts of steps the rule allows."""
    return steps.to(tl.uint64) <= tl.load(table + _ULPS).to(tl.uint64)


@triton.jit
def steps_by_bits(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Count the steps between finite floats of one dtype, whose bits are sign and magnitude."""
    width: tl.constexpr = a.dtype.primitive_bitwidth
    if width == 64:
        p, q = a.to(tl.uint64, bitcast=True), b.to(tl.uint64, bitcast=True)
    elif width == 32:
        p, q = a.to(tl.uint32, bitcast=True), b.to(tl.uint32, bitcast=True)
    else:
        p = a.to(tl.uint16, bitcast=True).to(tl.uint32)
        q = b.to(tl.uint16, bitcast=True).to(tl.uint32)
    opposed = ((p ^ q) >> (width - 1)) != 0
    p, q = p & ((1 << (width - 1)) - 1), q & ((1 << (width - 1)) - 1)
    return tl.where(opposed, p + q, tl.maximum(p, q) - tl.minimum(p, q))


@triton.jit
def steps_by_value(x: tl.tensor, y: tl.tensor, table: tl.tensor) -> tl.tensor:
    """Count the steps of the coarser dtype between finite float64s, rounded up."""
    whole, part = _ordinal(x, table)
    other_whole, other_part = _ordinal(y, table)
    whole, part = whole - other_whole, part - other_part  # Exact, as the coarser side has no part.
    return tl.maximum(whole + tl.ceil(part), -whole - tl.floor(part)).to(tl.uint64)


@triton.jit
def _ordinal(x: tl.tensor, table: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Give the signed count of steps from zero, as a whole number and a fraction."""
    bits = tl.abs(x).to(tl.int64, bitcast=True)
    binades = (bits >> 52) - 1023 - tl.load(table + _MIN_EXPONENT)
    mantissa = ((bits & ((1 << 52) - 1)) | (1023 << 52)).to(tl.float64, bitcast=True)
    along = tl.where(binades < 0, tl.abs(x) * load_real(table + _SUBNORMAL_SCALE), mantissa)
    per_binade = load_real(table + _STEPS_PER_BINADE)
    along *= per_binade
    whole = tl.maximum(binades, 0).to(tl.float64) * per_binade + tl.floor(along)
    part = along - tl.floor(along)
    return tl.where(x < 0, -whole, whole), tl.where(x < 0, -part, part)


@triton.jit
def _add(x: tl.tensor, y: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Give a rounded sum, and exactly what the rounding took from it (Knuth's two-sum)."""
    total = x + y
    share = total - x
    return total, (x - (total - share)) + (y - share)
