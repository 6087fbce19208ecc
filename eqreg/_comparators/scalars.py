"""Leaves that are always exact: text, bytes, times, paths, enums and None."""

from __future__ import annotations

import datetime as dt
import enum
import pathlib
from collections.abc import Callable, Collection
from typing import Any

from eqreg._comparators.builtin import Builtin
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.difference import Difference
from eqreg._model.options import Options
from eqreg._model.text import class_name, excerpt, parting

_EPOCH = dt.datetime(1970, 1, 1)  # noqa: DTZ001
_SHORT = 40
_NOT_A_TIME = "NaT"


class Spelled(Builtin):
    """Values that are equal when `spell` writes them the same way."""

    def __init__(self, spell: Callable[[Any], str]) -> None:
        self._spell = spell

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        return self._spell(a) == self._spell(b)

    def canonical(self, value: Any, /) -> bytes:
        return self._spell(value).encode(errors="surrogatepass")


class Text(Spelled):
    """Strings, whatever a subclass's ``__eq__`` says."""

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        return _explain_parting(a, b)


class Bytes(Builtin):
    """bytes and bytearray."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        return bytes(a) == bytes(b)

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        return _explain_parting(bytes(a), bytes(b))

    def canonical(self, value: Any, /) -> bytes:
        return bytes(value)


class Times(Spelled):
    """Dates, times and spans. pandas' NaT is a datetime that follows `equal_nan`."""

    def reads(self, registered: type, /) -> Collection[str]:
        # pandas' Timedelta notes these once it has computed them, as for its text.
        return ("_seconds", "_microseconds") if registered is dt.timedelta else ()

    def equal(self, a: object, b: object, options: Options, /) -> bool:
        spelling = self._spell(a)
        return spelling == self._spell(b) and (options.equal_nan or spelling != _NOT_A_TIME)


class Enums(Builtin):
    """Members match only themselves. Their values are labels, so no tolerance applies."""

    covers_subclasses = True

    def equal(self, a: enum.Enum, b: enum.Enum, options: Options, /) -> bool:
        by_label = any(hasattr(type(member), "_meets_by_label") for member in (a, b))
        if type(a) is not type(b) and not (by_label and class_name(type(a)) == class_name(type(b))):
            return False
        x, y = self.canonical(a), self.canonical(b)
        if isinstance(x, Node) and isinstance(y, Node):
            return not context.current().first_difference(x.children, y.children)
        return x == y

    def canonical(self, member: enum.Enum, /) -> bytes | Node:
        if isinstance(member, enum.Flag):
            return repr(member._value_).encode()
        if type(member).__members__.get(member._name_) is member:
            return member._name_.encode(errors="surrogatepass")
        # Members that _missing_ makes on demand may all have one name.
        number = int.__int__(member) if isinstance(member, int) else None
        text = str.__str__(member) if isinstance(member, str) else None
        return Node([vars(member), number, text])


def _explain_parting(a: Any, b: Any) -> Difference:
    """Show two strings, and if they are long, the place where they part."""
    index = parting(a, b)
    left, right = excerpt(a, index), excerpt(b, index)
    message = f"{left} != {right}"
    if max(len(a), len(b)) > _SHORT:
        message = f"part at index {index:,} (lengths {len(a):,} and {len(b):,})\n{left}\n{right}"
    return Difference(message=message, details={"left": left, "right": right, "index": index})


def _spell_time(value: dt.date | dt.time | dt.timedelta) -> str:
    """Spell an aware time by its instant: ``==`` confuses the two halves of a repeated hour."""
    if spelling := getattr(value, "_saved_spelling", None):  # It stands for one of pandas.
        return str(spelling)
    if value != value:  # noqa: PLR0124
        return _NOT_A_TIME
    if isinstance(value, dt.timedelta):
        return f"span {value}"
    if isinstance(value, dt.datetime):
        kind, since = "datetime", value.replace(tzinfo=None) - _EPOCH
    elif isinstance(value, dt.time):
        kind, since = "time", dt.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    else:
        return f"date {value.isoformat()}"
    offset = value.utcoffset()
    return f"naive {kind} {since}" if offset is None else f"aware {kind} {since - offset}"


def _spell_path(path: pathlib.PurePath) -> str:
    return f"{'windows' if isinstance(path, pathlib.PureWindowsPath) else 'posix'} {path}"


TEXT = Text(str.__str__)
BYTES = Bytes()
ENUMS = Enums()
TIMES = Times(_spell_time)
PATHS = Spelled(_spell_path)
UUIDS = Spelled(str)
SINGLETONS = Spelled(repr)
