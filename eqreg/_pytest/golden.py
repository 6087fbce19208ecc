"""The object behind the `eqreg_golden` fixture."""

from __future__ import annotations

import itertools
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pytest

from eqreg._api import assert_equal, check_options, save
from eqreg._engine.keywords import OptionKeywords
from eqreg._files.loading import load
from eqreg._files.pages import check_page, write_page
from eqreg._model.errors import ComparisonError, describe
from eqreg._noise import stats
from eqreg._pytest.ledger import FOLDER, Ledger, path_of
from eqreg._report.diff import MismatchError
from eqreg._snapshots.archive import check_snapshot
from eqreg._snapshots.entry import SUFFIX

if TYPE_CHECKING:
    from typing_extensions import Unpack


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

        With ``--eqreg-update``, first write a snapshot that is missing or does not pass.
        """
        __tracebackhide__ = True
        check_options(**options)
        path = self._claim(name)
        actual, page = self._evidence_paths(path)
        if self._item.config.getoption("eqreg_update") and not _passes(value, path, options):
            _update(value, path, options)
            self._ledger.written.add(str(path))
        expected = _load(path)
        try:
            assert_equal(value, expected, **options)
        except MismatchError as error:
            failure = MismatchError(error.diff, msg or "the value differs from its snapshot")
            evidence = _keep_evidence(value, expected, actual, page, options)
            notes = f"snapshot        {path}\n{evidence}\nTo accept it, run with --eqreg-update"
            failure.args = (f"{failure}\n\n{notes}",)
            raise failure from None
        for stale, check_kind in ((actual, check_snapshot), (page, check_page)):
            with suppress(OSError):
                check_kind(stale)
                stale.unlink()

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


def _passes(value: object, path: Path, options: OptionKeywords) -> bool:
    try:
        assert_equal(value, load(path), **options)
    except (MismatchError, ComparisonError, FileNotFoundError, ValueError):
        return False
    return True


def _update(value: object, path: Path, options: OptionKeywords) -> None:
    """Write a snapshot that passes. If the options are at fault, the old one must not be lost."""
    __tracebackhide__ = True
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as folder:
        trial = Path(folder, f"trial{SUFFIX}")
        _save(value, trial, options)
        try:
            assert_equal(value, load(trial), **options)
        except (MismatchError, ComparisonError) as error:
            trouble = f"{path} was not written, since the value would not pass against it: {error}"
            raise pytest.fail.Exception(trouble) from None
    _save(value, path, options)


def _save(value: object, path: Path, options: OptionKeywords) -> None:
    save(value, path, ignore=options.get("ignore", ()), registry=options.get("registry"))


def _keep_evidence(
    value: object, expected: object, actual: Path, page: Path, options: OptionKeywords
) -> str:
    """Write what CI should keep, and say where. Trouble with that must not hide the mismatch."""
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_page(page, stats(value, expected, **options).to_html())
        _save(value, actual, options)
    except (OSError, ComparisonError) as error:
        return f"the actual value could not be kept: {describe(error)}"
    return f"actual value    {actual}\nreport page     {page}"
