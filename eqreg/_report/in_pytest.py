"""Shows the report when ``assert not eqreg.diff(a, b)`` fails in pytest."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from eqreg._report.diff import Diff, MismatchError

if TYPE_CHECKING:
    from pytest import ExceptionInfo  # noqa: PT013

# pytest rewrites an assert so that each of its parts is kept in a variable named like this.
_PART_OF_ASSERT = "@py_assert"


def add_reports(failure: ExceptionInfo[BaseException]) -> None:
    """Append to a failed assert's message the report of each `Diff` that it tested.

    A long `repr` would not do, since pytest cuts it to one line of 240 characters. Nor would
    its hook for comparisons, which ``not`` never calls.
    """
    error = failure.value
    if not isinstance(error, AssertionError) or isinstance(error, MismatchError):
        return
    entry = failure.traceback[-1]
    words = re.findall(r"\w+", str(entry.statement))
    if "assert" not in words:
        return
    tested = [
        value
        for name, value in (entry.frame.f_globals | dict(entry.locals)).items()
        if type(value) is Diff and value and (name in words or name.startswith(_PART_OF_ASSERT))
    ]
    if reports := [text for text in dict.fromkeys(map(str, tested)) if text not in str(error)]:
        error.args = ("\n\n".join([str(error), *reports]),)
