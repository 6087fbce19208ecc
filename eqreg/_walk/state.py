"""What the parts of one walk share, and the hook by which pairing changes what it sees."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from eqreg._arrays.queue import Queue
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import View
from eqreg._walk.evidence import Evidence
from eqreg._walk.findings import Findings
from eqreg._walk.judges import BY_TOLERANCE, Judge
from eqreg._walk.observers import Observer

Pairs = Iterator[tuple[Hashable, object, object]]
"""Keys, each with its left and its right value."""

Level: TypeAlias = "tuple[Pairs, Scope, Level | None]"
"""The children that are still to compare, their parent's scope, and more of the same place."""

_Item = TypeVar("_Item")


class Transform:
    """Changes what is compared at a place, before the walk descends into it.

    It is called wherever `Scope.is_transformed`, and gives its arguments back where it has no
    business. It gives a scope in which what it has done will not be done again.
    """

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        """Act before the classes are checked. A value that one side lacks is `ABSENT`."""
        return a, b, scope

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        """Act once both values have come down to a node, an array or a leaf."""
        return x, y, scope


class WalkState:
    """The rules, the findings and the memo of a walk.

    Attributes:
        roots: The two whole values.
        evidence: Hears of what may make a pass an empty one, unless the walk is a trial.
        met_vacancy: The walk has met a node without data.
        queue: The scans that wait for a device, once there are any.
        is_trial: Another walk has asked for this one's verdict.
    """

    # Defaults on the class keep the set-up of a small comparison short.
    transforms: Sequence[Transform] = ()
    judge: Judge = BY_TOLERANCE
    observer: Observer | None = None
    evidence: Evidence | None = None
    met_vacancy = False
    queue: Queue | None = None
    is_trial = False
    roots: tuple[object, object]

    def __init__(self, rules: Rules, findings: Findings) -> None:
        self.rules = rules
        self.findings = findings
        self._seen: dict[int, None] = {}
        self._kept: list[object] = []

    def matches(self, a: object, b: object, scope: Scope) -> bool:
        """Make a trial comparison at the current place, which leaves no trace."""
        raise NotImplementedError

    def settle(self) -> None:
        """Leave nothing queued, before code runs that may refill a buffer which a scan reads."""
        if self.queue:
            self.queue.settle()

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
