"""The one walk behind `equal` and `diff`. It keeps its own stack, so depth costs no recursion."""

from __future__ import annotations

from typing import Any

from eqreg._engine.children import pair_keyed, pair_sequences
from eqreg._engine.findings import Enough
from eqreg._engine.resolve import MAX_DEPTH, too_deep
from eqreg._engine.scope import Scope, pair_id
from eqreg._engine.visit import UNASKED, Level, Visitor
from eqreg._model.errors import located
from eqreg._model.path import Path

_GRACE = 4
"""Containers that skip the memo when only a verdict is wanted.

Small nests then never pay for it, and meeting these few again changes no verdict.
"""


class Walk(Visitor):
    """One comparison of two values."""

    __slots__ = ("_grace",)

    def run(self, a: object, b: object, scope: Scope) -> None:
        """Walk depth first, until the end or until `Findings` has had enough."""
        self._grace = 0 if self._findings.limit else _GRACE
        try:
            self._descend(self._enter(a, b, scope, UNASKED))
        except Enough:
            pass
        except Exception as error:
            placed = located(error, Path(self._findings.keys))
            raise placed from placed.__cause__

    def _descend(self, level: Level | None) -> None:
        """The hot loop. An equal leaf costs a lookup and its comparator, and builds nothing."""
        keys, atoms, judges = self._findings.keys, self._rules.atoms, self._rules.judges
        above: list[Level | None] = [None]
        while level:
            pairs, scope = level
            steers, options = scope.steers, scope.options
            for key, a, b in pairs:
                cls = type(a)
                answer: object = UNASKED
                if cls is type(b) and not steers:
                    if cls in atoms and a == b:
                        continue
                    try:
                        if (
                            cls in judges
                            and a is not b
                            and (answer := judges[cls](a, b, options)) is True
                        ):
                            continue
                    except Exception:
                        keys.append(key)
                        raise
                keys.append(key)
                below = (
                    self._steer(key, a, b, scope) if steers else self._enter(a, b, scope, answer)
                )
                if below:
                    above.append(level)
                    level = below
                    break
                keys.pop()
            else:
                level = above.pop()
                if level:
                    keys.pop()

    def _steer(self, key: object, a: Any, b: Any, parent: Scope) -> Level | None:
        """Enter a pair in the scope that patterns and masks give its key."""
        scope = parent.child(key)
        if scope is None or (type(a) is type(b) and type(a) in self._rules.atoms and a == b):
            return None
        return self._enter(a, b, scope, UNASKED)

    def _enter(self, a: Any, b: Any, scope: Scope, answer: object) -> Level | None:
        """Do what `visit` does, by a shorter way for plain dicts, lists and tuples."""
        cls, rules, findings = type(a), self._rules, self._findings
        if len(findings.keys) > MAX_DEPTH:
            raise too_deep()
        if cls not in rules.plain or cls is not type(b) or a is b:
            return self.visit(a, b, scope, answer)
        if self._grace:
            self._grace -= 1
        elif (identity := pair_id(a, b)) in scope.seen:
            return None
        else:
            scope.seen[identity] = None
            scope.kept += a, b
        if cls is dict:
            return pair_keyed(
                a, b, scope, rules, findings if scope.options.check_key_order else None
            ), scope
        return pair_sequences(a, b, scope, rules, findings, True), scope
