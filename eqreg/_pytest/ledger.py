"""Keeps account of the snapshots that a session wrote, and of those that no test uses."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pytest

from eqreg._pytest.names import FOLDER, folder_of, owner_of, stem_of
from eqreg._snapshots.entry import SUFFIX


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
