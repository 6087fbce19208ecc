"""Judges two ragged arrays as one pair, and reports them by row."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import islice
from operator import attrgetter

from eqreg._arrays.outcome import Outcome
from eqreg._arrays.pair import ArrayPair
from eqreg._arrays.ragged import Packed, RowTotal, pack
from eqreg._arrays.reader import Reader
from eqreg._model.comparator import Node
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk.arrays import measurer_of, scan_for
from eqreg._walk.findings import Findings
from eqreg._walk.leaves import own_verdict
from eqreg._walk.measurer import Objection
from eqreg._walk.observer import Leaves
from eqreg._walk.pairing.strategy import pair_children
from eqreg._walk.state import Level, Pairs, WalkState

_allowances = attrgetter("options.max_mismatch", "options.rel_l2")


def judge_ragged(walk: WalkState, whole: Leaves, x: Node, y: Node, scope: Scope) -> Level | None:
    """Compare two ragged arrays, which unpacked to `x` and `y` and whose metadata agree."""
    wanted = None
    if packed := _packed(whole, scope):
        pair = packed.pair
        buffers = whole._replace(a=pair.a, b=pair.b, options=pair.options)
        if not measurer_of(walk) and own_verdict(walk, buffers):
            return None
        tally = pair.tally(scan_for(walk, pair))
        outcome = packed.outcome(tally).renumbered(whole.row_numbers)
        _conclude(walk, outcome, pair)
        if outcome.passed or _only_as_a_whole(walk, outcome):
            return None
        if not walk.findings.has_room:
            walk.findings.cut()
            return None
        wanted = packed.rows_to_report(tally)
    rows, below = pair_children(walk, x, y, scope)
    return _judge_rows(walk, rows, below, wanted, len(x.children)), below


def _packed(whole: Leaves, scope: Scope) -> Packed | None:
    """Give the buffers, unless something could tell one row from another."""
    alignment = scope.notes.alignment
    if whole.left is not whole.right or not isinstance(whole.left, Reader):
        return None
    if alignment and not alignment.is_applied:
        return None
    if isinstance(scope, PatternScope) and scope.pending.may_end_at_a_row:
        return None
    return pack(whole.left, whole.a, whole.b, scope.options)


def _conclude(walk: WalkState, outcome: Outcome, pair: ArrayPair | None) -> None:
    """Measure the whole, and report it unless its rows can say what differs."""
    objection, measurer = outcome.objection(), measurer_of(walk)
    if measurer:
        objection = measurer.on_arrays(measurer.reserve(), walk.findings.keys, outcome, pair)
    if objection and _only_as_a_whole(walk, outcome):
        walk.findings.add(objection, is_measured=True)


def _only_as_a_whole(walk: WalkState, outcome: Outcome) -> bool:
    measurer = measurer_of(walk)
    return bool(outcome.allowances or (measurer and measurer.overrules))


def _judge_rows(
    walk: WalkState,
    rows: Pairs,
    scope: Scope,
    wanted: tuple[range, int] | None,
    length: int,
) -> Pairs:
    """Scan the rows, or only those `wanted`. Leave to the walk any with rules of their own."""
    total, failures = RowTotal(length), _Failures(walk.findings)
    needs_total = not wanted and bool(measurer_of(walk) or _allowances(scope) != (None, None))
    for key, a, b in _chosen(rows, wanted, failures):
        if not (own := scope.child(key)):
            continue
        left, right = walk.rules[type(a)].comparator, walk.rules[type(b)].comparator
        is_apart = _allowances(own) != _allowances(scope) or own.rearranges
        if is_apart or not (isinstance(left, Reader) and isinstance(right, Reader)):
            yield key, a, b
            continue
        row = Leaves(left, a, right, b, own.options)
        if not (wanted or needs_total) and own_verdict(walk, row):
            continue
        pair = ArrayPair(left, a, right, b, own.options)
        if pair.misfit:
            failures.add(key, pair.explain, (False, 0))
            continue
        outcome = pair.outcome(pair.tally(scan_for(walk, pair)))
        if not (outcome.passed or _only_as_a_whole(walk, outcome)):
            failures.add(key, outcome.describe, outcome.severity())
        if needs_total:
            total.add(key, pair.shape, outcome)
    failures.report()
    if joined := total.outcome():
        _conclude(walk, joined, None)


def _chosen(rows: Pairs, wanted: tuple[range, int] | None, failures: _Failures) -> Pairs:
    """Pass over the rows that a scan of the buffers has shown to be of no interest."""
    if wanted is None:
        yield from rows
        return
    differing, worst = wanted
    for number, row in enumerate(islice(rows, differing.start, differing.stop), differing.start):
        if number == worst or not failures.is_cut:
            yield row
        elif number > worst:
            return


class _Failures:
    """The first rows that differ, as many as the report has room for, and among them the worst."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._kept: list[tuple[Hashable, Objection]] = []
        self._worst: tuple[bool, float] = False, 0
        self.is_cut = False

    def add(self, key: Hashable, describe: Objection, severity: tuple[bool, float]) -> None:
        room = self._findings.room
        if len(self._kept) < room:
            self._kept.append((key, describe))
        else:
            self.is_cut = True
            if not room or self._findings.limit == 1:  # One who asks for one wants the first.
                self.report()
            elif severity > self._worst:
                self._kept[-1] = key, describe
        self._worst = max(self._worst, severity)

    def report(self) -> None:
        findings = self._findings
        for key, describe in self._kept:
            findings.keys.append(key)
            findings.add(describe, is_measured=True)
            findings.keys.pop()
        self._kept.clear()
        if self.is_cut:
            findings.cut()
