"""An expected value that brings its own ``==``."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from eqreg._api import check_options, equal
from eqreg._engine.call import DEFAULT_LIMIT, Call
from eqreg._engine.keywords import OptionKeywords
from eqreg._model.difference import ABSENT, unequal
from eqreg._model.text import class_name, preview
from eqreg._report.diff import Diff
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._walk.findings import Findings
from eqreg._walk.state import Transform, WalkState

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
        return equal(actual, self._expected, **self._options) or not self._diff(actual, 1)

    def __repr__(self) -> str:
        options = (f", {name}={preview(value)}" for name, value in self._options.items())
        return f"like({preview(self._expected)}{''.join(options)})"

    def _diff(self, actual: object, limit: int = DEFAULT_LIMIT) -> Diff:
        with Call(self._options) as call:
            scope = call.root and call.root.noting(has_wildcards=True)
            found = call.run(actual, self._expected, scope, Findings(limit), _Wildcards())
            return call.report(found.differences, truncated=found.truncated)


class _Wildcards(Transform):
    """Lets a `Like`, ``mock.ANY`` or ``pytest.approx`` in the expected value judge its place."""

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        is_wildcard = class_name(type(b)).startswith(("unittest.mock._ANY", "_pytest."))
        if a is ABSENT or not (scope.is_selected and (is_wildcard or isinstance(b, Like))):
            return a, b, scope
        if isinstance(b, Like):
            for found in b._diff(a):
                walk.findings.add(replace, found)
        elif b != a:
            walk.findings.add(unequal, a, b)
        return None, None, UNPATTERNED


def like(expected: object, /, **options: Unpack[OptionKeywords]) -> Like:
    """Make an object whose ``==`` is `equal` with these options. pytest shows the full report.

    >>> {"loss": 0.5001} == like({"loss": 0.5}, atol=1e-3)
    True
    """
    check_options(**options)
    return Like(expected, options)
