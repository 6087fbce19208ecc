"""Lets unlike values meet: numbers with numbers, arrays with arrays, scalars and sequences."""

from __future__ import annotations

import enum
from decimal import Decimal
from numbers import Complex
from typing import Any

from eqreg._arrays.comparator import ArrayComparator
from eqreg._arrays.tolerance import Tolerance
from eqreg._comparators.builtin import Builtin
from eqreg._comparators.numbers import dtype_of_number, explain_numbers
from eqreg._model.comparator import Comparator, Kind, Node
from eqreg._model.difference import Difference
from eqreg._model.options import Options
from eqreg._registry.rules import Rules


class _TwoDtypes(Comparator):
    def __init__(self, left: str, right: str) -> None:
        self._dtypes = left, right

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        return Tolerance.between(*self._dtypes, options).matches(a, b)

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        return explain_numbers(a, b, Tolerance.between(*self._dtypes, options))


def common_ground(
    left: Comparator, a: Any, right: Comparator, b: Any, rules: Rules
) -> tuple[Comparator, Any, Any] | None:
    """Find a comparator for both leaves, and the values to give it; None if they do not meet."""
    scalars = scalar_of(left, a), scalar_of(right, b)
    if scalars[0] is None or scalars[1] is None:
        return None
    (x, x_dtype), (y, y_dtype) = scalars[0], scalars[1]
    if isinstance(x, (Complex, Decimal)) and isinstance(y, (Complex, Decimal)):
        return _TwoDtypes(x_dtype, y_dtype), x, y
    comparator = rules[type(x)].comparator
    if isinstance(comparator, Builtin) and comparator is rules[type(y)].comparator:
        return comparator, x, y
    return None


def as_node(
    comparator: Comparator, value: Any, opened: Any, other: Any, options: Options
) -> Node | None:
    """Give a value as a node that can meet the node `other`; None if it is no container."""
    if not isinstance(opened, Node):
        if not isinstance(comparator, ArrayComparator) or (
            other.meta is None and other.kind is Kind.KEYED
        ):
            return None
        from eqreg._arrays.rows import array_rows

        return array_rows(comparator, value, options)
    if (
        opened.attrs
        and isinstance(value, tuple)
        and not (isinstance(other, Node) and other.kind is Kind.KEYED)
    ):
        return Node(value)  # A namedtuple is a sequence as well as a record.
    return opened


def scalar_of(comparator: Comparator, value: Any) -> tuple[Any, str] | None:
    """Give the Python value inside a 0-d array or an enum member, and the dtype it follows."""
    if isinstance(comparator, ArrayComparator):
        from eqreg._arrays.rows import array_item

        return array_item(comparator, value)
    if isinstance(value, enum.Enum):
        return (value.value, "bool") if isinstance(value, (int, float, str)) else None  # Exact.
    return (value, dtype_of_number(value)) if isinstance(comparator, Builtin) else None
