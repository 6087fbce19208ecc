"""Opens each pair of files when the walk comes to it, and lets no file hide another."""

from __future__ import annotations

import pathlib
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from eqreg._call import Call
from eqreg._files.folders import Folder, Subtree, diff_bytes, paired_entries, same_bytes
from eqreg._files.loading import DELIMITED, SETTINGS_FORMATS, Documents, Reader, Source
from eqreg._files.losses import line_up, with_notes
from eqreg._files.trouble import UnreadableError, one_line
from eqreg._model.comparator import LazyDict
from eqreg._model.difference import ABSENT, Difference
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.path import Path
from eqreg._model.text import plural, printable
from eqreg._recipes.hints import add_hints
from eqreg._report.groups import as_counted
from eqreg._scopes.lookup import parts_of
from eqreg._scopes.scope import REARRANGING, UNPATTERNED, Scope
from eqreg._views.view import View
from eqreg._walk.findings import Enough, Findings
from eqreg._walk.observers import Observer
from eqreg._walk.state import Transform, WalkState

UNREADABLE = "unreadable"
"""The kind of difference that a file or a part of one makes if it cannot be compared."""


class _Opened(NamedTuple):
    """Two values that are lined up, and the scope to compare them in."""

    a: object
    b: object
    scope: Scope


_SETTLED = _Opened(None, None, UNPATTERNED)


class FileObserver(Observer):
    """Also hears which file is next."""

    def on_file(self, name: str, branches: int) -> None:
        """Hear that a walk begins, over a left value with this many children."""


class _FileFindings(Findings):
    """Has a limit for each file, and goes on past the parts that cannot be read.

    Attributes:
        in_folder: The first of the keys is the name of a file.
        is_identical: The file's bytes have settled it, and it is read only for its statistics.
    """

    in_folder = is_identical = False

    def take(self) -> Sequence[Difference]:
        """Give the differences of one file, and make room for those of the next."""
        found = self.differences
        self._found, self._fallback = [], ()
        return found

    def resume(self, error: BaseException, scope: Scope | None) -> int:
        if isinstance(error, Enough):
            if self.in_folder and self.keys:
                return 0
            raise error
        if not self.keys or (scope and _comes_of_options(error, scope)):
            raise error
        try:
            self.add_unreadable(error)
        except Enough as enough:
            return self.resume(enough, scope)
        return len(self.keys) - 1

    def add_unreadable(self, error: BaseException, *keys: Hashable) -> None:
        """Record what cannot be read, at these keys below the current place."""
        if not self.is_identical:
            cause = printable(error.args[0]) if isinstance(error, ComparisonError) else None
            self.add(Difference, Path(keys), UNREADABLE, cause or describe(error))


