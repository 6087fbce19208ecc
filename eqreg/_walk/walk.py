"""The one walk over pairs. It keeps its own stack, so depth costs no recursion."""

from __future__ import annotations

from typing import Any

from eqreg._model.errors import cause_of, located
from eqreg._model.path import Path
from eqreg._scopes.scope import Alias, Scope
from eqreg._views.view import MAX_DEPTH, too_deep
from eqreg._walk.arrays import queue_if_on_device
from eqreg._walk.children import by_key, by_position
from eqreg._walk.fast_paths import FastPaths
from eqreg._walk.findings import Enough, Findings
from eqreg._walk.observers import Observer
from eqreg._walk.state import Level, Pairs, WalkState
from eqreg._walk.visit import visit


class Walk(WalkState):
    """One comparison of two values."""

    def run(self, a: object, b: object, scope: Scope) -> None:
        """Walk until the end, or until `Findings` has had enough."""
        self.roots = a, b
        try:
            self._compare(a, b, scope)
        except Enough:
            pass
        except Exception as error:
            raise located(error, Path(self.findings.keys)) from cause_of(error)

    def matches(self, a: object, b: object, scope: Scope) -> bool:
        trial = Walk(self.rules, Findings(0))
        trial.roots, trial.transforms, trial.is_trial = self.roots, self.transforms, True
        trial.findings.keys += self.findings.keys
        try:
            trial._compare(a, b, scope)
        except Enough:
            return False
        return True

    def _compare(self, a: object, b: object, root: Scope) -> None:
        try:
            self._descend(a, b, root)
        except Exception:
            self.settle()  # A difference in the queue might have ended the walk before this.
            raise
        if self.queue:
            self.queue.settle()

    def _descend(self, a: object, b: object, root: Scope) -> None:
        keys = self.findings.keys
        # A rule that goes by path may judge one pair differently at each place where it occurs.
        revisits = self.judge.overrules
        level = self._enter(a, b, root, False)
        if level and self.observer:
            level = _announced(level[0], self.observer), level[1], level[2]
        if level and revisits:
            level = self._forgetful(level)
        above: list[Level | None] = [None]
        next_open_pair = FastPaths(self.rules).next_open_pair
        while level:
            pairs, parent, rest = level
            scope: Scope | None = parent
            try:
                found = next_open_pair(pairs, parent)
                if not found:
                    if rest:
                        level = rest
                    elif level := above.pop():
                        keys.pop()
                    continue
                key, a, b, asked = found
                keys.append(key.left if type(key) is Alias else key)
                scope = parent if parent.is_steady else parent.child(key)
                if scope and (below := self._enter(a, b, scope, asked)):
                    if len(above) > MAX_DEPTH:
                        raise too_deep()
                    above.append(level)
                    level = self._forgetful(below) if revisits else below
                else:
                    keys.pop()
            except (Exception, Enough) as error:
                del keys[self.findings.resume(error, scope) :]
                while len(above) > len(keys) + 1:
                    level = above.pop()

    def _forgetful(self, level: Level) -> Level:
        pairs, scope, rest = level
        return self.forgetting(pairs), scope, rest and self._forgetful(rest)

    def _enter(self, a: Any, b: Any, scope: Scope, asked: bool) -> Level | None:
        """Do what `visit` does, by a shorter way for devices' arrays and plain containers."""
        cls = type(a)
        if asked and queue_if_on_device(self, a, b, scope):
            return None
        is_plain = cls is type(b) and cls in self.rules.plain_containers and a is not b
        if not (is_plain and scope.skims) or (scope.is_transformed and _may_change(a, b, scope)):
            return visit(self, a, b, scope, asked)
        if not self.remember(a, b, scope):
            return None
        if cls is dict:
            return by_key(self, a, b, scope, scope.options.check_key_order), scope, None
        return by_position(self, a, b, scope, True), scope, None


def _may_change(a: Any, b: Any, scope: Scope) -> bool:
    """Tell whether a transform could have business with two plain containers of one class."""
    if type(a) is not dict:
        return len(a) != len(b)
    stable = scope.stable_keys
    return scope.options.check_key_order or not (stable is None or a.keys() <= stable >= b.keys())


def _announced(pairs: Pairs, observer: Observer) -> Pairs:
    for key, a, b in pairs:
        observer.on_branch(key.left if type(key) is Alias else key)
        yield key, a, b
