"""One entry of a snapshot's table of values, as JSON holds it."""

from __future__ import annotations

from typing import TypedDict

SUFFIX = ".eqreg"
FORMAT = "eqreg snapshot"
VERSION = 2
NODE_FLAGS = ("attrs", "ordered", "rows", "shared", "meets_arrays", "is_vacant", "labels")
"""The fields of a `Node` that are written as flags."""


class Pointer(TypedDict):
    """Points to an earlier entry."""

    entry: int


Value = Pointer | bool | int | float | str | None
Pairs = list[tuple[Value, Value]]


class Entry(TypedDict, total=False):
    """docs/formats.md says what each key means."""

    label: str
    type: str
    factory: str
    unsaved: str

    text: str
    spelling: str
    shown: str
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
    kin: str
    batch: str
    body: str
    wraps: Value
    exact: list[Value]
    repeated: list[Value]
    unbatched: list[Value]
    defaults: Pairs
    missing: Value
    column: list[str]
    axes: Value

    extras: Pairs
    exact_extras: list[str]
    private_extras: Pairs
    private_pairs: Pairs
    private_meta: Pairs


_ANNOTATED = ("pandas.Series", "xarray.", "h5py.Dataset")


def upgrade(entry: Entry) -> Entry:
    """Give an entry of version 1 the fields that it implied by the keys of its metadata."""
    meta = {key: value for key, value in entry.get("meta", ()) if isinstance(key, str)}
    flags = entry["flags"] = list(entry.get("flags", ()))
    if "dims" in meta:
        entry["axes"] = meta["dims"]
    if "array" in entry and "mask" in meta:
        entry["missing"] = meta["mask"]
    if "one_payload" in flags:
        flags.append("shared")
    if "pairs" not in entry:
        return entry
    if "shape" in meta and "iterable" in flags:
        flags.append("array")
    if "batch_size" in meta or type(meta.get("rows")) is int:
        entry["batch"] = "batch_size" if "batch_size" in meta else "rows"
    if "key_order" in meta and "attrs" not in flags:
        entry["meta"] = [pair for pair in entry["meta"] if pair[0] != "key_order"]
        flags.append("ordered")
    keys = [key for key, _ in entry["pairs"]]
    if (
        entry["label"].startswith(_ANNOTATED)
        and "attrs" in flags
        and "values" in keys[: len(keys) - 1]
    ):
        entry["body"] = "values"
    return entry
