"""The observer behind `stats`: it keeps a row for each pair of arrays or floats."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, ClassVar

from eqreg._arrays.dtypes import holds_numbers
from eqreg._arrays.measures import outcome_of_numbers, row_of
from eqreg._model.difference import Difference
from eqreg._model.path import Path
from eqreg._report.diff import Diff
from eqreg._report.groups import without_numbers
from eqreg._report.overview import urgency
from eqreg._report.rows import Row
from eqreg._report.stats import Stats
from eqreg._walk.cross_type import scalar_of
from eqreg._walk.observer import Leaves, Observer

if TYPE_CHECKING:
    from eqreg._arrays.outcome import Outcome
    from eqreg._arrays.pair import ArrayPair
    from eqreg._arrays.scan import Scan

_PICTURED = 12
_PICTURED_OF_A_SERIES = 3

Objection = Callable[[], Difference]
"""Describes why two arrays do not pass."""


class Measurer(Observer):
    """Has every pair of arrays scanned in full, and keeps pictures of the worst few."""

    hears_leaves = True

    overrules: ClassVar[bool] = False
    """Set it if `on_arrays` judges by a rule of its own, in place of the options."""

    def __init__(self) -> None:
        self._slots = count()
        self._rows: dict[int, Row] = {}
        self._pictured: dict[Hashable, list[int]] = {}

    def result(self, diff: Diff) -> Stats:
        """Set the rows of all walks so far, in their order, beside the verdict."""
        return Stats((self._rows[slot] for slot in sorted(self._rows)), diff)

    def reserve(self) -> int:
        """Keep a place among the rows, since a pair on a device is heard of late."""
        return next(self._slots)

    def scan(self, pair: ArrayPair) -> Scan:
        """Say what to find out about two arrays."""
        from eqreg._arrays.pictures import grid_for

        is_numeric = all(map(holds_numbers, pair.dtypes))
        return pair.scan(locate=True, grid=grid_for(pair.shape) if is_numeric else None)

    def on_arrays(
        self, slot: int, keys: Sequence[Hashable], outcome: Outcome, pair: ArrayPair | None
    ) -> Objection | None:
        """Hear of two arrays, and object if they do not pass. `pair` holds their values, if any."""
        if all(map(holds_numbers, outcome.dtypes)):
            row = row_of(Path(keys), outcome)
            differs = row.max_abs or row.nonfinite
            # NumPy's scalars stand where Python's floats would, and count as those do.
            if differs or not (pair and pair.is_scalar):
                self._rows[slot] = row
            if differs and pair and row.shape:
                self._picture(slot, outcome, pair)
        return outcome.objection()

    def on_leaves(self, keys: Sequence[Hashable], leaves: Leaves) -> None:
        left, right = scalar_of(leaves.left, leaves.a), scalar_of(leaves.right, leaves.b)
        if left and right and (outcome := outcome_of_numbers(*left, *right, leaves.options)):
            self._rows[self.reserve()] = row_of(Path(keys), outcome)

    def _picture(self, slot: int, outcome: Outcome, pair: ArrayPair) -> None:
        from eqreg._arrays.pictures import map_of, thumbnails_of

        row = self._rows[slot]
        self._pictured.setdefault(without_numbers(row.path), []).append(slot)
        if sum(map(len, self._pictured.values())) > _PICTURED and self._drop_a_picture() == slot:
            return
        thumbnails = thumbnails_of(pair, outcome) if pair.shape == row.shape else None
        self._rows[slot] = replace(
            row, map=map_of(pair.shape, outcome.tally), thumbnails=thumbnails
        )

    def _drop_a_picture(self) -> int:
        """Give up the least telling picture. A rollout's steps must not crowd out all others."""
        groups = self._pictured
        crowded = [name for name, slots in groups.items() if len(slots) > _PICTURED_OF_A_SERIES]
        # Of two that are as bad, the earlier one is kept.
        slot, name = min(
            ((slot, name) for name in crowded or groups for slot in groups[name]),
            key=lambda each: (urgency(self._rows[each[0]]), -each[0]),
        )
        groups[name].remove(slot)
        if not groups[name]:
            del groups[name]
        self._rows[slot] = replace(self._rows[slot], map=None, thumbnails=None)
        return slot
