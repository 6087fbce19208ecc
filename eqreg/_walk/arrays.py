"""Judges two dense arrays, by one scan for both the verdict and the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from eqreg._arrays.comparator import ArrayComparator, pair_arrays
from eqreg._model.tally import Tally
from eqreg._scopes.scope import Scope
from eqreg._walk.measurer import Measurer
from eqreg._walk.queue import DeviceQueue
from eqreg._walk.state import WalkState

if TYPE_CHECKING:
    from collections.abc import Sequence

    from eqreg._arrays.pair import ArrayPair
    from eqreg._arrays.scan import Scan


def judge_arrays(
    walk: WalkState, pair: ArrayPair, numbers: Sequence[int] | None = None, *, judged: bool = False
) -> None:
    """Record two arrays if they differ, now or once their device has been heard from.

    Their rows had these `numbers`. If their comparator has `judged` them, they are only measured.
    """
    if pair.misfit:
        if not judged:
            walk.findings.add(pair.explain)
        return
    measurer = measurer_of(walk)
    scan = scan_for(walk, pair)
    conclude = partial(
        _conclude, walk, pair, numbers, judged, measurer.reserve() if measurer else 0
    )
    if pair.backend:
        walk.queue = walk.queue or DeviceQueue(walk.findings)
        walk.queue.add(pair, scan, conclude)
    else:
        conclude(pair.tally_in_blocks(scan))


def queue_if_on_device(walk: WalkState, a: object, b: object, scope: Scope) -> bool:
    """Queue two values of one class if a backend takes them, which shows that they are leaves."""
    comparator = walk.rules.array_comparators.get(type(a))
    if not (comparator and (backend := comparator.backend(a, b))):
        return False
    judge_arrays(walk, pair_arrays(comparator, a, comparator, b, scope.options, backend))
    return True


def measurer_of(walk: WalkState) -> Measurer | None:
    """Give the walk's observer if it takes statistics."""
    return walk.observer if isinstance(walk.observer, Measurer) else None


def scan_for(walk: WalkState, pair: ArrayPair) -> Scan:
    """Ask as much about two arrays as the walk has use for."""
    measurer = measurer_of(walk)
    return measurer.scan(pair) if measurer else pair.scan(locate=walk.findings.has_room)


def _conclude(
    walk: WalkState,
    pair: ArrayPair,
    numbers: Sequence[int] | None,
    judged: bool,
    slot: int,
    tally: Tally,
) -> None:
    measurer = measurer_of(walk)
    if not (tally.mismatches or measurer):
        return
    outcome = pair.outcome(tally).renumbered(numbers)
    objection = outcome.objection()
    if measurer:
        objection = measurer.on_arrays(slot, walk.findings.keys, outcome, pair)
    if objection and not judged:
        reader = pair.reader
        overrules = measurer and measurer.overrules
        if (
            isinstance(reader, ArrayComparator)
            and type(reader).explain is not ArrayComparator.explain
            and not overrules
        ):
            objection = partial(reader.explain, pair.a, pair.b, pair.options)
        walk.findings.add(objection, is_measured=True)
