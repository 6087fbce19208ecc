"""One finding of a comparison."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from eqreg._model.path import Path, public
from eqreg._model.text import preview, printable

_DETAIL_DEPTH = 8


class _Absent(enum.Enum):
    ABSENT = "absent"  # A member stays itself through a pickle, unlike a bare object.


ABSENT = _Absent.ABSENT
"""Takes the place of a key or a value that one side lacks."""


@dataclass(frozen=True)
class Difference:
    """Where two values differ, and how.

    `kind` and the keys of `details` are stable; the wording of `message` is not.
    A comparator leaves `path` empty, and the engine fills it in.
    """

    __eqreg_name__ = "eqreg.Difference"

    path: Path = field(default_factory=Path)
    kind: str = "value"
    message: str = ""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return "\n".join(map(printable, f"{self.path}: {self.message}".split("\n")))

    def __reduce__(self) -> tuple[object, ...]:
        return public(type(self)), (self.path, self.kind, self.message, self.details)


def unequal(a: object, b: object, kind: str = "value", note: str = "") -> Difference:
    """Show both values, with an optional note after them."""
    left, right = preview(a), preview(b)
    message = f"{left} != {right}    {note}".rstrip()
    return Difference(kind=kind, message=message, details={"left": left, "right": right})


def as_data(value: object, depth: int = _DETAIL_DEPTH) -> Any:
    """Copy details into what strict JSON can hold, so that they keep no input alive."""
    if value is None or type(value) in (bool, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, int) and value.bit_length() <= 1024:
        return int(value)
    if depth and isinstance(value, Mapping):
        return {str(key): as_data(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [as_data(item, depth - 1) for item in value]
    return preview(value)
