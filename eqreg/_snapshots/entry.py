"""One entry of a snapshot's table of values, as JSON holds it."""

from __future__ import annotations

from typing import TypedDict

SUFFIX = ".eqreg"
FORMAT = "eqreg snapshot"
VERSION = 1


class Pointer(TypedDict):
    """Points to an earlier entry."""

    entry: int


Value = Pointer | bool | int | float | str | None
Pairs = list[tuple[Value, Value]]


class Entry(TypedDict, total=False):
    """docs/snapshots.md says what each key means."""

    label: str
    type: str
    factory: str
    unsaved: str

    text: str
    spelling: str
    member: str | None
    value: int | float | str | None
    stand_in: Value

    array: str
    positions: str
    shape: tuple[int, ...]

    items: list[Value]
    pairs: Pairs
    members: list[Value]
    meta: Pairs
    flags: list[str]
    fields: int

    extras: Pairs
    private_extras: Pairs
    private_pairs: Pairs
    private_meta: Pairs
