"""Compares one pair of values as far as is possible without going down a level."""

from __future__ import annotations

from itertools import chain
from typing import Any

from eqreg._comparators.objects import as_verdict
from eqreg._engine.children import Pairs, compare_sets, pair_keyed, pair_sequences
from eqreg._engine.findings import Findings
from eqreg._engine.keys import ABSENT
from eqreg._engine.mixed import as_node, common_ground
from eqreg._engine.resolve import MAX_STAND_INS, endless_stand_ins, form
from eqreg._engine.scope import PlannedScope, RowScope, Scope, pair_id
from eqreg._engine.structure import one_sided
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import unequal, unlike_types
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import meta_difference
from eqreg._model.text import class_name
from eqreg._registry.rules import Rule, Rules

Level = tuple[Pairs, Scope]
"""The children that are still to compare, and their parent's scope."""

UNASKED = object()
"""In place of an answer from `Comparator.equal`, which has not been called."""


class Visitor:
    """The rules of comparison for one pair, in the order in which they apply."""

    __slots__ = ("_findings", "_rules")

    def __init__(self, rules: Rules, findings: Findings) -> None:
        self._rules = rules
        self._findings = findings

    def visit(self, a: Any, b: Any, scope: Scope, answer: object) -> Level | None:
        """Settle one pair, or return the level below it. `answer` is from an earlier `equal`."""
        if a is ABSENT or b is ABSENT:
            self._findings.add(one_sided, a, b)
            return None
        options = scope.options
        visited: dict[int, tuple[object, object]] = {}
        extras: list[Pairs] = []
        level = None
        for _ in range(MAX_STAND_INS):
            identity = pair_id(a, b)
            if identity in scope.seen or (a is b and options.equal_nan and not scope.steers):
                break
            visited[identity] = a, b
            left, right = self._rules[type(a)], self._rules[type(b)]
            if options.check_types and left.family != right.family:
                self._findings.add(unlike_types, a, b)
                break
            if left.extras and right.extras:
                x, y = left.extras(a), right.extras(b)
                extras += [pair_keyed(x, y, scope, self._rules, None)] if x or y else []
            opened = self._unpack(left.comparator, a, right.comparator, b, scope, answer)
            if opened is None:
                break
            x, y = opened
            next_a, next_b = a if isinstance(x, Node) else x, b if isinstance(y, Node) else y
            if next_a is a and next_b is b:
                level = self._open(left, a, x, right, b, y, scope)
                break
            a, b, answer = next_a, next_b, UNASKED
        else:
            raise endless_stand_ins()

        if extras:
            pairs, below = level or (iter(()), scope)
            level = chain(pairs, *extras), below
        if level:
            scope.seen |= dict.fromkeys(visited)
            scope.kept += chain(*visited.values())
        return level

    def _unpack(
        self, left: Comparator, a: Any, right: Comparator, b: Any, scope: Scope, answer: object
    ) -> tuple[Any, Any] | None:
        """Settle a pair as whole values if its comparators can, or else unpack it."""
        options = scope.options
        # A verdict on the whole knows nothing of patterns that match further down.
        if answer is UNASKED and left is right and not scope.steers:
            answer = left.equal(a, b, options)
        verdict = None if answer is UNASKED else _checked(left, answer)
        if verdict:
            return None
        x, y = (
            left.unpack_pair(a, b, options)
            if left is right
            else (left.unpack(a, options), right.unpack(b, options))
        )
        if x is not a or y is not b:
            if verdict is False:
                self._findings.expect(unequal, a, b)
            return x, y
        if a is b and options.equal_nan:
            return None

        meeting = (left, a, b) if left is right else common_ground(left, a, right, b, self._rules)
        if meeting is None:
            self._findings.add(unlike_types, a, b)
            return None
        comparator, a, b = meeting
        if answer is UNASKED:
            verdict = _checked(comparator, comparator.equal(a, b, options))
        if verdict is None:
            raise ComparisonError(
                f"the comparator of {class_name(type(a))} neither judges nor unpacks it. "
                "Have its equal return a bool, or its unpack a Node or another value"
            )
        if not verdict:
            self._findings.add(comparator.explain, a, b, options)
        return None

    def _open(
        self, left: Rule, a: Any, x: Any, right: Rule, b: Any, y: Any, scope: Scope
    ) -> Level | None:
        """Bring `a` and `b`, unpacked to `x` and `y`, into one form, and compare their metadata."""
        options = scope.options
        ours = as_node(left.comparator, a, x, y, options)
        theirs = as_node(right.comparator, b, y, x, options)
        if ours and theirs:
            alike = left.family == right.family and ours is x and theirs is y
            if difference := meta_difference(ours.meta, theirs.meta, options, alike=alike):
                self._findings.add(lambda: difference)
                return None
            if form(ours) == form(theirs):
                return self._line_up(ours, theirs, scope)
        self._findings.add(unlike_types, a, b)
        return None

    def _line_up(self, x: Node, y: Node, scope: Scope) -> Level:
        """Pair the children of two nodes of one form."""
        rules, findings, options = self._rules, self._findings, scope.options
        a, b, shape = x.children, y.children, form(x)
        if shape == "set":
            return compare_sets(a, b, scope, rules, findings), scope
        if shape == "keyed":
            ordered = options.check_key_order and not (x.attrs or y.attrs)
            return pair_keyed(a, b, scope, rules, findings if ordered else None), scope
        if isinstance(scope, PlannedScope) and options.where is not None and (x.rows or y.rows):
            scope = RowScope(scope, (len(a), len(b)))
        stored = all(node.rows or type(node.children) in (list, tuple) for node in (x, y))
        return pair_sequences(a, b, scope, rules, findings, stored), scope


def _checked(comparator: Comparator, answer: object) -> bool | None:
    verdict = as_verdict(answer)
    if verdict is None and answer is not None:
        raise ComparisonError(
            f"{class_name(type(comparator))}.equal gave a {class_name(type(answer))}. "
            "Have it return True, False or None"
        )
    return verdict