class Comparison(Transform):
    """Compares two files or folders. A folder is a lazy dict of files, which this opens."""

    def __init__(
        self,
        call: Call,
        reader: Reader,
        options: Mapping[str, object],
        limit: int,
        observer: Observer | None,
    ) -> None:
        self.findings = _FileFindings(limit)
        self._call, self._reader, self._options = call, reader, options
        self._limit, self._observer = limit, observer
        self._folders: Sequence[dict[str, Source]] = ()
        self._name_rules: object = ()
        self._by_file: list[Sequence[Difference]] = []
        self._last: _Opened | None = None

    def of_files(self, a: Subtree, b: Subtree) -> Sequence[Difference]:
        """Compare two files that the user named, which are always read."""
        root = self._call.root
        if a.source.is_known or b.source.is_known or a.steps or b.steps:
            self._walk(a.source.name, self._read(a, b, root or UNPATTERNED))
        elif root:
            self._compare_bytes(a.source.name, a.source, b.source, root)
        self._close_file()
        return self._by_file[0] if self._by_file else ()

    def of_folders(self, a: pathlib.Path, b: pathlib.Path) -> Sequence[Difference]:
        """Compare two folders. The weights' differences, being many, are put last."""
        formats, root = self._reader.formats, self._call.root
        left, right, weights = paired_entries(Folder(a, formats), Folder(b, formats))
        if not (left or right):  # Two jobs that died do not agree.
            raise ValueError(f"neither {a} nor {b} holds a file to compare")
        if not root:
            return ()
        # What rearranges the root is meant for the weights, and a prefix for the keys in a file.
        stripping = len(root.renames) - len(self._options.get("rename", ()))  # type: ignore[arg-type]
        self._name_rules = root.renames[stripping:] if stripping else root.renames
        scope = root.but(**dict.fromkeys(REARRANGING), rename=self._name_rules).noting(
            is_sealed=True
        )
        for name in (left | right).keys() - {weights}:
            scope.child(scope.renamed(name))  # An `only` that names a file has now reached it.
        if weights:
            self._compare_weights(weights, left.pop(weights), right.pop(weights), root)
        last = len(self._by_file)
        self._folders, self.findings.in_folder = (left, right), True
        if left or right:
            x, y = (
                LazyDict({k: partial(each.get, k) for k in sorted(each, key=as_counted)})
                for each in (left, right)
            )
            self._announce(str(a), len(left | right))
            self._call.run(x, y, scope, self.findings, self)
            self._close_file()
        self.findings.truncated |= sum(map(len, self._by_file)) > self._limit
        return _fair_shares(self._by_file[last:] + self._by_file[:last], self._limit)

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        """Tell the walk that the order of files is no data, and that settings are exact."""
        if scope.notes.is_sealed:
            x, y = (
                view.with_node(
                    attrs=True, exact=[k for k in files if files[k].loader in SETTINGS_FORMATS]
                )
                for view, files in zip((x, y), self._folders, strict=True)
            )
        return x, y, scope

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        """Put their values in the place of two files, unless less will settle them."""
        if not (scope.notes.is_sealed and walk.findings.keys):
            return a, b, scope
        self._close_file()
        [name] = walk.findings.keys
        scope = scope.noting(is_sealed=False)
        if self._call.root and scope.renames is self._name_rules:
            scope = scope.but(rename=self._call.root.renames)
        opened = self._open(name, a, b, scope)
        if opened.scope.scopes.has_masks:
            scope.scopes.forget_masks()
            x, y = map(self._places_of_masks, (a, b), (opened.a, opened.b), self._folders)
            walk.roots = x, y
        return opened

    def _compare_weights(self, name: str, a: Source, b: Source, root: Scope) -> None:
        try:
            self._walk(a.name, self._open(name, a, b, root))
        except ComparisonError as error:
            if self.findings.keys or _comes_of_options(error, root):  # The walk did not go on.
                raise
            with suppress(Enough):
                self.findings.add_unreadable(error, name)
        self._close_file()
        self.findings.keys.clear()

    def _open(self, name: Hashable, a: object, b: object, scope: Scope) -> _Opened:
        """Read two files of a folder, or settle them by their presence or their bytes."""
        try:
            if not (isinstance(a, Source) and isinstance(b, Source)):
                self._note_one_sided(name, a, b, scope)
            elif not (a.is_known or b.is_known):
                self._compare_bytes(name, a, b, scope)
            else:
                self.findings.is_identical = _identity_suffices(scope) and _identical(a, b)
                if not self.findings.is_identical or scope.notes.is_observed:
                    return self._read(Subtree(a), Subtree(b), scope)
                scope.scopes.matcher.excuse(scope.pending)  # They may have matched inside, unseen.
        except (OSError, ValueError, ComparisonError) as error:
            raise UnreadableError(one_line(error)) from error
        return _SETTLED

    def _read(self, a: Subtree, b: Subtree, scope: Scope) -> _Opened:
        reader, rules, noted = self._reader, self._call.engine.rules, a.has_notes and b.has_notes
        x, y = (each.read(reader, rules, skips_notes=not noted) for each in (a, b))
        left, right = a.source.loader, b.source.loader
        assert left is not None
        assert right is not None
        x, y = line_up(x, y, left, right, scope)
        if noted:
            x, y = with_notes(x, y, reader.notes(a.source), reader.notes(b.source))
        stated = self._options.keys() | scope.settings.keys()
        is_stream = Documents in (type(x), type(y))  # Only its class tells it from a list.
        is_untyped = left.read != right.read or left == DELIMITED  # A spreadsheet saves 1.0 as 1.
        if is_untyped and not (is_stream or "check_types" in stated):
            scope = scope.but(check_types=False).noting(keeps_booleans=True)
        self._last = _Opened(x, y, scope)
        return self._last

    def _walk(self, name: str, opened: _Opened) -> None:
        if self._call.root and opened is not _SETTLED:
            if self._observer:
                self._announce(name, len(parts_of(opened.a, self._call.engine.rules, UNPATTERNED)))
            self._call.run(*opened, self.findings)

    def _announce(self, name: str, branches: int) -> None:
        if isinstance(self._observer, FileObserver):
            self._observer.on_file(name, branches)

    def _close_file(self) -> None:
        """Explain the differences of the last pair of files, and let go of their values."""
        findings, last = self.findings, self._last
        if found := findings.take():
            if last:
                name = found[0].path[:1] if findings.in_folder else ()
                values = [{name[0]: each} if name else each for each in (last.a, last.b)]
                found = add_hints(found, values, self._call.engine.rules, last.scope, self._options)
            self._by_file.append(found)
            if findings.truncated:  # A later file can have no more than its share.
                findings.limit = max(1, self._limit // len(self._by_file))
        self._last, findings.is_identical = None, False

    def _places_of_masks(self, own: object, value: object, files: dict[str, Source]) -> LazyDict:
        """Let the path of a mask begin with the name of a file, or inside the one that is open."""

        def read(source: Source) -> object:
            return value if source is own else self._reader.read(source, skips_notes=False)

        parts = parts_of(value, self._call.engine.rules, UNPATTERNED)
        inside = {key: partial(parts.__getitem__, key) for key in parts}
        return LazyDict(inside | {name: partial(read, source) for name, source in files.items()})

    def _compare_bytes(self, name: Hashable, a: Source, b: Source, scope: Scope) -> None:
        for found in diff_bytes(a.file, b.file):
            if scope.is_selected:
                self.findings.add(partial(replace, found))
            else:  # It may hold what `only` selects.
                self._reader.skipped[str(name)] = None

    def _note_one_sided(self, name: Hashable, a: object, b: object, scope: Scope) -> None:
        side, kind, source = ("right", "missing", b) if a is ABSENT else ("left", "extra", a)
        assert isinstance(source, Source)
        if source.obstacle and not source.file.is_file():
            raise source.obstacle
        if scope.is_selected or source.is_known:
            size = sum(file.stat().st_size for file in {source.file, *source.parts})
            shown = f"a file of {plural(size, 'byte')}"
            self.findings.add(
                Difference, Path(), kind, f"only on the {side}: {shown}", {side: shown}
            )
        else:  # No pattern can reach into bytes.
            self._reader.skipped[str(name)] = None


def _comes_of_options(error: BaseException, scope: Scope) -> bool:
    """Tell an error that eqreg itself raised where options reshape values, as for a wrong mask."""
    if isinstance(error, UnreadableError):
        return False
    is_own = isinstance(error, ComparisonError) and not error.__cause__
    return scope.is_rearranged or (is_own and scope.noting(is_sealed=False).is_transformed)


def _fair_shares(by_file: list[Sequence[Difference]], limit: int) -> list[Difference]:
    """Keep each file's first difference, then each one's second, so that no file hides another.

    What is unreadable is kept before all, since it decides the command's exit status.
    """
    turns = sorted(
        (each.kind != UNREADABLE, turn, file)
        for file, found in enumerate(by_file)
        for turn, each in enumerate(found)
    )
    return [by_file[file][turn] for file, turn in sorted((f, t) for _, t, f in turns[:limit])]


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
