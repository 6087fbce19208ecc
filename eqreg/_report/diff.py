"""`Diff`, its JSON, and the error that carries one. Readers of the JSON rely on every key."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import overload

from eqreg._model.difference import Difference, as_data
from eqreg._model.path import Path, public
from eqreg._model.text import plural, printable, safe_repr, shorten
from eqreg._report.as_text import SCREEN, Line, join_lines, render_lines, render_notes


class Diff(Sequence[Difference]):
    """The differences between two values, in the order of the walk. True if there are any.

    Attributes:
        truncated: There are more differences than these.
        unmatched: The `ignore` and `at` patterns that matched nothing.
        skipped: The files that were left out, and the paths that a snapshot did not record.
    """

    __eqreg_name__ = "eqreg.Diff"

    skipped: tuple[str, ...] = ()  # A diff that release 0.1.0 pickled has none of its own.

    def __init__(
        self,
        differences: Iterable[Difference] = (),
        /,
        *,
        truncated: bool = False,
        unmatched: Iterable[str] = (),
        skipped: Iterable[str] = (),
    ) -> None:
        self._differences = tuple(differences)
        self.truncated = truncated
        self.unmatched = tuple(unmatched)
        self.skipped = tuple(skipped)

    @overload
    def __getitem__(self, index: int) -> Difference: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Difference]: ...
    def __getitem__(self, index: int | slice) -> Difference | Sequence[Difference]:
        return self._differences[index]

    def __len__(self) -> int:
        return len(self._differences)

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if isinstance(other, Diff) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._differences)

    def __reduce__(self) -> tuple[object, ...]:
        return public(type(self)), (), vars(self)

    def __repr__(self) -> str:
        count = f"{'over ' * self.truncated}{plural(len(self), 'difference')}"
        first = "".join(f"; {each}".partition("\n")[0] for each in self[:1])
        return f"<Diff: {count}{shorten(printable(first), 120)}>"

    def __str__(self) -> str:
        return join_lines(self._lines())

    def to_json(self) -> str:
        """Give every difference as strict JSON, with a format version."""
        return render_json(self, self.truncated, self.unmatched, self.skipped)

    def _content(self) -> tuple[object, ...]:
        return self._differences, self.truncated, self.unmatched, self.skipped

    def _lines(self) -> list[Line]:
        notes = self._notes()
        return render_lines(self, self.truncated, SCREEN - len(notes)) + notes

    def _notes(self) -> list[Line]:
        return render_notes(self.unmatched if self else (), self.skipped)


class MismatchError(AssertionError):
    """Two values that had to be equal are not. `diff` says where."""

    __eqreg_name__ = "eqreg.MismatchError"

    def __init__(self, diff: Diff, context: str = "") -> None:
        super().__init__(f"{printable(context)}: {diff}" if context else str(diff))
        self.diff = diff
        self._context = context

    def __reduce__(self) -> tuple[object, ...]:
        return public(type(self)), (self.diff, self._context), vars(self)


_FORMAT_VERSION = 1


def render_json(
    differences: Sequence[Difference],
    truncated: bool,
    unmatched: Sequence[str],
    skipped: Sequence[str],
) -> str:
    """Write a report that any JSON parser reads: ASCII, with no NaN or Infinity."""
    report = {
        "version": _FORMAT_VERSION,
        "equal": not differences,
        "truncated": truncated,
        "unmatched": list(unmatched),
        "skipped": list(skipped),
        "differences": [
            {
                "path": str(Path(difference.path)),
                "keys": [key_as_data(key) for key in difference.path],
                "kind": difference.kind,
                "message": difference.message,
                "details": as_data(difference.details),
            }
            for difference in differences
        ],
    }
    return json.dumps(report, allow_nan=False)


def key_as_data(key: object) -> object:
    """Write one key of a path as JSON can hold it."""
    return as_data(key) if type(key) in (str, int) else {"repr": safe_repr(key)}
