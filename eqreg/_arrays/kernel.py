"""Applies the tolerance rule to flat blocks, in NumPy or on a device.

Floating-point arithmetic only screens here. It settles the elements that are clearly inside or
outside the tolerance, and leaves those that rounding could tip to `Tolerance.matches`.
`xp` is NumPy or a module like torch, so only operations that both spell alike are used.
"""

# ruff: noqa: PLR0124  (x != x finds NaN and NaT in every library)

from __future__ import annotations

import math
import sys

import numpy as np

from eqreg._arrays.tolerance import Spacing, Tolerance, dtype_name, spacing_of
from eqreg._model.foreign import Array, Namespace, Scalar

_NUMERIC = frozenset("biufc")
_SINGLE_SLACK = 2.0**-20  # Several times the rounding error of the screen in float32,
_DOUBLE_SLACK = 2.0**-49  # and in float64.
EXACT_INTEGERS = 2.0**53  # Below it, float64 holds every integer.
_FEW = 64  # Up to one value in so many, deciding them costs less than a second screen.
_UNWRAPPED = 2.0**62  # Below it, a difference that wrapped around in int64 is the true one.


def kind(block: Array) -> str:
    """Give NumPy's one-letter kind of a block's dtype."""
    return getattr(block.dtype, "kind", None) or dtype_name(block.dtype)[0]


def are_integers(a: Array, b: Array) -> bool:
    """Tell whether two blocks hold integers or booleans."""
    return kind(a) in "biu" and kind(b) in "biu"


def is_numeric(block: Array) -> bool:
    """Tell whether the tolerance rule applies to a block."""
    return kind(block) in _NUMERIC


