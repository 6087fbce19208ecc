"""The text in which a snapshot spells the leaves that JSON lacks."""

from __future__ import annotations

import datetime as dt
import pathlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Hashable
from decimal import Decimal
from fractions import Fraction
from types import EllipsisType
from typing import Generic, TypeVar, cast
from uuid import UUID

from eqreg._comparators.scalars import Member, SpelledTime, Times
from eqreg._model.difference import ABSENT
from eqreg._model.text import safe_repr
from eqreg._snapshots.forms import Form, is_json
from eqreg._views.view import View

_T = TypeVar("_T")


class Literal(Generic[_T]):
    """How to spell the instances of a class, and how to make one of a given subclass again."""

    def __init__(
        self, cls: type[_T], spell: Callable[[_T], str], parse: Callable[[type[_T], str], _T]
    ) -> None:
        self.cls = cls
        self.spell = cast("Callable[[object], str]", spell)
        self.parse = cast("Callable[[type, str], object]", parse)


def _spell_integers(*numbers: int) -> str:
    # Python refuses to write a very long integer in decimal.
    return " ".join(f"{n:d}" if abs(n) < 10**100 else f"{n:#x}" for n in numbers)


def _integers(text: str) -> list[int]:
    return [int(word, 0) for word in text.split()]


def _spell_bytes(value: bytes | bytearray) -> str:
    return b64encode(value).decode()


def _spell_span(span: dt.timedelta) -> str:
    return _spell_integers(span.days, span.seconds, span.microseconds)


def _parse_fraction(cls: type[Fraction], text: str) -> Fraction:
    numerator, denominator = _integers(text)
    return cls(numerator, denominator)


# The spellings go through the base class, since a subclass may write itself as it likes.
LITERALS = {
    literal.cls.__name__: cast("Literal[object]", literal)
    for literal in (
        Literal(int, lambda n: _spell_integers(int.__int__(n)), lambda cls, text: cls(text, 0)),
        Literal(float, float.__repr__, lambda cls, text: cls(text)),
        Literal(complex, complex.__repr__, lambda cls, text: cls(text)),
        Literal(Decimal, Decimal.__str__, lambda cls, text: cls(text)),
        Literal(Fraction, lambda q: _spell_integers(*q.as_integer_ratio()), _parse_fraction),
        Literal(
            str,
            lambda text: str.encode(text, "unicode_escape").decode(),
            lambda cls, text: cls(text.encode(), "unicode_escape"),
        ),
        Literal(bytes, _spell_bytes, lambda cls, text: cls(b64decode(text))),
        Literal(bytearray, _spell_bytes, lambda cls, text: cls(b64decode(text))),
        Literal(dt.datetime, dt.datetime.isoformat, lambda cls, text: cls.fromisoformat(text)),
        Literal(dt.date, dt.date.isoformat, lambda cls, text: cls.fromisoformat(text)),
        Literal(dt.time, dt.time.isoformat, lambda cls, text: cls.fromisoformat(text)),
        Literal(dt.timedelta, _spell_span, lambda cls, text: cls(*_integers(text))),
        Literal(pathlib.PureWindowsPath, str, lambda cls, text: cls(text)),
        Literal(pathlib.PurePosixPath, str, lambda cls, text: cls(text)),
        Literal(UUID, str, lambda cls, text: cls(text)),
        Literal(EllipsisType, repr, lambda cls, text: ...),
        Literal(
            range,
            lambda run: _spell_integers(run.start, run.stop, run.step),
            lambda cls, text: cls(*_integers(text)),
        ),
    )
}
"""By the name that a snapshot gives as ``type``. A subclass comes before its base."""


_MEMBER_KINDS: dict[type, str] = {int: "IntEnum", float: "FloatEnum", str: "StrEnum"}


def describe_leaf(view: View) -> tuple[Form, str] | None:
    """Give the form and the text of a leaf, or None if it is of no standard class."""
    value, leaf = view.value, view.subject
    is_stored = value is not leaf
    if isinstance(leaf, SpelledTime):
        leaf = leaf.nearest
    name = next((name for name, each in LITERALS.items() if isinstance(leaf, each.cls)), None)
    if name is None:
        return None
    literal = LITERALS[name]
    form: Form = {"kind": "text", "type": name}
    text = literal.spell(leaf)
    if type(value) is literal.cls:
        return form, text
    if isinstance(view.comparator, Times):
        # pandas' times have nanoseconds, which the standard classes cannot hold.
        form["spelling"] = view.comparator.canonical(view.subject).decode()
        form["shown"] = safe_repr(value)
    if _is_own_key(value, leaf if is_stored else literal.parse(literal.cls, text)):
        form["flags"] = ["own_key"]
    return form, text


def read_leaf(form: Form, text: str) -> tuple[object, object]:
    """Give the standard value to compare in a leaf's place, and the key that it equals, if any."""
    literal = LITERALS[form["type"]]
    leaf = plain = literal.parse(literal.cls, text)
    if "spelling" in form:
        leaf = SpelledTime(form["spelling"], plain, form.get("shown") or repr(plain))
    is_apart = "own_key" in form.get("flags", ()) or literal.cls is bytearray
    return leaf, ABSENT if is_apart else plain


def describe_member(member: Member, shown: str) -> Form:
    """Note a member's name, and what else it is: that decides what it meets in any class."""
    value = member.value
    kind = _MEMBER_KINDS[type(value)] if member.is_scalar else "Enum"
    if type(value) is not int and not is_json(value):
        value = repr(value) if kind == "FloatEnum" else None
    form: Form = {"kind": "member", "member": member.name, "value": value}
    form["type"] = kind.replace("Enum", "Flag") if member.is_flag else kind
    if member.value is not None:  # The repr of another value may hold an address.
        form["shown"] = shown
    if not member.is_listed:
        form["flags"] = ["unlisted"]
    return form


def read_member(form: Form, content: object = ABSENT) -> tuple[Member, object]:
    """Give the member of an enum, and the key that it equals."""
    kind = form["type"]
    value = float(form["value"] or 0) if kind == "FloatEnum" else form["value"]
    is_flag, is_scalar = kind.endswith("Flag"), kind not in ("Enum", "Flag")
    is_listed, shown = "unlisted" not in form.get("flags", ()), form.get("shown")
    name, content = form["member"], content if value is None else value
    member = Member(form["label"], name, value, is_flag, is_scalar, is_listed, shown, content)
    return member, value if is_scalar else member


def _is_own_key(value: object, plain: object) -> bool:
    """Tell whether a dict keeps an instance of a subclass apart from its plain value."""
    try:
        return isinstance(value, Hashable) and plain not in {value}
    except Exception:  # Its __eq__ may expect its own class.
        return True
