"""What the parts of one walk share."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TypeVar

from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._walk.findings import Findings
from eqreg._walk.observer import Observer
from eqreg._walk.queue import DeviceQueue

Pairs = Iterator[tuple[Hashable, object, object]]
"""Keys, each with its left and its right value."""

Level = tuple[Pairs, Scope]
"""The children that are still to compare, and their parent's scope."""

_Item = TypeVar("_Item")


class WalkState:
    """The rules, the findings and the memo of a walk."""

    __slots__ = ("_kept", "_seen", "findings", "observer", "queue", "roots", "rules")

    roots: tuple[object, object]
    """The two whole values, in which masks are looked up."""

    def __init__(self, rules: Rules, findings: Findings, observer: Observer | None = None) -> None:
        self.rules = rules
        self.findings = findings
        self.observer = observer
        self.queue: DeviceQueue | None = None
        self._seen: dict[int, None] = {}
        self._kept: list[object] = []

    def matches(self, a: object, b: object, scope: Scope) -> bool:
        """Make a trial comparison at the current place, which leaves no trace."""
        raise NotImplementedError

    def has_seen(self, a: object, b: object, scope: Scope) -> bool:
        """Tell whether two containers have been compared in this scope, or are being so."""
        return (id(a) << 128 | id(b) << 64 | id(scope)) in self._seen

    def remember(self, a: object, b: object, scope: Scope) -> bool:
        """Note that two containers are being compared. Give False if that was known."""
        # One number, since a tuple for each pair would set off full garbage collections.
        identity = id(a) << 128 | id(b) << 64 | id(scope)
        if identity in self._seen:
            return False
        self._seen[identity] = None
        self._kept += a, b, scope  # Temporaries reuse the ids of what is not kept alive.
        return True

    def forgetting(self, items: Iterator[_Item]) -> Iterator[_Item]:
        """Pass items on, and keep nothing of each once it is done: a file may be huge."""
        size = len(self._seen)
        for item in items:
            yield item
            while len(self._seen) > size:
                self._seen.popitem()
            del self._kept[3 * size :]
