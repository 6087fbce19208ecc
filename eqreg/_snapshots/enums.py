"""Stands in for the members of enums."""

from __future__ import annotations

import enum
from functools import lru_cache
from typing import Any

from eqreg._comparators.saved import stand_in_class
from eqreg._model.text import class_name
from eqreg._snapshots.entry import Entry
from eqreg._snapshots.literals import is_json


class _Member(enum.Enum):
    """Equals the live member, so that it finds and is found as a key."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, enum.Enum) or class_name(type(other)) != class_name(type(self)):
            return False
        if self._name_ in type(self).__members__ and not isinstance(self, enum.Flag):
            return other._name_ == self._name_
        return bool(other._value_ == self._value_)  # Such members may share one name, or have none.

    def __hash__(self) -> int:
        return hash(self._name_)


_BASES: dict[str, tuple[type, ...]] = {
    "IntFlag": (int, enum.Flag),
    "Flag": (_Member, enum.Flag),
    "IntEnum": (int, enum.Enum),
    "FloatEnum": (float, enum.Enum),
    "StrEnum": (str, enum.Enum),
    "Enum": (_Member,),
}


def describe_member(member: enum.Enum) -> Entry:
    """Note a member's name, and what else it is: that decides what it meets in any class."""
    kind = next(
        name
        for name, bases in _BASES.items()
        if all(isinstance(member, base) for base in bases if base is not _Member)
    )
    value = member._value_
    if isinstance(member, (int, float, str)):
        value = _BASES[kind][0].__getnewargs__(member)[0]  # type: ignore[attr-defined]
    if type(value) is not int and not is_json(value):  # A member is compared by its name.
        value = repr(value) if kind == "FloatEnum" else None
    entry: Entry = {"type": kind, "member": member._name_, "value": value}
    if type(member).__members__.get(member._name_) is not member:
        entry["flags"] = ["unlisted"]
    return entry


def read_member(entry: Entry) -> enum.Enum:
    """Make a member that stands for the one described."""
    listed = "unlisted" not in entry.get("flags", ())
    return _member(entry["label"], entry["type"], entry["member"], entry["value"], listed)


@lru_cache(maxsize=4096, typed=True)
def _member(label: str, kind: str, name: str, value: object, listed: bool) -> enum.Enum:
    """Give each member a class of its own, since two files may give one name different values."""
    cls = stand_in_class.__wrapped__(label, *_BASES[kind], has_extras=False)
    mixin: Any = _BASES[kind][0]
    member: enum.Enum = object.__new__(cls) if mixin is _Member else mixin.__new__(cls, value)
    member._name_, member._value_ = name, float(member) if isinstance(member, float) else value
    if listed:
        type(member)._member_map_[name] = member
    return member
