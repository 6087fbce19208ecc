"""Python's numbers."""

from __future__ import annotations

from decimal import Decimal

from eqreg._arrays.tolerance import Tolerance, special
from eqreg._comparators.builtin import Builtin
from eqreg._model.difference import Difference, unequal
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options
from eqreg._report.arrays import describe_gap

_DTYPES = {bool: "bool", int: "int", float: "float64", complex: "complex128"}


def dtype_of_number(value: object) -> str:
    """Name the dtype whose tolerances a Python number follows."""
    return _DTYPES.get(type(value)) or next(
        (name for cls, name in _DTYPES.items() if isinstance(value, cls)), "rational"
    )


def explain_numbers(a: Scalar, b: Scalar, tolerance: Tolerance) -> Difference:
    """Show two numbers and the gap between them."""
    try:
        measured = {} if isinstance(a, bool) or isinstance(b, bool) else tolerance.measure(a, b)
    except Exception:  # The verdict stands even where the gap is too large to state.
        measured = {}
    shown = unequal(a, b, note=describe_gap(measured))
    if any(special(part) for number in (a, b) for part in (number.real, number.imag)):
        measured = {"nonfinite": 1}
    return Difference(message=shown.message, details={**shown.details, **measured})


class Numbers(Builtin):
    """bool, int, float, complex, Decimal and Fraction."""

    def equal(self, a: Scalar, b: Scalar, options: Options, /) -> bool:
        tolerance = self._tolerance(a, b, options)
        if tolerance.exact and type(a) is type(b):
            left = self.canonical(a)
            return left == self.canonical(b) and (options.equal_nan or b"nan" not in left)
        return tolerance.matches(a, b)

    def explain(self, a: Scalar, b: Scalar, options: Options, /) -> Difference:
        return explain_numbers(a, b, self._tolerance(a, b, options))

    def canonical(self, value: Scalar, /) -> bytes:
        parts = (value.real, value.imag) if isinstance(value, complex) else (value,)
        return ",".join(special(part) or _spell(part) for part in parts).encode()

    @staticmethod
    def _tolerance(a: object, b: object, options: Options) -> Tolerance:
        return Tolerance.between(dtype_of_number(a), dtype_of_number(b), options)


def _spell(real: Scalar) -> str:
    if not isinstance(real, Decimal):
        return "{:x}/{:x}".format(*real.as_integer_ratio())
    # As a ratio, 1e999999999 would fill the memory.
    digits = "".join(map(str, real.as_tuple().digits)).rstrip("0")
    return f"{'-' * real.is_signed()}{digits}e{real.adjusted()}" if digits else "0"


NUMBERS = Numbers()
