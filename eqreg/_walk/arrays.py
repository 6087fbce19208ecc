"""Judges two arrays, dense or ragged, by one scan for both the verdict and the report."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING

from eqreg._arrays.comparator import ArrayComparator, has_own_equal, pair_class
from eqreg._arrays.outcome import Outcome
from eqreg._arrays.queue import Queue, size_of
from eqreg._arrays.reader import Backend, Scan, shared_backend
from eqreg._comparators.objects import checked_verdict
from eqreg._model.options import Options
from eqreg._model.tally import Tally
from eqreg._scopes.scope import Scope
from eqreg._views.view import View
from eqreg._walk.children import pair_children
from eqreg._walk.findings import Findings
from eqreg._walk.judges import BY_TOLERANCE, Judge, Objection
from eqreg._walk.observers import Observer
from eqreg._walk.state import Level, Pairs, WalkState

if TYPE_CHECKING:
    from eqreg._arrays.pair import ArrayPair, Packed

_allowances = attrgetter("options.max_mismatch", "options.rel_l2")


class _Hearing:
    """The judge and the observer of the arrays at one place."""

    def __init__(self, walk: WalkState, scope: Scope) -> None:
        self.walk, self.scope = walk, scope
        self.judge: Judge = BY_TOLERANCE if scope.notes.is_exact else walk.judge
        observer = walk.observer
        self.observer: Observer | None = observer if observer and observer.hears_leaves else None
        self.is_measured = bool(self.observer or self.judge.overrules)

    def own_verdict(
        self, comparator: object, a: object, b: object, options: Options
    ) -> bool | None:
        """Ask an array comparator's own `equal`, if it has one."""
        if not (isinstance(comparator, ArrayComparator) and has_own_equal(comparator)):
            return None
        if self.judge.overrules:
            # How far apart the values may be is not its to say, but it may check more than them.
            options = replace(options, atol=sys.float_info.max)
        return checked_verdict(comparator, comparator.equal(a, b, options))

    def scan(self, pair: ArrayPair) -> Scan:
        """Ask as much about two arrays as anyone has use for."""
        self.judge.prepare(pair)
        return pair.scan(
            locate=self.is_measured or self.walk.findings.has_room,
            measure=self.judge.overrules,
            grid=self.observer.grid_for(pair) if self.observer else None,
        )

    def reserve(self) -> int:
        """Keep the place of an outcome among the observer's."""
        return self.observer.reserve() if self.observer else 0

    def conclude(self, slot: int, outcome: Outcome, pair: ArrayPair | None) -> Objection | None:
        """Tell the observer, and ask the judge."""
        keys = self.walk.findings.keys
        if self.observer:
            self.observer.on_outcome(slot, keys, outcome, pair)
        return self.judge.objection(keys, outcome)

    def is_of_the_whole(self, outcome: Outcome) -> bool:
        """Tell whether a verdict holds only for a whole array, and not for each of its rows."""
        return bool(outcome.allowances or self.judge.overrules)


def judge_arrays(
    walk: WalkState, x: View, y: View, scope: Scope, verdict: bool | None, asked: bool
) -> None:
    """Record two dense arrays if they differ. If `equal` was `asked`, it gave `verdict`."""
    left, right, a, b = x.reader, y.reader, x.subject, y.subject
    assert left is not None
    assert right is not None
    has_labels = "labels" in (left.column(a) or ()) or "labels" in (right.column(b) or ())
    scope = scope.exact() if has_labels else scope
    hearing, options = _Hearing(walk, scope), scope.options
    if has_labels and scope.notes.is_exact:  # Nothing was measured, so there are no statistics.
        hearing.observer, hearing.is_measured = None, False
    if left is right and not asked:
        verdict = hearing.own_verdict(left, a, b, options)
    if verdict is False:
        walk.findings.add(left.explain, a, b, options)
    if verdict is None or hearing.is_measured:
        pair = pair_class()(left, a, right, b, options, alike=x.is_like(y))
        _scan(hearing, pair, x.numbers, judged=verdict is not None)


def queue_if_on_device(walk: WalkState, a: object, b: object, scope: Scope) -> bool:
    """Queue two values of one class if a backend takes them, which shows that they are leaves."""
    reader = walk.rules.array_comparators.get(type(a))
    if scope.is_transformed or not (reader and (backend := shared_backend(reader, a, b))):
        return False
    if reader.attributes(a) or reader.attributes(b):
        return False
    _scan(_Hearing(walk, scope), pair_class()(reader, a, reader, b, scope.options, backend=backend))
    return True


