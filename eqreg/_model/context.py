"""What a comparator may ask of the comparison that called it.

Comparators take only their values and plain `Options`, yet the metadata of an array can be any
nest, and a mask any array type. So the engine makes itself known here while it runs.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.options import DEFAULTS, Options


class Context(Protocol):
    """The comparators in force, and the means to use them."""

    def first_difference(
        self, a: object, b: object, options: Options = DEFAULTS, /
    ) -> Difference | None:
        """Make a trial comparison, by default an exact one, that leaves no trace in the report."""

    def reading(self, value: object, /) -> tuple[Comparator, object]:
        """Give the comparator of a value, and what it unpacks the value to."""


RUNNING: ContextVar[Context] = ContextVar("eqreg.context")
_default: list[Callable[[], Context]] = []


def current() -> Context:
    """Give the running comparison's context, or outside any that of the default registry."""
    return RUNNING.get(None) or _default[-1]()


def set_default(make: Callable[[], Context]) -> None:
    """Say how to get a context for a comparator that is called by hand."""
    _default.append(make)
