"""Compares the metadata of nodes and arrays."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eqreg._model import context
from eqreg._model.difference import Difference
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.path import Path
from eqreg._model.secrets import HIDDEN, is_secret
from eqreg._model.text import preview, shorten

_SWITCHED = {"dtype": "check_dtype", "device": "check_device", "layout": "check_types"}
_KINDS = frozenset({"shape", "key_order", "type", *_SWITCHED})
_UNSET = "unset"
_TIMES = re.compile(r"\b(?:(time32\[|time64\[|Time\b(?!'))|duration\[|Duration\(|timedelta64)")
"""Finds in the name of a dtype each time of day, as its group, and each duration."""


def checked_meta(meta: object, options: Options) -> dict[Any, Any]:
    """Return the entries that count under `options`, spelt the same way for every library."""
    if meta is None:
        return {}
    if not isinstance(meta, (dict, Mapping)):
        return {"meta": meta}
    entries = {}
    for name, value in meta.items():
        if name not in _SWITCHED:
            entries[name] = tuple(value) if name == "shape" and isinstance(value, tuple) else value
        elif getattr(options, _SWITCHED[name]):
            entries[name] = str(value)
    return entries


def meta_difference(
    a: object, b: object, options: Options, *, alike: bool, bends: bool = False
) -> Difference | None:
    """Find the first entry that differs.

    Values that are not `alike`, such as a TensorDict and a dict, meet on shared entries. Only if
    the metadata `bends` does the tolerance reach an entry that is a float.
    """
    left, right = checked_meta(a, options), checked_meta(b, options)
    if not options.check_dtype and isinstance(a, Mapping) and isinstance(b, Mapping):
        ours, theirs = str(a.get("dtype")), str(b.get("dtype"))
        if ours != theirs and _confuses_times(ours, theirs):
            return _finding("dtype", ours, theirs)
    for name in left | right:
        if name not in left or name not in right:
            if alike:
                return _finding(name, left.get(name, _UNSET), right.get(name, _UNSET))
        elif not _plainly_same(name, left[name], right[name]):
            is_reached = bends and type(left[name]) is float
            under = replace(options, where=None) if is_reached else DEFAULTS
            inner = context.current().first_difference(left[name], right[name], under)
            if inner:
                return _finding(name, left[name], right[name], inner)
    return None


def _confuses_times(a: str, b: str) -> bool:
    """Tell a time of day from a duration. NumPy has one dtype for both, so values cannot tell."""
    ours, theirs = ({*map(bool, _TIMES.findall(name))} for name in (a, b))
    return len(ours) == len(theirs) == 1 and ours != theirs


def _plainly_same(name: object, a: Any, b: Any) -> bool:
    """Spare a walk for the entries that every array has."""
    if type(a) is not type(b):
        return False
    return (type(a) is str or (name == "shape" and type(a) is tuple)) and bool(a == b)


def _finding(name: object, a: object, b: object, inner: Difference | None = None) -> Difference:
    left, right = (_shown(name, x) for x in (a, b))
    details = {"name": name, "left": left, "right": right}
    if inner and (left == right or "count" in inner.details):  # The previews would not show it.
        message = f"{Path((name, *inner.path))}: {inner.message}"
        details |= inner.details
    else:
        message = f"{name} {left} != {right}"
    kind = str(name) if name in _KINDS else "meta"
    return Difference(kind=kind, message=message, details=details)


def _shown(name: object, entry: object) -> str:
    if is_secret(entry, [name], in_hidden_field=False):
        return HIDDEN
    return shorten(entry) if type(entry) is str else preview(entry)
