"""The tolerance rule, in exact arithmetic, and what it needs to know of a dtype.

Every number and array element answers to it. Dtypes go by name, which is all that the libraries
have in common.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options


class Spacing(NamedTuple):
    """Where a float format's values lie.

    There are ``2 ** mantissa_bits`` from one power of two to the next, and as many between zero
    and ``2 ** min_exponent``.
    """

    mantissa_bits: int
    min_exponent: int


_SPACINGS = {
    "bfloat16": Spacing(7, -126),
    **dict.fromkeys(["float16", "complex32"], Spacing(10, -14)),
    **dict.fromkeys(["float32", "complex64"], Spacing(23, -126)),
    **dict.fromkeys(["float64", "complex128"], Spacing(52, -1022)),
    "float8_e4m3b11fnuz": Spacing(3, -10),
    "float8_e8m0fnu": Spacing(0, -127),
}
_LONG = ("float96", "float128", "complex192", "complex256")
_SMALL = re.compile(r"float\d_e(\d)m(\d)(?:fn)?(uz)?")


@lru_cache(maxsize=256, typed=True)
def dtype_name(dtype: object) -> str:
    """Name a dtype the same way in every library, without byte order or string width."""
    widthless = {"U": "str", "S": "bytes"}.get(getattr(dtype, "kind", ""))
    return widthless or str(getattr(dtype, "name", dtype)).rpartition(".")[2]


@lru_cache(maxsize=256)
def spacing_of(dtype: str) -> Spacing | None:
    """Give the spacing of a float or complex dtype; None for any other."""
    if dtype in _LONG:  # Its format depends on the machine.
        import numpy as np

        limits = np.finfo(np.longdouble)
        return Spacing(limits.nmant, limits.minexp)
    if dtype not in _SPACINGS and (small := _SMALL.fullmatch(dtype)):
        exponent_bits, mantissa_bits, no_negative_zero = small.groups()
        bias = 2 ** (int(exponent_bits) - 1) - (not no_negative_zero)
        return Spacing(int(mantissa_bits), 1 - bias)
    return _SPACINGS.get(dtype)


def coarser_spacing(left: str, right: str) -> Spacing | None:
    """Give the spacing of the dtype with fewer digits, if both are floats."""
    ours, theirs = spacing_of(left), spacing_of(right)
    if ours is None or theirs is None:
        return None
    return min(ours, theirs, key=lambda each: (each.mantissa_bits, -each.min_exponent))


def holds_numbers(dtype: str) -> bool:
    """Tell a dtype of numbers or booleans from one of text, times or raw bytes."""
    return dtype.startswith(("bool", "int", "uint", "float", "bfloat", "complex"))


# (rtol, atol) as in torch.testing.assert_close. Long doubles, which torch lacks, follow float64.
_BY_DTYPE = {
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(["float16", "complex32"], (1e-3, 1e-5)),
    **dict.fromkeys(["float32", "complex64"], (1.3e-6, 1e-5)),
    **dict.fromkeys(["float64", "complex128", "float128", "complex256"], (1e-7, 1e-7)),
}
_MAX_DECIMAL_EXPONENT = 100_000
_JUST_UNDER = 1 - 2.0**-40


class Tolerance(NamedTuple):
    """How far apart two numbers may be.

    `spacing` is that of the coarser dtype. Unless both are floats it is None, and `ulps` is 0.
    """

    rtol: float
    atol: float
    equal_nan: bool
    ulps: int = 0
    spacing: Spacing | None = None

    @staticmethod
    def between(left: str, right: str, options: Options) -> Tolerance:
        """Resolve the options for two dtypes, given by name. The looser dtype sets the default."""
        ulps = options.ulps or 0
        return _resolve(left, right, options.rtol, options.atol, options.equal_nan, ulps)

    @property
    def exact(self) -> bool:
        """Whether only identical numbers match."""
        return not (self.rtol or self.atol or self.ulps)

    def matches(self, a: Scalar, b: Scalar) -> bool:
        """Decide ``|a - b| <= atol + rtol * max(|a|, |b|)``, or else `ulps`, with no rounding."""
        if type(a) in (int, float) and type(b) in (int, float):
            if a == b:
                return True
            if type(a) is type(b) is int:
                return bool(abs(a - b) <= self.atol)
            if type(a) is type(b) and self._clearly_close(a, b):
                return True
            if a != a or b != b:  # noqa: PLR0124
                return self.equal_nan and a != a and b != b  # noqa: PLR0124
        if not self._twins(a.real, b.real) or not self._twins(a.imag, b.imag):
            return False
        gap = size_a = size_b = Fraction(0)  # Squared, so that complex numbers need no root.
        for p, q in _finite_parts(a, b):
            gap, size_a, size_b = gap + (p - q) ** 2, size_a + p**2, size_b + q**2
        absolute = Fraction(self.atol) ** 2
        relative = Fraction(self.rtol) ** 2 * max(size_a, size_b)
        excess = gap - absolute - relative
        if excess <= 0 or excess**2 <= 4 * absolute * relative:
            return True
        return bool(self.ulps) and self.steps(a, b) <= self.ulps

    def matches_alone(self, a: Scalar, b: Scalar, rel_l2: float | None) -> bool:
        """Judge two numbers outside any array. The norm of a lone float is its size."""
        if self.matches(a, b):
            return True
        return bool(rel_l2 and self.spacing and Tolerance(rel_l2, 0, self.equal_nan).matches(a, b))

    def steps(self, a: Scalar, b: Scalar) -> Fraction:
        """Count the steps of the coarser dtype between two finite floats.

        A finer float lies part of the way along a step. Complex numbers go by their further part.
        """
        if self.spacing is None:
            raise TypeError("only floats are a number of steps apart")
        spacing = self.spacing
        apart = (abs(_ordinal(p, spacing) - _ordinal(q, spacing)) for p, q in _finite_parts(a, b))
        return max(apart, default=Fraction(0))

    def measure(self, a: Scalar, b: Scalar) -> dict[str, float]:
        """Give the gap and what was allowed, for a report; nothing if either is not finite."""
        parts = (a.real, a.imag, b.real, b.imag)
        if any(map(special, parts)):
            return {}
        if isinstance(a, int) and isinstance(b, int):
            return {"gap": abs(a - b), "allowed": self.atol}
        # Two floats subtract with one rounding, which is all that fractions could do for them.
        are_floats = type(a) is type(b) is float and math.isfinite(a - b)
        x, xi, y, yi = parts if are_floats else map(as_fraction, parts)
        try:
            size = max(math.hypot(x, xi), math.hypot(y, yi))
            found = {"gap": math.hypot(x - y, xi - yi), "allowed": self.atol + self.rtol * size}
        except OverflowError:
            return {}
        if self.ulps:
            found |= {"ulps": math.ceil(self.steps(a, b)), "ulps_allowed": self.ulps}
        return found

    def _clearly_close(self, a: float, b: float) -> bool:
        """Spare the fractions for floats that no rounding could put outside."""
        return abs(a - b) < (self.atol + self.rtol * abs(a)) * _JUST_UNDER

    def _twins(self, x: Scalar, y: Scalar) -> bool:
        """Tell whether two real numbers are both finite, or the same infinity or a matching NaN."""
        found = special(x)
        return found == special(y) and (self.equal_nan or found != "nan")


@lru_cache(maxsize=256, typed=True)
def _resolve(
    left: str, right: str, rtol: float | None, atol: float | None, equal_nan: bool, ulps: int
) -> Tolerance:
    usual_rtol, usual_atol = map(max, _BY_DTYPE.get(left, (0, 0)), _BY_DTYPE.get(right, (0, 0)))
    rtol = usual_rtol if rtol is None else rtol
    atol = usual_atol if atol is None else atol
    if "bool" in (left, right):
        rtol = atol = 0
    elif left.startswith(("int", "uint")) or right.startswith(("int", "uint")):
        rtol = 0
    spacing = coarser_spacing(left, right)
    return Tolerance(rtol, atol, equal_nan, ulps if spacing else 0, spacing)


def _finite_parts(a: Scalar, b: Scalar) -> list[tuple[Fraction, Fraction]]:
    parts = ((a.real, b.real), (a.imag, b.imag))
    return [(as_fraction(x), as_fraction(y)) for x, y in parts if not (special(x) or special(y))]


def _ordinal(value: Fraction, spacing: Spacing) -> Fraction:
    """Number the values of a float format consecutively, from 0 at zero."""
    if not value:
        return value
    # A float's denominator is a power of two, so the lengths give its exponent exactly.
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent = max(exponent, spacing.min_exponent)
    binades = exponent - spacing.min_exponent + abs(value) / Fraction(2) ** exponent
    return binades * (1 << spacing.mantissa_bits) * (1 if value > 0 else -1)


def special(real: Scalar) -> str:
    """Return ``nan``, ``inf`` or ``-inf``, or nothing for a finite number."""
    # Decimal's signalling NaN refuses to be compared at all.
    if real.is_nan() if isinstance(real, Decimal) else real != real:  # noqa: PLR0124
        return "nan"
    return "inf" if real == math.inf else "-inf" if real == -math.inf else ""


def as_fraction(real: Scalar) -> Fraction:
    """Convert a finite real number of any precision, without loss."""
    if isinstance(real, Decimal) and abs(real.adjusted()) > _MAX_DECIMAL_EXPONENT:
        raise ComparisonError(
            f"a Decimal whose exponent is beyond {_MAX_DECIMAL_EXPONENT:,} cannot be measured; "
            "compare it with another Decimal and no tolerance"
        )
    return Fraction(*real.as_integer_ratio())
