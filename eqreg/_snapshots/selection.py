"""Which places a snapshot keeps: those that its options compare, and those that they read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from eqreg._call import Call
from eqreg._model.options import check_settings
from eqreg._model.path import Pattern
from eqreg._scopes.scope import Adjusted, Scope


@contextmanager
def selecting(keywords: Mapping[str, object]) -> Iterator[tuple[Call, Scope | None]]:
    """Give the call with these options, and its scope widened to their masks and keys."""
    with Call(keywords) as call:
        if not (patterns := list(_paths_read(keywords))):
            yield call, call.root
            return
        with Call({**keywords, "ignore": (), "only": patterns}) as read:
            is_whole = read.root is None or read.root.is_selected
            yield call, _either(call.root, None if is_whole else read.root)


def _paths_read(keywords: Mapping[str, object]) -> Iterator[str]:
    """Give patterns for the masks of `where` and the keys of `align_by`."""
    top = check_settings({name: x for name, x in keywords.items() if name != "registry"})
    places = [("", top), *((each.pattern.text, each.settings) for each in top.get("at", ()))]
    for place, settings in places:
        if isinstance(mask := settings.get("where"), Pattern) and mask.steps:
            yield mask.text
        for key in settings.get("align_by") or ():
            for rows in ("", "[*]"):  # It is a column, or a field of each record.
                yield _joined(_joined(place, rows), key.text)


def _joined(head: str, tail: str) -> str:
    return f"{head}.{tail}" if head and tail and not tail.startswith("[") else head + tail


def _either(compared: Scope | None, read: Scope | None) -> Scope | None:
    """Give the scope that selects what one of two does, with the options of the first."""

    @cache  # One scope for each state, since a fold knows a cycle by it.
    def merged(ours: Scope | None, theirs: Scope | None) -> Scope | None:
        if theirs is None or ours is None or (theirs.is_selected and not ours.is_selected):
            return theirs or ours
        if ours.is_selected and not ours.has_patterns:
            return ours
        return Adjusted(ours, lambda key: merged(ours.child(key), theirs.child(key)))

    return merged(compared, read)
