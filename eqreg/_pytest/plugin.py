"""The hooks. pytest loads them in every session, so they import nothing until it is used."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Protocol

import pytest

from eqreg._pytest.ledger import Ledger

if TYPE_CHECKING:
    from eqreg._pytest.golden import Golden

_LEDGER = pytest.StashKey[Ledger]()
_LIKE_REPORT = pytest.StashKey[str]()
_OUTCOMES = pytest.StashKey[list[str]]()
# pytest rewrites an assert so that each of its parts is kept in a variable named like this.
_PART_OF_ASSERT = "@py_assert"


class _Worker(Protocol):
    config: pytest.Config


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the flags."""
    group = parser.getgroup("eqreg")
    group.addoption(
        "--eqreg-update",
        action="store_true",
        help="write the snapshots of eqreg_golden that are missing, different or too full",
    )
    group.addoption(
        "--eqreg-failures",
        metavar="FOLDER",
        help="where a failed check leaves its value and its page (default: ROOTDIR/eqreg-failures)",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Open the session's ledger."""
    config.stash[_LEDGER] = Ledger(updates=config.getoption("eqreg_update"))


@pytest.fixture
def eqreg_golden(request: pytest.FixtureRequest) -> Golden:
    """Compare values with snapshots beside the test: ``eqreg_golden.check(value, **options)``."""
    from eqreg._pytest.golden import Golden

    return Golden(request.node, request.config.stash[_LEDGER])


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    """Show the ledger all tests, before any is deselected."""
    narrowed = any("::" in each for each in config.args) or config.getoption("lf", False)
    config.stash[_LEDGER].collected(items, whole_modules=not (narrowed or session.testsfailed))
    return (yield)


def pytest_assertrepr_compare(
    config: pytest.Config, op: str, left: object, right: object
) -> list[str] | None:
    """Explain a failed ``==`` with `like`."""
    if op != "==" or "eqreg._api" not in sys.modules:
        return None
    from eqreg._api import Like

    actual, expected = (right, left) if isinstance(left, Like) else (left, right)
    if not isinstance(expected, Like):
        return None
    report = config.stash[_LIKE_REPORT] = str(expected._diff(actual))
    return [f"actual == {expected!r}", *report.splitlines()]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Complete the reports that pytest cuts short, and tell the ledger of a test that ended."""
    stash = item.config.stash
    if call.excinfo and "eqreg._report.diff" in sys.modules:
        _add_reports(call.excinfo)
        _restore_report(call.excinfo.value, stash.get(_LIKE_REPORT, ""))
    stash[_LIKE_REPORT] = ""
    report = yield
    if call.when == "setup":  # A test that is run again starts anew.
        item.stash[_OUTCOMES] = []
    elif call.when == "call":  # Each subtest has such a report, before that of its test.
        item.stash.setdefault(_OUTCOMES, []).append(report.outcome)
    else:  # A fixture may check a value as it is torn down, so only now is the test's use known.
        calls = item.stash.get(_OUTCOMES, [])
        has_passed = report.passed and calls[-1:] == ["passed"] and "failed" not in calls
        ledger, has_skips = stash[_LEDGER], "skipped" in calls
        if trouble := ledger.finished(item, has_passed=has_passed, has_skips=has_skips):
            report.outcome, report.longrepr = "failed", trouble
    return report


def _add_reports(failure: pytest.ExceptionInfo[BaseException]) -> None:
    """Append to a failed assert's message the report of each `Diff` that it tested.

    A long `repr` would not do, since pytest cuts it to one line of 240 characters. Nor would
    its hook for comparisons, which ``not`` never calls.
    """
    from eqreg._report.diff import Diff, MismatchError

    error = failure.value
    if not isinstance(error, AssertionError) or isinstance(error, MismatchError):
        return
    entry = failure.traceback[-1]
    words = re.findall(r"\w+", str(entry.statement))
    if "assert" not in words:
        return
    tested = [
        value
        for name, value in (entry.frame.f_globals | dict(entry.locals)).items()
        if type(value) is Diff and value and (name in words or name.startswith(_PART_OF_ASSERT))
    ]
    if reports := [text for text in dict.fromkeys(map(str, tested)) if text not in str(error)]:
        error.args = ("\n\n".join([str(error), *reports]),)


def _restore_report(error: BaseException, report: str) -> None:
    """Put the whole report in place of one that pytest cut to eight lines."""
    if report and isinstance(error, AssertionError) and "output truncated" in str(error):
        statement = str(error).rpartition(report.partition("\n")[0])[0] or str(error)
        error.args = (f"{statement.rstrip()}\n\n{report}",)


def pytest_sessionfinish(session: pytest.Session) -> None:
    """In a worker of xdist, send the ledger home."""
    ledger = session.config.stash[_LEDGER]
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output["eqreg"] = ledger.outcomes


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: _Worker) -> None:
    """Take in the ledger of a worker of xdist, unless it crashed."""
    ledger = node.config.stash[_LEDGER]
    for title, files in getattr(node, "workeroutput", {}).get("eqreg", {}).items():
        ledger.outcomes[title] |= files


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    """List the snapshots that were written, with their changes, and those removed or unused."""
    for title, files in config.stash[_LEDGER].outcomes.items():
        if files:
            terminalreporter.section(f"eqreg snapshots {title}: {len(files)}")
        for path, report in sorted(files.items()):
            terminalreporter.line(os.path.relpath(path, config.invocation_params.dir))
            for line in report.splitlines():
                terminalreporter.line(f"    {line}")
