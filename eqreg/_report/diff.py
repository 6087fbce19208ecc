"""`Diff`, and the error that carries one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, overload

from eqreg._model.difference import Difference
from eqreg._model.text import plural, printable
from eqreg._report.as_json import render_json
from eqreg._report.as_text import Line, render_lines


class Diff(Sequence[Difference]):
    """The differences between two values, in the order of the walk. True if there are any.

    Attributes:
        truncated: There are more differences than these.
        unmatched: The `ignore` and `at` patterns that matched nothing.
    """

    __module__ = "eqreg"

    def __init__(
        self,
        differences: Iterable[Difference] = (),
        /,
        *,
        truncated: bool = False,
        unmatched: Iterable[str] = (),
    ) -> None:
        self._differences = tuple(differences)
        self.truncated = truncated
        self.unmatched = tuple(unmatched)

    @overload
    def __getitem__(self, index: int) -> Difference: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Difference]: ...
    def __getitem__(self, index: int | slice) -> Difference | Sequence[Difference]:
        return self._differences[index]

    def __len__(self) -> int:
        return len(self._differences)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Diff) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._differences)

    def __repr__(self) -> str:
        return f"<Diff: {'over ' * self.truncated}{plural(len(self), 'difference')}>"

    def __str__(self) -> str:
        return "\n".join(line.label + line.text for line in self._lines())

    def to_json(self) -> str:
        """Give every difference as strict JSON, with a format version."""
        return render_json(self, self.truncated, self.unmatched)

    def _lines(self) -> list[Line]:
        return render_lines(self, self.truncated, self.unmatched)


class MismatchError(AssertionError):
    """Two values that had to be equal are not. `diff` says where."""

    __module__ = "eqreg"

    def __init__(self, diff: Diff, context: str = "") -> None:
        super().__init__(f"{printable(context)}: {diff}" if context else str(diff))
        self.diff = diff
        self._context = context

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.diff, self._context), vars(self)
