"""The error that means "cannot tell"."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from eqreg._model.path import Path, public
from eqreg._model.text import printable, shorten


class ComparisonError(Exception):
    """eqreg cannot tell whether two values are equal.

    A comparator raises it with a reason and a remedy; the engine fills in `path`.
    """

    __eqreg_name__ = "eqreg.ComparisonError"

    def __init__(self, message: str, path: Iterable[Hashable] = ()) -> None:
        super().__init__(message)
        self.path = Path(path)

    def __str__(self) -> str:
        place = f"at {shorten(str(self.path), 200)}: " if self.path else ""
        return place + printable(self.args[0])

    def __reduce__(self) -> tuple[object, ...]:
        return public(type(self)), (self.args[0], self.path)


def describe(error: BaseException) -> str:
    """Give an exception's class and message on one line."""
    return shorten(printable(f"{type(error).__name__}: {error}"), 400)


def cause_of(error: Exception) -> BaseException | None:
    """Give what lies behind the error that `located` makes of this one."""
    return error.__cause__ if isinstance(error, ComparisonError) else error


def located(error: Exception, path: Path) -> ComparisonError:
    """Turn whatever was raised while reading a value into a `ComparisonError` at `path`."""
    if isinstance(error, ComparisonError):
        placed = ComparisonError(error.args[0], path + error.path)
    elif isinstance(error, MemoryError):
        placed = ComparisonError("there is not enough memory to go on", path)
    elif isinstance(error, OSError) and error.errno:  # The system failed, and no comparator.
        placed = ComparisonError(f"reading the value raised {describe(error)}", path)
    else:
        placed = ComparisonError(
            f"reading the value raised {describe(error)}. "
            "Register a comparator that can read it, or skip it with ignore=",
            path,
        )
    placed.__cause__ = cause_of(error)
    return placed
