"""Gathers the pairs of arrays that a backend scans, so that a device is waited for just once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

from eqreg._arrays.holdings import Holdings
from eqreg._arrays.scan import Backend, Scan
from eqreg._model.tally import Tally
from eqreg._walk.findings import Findings

if TYPE_CHECKING:
    from eqreg._arrays.pair import ArrayPair

_MAX_PAIRS = 1024


class _Entry(NamedTuple):
    keys: list[Hashable]
    pair: ArrayPair
    scan: Scan
    conclude: Callable[[Tally], None]


class DeviceQueue:
    """Scans that have been put off. They are settled before any later difference is recorded."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._entries: list[_Entry] = []
        self._holdings = Holdings(references=2)  # A pair's, and its scan's.

    def add(self, pair: ArrayPair, scan: Scan, conclude: Callable[[Tally], None]) -> None:
        """Put off a scan at the current place. `conclude` will be called as if it were made now."""
        if len(self._entries) >= _MAX_PAIRS or self._holdings.is_heavy():
            self.settle()
        pair.forget_sources()
        self._entries.append(_Entry(self._findings.keys.copy(), pair, scan, conclude))
        self._holdings.add(pair.a)
        self._holdings.add(pair.b)
        self._findings.catch_up = self.settle

    def settle(self) -> None:
        """Make the scans, and conclude each in the order of the walk."""
        entries, findings = self._entries, self._findings
        self._entries, self._holdings, findings.catch_up = [], Holdings(references=2), None
        here = findings.keys.copy()
        batches: dict[Backend | None, list[_Entry]] = {}
        for entry in entries:
            batches.setdefault(entry.pair.backend, []).append(entry)
        answers: dict[int, Tally | None] = {}
        for backend, batch in batches.items():
            findings.keys[:] = batch[0].keys  # An error is placed by these keys.
            scans = [entry.scan for entry in batch]
            assert backend is not None
            answers |= dict(zip(map(id, scans), backend(scans), strict=True))
        for keys, pair, scan, conclude in entries:
            findings.keys[:] = keys
            conclude(answers[id(scan)] or pair.tally_in_blocks(scan))
        findings.keys[:] = here
