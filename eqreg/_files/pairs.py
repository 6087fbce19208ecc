"""Compares files pair by pair, under the options and patterns of one call."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from eqreg._engine.call import Call
from eqreg._files.folders import Pair
from eqreg._files.formats import Source
from eqreg._files.hints import add_hints
from eqreg._files.loading import Documents, Reader
from eqreg._files.raw import diff_bytes, same_bytes
from eqreg._files.reshape import Subtree, line_up, with_notes
from eqreg._files.trouble import one_line
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._model.text import plural
from eqreg._scopes.lookup import parts_of
from eqreg._scopes.scope import REARRANGING, UNPATTERNED, Scope
from eqreg._walk.observers import Observer

UNREADABLE = "unreadable"
"""The kind of difference that a file makes if it cannot be compared."""
_TROUBLE = (OSError, ValueError, ComparisonError)


def anywhere(options: Mapping[str, object], *names: str) -> bool:
    """Tell whether one of these options is on, at the top level or in `at`."""
    at = options.get("at")
    places = [options, *(at.values() if isinstance(at, Mapping) else ())]
    return any(place.get(name) for place in places for name in names)


class FileObserver(Observer):
    """Also hears which file is next."""

    def on_file(self, name: str, branches: int) -> None:
        """Hear that a walk begins, over a left value with this many children."""


class PairComparer:
    """Runs one walk for each pair of files.

    Attributes:
        truncated: There are more differences than were given.
    """

    def __init__(
        self,
        call: Call,
        reader: Reader,
        options: Mapping[str, object],
        limit: int,
        observer: Observer | None,
    ) -> None:
        self.truncated = False
        self._call = call
        self._reader = reader
        self._limit = limit
        self._types_are_stated = "check_types" in options
        self._rearranges = anywhere(options, *REARRANGING)
        self._observer = observer

    def compare_entries(self, pairs: Sequence[Pair]) -> Sequence[Difference]:
        """Compare the pairs of two folders. The weights' differences, being many, are put last."""
        root, limit = self._call.root, self._limit
        # All names come first, so that an `only` that names a file has reached it.
        scopes = [root if pair.at_root else root and root.child(pair.name) for pair in pairs]
        by_file: dict[Pair, Sequence[Difference]] = {}
        for pair, scope in zip(pairs, scopes, strict=True):
            if scope and (found := self._compare_entry(pair, scope)):
                by_file[pair] = found
                if self.truncated:  # A later file can have no more than its share.
                    self._limit = max(1, limit // len(by_file))
        self._call.suggest_keys_of(dict.fromkeys(pair.name for pair in pairs))
        self.truncated |= sum(map(len, by_file.values())) > limit
        in_order = sorted(by_file, key=lambda pair: pair.at_root)
        return _fair_shares([by_file[pair] for pair in in_order], limit)

    def compare(
        self, a: Subtree, b: Subtree, scope: Scope | None, under: tuple[Hashable, ...] = ()
    ) -> Sequence[Difference]:
        """Compare two files by their values, or by their bytes if neither has a format."""
        if not (a.source.is_known or b.source.is_known or a.steps or b.steps):
            found = diff_bytes(a.source.file, b.source.file) if scope else []
            if found and scope and not scope.is_selected:
                return self._skip(under[0] if under else a.source.name)
            return [replace(each, path=Path(under)) for each in found]
        reader, rules, noted = self._reader, self._call.engine.rules, a.has_notes and b.has_notes
        x, y = (each.read(reader, rules, skips_notes=not noted) for each in (a, b))
        left, right = a.source.loader, b.source.loader
        if not (scope and left and right):
            return []
        x, y = line_up(x, y, left, right, scope)
        if noted:
            x, y = with_notes(x, y, reader.notes(a.source), reader.notes(b.source))
        is_stream = Documents in (type(x), type(y))  # Only its class tells it from a list.
        if left.read != right.read and not (self._types_are_stated or is_stream):
            scope = _without_check_types(scope)
        if isinstance(self._observer, FileObserver):
            self._observer.on_file(a.source.name, len(parts_of(x, rules, UNPATTERNED)))
        findings = self._call.walk(x, y, scope, self._limit, under)
        self.truncated |= findings.truncated
        if self._rearranges:  # Then a path no longer leads to what was compared.
            return findings.differences
        values = [{under[0]: each} if under else each for each in (x, y)]
        return add_hints(findings.differences, values, self._call.engine, scope)

    def _compare_entry(self, pair: Pair, scope: Scope) -> Sequence[Difference]:
        name, left, right, at_root = pair
        try:
            if not (left and right):
                return _one_sided(pair, scope) or self._skip(name)
            under = () if at_root else (name,)
            compare = partial(self.compare, Subtree(left), Subtree(right), scope, under)
            if not (_identity_suffices(scope) and _identical(left, right)):
                return compare()
        except _TROUBLE as error:
            return [Difference(Path([name]), UNREADABLE, one_line(error))]
        if self._observer and self._observer.hears_leaves:
            with suppress(*_TROUBLE):  # The verdict is known, and only their statistics are wanted.
                return compare()
        scope.scopes.matcher.excuse(scope.pending)  # They may have matched inside, unseen.
        return []

    def _skip(self, name: Hashable) -> Sequence[Difference]:
        """Name a file of no known format that may hold what `only` selects."""
        self._reader.skipped[str(name)] = None
        return []


def _fair_shares(by_file: list[Sequence[Difference]], limit: int) -> list[Difference]:
    """Keep each file's first difference, then each one's second, so that no file hides another.

    Unreadable files are kept before all, since they decide the command's exit status.
    """
    turns = sorted((turn, file) for file, found in enumerate(by_file) for turn in range(len(found)))
    turns.sort(key=lambda each: by_file[each[1]][0].kind != UNREADABLE)
    return [by_file[file][turn] for turn, file in sorted(turns[:limit], key=lambda each: each[1])]


def _one_sided(pair: Pair, scope: Scope) -> list[Difference]:
    [source] = filter(None, (pair.left, pair.right))
    if source.obstacle and not source.file.is_file():
        raise source.obstacle
    if not (scope.is_selected or source.is_known):  # No pattern can reach into bytes.
        return []
    side, kind = ("left", "extra") if pair.left else ("right", "missing")
    size = sum(file.stat().st_size for file in {source.file, *source.parts})
    shown = f"a file of {plural(size, 'byte')}"
    return [Difference(Path([pair.name]), kind, f"only on the {side}: {shown}", {side: shown})]


def _identical(a: Source, b: Source) -> bool:
    """Tell whether two files, and all that they refer to, have the same bytes."""
    if a.loader != b.loader or (a.loader and (a.obstacle or not a.loader.self_contained)):
        return False
    if not (a.is_known and a.file.is_file() and b.file.is_file()):
        return False
    if [part.name for part in a.parts] != [part.name for part in b.parts]:
        return False
    return all(map(same_bytes, (a.file, *a.parts), (b.file, *b.parts)))


def _identity_suffices(scope: Scope) -> bool:
    """Tell whether the options make any value here equal to its copy, and need no look inside."""
    directives = scope.pending.directives
    unreached = scope.scopes.matcher.unselected()  # Only a look can tell these from typos.
    settings = [scope.settings, *(each.changes for each in directives if each.changes)]
    return not (
        any(each.pattern.text in unreached for each in directives)
        or any(each.get("convert") or each.get("equal_nan") is False for each in settings)
    )


def _without_check_types(scope: Scope) -> Scope:
    if "check_types" in scope.settings:
        return scope
    return scope.but(check_types=False).noting(keeps_booleans=True)
