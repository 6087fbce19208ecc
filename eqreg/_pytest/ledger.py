"""Where snapshots lie, as ``__golden__/<module>/<test>[.<check>].eqreg``, and which are used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import pytest
from xxhash import xxh3_64_hexdigest

from eqreg._snapshots.entry import SUFFIX

FOLDER = "__golden__"

_MAX_LENGTH = 60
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


class Ledger:
    """The account of one process. A file is called unused only where that is certain."""

    def __init__(self) -> None:
        self.used: set[Path] = set()
        self.written: set[str] = set()
        self.unused: set[str] = set()
        self._by_owner: dict[tuple[Path, str], list[Path]] = {}

    def collected(self, items: Sequence[pytest.Item], *, whole_modules: bool) -> None:
        """Find the snapshots beside the tests, and those whose test or module is gone."""
        modules = {item.path for item in items}
        for directory in {module.parent for module in modules}:
            for snapshot in (directory / FOLDER).glob(f"*/*{SUFFIX}"):
                self._by_owner.setdefault(owner_of(snapshot), []).append(snapshot)
        if not self._by_owner:
            return
        owners = {(folder_of(item), stem_of(item)) for item in items}
        for (folder, stem), snapshots in self._by_owner.items():
            module = folder.parent.with_name(f"{folder.name}.py")
            lacks_test = whole_modules and module in modules and (folder, stem) not in owners
            if lacks_test or not module.exists():
                self.unused.update(map(str, snapshots))

    def passed(self, item: pytest.Item) -> None:
        """Note the snapshots of a test that ran to its end without them."""
        if self._by_owner:
            own = self._by_owner.get((folder_of(item), stem_of(item)), ())
            self.unused.update(str(snapshot) for snapshot in own if snapshot not in self.used)
