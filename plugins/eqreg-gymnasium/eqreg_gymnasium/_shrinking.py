"""Cuts the actions that lead to a difference down to a few, by delta debugging."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress

from eqreg_gymnasium._lanes import Row
from eqreg_gymnasium._lockstep import Lockstep, Run

MAX_STEPS = 50_000
"""The most steps that shrinking spends on a pair that it reuses, and then on new pairs."""
_RESET_COST = 10
_NEW_PAIR_COST = 500
"""What a reset and a new pair of environments count for, in steps."""
_SLIDES_BELOW = 5
"""Shorter stretches are tried at every offset, to find moves that undo each other."""

NewPair = Callable[[], AbstractContextManager[Lockstep]]


def shrunk(found: Run, new_pair: NewPair) -> Run | None:
    """Give a run of new environments that parts as `found` did, or None if none does again."""

    def confirmed(run: Run) -> Run | None:
        with _Trials(found, new_pair, reuses=False) as trials:
            return trials.replay(run.rows)

    if not confirmed(found):
        return None
    with _Trials(found, new_pair, reuses=True) as trials:
        short = _shrink(found, trials)
        still_parts = trials.replay(found.rows)
    if still_parts and (again := confirmed(short)):
        return again
    # State that survives a reset has misled the pair that was used again.
    with _Trials(found, new_pair, reuses=False) as trials:
        return _shrink(found, trials)


class _Trials(ExitStack):
    """Tries lists of actions within a budget, each on a new pair unless it `reuses` one."""

    def __init__(self, found: Run, new_pair: NewPair, *, reuses: bool) -> None:
        super().__init__()
        self._found, self._new_pair, self._reuses = found, new_pair, reuses
        self._pair: Lockstep | None = None
        self.budget = MAX_STEPS

    def replay(self, rows: list[Row]) -> Run | None:
        """Run the rows that a cut has left legal, and give the run if it shows the same fault."""
        found, run = self._found, None
        self.budget -= len(rows) + (_RESET_COST if self._pair else _NEW_PAIR_COST)
        pair = self._pair = self._pair or self.enter_context(self._new_pair())
        legal = rows if rows is found.rows else filter(pair.leader.allows, rows)
        with suppress(Exception):  # Both sides refuse these actions, so they show nothing.
            run = pair.run(found.seed, legal)
        parting = run.parting if run else None
        has_raised = run is None or (parting and parting.error)  # That may have spoilt the pair.
        if has_raised or not self._reuses:
            self._pair = None
            self.close()
        return run if parting and found.parting and found.parting.is_like(parting) else None


def _shrink(best: Run, trials: _Trials) -> Run:
    def improves(rows: list[Row]) -> bool:
        nonlocal best
        run = trials.replay(rows)
        best = run or best
        return run is not None

    if best.last_start:
        improves(best.rows[best.last_start :])
    length = None
    while length != best.steps:
        length = best.steps
        for size in _sizes(length):
            start = 0
            while start + size <= best.steps and trials.budget > best.steps - size:
                if not improves(best.rows[:start] + best.rows[start + size :]):
                    start += 1 if size < _SLIDES_BELOW else size
    return best


def _sizes(length: int) -> Iterator[int]:
    while length > 1:
        length = (length + 1) // 2 if length >= _SLIDES_BELOW else length - 1
        yield length
