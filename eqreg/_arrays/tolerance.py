"""The tolerance rule, in exact arithmetic. Every number and array element answers to it."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options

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
    """How far apart two numbers may be."""

    rtol: float
    atol: float
    equal_nan: bool

    @classmethod
    def between(cls, left: str, right: str, options: Options) -> Tolerance:
        """Resolve the options for two dtypes, given by name. The looser dtype sets the default."""
        rtol, atol = map(max, _BY_DTYPE.get(left, (0, 0)), _BY_DTYPE.get(right, (0, 0)))
        rtol = rtol if options.rtol is None else options.rtol
        atol = atol if options.atol is None else options.atol
        if "bool" in (left, right):
            rtol = atol = 0
        elif left.startswith(("int", "uint")) or right.startswith(("int", "uint")):
            rtol = 0
        return cls(rtol, atol, options.equal_nan)

    @property
    def exact(self) -> bool:
        """Whether only identical numbers match."""
        return not (self.rtol or self.atol)

    def matches(self, a: Any, b: Any) -> bool:
        """Decide ``|a - b| <= atol + rtol * max(|a|, |b|)`` with no rounding."""
        if type(a) in (int, float) and type(b) in (int, float):
            if a == b:
                return True
            if type(a) is type(b) is int:
                return bool(abs(a - b) <= self.atol)
            if type(a) is type(b) and self._clearly_close(a, b):
                return True
        gap = size_a = size_b = Fraction(0)  # Squared, so that complex numbers need no root.
        for x, y in ((a.real, b.real), (a.imag, b.imag)):
            if special(x) or special(y):
                if special(x) != special(y) or (special(x) == "nan" and not self.equal_nan):
                    return False
                continue
            p, q = as_fraction(x), as_fraction(y)
            gap, size_a, size_b = gap + (p - q) ** 2, size_a + p**2, size_b + q**2
        absolute = Fraction(self.atol) ** 2
        relative = Fraction(self.rtol) ** 2 * max(size_a, size_b)
        excess = gap - absolute - relative
        return excess <= 0 or excess**2 <= 4 * absolute * relative

    def _clearly_close(self, a: float, b: float) -> bool:
        """Spare the fractions for floats that no rounding could put outside."""
        return abs(a - b) < (self.atol + self.rtol * abs(a)) * _JUST_UNDER

    def measure(self, a: Any, b: Any) -> dict[str, float]:
        """Give the gap and what was allowed, for a report; nothing if either is not finite."""
        parts = (a.real, a.imag, b.real, b.imag)
        if any(map(special, parts)):
            return {}
        if isinstance(a, int) and isinstance(b, int):
            return {"gap": abs(a - b), "allowed": self.atol}
        x, xi, y, yi = map(as_fraction, parts)
        try:
            size = max(math.hypot(x, xi), math.hypot(y, yi))
            return {"gap": math.hypot(x - y, xi - yi), "allowed": self.atol + self.rtol * size}
        except OverflowError:
            return {}


def special(real: Any) -> str:
    """Return ``nan``, ``inf`` or ``-inf``, or nothing for a finite number."""
    # Decimal's signalling NaN refuses to be compared at all.
    if real.is_nan() if isinstance(real, Decimal) else real != real:  # noqa: PLR0124
        return "nan"
    return "inf" if real == math.inf else "-inf" if real == -math.inf else ""


def as_fraction(real: Any) -> Fraction:
    """Convert a finite real number of any precision, without loss."""
    if isinstance(real, Decimal) and abs(real.adjusted()) > _MAX_DECIMAL_EXPONENT:
        raise ComparisonError(
            f"a Decimal whose exponent is beyond {_MAX_DECIMAL_EXPONENT:,} cannot be measured; "
            "compare it with another Decimal and no tolerance"
        )
    return Fraction(*real.as_integer_ratio())


def describe_gap(measured: dict[str, Any]) -> str:
    """Put the result of `Tolerance.measure` into words."""
    if "gap" not in measured:
        return ""
    gap, allowed = (_brief(measured[key]) for key in ("gap", "allowed"))
    if gap == allowed:
        gap, allowed = measured["gap"], measured["allowed"]
    return f"gap {gap}, allowed {allowed}" if measured["allowed"] else f"gap {gap}"


def _brief(number: float) -> str:
    if isinstance(number, int):
        return str(number) if number < 10**20 else f"{Decimal(number):.4g}"
    return f"{number:.4g}"
