"""Cuts the actions that lead to a difference down to a few, by delta debugging."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress

from eqreg_gymnasium._lanes import Row
from eqreg_gymnasium._lockstep import Lockstep, Run

MAX_STEPS = 50_000
"""The most steps that shrinking spends on one pair of environments, and then on new pairs."""
_RESET_COST = 10
_NEW_PAIR_COST = 500
"""What a reset and a new pair of environments count for, in steps."""
_SLIDES_BELOW = 5
"""Shorter stretches are tried at every offset, to find moves that undo each other."""

NewPair = Callable[[], AbstractContextManager[Lockstep]]


def shrunk(found: Run, new_pair: NewPair) -> Run | None:
    """Give a run of new environments that parts as `found` did, or None if none does again."""

    def on_new_pair(rows: list[Row]) -> Run | None:
        with new_pair() as pair:
            return _replay(pair, found, rows)

    if not on_new_pair(found.rows):
        return None
    with new_pair() as pair:
        short = _shrink(found, lambda rows: _replay(pair, found, rows), _RESET_COST)
        still_parts = _replay(pair, found, found.rows)
    # State that survives a reset misleads a pair that is used again, and a crash may spoil it.
    confirmed = still_parts and on_new_pair(short.rows)
    return confirmed or _shrink(found, on_new_pair, _NEW_PAIR_COST)


def _replay(pair: Lockstep, found: Run, rows: list[Row]) -> Run | None:
    """Run the rows, without those that a cut has made illegal."""
    legal = rows if rows is found.rows else filter(pair.leader.allows, rows)
    with suppress(Exception):  # Both sides refuse these actions, so they show nothing.
        run = pair.run(found.seed, legal)
        if found.parting and run.parting and found.parting.is_like(run.parting):
            return run
    return None


def _shrink(best: Run, replay: Callable[[list[Row]], Run | None], overhead: int) -> Run:
    budget = MAX_STEPS

    def improves(rows: list[Row]) -> bool:
        nonlocal best, budget
        budget -= len(rows) + overhead
        run = replay(rows) if budget >= 0 else None
        best = run or best
        return run is not None

    if best.last_start:
        improves(best.rows[best.last_start :])
    length = None
    while length != len(best.rows) and budget > 0:
        length = len(best.rows)
        for size in _sizes(length):
            start = 0
            while start + size <= len(best.rows) and budget > 0:
                if not improves(best.rows[:start] + best.rows[start + size :]):
                    start += 1 if size < _SLIDES_BELOW else size
    return best


def _sizes(length: int) -> Iterator[int]:
    while length > 1:
        length = (length + 1) // 2 if length >= _SLIDES_BELOW else length - 1
        yield length
