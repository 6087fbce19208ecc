"""Where snapshots lie, as ``__golden__/<module>/<test>[.<check>].eqreg``, and which are used."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import pytest
from xxhash import xxh3_64_hexdigest

from eqreg._snapshots.archive import check_snapshot
from eqreg._snapshots.replacing import DRAFTS, replacing
from eqreg._snapshots.tables import SUFFIX

FOLDER = "__golden__"

_MAX_LENGTH = 60
_COPY_SIZE = 1 << 20
_UNNAMED = re.compile(rf"[^.]+(\.\d+)?{re.escape(SUFFIX)}")
# No capitals, since a file system may ignore case, and none of the devices of Windows.
_SAFE = re.compile(rf"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z_][a-z0-9_]{{0,{_MAX_LENGTH - 1}}}")


def folder_of(item: pytest.Item) -> Path:
    """Give the folder of the snapshots of a test's module."""
    return item.path.parent / FOLDER / item.path.stem


def stem_of(item: pytest.Item) -> str:
    """Give what the names of a test's snapshots have before their first dot."""
    # The node id would not do: xdist appends its groups to it.
    nodes = (node for node in item.listchain() if isinstance(node, (pytest.Class, pytest.Item)))
    return _safe("::".join(node.name for node in nodes))


def path_of(item: pytest.Item, check: str | int) -> Path:
    """Give the file of a check, by its name or by its number among those without one."""
    tail = f".{_safe(check)}" if isinstance(check, str) else "" if check == 1 else f".{check}"
    return folder_of(item) / f"{stem_of(item)}{tail}{SUFFIX}"


def owner_of(snapshot: Path) -> tuple[Path, str]:
    """Give the `folder_of` and the `stem_of` of the test that a file belongs to."""
    return snapshot.parent, snapshot.name.partition(".")[0]


def _safe(name: str) -> str:
    """Keep a name that any file system keeps apart from others. Simplify and hash the rest."""
    if _SAFE.fullmatch(name):
        return name
    readable = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:_MAX_LENGTH].strip("-") or "_"
    return f"{readable}-{xxh3_64_hexdigest(name.encode(errors='surrogatepass'))[:12]}"


class _Draft(NamedTuple):
    """A snapshot that waits for its test to pass, with the report of what it changes."""

    target: Path
    report: str
    size: int


class Ledger:
    """The account of one process. A file is called unused only where that is certain.

    Attributes:
        used: The snapshots that the running test has checked.
        outcomes: Under each title of the summary, the files with what there is to say of each.
    """

    def __init__(self, *, updates: bool) -> None:
        self.updates = updates
        self.used: set[Path] = set()
        self.outcomes: dict[str, dict[str, str]] = {"written": {}, "removed": {}, "unused": {}}
        self._by_owner: dict[tuple[Path, str], list[Path]] = {}
        self._drafts: list[_Draft] = []
        # It holds the drafts end to end. Having no name, it does not outlast a killed process.
        self._spool: IO[bytes] | None = None

    def collected(self, items: Sequence[pytest.Item], *, whole_modules: bool) -> None:
        """Find the snapshots beside the tests, and those whose test or module is gone."""
        modules = {item.path for item in items}
        for directory in {module.parent for module in modules}:
            for snapshot in (directory / FOLDER).glob(f"*/*{SUFFIX}"):
                self._by_owner.setdefault(owner_of(snapshot), []).append(snapshot)
            for left_by_a_kill in (directory / FOLDER).glob(f"*/{DRAFTS}") if self.updates else ():
                left_by_a_kill.unlink(missing_ok=True)
        if not self._by_owner:
            return
        owners = {(folder_of(item), stem_of(item)) for item in items}
        for (folder, stem), snapshots in self._by_owner.items():
            module = folder.parent.with_name(f"{folder.name}.py")
            lacks_test = whole_modules and module in modules and (folder, stem) not in owners
            if lacks_test or not module.exists():
                self.outcomes["unused"] |= dict.fromkeys(map(str, snapshots), "")

    def add_draft(self, file: IO[bytes], target: Path, report: str) -> None:
        """Keep a copy of a snapshot, to write it to `target` if the running test passes."""
        self._spool = self._spool or TemporaryFile()  # noqa: SIM115  (`finished` closes it)
        file.seek(0)
        shutil.copyfileobj(file, self._spool)
        self._drafts.append(_Draft(target, report, file.tell()))

    def finished(self, item: pytest.Item, *, has_passed: bool, has_skips: bool) -> str | None:
        """Settle the snapshots of a test that has ended. Give the reason if it must fail."""
        try:
            if has_passed and self._spool:
                self._write_drafts(self._spool)
            return self._settle_unchecked(item) if has_passed and not has_skips else None
        except OSError as error:
            return f"the snapshots could not be updated: {error}"
        finally:
            if self._spool:
                self._spool.close()
            self.used, self._drafts, self._spool = set(), [], None

    def _write_drafts(self, spool: IO[bytes]) -> None:
        spool.seek(0)
        for target, report, size in self._drafts:
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as file:
                for left in range(size, 0, -_COPY_SIZE):
                    file.write(spool.read(min(left, _COPY_SIZE)))
            self.outcomes["written"][str(target)] = report

    def _settle_unchecked(self, item: pytest.Item) -> str | None:
        own = self._by_owner.get((folder_of(item), stem_of(item)), ()) if self._by_owner else ()
        unchecked = []
        for snapshot in sorted({*own} - self.used):
            if not _UNNAMED.fullmatch(snapshot.name):  # It may be that of another machine.
                self.outcomes["unused"][str(snapshot)] = ""
            elif self.updates:
                check_snapshot(snapshot)
                snapshot.unlink(missing_ok=True)
                self.outcomes["removed"][str(snapshot)] = ""
            else:
                unchecked.append(str(snapshot))
        if not unchecked:
            return None
        remedy = "If it is meant to check less than before, run pytest with --eqreg-update"
        return "\n".join(["the test ended without checking these snapshots:", *unchecked, remedy])
