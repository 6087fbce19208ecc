"""An expected value that brings its own ``==``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from eqreg._api import check_options, diff, equal
from eqreg._engine.keywords import OptionKeywords
from eqreg._model.text import preview
from eqreg._report.diff import Diff

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Like:
    """What `like` returns."""

    # These make arrays and frames on the left of == defer to it, and not compare cell by cell.
    __array_ufunc__ = None
    __array_priority__ = __pandas_priority__ = 1_000_000

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, expected: object, options: OptionKeywords) -> None:
        self._expected, self._options = expected, options

    def __eq__(self, actual: object) -> bool:
        return equal(actual, self._expected, **self._options)

    def __repr__(self) -> str:
        options = (f", {name}={preview(value)}" for name, value in self._options.items())
        return f"like({preview(self._expected)}{''.join(options)})"

    def _diff(self, actual: object) -> Diff:
        return diff(actual, self._expected, **self._options)


def like(expected: object, /, **options: Unpack[OptionKeywords]) -> Like:
    """Make an object whose ``==`` is `equal` with these options. pytest shows the full report.

    >>> {"loss": 0.5001} == like({"loss": 0.5}, atol=1e-3)
    True
    """
    check_options(**options)
    return Like(expected, options)
