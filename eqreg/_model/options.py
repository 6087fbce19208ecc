"""The options of a comparison, as a comparator sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from eqreg._model.comparator import Comparator
    from eqreg._model.difference import Difference


class Services(Protocol):
    """What the core's comparators need from the engine above them."""

    def first_difference(
        self, a: object, b: object, /, *, equal_nan: bool = True
    ) -> Difference | None:
        """Compare two values exactly, as keys and metadata are."""

    def comparator_of(self, value: object, /) -> Comparator:
        """Look a value up in the registry in force."""


@dataclass(frozen=True, slots=True)
class Options:
    """The options in force at one place in a nest. The engine creates them.

    Use `dataclasses.replace` to pass changed options to another comparator.
    """

    __module__ = "eqreg"

    _engine: Services = field(repr=False, compare=False)
    rtol: float | None = 0
    atol: float | None = 0
    equal_nan: bool = True
    check_types: bool = True
    check_dtype: bool = True
    check_device: bool = False
    check_key_order: bool = False
    where: Any = None
