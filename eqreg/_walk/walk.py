"""The one walk over pairs. It keeps its own stack, so depth costs no recursion."""

from __future__ import annotations

from operator import is_
from typing import Any

from eqreg._folds.resolve import MAX_DEPTH, too_deep
from eqreg._model.errors import cause_of, located
from eqreg._model.path import Path
from eqreg._scopes.scope import Alias, Scope
from eqreg._walk.arrays import measurer_of, queue_if_on_device
from eqreg._walk.bulk import MIN_LENGTH
from eqreg._walk.fast_paths import UNASKED, next_open_pair, next_open_pair_under_patterns
from eqreg._walk.findings import Enough, Findings
from eqreg._walk.observer import Observer
from eqreg._walk.pairing.plain import by_key, by_position
from eqreg._walk.state import Level, Pairs, WalkState
from eqreg._walk.visit import visit

_SHORT_INDICES = tuple(range(MIN_LENGTH))
"""The keys of a sequence that is too short for `by_position` to confirm in bulk."""

_UNREMEMBERED = 4
"""Containers that skip the memo when only a verdict is wanted.

Small nests then never pay for it, and meeting these few again changes no verdict.
"""


class Walk(WalkState):
    """One comparison of two values."""

    __slots__ = ("_unremembered",)

    def run(self, a: object, b: object, scope: Scope) -> None:
        """Walk until the end, or until `Findings` has had enough."""
        self.roots = a, b
        if self.observer and self.observer.hears_leaves:
            self.findings.is_exhaustive = True
        try:
            self._compare(a, b, scope)
        except Enough:
            pass
        except Exception as error:
            raise located(error, Path(self.findings.keys)) from cause_of(error)

    def matches(self, a: object, b: object, scope: Scope) -> bool:
        trial = Walk(self.rules, Findings(0))
        trial.roots, trial.findings.keys = self.roots, self.findings.keys.copy()
        try:
            trial._compare(a, b, scope)
        except Enough:
            return False
        return True

    def _compare(self, a: object, b: object, root: Scope) -> None:
        try:
            self._descend(a, b, root)
        except Exception:
            if self.queue:  # A difference in the queue might have ended the walk before this.
                self.queue.settle()
            raise
        if self.queue:
            self.queue.settle()

    def _descend(self, a: object, b: object, root: Scope) -> None:
        self._unremembered = 0 if self.findings.limit else _UNREMEMBERED
        keys, rules = self.findings.keys, self.rules
        level, revisits = self._enter(a, b, root, UNASKED), False
        if level and self.observer:
            # A rule that goes by path may judge one pair differently at each place where it occurs.
            revisits = bool((measurer := measurer_of(self)) and measurer.overrules)
            pairs = _announced(level[0], self.observer)
            level = self.forgetting(pairs) if revisits else pairs, level[1]
        above: list[Level | None] = [None]
        while level:
            pairs, parent = level
            find = next_open_pair if parent.is_uniform else next_open_pair_under_patterns
            if not (found := find(pairs, parent, rules)):
                if level := above.pop():
                    keys.pop()
                continue
            key, a, b, answer = found
            keys.append(key.left if type(key) is Alias else key)
            scope = parent if parent.is_uniform else parent.child(key)
            if scope and (below := self._enter(a, b, scope, answer)):
                if len(above) > MAX_DEPTH:
                    raise too_deep()
                above.append(level)
                level = (self.forgetting(below[0]), below[1]) if revisits else below
            else:
                keys.pop()

    def _enter(self, a: Any, b: Any, scope: Scope, answer: object) -> Level | None:
        """Do what `visit` does, by a shorter way for devices' arrays and plain containers."""
        cls = type(a)
        if answer is None and queue_if_on_device(self, a, b, scope):
            return None
        if (
            cls not in self.rules.plain_containers
            or cls is not type(b)
            or a is b
            or not scope.is_routine
        ):
            return visit(self, a, b, scope, answer)
        if self._unremembered:
            self._unremembered -= 1
        elif not self.remember(a, b, scope):
            return None
        # The commonest cases of `by_position` and `by_key`, without the call. Passing `strict`
        # would double the cost of zip.
        if cls is not dict:
            if len(a) == len(b) < MIN_LENGTH:
                return zip(_SHORT_INDICES, a, b), scope  # noqa: B905
            return by_position(self, a, b, scope, True), scope
        if len(a) == len(b) and scope.options.equal_nan and all(map(is_, a, b)):
            return zip(a, a.values(), b.values()), scope  # noqa: B905
        return by_key(self, a, b, scope, scope.options.check_key_order), scope


def _announced(pairs: Pairs, observer: Observer) -> Pairs:
    for key, a, b in pairs:
        observer.on_branch(key.left if type(key) is Alias else key)
        yield key, a, b
