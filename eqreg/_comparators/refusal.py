"""Stands where a comparator is missing, broken or disputed, so that nothing is guessed."""

from __future__ import annotations

from typing import Any, NoReturn

from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.text import class_name


def needs_plugin(name: str) -> str:
    """Say that one of eqreg's own plugins is not there to do the job."""
    return (
        f"it needs the plugin eqreg-{name}, which is not installed, disabled or broken. "
        f"Run `eqreg plugins` to see which, or install the folder plugins/eqreg-{name} "
        "of the eqreg repository"
    )


class Refusal(Comparator):
    """Raises `ComparisonError` for every value."""

    covers_subclasses = True

    def __init__(self, reason: str, cause: BaseException | None = None) -> None:
        self._reason = reason
        self._cause = cause

    def unpack(self, value: Any, options: Options, /) -> NoReturn:
        message = f"cannot compare a {class_name(type(value))}: {self._reason}"
        raise ComparisonError(message) from self._cause