def mismatches(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    """Mark the elements that `rtol` and `atol` do not cover, or return None if there are none."""
    if tolerance.ulps:
        tolerance = tolerance._replace(ulps=0)
    if not (is_numeric(a) and is_numeric(b)):
        bad = _unlike_labels(a, b, tolerance.equal_nan)
    elif a.dtype == b.dtype and tolerance.exact and kind(a) != "c":
        bad = a != b
        if kind(a) == "f" and tolerance.equal_nan and bad.any() and (missing := a != a).any():
            bad &= ~missing | (b == b)
    elif a.dtype == b.dtype and kind(a) == "f":
        inside = _clearly_inside(a, b, tolerance, xp)
        if inside.all():
            return None
        bad = ~inside & (a != b)
        is_few = xp.count_nonzero(bad) * _FEW < len(a)
        rest = xp.where(bad if is_few else bad & ~_clearly_outside(a, b, tolerance, xp))[0]
        if len(rest):
            bad[rest] = _decide(a[rest], b[rest], tolerance, xp)
    else:
        bad = _decide(a, b, tolerance, xp)
    return bad if bad.any() else None


def differences(a: Array, b: Array, xp: Namespace) -> Array:
    """Subtract integers with one rounding, into float64, though they may not fit there."""
    rough, wrapped = _integer_differences(a, b, xp)
    return xp.where(abs(rough) < _UNWRAPPED, cast(wrapped, xp.float64, xp), rough)


def _clearly_inside(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    """Screen floats cheaply, in their own precision and against a slightly smaller tolerance."""
    rtol = min(tolerance.rtol, 1) if tolerance.rtol > _SINGLE_SLACK**5 else 0
    gap = a - b
    xp.abs(gap, out=gap)
    allowed = abs(a)
    allowed *= rtol * (1 - _SINGLE_SLACK)
    if tolerance.atol:
        allowed += min(tolerance.atol, 1e30) * (1 - _SINGLE_SLACK)
    return gap < allowed  # Strictly, or an infinite gap would fit an infinite allowance.


def _clearly_outside(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    """Screen floats in their own precision, against a slightly larger tolerance."""
    rtol, atol = (
        math.inf if bound > 1e30 else max(bound, _SINGLE_SLACK**5) * (1 + _SINGLE_SLACK)
        for bound in (tolerance.rtol, tolerance.atol)
    )
    allowed = xp.maximum(abs(a), abs(b))
    allowed *= rtol
    allowed += atol
    return abs(a - b) > allowed


def _decide(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    screen = _screen_integers if are_integers(a, b) else _screen_floats
    inside, outside = screen(a, b, tolerance, xp)
    unsure = xp.where(~(inside | outside))[0]
    if len(unsure):
        pairs = list(zip(pick(a, unsure, xp), pick(b, unsure, xp), strict=True))
        differs = {pair: not tolerance.matches(*pair) for pair in set(pairs)}
        outside[unsure] = xp.asarray([differs[pair] for pair in pairs], device=outside.device)
    return outside


def cast(block: Array, dtype: object, xp: Namespace) -> Array:
    """Convert a block where it is. Without `device`, torch would move it to its default one."""
    return xp.asarray(block, dtype=dtype, device=block.device)


def pick(block: Array, positions: Array, xp: Namespace) -> list[Scalar]:
    """Return a few numbers of a block as Python values, without loss."""
    if block.dtype == xp.uint64:  # Not every library can index it.
        signed = cast(block, xp.int64, xp)[positions]
        return [number % 2**64 for number in signed.tolist()]
    return list(block[positions].tolist())


def _integer_differences(a: Array, b: Array, xp: Namespace) -> tuple[Array, Array]:
    """Give ``a - b`` twice: rounded through float64, and exact but modulo 2**64."""
    rough, wrapped = (cast(a, dtype, xp) - cast(b, dtype, xp) for dtype in (xp.float64, xp.int64))
    return rough, wrapped


def _screen_integers(
    a: Array, b: Array, tolerance: Tolerance, xp: Namespace
) -> tuple[Array, Array]:
    rough, wrapped = map(abs, _integer_differences(a, b, xp))
    inside = (rough < _UNWRAPPED) & (wrapped <= min(math.floor(tolerance.atol), 2**63 - 1))
    if tolerance.atol < _UNWRAPPED / 2:
        return inside, ~inside
    return inside, ~inside & (rough < _UNWRAPPED)


def _screen_floats(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> tuple[Array, Array]:
    x, y = widest(a, b, xp)
    if kind(x) == "c":
        clash, p, q = _finite_parts(x.real, y.real, tolerance.equal_nan, xp)
        imaginary_clash, r, s = _finite_parts(x.imag, y.imag, tolerance.equal_nan, xp)
        clash |= imaginary_clash
        gap, size = xp.hypot(p - q, r - s), xp.maximum(xp.hypot(p, r), xp.hypot(q, s))
        certain = gap == 0
    else:
        clash, p, q = _finite_parts(x, y, tolerance.equal_nan, xp)
        step = p - q
        gap, size = abs(step), xp.maximum(abs(p), abs(q))
        certain = (p - step == q) & (q + step == p)  # The subtraction did not round.

    atol = float(tolerance.atol)
    if tolerance.exact:
        inside, outside = gap == 0, gap != 0
    elif not tolerance.rtol and atol == tolerance.atol and kind(x) != "c":
        inside, outside = (gap < atol) | (certain & (gap == atol)), gap > atol
    else:
        allowed = atol + float(tolerance.rtol) * size
        margin = allowed * _DOUBLE_SLACK + sys.float_info.min * (1 + float(tolerance.rtol))
        inside, outside = (gap == 0) | (gap < allowed - margin), gap > allowed + margin

    for block, converted in ((a, x), (b, y)):
        if kind(block) in "iu":
            held = abs(converted) < EXACT_INTEGERS
            inside, outside = inside & held, outside & held
    return inside & ~clash, outside | clash


def widest(a: Array, b: Array, xp: Namespace) -> tuple[Array, Array]:
    """Convert two blocks to one dtype of at least double precision."""
    dtype = xp.complex128 if "c" in (kind(a), kind(b)) else xp.float64
    if xp is np:
        dtype = np.result_type(dtype, a.dtype, b.dtype)  # Long doubles stay long.
    return cast(a, dtype, xp), cast(b, dtype, xp)


def _finite_parts(p: Array, q: Array, equal_nan: bool, xp: Namespace) -> tuple[Array, Array, Array]:
    """Settle infinities and NaNs: mark those with no twin, and set all of them to zero."""
    finite = xp.isfinite(p) & xp.isfinite(q)
    if finite.all():
        return ~finite, p, q
    twins = (p == q) | ((p != p) & (q != q)) if equal_nan else p == q
    return ~(finite | twins), xp.where(finite, p, 0), xp.where(finite, q, 0)


def _unlike_labels(a: Array, b: Array, equal_nan: bool) -> Array:
    """Compare text, raw bytes and times, which are exact and never meet another kind."""
    if kind(a) != kind(b) or (kind(a) == "V" and a.dtype != b.dtype):
        return np.ones(len(a), dtype=bool)
    if kind(a) not in "Mm":
        return a != b
    both_missing = np.isnat(a) & np.isnat(b) & equal_nan
    try:
        unit = np.result_type(a.dtype, b.dtype)
    except TypeError:  # A month is no number of days.
        return ~both_missing
    # Converting to the finer unit overflows, so round the other way and check for a remainder.
    fine, coarse = (a, b) if a.dtype == unit else (b.astype(unit), a)
    rounded = fine.astype(coarse.dtype)
    return ~(both_missing | ((rounded == coarse) & (rounded.astype(unit) == fine)))


_SLACK = 2.0**-48  # Several times the rounding error of an estimate.


def within_ulps(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    """Mark the pairs that are finite and at most `ulps` apart."""
    if "c" in (kind(a), kind(b)):
        # A part that is infinite or NaN on both sides is the kernel's to judge, not a gap.
        x, y = widest(a, b, xp)
        real, imaginary = (
            within_ulps(p, q, tolerance, xp)
            | (p == q)
            | ((p != p) & (q != q) & tolerance.equal_nan)
            for p, q in ((x.real, y.real), (x.imag, y.imag))
        )
        return real & imaginary
    finite = xp.isfinite(a) & xp.isfinite(b)
    if (shift := _spare_bits(a, b, tolerance)) is not None:
        distances, zero = _bit_distances(a, b, xp)
        return finite & (distances <= min(zero + (tolerance.ulps << shift), -zero - 1))

    steps, error = _estimates(a, b, tolerance, xp)
    limit = float(min(tolerance.ulps, 2**200))
    inside = finite & (steps + error <= limit)
    unsure = xp.where(finite & ~inside & (steps - error <= limit))[0]
    if len(unsure):
        pairs = list(zip(pick(a, unsure, xp), pick(b, unsure, xp), strict=True))
        near = {pair: tolerance.steps(*pair) <= tolerance.ulps for pair in set(pairs)}
        inside[unsure] = xp.asarray([near[pair] for pair in pairs], device=inside.device)
    return inside


def max_ulps(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> int:
    """Give the least `ulps` that covers two blocks of finite floats."""
    if "c" in (kind(a), kind(b)):
        x, y = widest(a, b, xp)
        return max(max_ulps(x.real, y.real, tolerance, xp), max_ulps(x.imag, y.imag, tolerance, xp))
    if (shift := _spare_bits(a, b, tolerance)) is not None:
        distances, zero = _bit_distances(a, b, xp)
        return -((zero - int(distances.max())) >> shift)
    furthest = [int(_estimates(a, b, tolerance, xp)[0].argmax())]
    return math.ceil(tolerance.steps(*pick(a, furthest, xp), *pick(b, furthest, xp)))


def _spare_bits(a: Array, b: Array, tolerance: Tolerance) -> int | None:
    """If the blocks' format is the coarser one with a longer mantissa, say how much longer."""
    held, coarse = spacing_of(dtype_name(a.dtype)), _spacing(tolerance)
    if a.dtype != b.dtype or a.dtype.itemsize not in (4, 8) or held is None:
        return None
    spare = held.mantissa_bits - coarse.mantissa_bits
    return spare if held.min_exponent == coarse.min_exponent and spare >= 0 else None


def _bit_distances(a: Array, b: Array, xp: Namespace) -> tuple[Array, int]:
    """Count steps by the floats' bits. Give the counts, and the number that stands for none.

    A count needs every bit of an unsigned integer, which not every library can compare. So the
    counts are signed, and start at the lowest value.
    """
    width = 8 * a.dtype.itemsize
    lowest = -(1 << (width - 1))
    x, y = (block.view(getattr(xp, f"int{width}")) for block in (a, b))
    distances = x ^ y
    across_zero = xp.where(distances < 0)[0]
    xp.abs(xp.subtract(x, y, out=distances), out=distances)
    distances[across_zero] = (x[across_zero] & ~lowest) + (y[across_zero] & ~lowest)
    distances ^= lowest
    return distances, lowest


def _estimates(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> tuple[Array, Array]:
    """Count steps in floating point. Give the counts, and a bound on the error of each."""
    spacing = _spacing(tolerance)
    (binade_a, steps_a), (binade_b, steps_b) = (_split(x, spacing, xp) for x in widest(a, b, xp))
    # Subtracting the two parts separately keeps a short distance between large ordinals exact.
    steps = abs((binade_a - binade_b) * 2.0**spacing.mantissa_bits + (steps_a - steps_b))
    whole = (steps_a == xp.floor(steps_a)) & (steps_b == xp.floor(steps_b)) & (steps < 2.0**52)
    return steps, (steps + 2.0**spacing.mantissa_bits) * _SLACK * ~whole


def _split(x: Array, spacing: Spacing, xp: Namespace) -> tuple[Array, Array]:
    """Split floats into the powers of two that they are from zero, and the steps past those."""
    fraction, exponent = xp.frexp(x)
    smallest_normal = xp.asarray(2, dtype=x.dtype, device=x.device) ** spacing.min_exponent
    normal = abs(x) >= smallest_normal
    binades = xp.sign(x) * (exponent - 1 - spacing.min_exponent) * normal
    return binades, xp.where(normal, 2 * fraction, x / smallest_normal) * 2.0**spacing.mantissa_bits


def _spacing(tolerance: Tolerance) -> Spacing:
    assert tolerance.spacing is not None
    return tolerance.spacing
