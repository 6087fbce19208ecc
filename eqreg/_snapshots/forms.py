"""What a snapshot notes about a value beside its children: its *form*, in both versions.

docs/formats.md says what each key means.
"""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypedDict, cast

from eqreg._comparators.containers import Items
from eqreg._comparators.records import NamedTuples
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.meta import checked_meta
from eqreg._model.options import Options
from eqreg._model.text import class_name
from eqreg._snapshots.revive import FACTORIES
from eqreg._views.view import View

NODE_FLAGS = ("attrs", "ordered", "rows", "shared", "meets_arrays", "is_vacant", "labels")
"""The fields of a `Node` that are written as flags."""
NODE_KEYS: tuple[Literal["exact", "repeated", "unbatched"], ...] = "exact", "repeated", "unbatched"
"""Those that list keys of its children."""

Link = tuple[int, int]
"""The number of a table, and that of one of its rows."""

Value = Link | bool | int | float | str | None
Pairs = list[tuple[Value, Value]]
PrivatePart = Literal["private_extras", "private_pairs", "private_meta"]

ALL_META = Options(check_device=True)
"""The options under which every entry of metadata counts."""
_PRIVATE = Options(check_device=True, check_private=True)
_MAX_JSON_INT = 2**53  # Other readers of JSON round a larger one.


class Form(TypedDict, total=False):
    """All about a value but its cells."""

    kind: str
    label: str
    type: str
    flags: list[str]
    reason: str

    spelling: str
    shown: str
    member: str | None
    value: int | float | str | None

    array: str
    positions: str
    pool: str
    start: int
    dtype: str
    shape: tuple[int, ...]
    missing: Value
    column: list[str]
    axes: Value
    digest: str

    keys: list[Value]
    length: int
    meta: Pairs
    fields: int
    factory: str
    kin: str
    batch: str
    body: str
    wraps: Value
    exact: list[Value]
    repeated: list[Value]
    unbatched: list[Value]
    defaults: Pairs
    decoded: Value

    extras: Pairs
    exact_extras: list[str]
    also_items: list[str]
    private_extras: Pairs
    private_pairs: Pairs
    private_meta: Pairs


def is_json(value: object) -> bool:
    """Tell whether JSON gives a value back exactly."""
    if type(value) is str:  # It would merge two lone surrogates into one character.
        return value.isascii() or value.encode(errors="ignore").decode() == value
    if type(value) is int:
        return abs(value) <= _MAX_JSON_INT
    return value is None or type(value) is bool or (type(value) is float and math.isfinite(value))


def describe_container(form: Form, view: View, node: Node) -> None:
    """Note the plain fields of a node, and what decides how its container is made again."""
    value, flags = view.value, form["flags"]
    # With a field left out it is a mere record, or the later ones would move up a place.
    fields = view.fields if node.attrs else None
    if fields is None or len(form["keys"]) == len(node.children):
        flags += ["ragged"] * view.is_ragged + ["iterable"] * view.rule.is_iterable
        if fields is not None:
            form["fields"] = len(fields)
    flags += [name for name in NODE_FLAGS if getattr(node, name)]
    if type(value) in (OrderedDict, defaultdict):  # Their label is that of dict.
        form["type"] = class_name(type(value))
    if type(value) is defaultdict:
        for name, factory in FACTORIES.items():
            if value.default_factory is factory:
                form["factory"] = name
    if node.batch:
        form["batch"] = node.batch
    if node.body is not None:
        form["body"] = node.body


def may_hide_parts(view: View) -> bool:
    """Tell whether `check_private` can add to a node. To find out takes a second unpacking."""
    node = view.node
    return bool(node and not node.rows and not isinstance(view.comparator, (Items, NamedTuples)))


def private_parts(view: View) -> Iterator[tuple[PrivatePart, Keyed]]:
    """Give what `check_private` adds to a view, under the key that a form has for it."""
    node, whole = view.node, View(view.value, view.rules, _PRIVATE)
    if node and may_hide_parts(view) and whole.node:
        meta = checked_meta(whole.node.meta, _PRIVATE)
        if added := _added(meta, checked_meta(node.meta, ALL_META)):
            yield "private_meta", added
        if node.kind is Kind.KEYED and (added := _added(whole.node.children, node.children)):
            yield "private_pairs", added
    own = view.attributes
    if whole.attributes and (added := _added(whole.attributes.counted, own.counted if own else {})):
        yield "private_extras", added


def _added(whole: Keyed, usual: Keyed) -> Keyed:
    """Give the entries that `check_private` adds, or shows as another string or number."""
    if not isinstance(whole, dict):  # It may load each value, and has nothing private.
        return {}
    return {
        key: item
        for key, item in whole.items()
        if key not in usual or (is_json(item) and not (is_json(usual[key]) and item == usual[key]))
    }


_KINDS = {
    "unsaved": "unsaved",
    "stand_in": "stand_in",
    "text": "text",
    "member": "member",
    "array": "array",
    "pairs": "keyed",
    "members": "set",
    "items": "sequence",
}
_ANNOTATED = ("pandas.Series", "xarray.", "h5py.Dataset")


def upgraded(entries: Iterable[Any]) -> Iterator[tuple[Form, list[Value]]]:
    """Give each entry of version 1 as the form and the cells of a table with one row."""
    for entry in entries:
        key = next(key for key in _KINDS if key in entry)
        entry["kind"], cells = _KINDS[key], []
        if key == "unsaved":
            entry["reason"] = entry[key]
        elif key in ("stand_in", "text"):
            cells = [entry[key]]
        elif key in ("members", "items"):
            cells = entry[key]
        elif key == "pairs":
            entry["keys"], cells = ([pair[side] for pair in entry[key]] for side in (0, 1))
        # A field that is an item too is known by being the same object, which JSON forgets.
        extras = entry.get("extras", ())
        items = set(map(repr, entry.get("pairs", ()))) if extras else set()
        entry["also_items"] = [pair[0] for pair in extras if repr(pair) in items]
        _declare(cast("Form", entry))
        yield entry, cells


def _declare(form: Form) -> None:
    """Add the fields that version 1 implied by the keys of the metadata."""
    meta = {key: value for key, value in form.get("meta", ()) if isinstance(key, str)}
    flags = form.setdefault("flags", [])
    if "dims" in meta:
        form["axes"] = meta["dims"]
    if "array" in form and "mask" in meta:
        form["missing"] = meta["mask"]
    if "one_payload" in flags:
        flags.append("shared")
    if "keys" not in form:
        return
    if "shape" in meta and "iterable" in flags:
        flags.append("array")
    if "batch_size" in meta or type(meta.get("rows")) is int:
        form["batch"] = "batch_size" if "batch_size" in meta else "rows"
    if "key_order" in meta and "attrs" not in flags:
        form["meta"] = [pair for pair in form["meta"] if pair[0] != "key_order"]
        flags.append("ordered")
    if form["label"].startswith(_ANNOTATED) and "attrs" in flags and "values" in form["keys"][:-1]:
        form["body"] = "values"
