"""The parts of an outline, which compare as the values that they were drawn from."""

from __future__ import annotations

from collections.abc import Collection

from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.options import Options
from eqreg._model.text import preview


class Shell:
    """The name of a value's class, and its node or whatever replaces it as a leaf."""

    __eqreg_name__ = "eqreg.outlines.Shell"
    __slots__ = ("body", "label")

    label: str
    body: object

    def __repr__(self) -> str:
        return (
            preview(self.body) if isinstance(self.body, (int, float, str)) else f"{self.label}(...)"
        )


class Outline(Shell):
    """A shell whose ``__dict__`` holds the value's extra attributes, as any subclass's does."""

    __eqreg_name__ = "eqreg.outlines.Outline"


class Shells(Comparator):
    """Checks the names of the classes, in place of the classes."""

    def reads(self, registered: type, /) -> Collection[str]:
        return ()

    def equal(self, a: Shell, b: Shell, options: Options, /) -> bool | None:
        return False if options.check_types and a.label != b.label else None

    def unpack(self, value: Shell, options: Options, /) -> object:
        return value.body

    def unpack_pair(self, a: Shell, b: Shell, options: Options, /) -> tuple[object, object]:
        return (a, b) if self.equal(a, b, options) is False else (a.body, b.body)

    def explain(self, a: Shell, b: Shell, options: Options, /) -> Difference:
        details = {"left": repr(a), "right": repr(b)}
        return Difference(kind="type", message=f"type {a.label} != {b.label}", details=details)
