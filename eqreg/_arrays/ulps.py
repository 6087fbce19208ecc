"""Counts the representable steps between the floats of two blocks, as `Tolerance.steps` does."""

from __future__ import annotations

import math

from eqreg._arrays.dtypes import Spacing, dtype_name, spacing_of
from eqreg._arrays.kernel import kind, pick, widest
from eqreg._arrays.tolerance import Tolerance
from eqreg._model.foreign import Array, Namespace

_SLACK = 2.0**-48  # Several times the rounding error of an estimate.


def within_ulps(a: Array, b: Array, tolerance: Tolerance, xp: Namespace) -> Array:
    """Mark the pairs that are finite and at most `ulps` apart."""
    if "c" in (kind(a), kind(b)):
        # A part that is infinite or NaN on both sides is the kernel's to judge, not a gap.
        x, y = widest(a, b, xp)
        real, imaginary = (
            within_ulps(p, q, tolerance, xp)
            | (p == q)
            | ((p != p) & (q != q) & tolerance.equal_nan)  # noqa: PLR0124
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
