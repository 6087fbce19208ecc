"""The object behind the `eqreg_golden` fixture."""

from __future__ import annotations

import itertools
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import pytest

from eqreg._api import assert_equal, check_options, diff, save
from eqreg._call import OptionKeywords, engine_for
from eqreg._files.loading import load
from eqreg._files.pages import check_page, write_page
from eqreg._folds.fold import Fold, Steps
from eqreg._model.comparator import Kind
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.secrets import Secret
from eqreg._noise import stats
from eqreg._pytest.ledger import FOLDER, Ledger, path_of
from eqreg._report.diff import Diff, MismatchError
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._snapshots.archive import check_snapshot
from eqreg._snapshots.reader import read_from
from eqreg._snapshots.tables import SUFFIX
from eqreg._snapshots.writer import write_to
from eqreg._views.stored import is_converted, is_unsaved
from eqreg._views.view import View

if TYPE_CHECKING:
    from typing_extensions import Unpack

_READ_SIZE = 1 << 20


class Golden:
    """Checks the values of one test against its snapshots."""

    def __init__(self, item: pytest.Item, ledger: Ledger) -> None:
        self._item, self._ledger = item, ledger
        self._numbers = itertools.count(1)
        self._names: set[str] = set()

    def check(
        self,
        value: object,
        *,
        name: str | None = None,
        msg: str | None = None,
        **options: Unpack[OptionKeywords],
    ) -> None:
        """Compare a value with its snapshot, which is on the right in the report.

        With ``--eqreg-update``, draft a new one in its place, to be written if the test passes.
        """
        __tracebackhide__ = True
        check_options(**options)
        path = self._claim(name)
        actual, page = self._evidence_paths(path)
        if self._ledger.updates:
            self._draft(value, path, options)
        elif found := _diff(value, expected := _load(path), options):
            failure = MismatchError(found, msg or "the value differs from its snapshot")
            evidence = _keep_evidence(value, expected, actual, page, options)
            notes = f"snapshot        {path}\n{evidence}\nTo accept it, run with --eqreg-update"
            failure.args = (f"{failure}\n\n{notes}",)
            raise failure
        for stale, check_kind in ((actual, check_snapshot), (page, check_page)):
            with suppress(OSError):
                check_kind(stale)
                stale.unlink()

    def _draft(self, value: object, path: Path, options: OptionKeywords) -> None:
        """Save the value now, since the test may go on to change it."""
        __tracebackhide__ = True
        check_snapshot(path)
        with TemporaryFile() as draft:
            try:
                write_to(draft, value, options)
                assert_equal(value, new := read_from(draft), **options)
            except (MismatchError, ComparisonError) as error:
                trouble = f"{path} was not written, since the value would not pass against it"
                raise pytest.fail.Exception(f"{trouble}: {error}") from None
            if not _has_bytes_of(path, draft) and (report := _changes(path, value, new, options)):
                self._ledger.add_draft(draft, path, report)

    def _claim(self, name: str | None) -> Path:
        if name is not None:
            if not isinstance(name, str):
                raise TypeError(f"name must be a str, not {type(name).__name__}")
            if name in self._names:  # An update would keep only the last of them.
                raise ValueError(f"this test has already checked a value named {name!r}")
            self._names.add(name)
        path = path_of(self._item, next(self._numbers) if name is None else name)
        self._ledger.used.add(path)
        return path

    def _evidence_paths(self, snapshot: Path) -> tuple[Path, Path]:
        """Give the files for a failure's value and page, in a tree that mirrors the tests."""
        config, module = self._item.config, self._item.path.with_suffix("")
        chosen = config.getoption("eqreg_failures")
        top = (
            config.invocation_params.dir / chosen if chosen else config.rootpath / "eqreg-failures"
        )
        root = config.rootpath if module.is_relative_to(config.rootpath) else module.anchor
        actual = top / module.relative_to(root) / snapshot.name
        if FOLDER in actual.parts or actual.resolve() == snapshot.resolve():
            pytest.fail(f"--eqreg-failures must lie outside {FOLDER}, or it would erase snapshots")
        return actual, actual.with_name(f"{snapshot.name.removesuffix(SUFFIX)}.html")


def _load(path: Path) -> object:
    __tracebackhide__ = True
    try:
        return load(path)
    except FileNotFoundError:
        trouble = f"there is no snapshot {path}"
    except ValueError as error:
        trouble = str(error)
    pytest.fail(f"{trouble}. Run pytest with --eqreg-update to write it")


def _diff(value: object, expected: object, options: OptionKeywords) -> Diff:
    __tracebackhide__ = True
    try:
        return diff(value, expected, **options)
    except ComparisonError as error:  # pytest would print the arguments of each frame.
        raise error.with_traceback(None) from error.__cause__


def _has_bytes_of(path: Path, draft: IO[bytes]) -> bool:
    """Tell the commonest case of an update, which needs no second look."""
    draft.seek(0)
    with suppress(FileNotFoundError), path.open("rb") as old:
        while (chunk := draft.read(_READ_SIZE)) == old.read(_READ_SIZE):
            if not chunk:
                return True
    return False


def _changes(path: Path, value: object, new: object, options: OptionKeywords) -> str | None:
    """Say why a snapshot must give way to the `new` one of a value, if it must."""
    try:
        old = load(path)
        if found := diff(old, value, **options):
            return f"old != new: {found}"
        # `new` would not tell what the options leave out: its version may lay values out otherwise.
        with TemporaryFile() as file:
            write_to(file, old, options)
            narrowed = read_from(file)
    except FileNotFoundError:
        return "new"
    except (ComparisonError, ValueError) as error:
        return f"the old file could not be compared: {error}"
    engine = engine_for(options.get("registry"))
    held, needed, fresh = (
        engine.fold(_Counter(engine.rules), each, UNPATTERNED) for each in (old, narrowed, new)
    )
    is_replaced = any(held[name] < fresh[name] for name in ("conversions", "secrets"))
    is_too_full = is_replaced or held["parts"] > needed["parts"]
    return "it held more than its check compares" if is_too_full else None


class _Counter(Fold[Counter[str]]):
    """Counts what a loaded snapshot holds, and the places where it holds something else."""

    product = "snapshot"

    def shortcut(self, value: object, scope: Scope) -> Counter[str] | None:
        return Counter() if is_unsaved(value) else None

    def visit(self, view: View, scope: Scope) -> Steps[Counter[str], Counter[str]]:
        layers, node = view.layers(), view.node
        parts = [*view.all_attributes().values()]
        if node:
            children = node.children.values() if node.kind is Kind.KEYED else node.children
            parts += itertools.islice(children, 1 if node.shared else None)
        for layer in layers:
            if layer.rule.is_stored:
                contents = layer.value._contents
                for private in (contents.private, contents.private_children, contents.private_meta):
                    parts += private.values()
        total = Counter(parts=1, conversions=sum(is_converted(x.value) for x in layers))
        total["secrets"] = isinstance(view.subject, Secret)
        total["parts"] += len(checked_meta(node and node.meta, DEFAULTS))
        for part in parts:
            total.update((yield None, part, scope))
        return total


def _keep_evidence(
    value: object, expected: object, actual: Path, page: Path, options: OptionKeywords
) -> str:
    """Write what CI should keep, and say where. Trouble with that must not hide the mismatch."""
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_page(page, stats(value, expected, **options).to_html())
        save(value, actual, **options)
    except (OSError, ComparisonError) as error:
        return f"the actual value could not be kept: {describe(error)}"
    return f"actual value    {actual}\nreport page     {page}"