def _scan(
    hearing: _Hearing, pair: ArrayPair, numbers: Sequence[int] | None = None, judged: bool = False
) -> None:
    """Scan now, or once the device is asked. A pair that is `judged` is only measured."""
    walk = hearing.walk
    if pair.misfit:
        if not judged:
            walk.findings.add(pair.explain)
        return
    scan = hearing.scan(pair)
    conclude = partial(_conclude, hearing, pair, scan, numbers, judged, hearing.reserve())
    if not pair.backend:
        conclude(None)
        return
    if walk.queue is None:
        walk.queue = walk.findings.queue = Queue(walk.findings.keys, _run_scans)
    pair.forget_sources()
    walk.queue.add(pair.backend, scan, size_of(pair.a) + size_of(pair.b), conclude)


def _run_scans(backend: Backend, scans: Sequence[Scan]) -> Sequence[Tally | None]:
    return backend.scan(scans)


def _conclude(
    hearing: _Hearing,
    pair: ArrayPair,
    scan: Scan,
    numbers: Sequence[int] | None,
    judged: bool,
    slot: int,
    tally: Tally | None,
) -> None:
    tally = pair.without_fills(scan, tally or pair.tally_in_blocks(scan))
    if not (tally.mismatches or hearing.is_measured):
        return
    objection = hearing.conclude(slot, pair.outcome(tally).renumbered(numbers), pair)
    if objection and not judged:
        reader = pair.reader
        explains = getattr(type(reader), "explain", None) not in (None, ArrayComparator.explain)
        if isinstance(reader, ArrayComparator) and explains and not hearing.judge.overrules:
            objection = partial(reader.explain, pair.a, pair.b, pair.options)
        findings = hearing.walk.findings
        outer, findings.scope = findings.scope, hearing.scope  # The walk may have gone on.
        findings.add(objection, is_measured=hearing.is_measured)
        findings.scope = outer


def judge_ragged(walk: WalkState, x: View, y: View, scope: Scope) -> Level | None:
    """Compare two ragged arrays whose metadata agree as one pair, and report them by row."""
    hearing, wanted = _Hearing(walk, scope), None
    if packed := _packed(x, y, scope):
        pair = packed.pair
        if not hearing.is_measured and hearing.own_verdict(
            pair.reader, pair.a, pair.b, pair.options
        ):
            return None
        tally = pair.tally(hearing.scan(pair))
        outcome = packed.outcome(tally).renumbered(x.numbers)
        _conclude_whole(hearing, outcome, pair)
        if outcome.passed or hearing.is_of_the_whole(outcome):
            return None
        if not walk.findings.has_room:
            walk.findings.cut()
            return None
        wanted = packed.rows_to_report(tally)
    rows, below, _ = pair_children(walk, x, y, scope)
    return _judge_rows(hearing, rows, below, wanted, x.length or 0), below, None


def _packed(x: View, y: View, scope: Scope) -> Packed | None:
    """Give the buffers, unless something could tell one row from another."""
    from eqreg._arrays.pair import pack

    reader = x.comparator
    if not (x.is_whole and y.is_whole and reader is y.comparator) or scope.pending.may_end_at_a_row:
        return None
    assert isinstance(reader, ArrayComparator)
    return pack(reader, x.subject, y.subject, scope.options)


def _conclude_whole(hearing: _Hearing, outcome: Outcome, pair: ArrayPair | None) -> None:
    """Measure the whole, and report it unless its rows can say what differs."""
    objection = hearing.conclude(hearing.reserve(), outcome, pair)
    if objection and hearing.is_of_the_whole(outcome):
        hearing.walk.findings.add(objection, is_measured=True)


def _judge_rows(
    hearing: _Hearing, rows: Pairs, scope: Scope, wanted: tuple[range, int] | None, length: int
) -> Pairs:
    """Scan the rows, or only those `wanted`. Leave to the walk any with rules of their own."""
    from eqreg._arrays.pair import ArrayPair, RowTotal

    total, failures, rules = RowTotal(length), _Failures(hearing.walk.findings), hearing.walk.rules
    needs_total = not wanted and (hearing.is_measured or _allowances(scope) != (None, None))
    for key, a, b in _chosen(rows, wanted, failures):
        if not (own := scope.child(key)):
            continue
        x, y = View(a, rules, own.options), View(b, rules, own.options)
        left, right = x.comparator, y.comparator
        is_apart = _allowances(own) != _allowances(scope) or own.is_rearranged
        if is_apart or not (
            isinstance(left, ArrayComparator) and isinstance(right, ArrayComparator)
        ):
            yield key, a, b
            continue
        may_confirm = left is right and not (wanted or needs_total)
        if may_confirm and hearing.own_verdict(left, a, b, own.options):
            continue
        pair = ArrayPair(left, a, right, b, own.options, alike=x.is_like(y))
        if pair.misfit:
            failures.add(key, pair.explain, (False, 0))
            continue
        outcome = pair.outcome(pair.tally(hearing.scan(pair), is_row=True))
        if not (outcome.passed or hearing.is_of_the_whole(outcome)):
            failures.add(key, outcome.describe, outcome.severity())
        if needs_total:
            total.add(key, pair.shape, outcome)
    failures.report()
    if joined := total.outcome():
        _conclude_whole(hearing, joined, None)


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
