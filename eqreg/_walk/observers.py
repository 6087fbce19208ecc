"""An observer hears what a walk does, and changes no verdict. `stats` is one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, ClassVar

from eqreg._arrays.outcome import Outcome, row_of
from eqreg._arrays.tolerance import holds_numbers
from eqreg._model.path import Path
from eqreg._report.diff import Diff
from eqreg._report.groups import without_numbers
from eqreg._report.rows import Row, urgency
from eqreg._report.stats import Stats

if TYPE_CHECKING:
    from eqreg._arrays.pair import ArrayPair
    from eqreg._arrays.tallying import Grid

_PICTURED = 12
_PICTURED_OF_A_SERIES = 3


class Observer:
    """Override what you want to hear."""

    hears_leaves: ClassVar[bool] = False
    """Set it to have `on_outcome` called. That turns the fast paths off, which skip leaves."""

    def on_branch(self, key: Hashable) -> None:
        """Hear that the walk turns to a child of the root."""

    def grid_for(self, pair: ArrayPair) -> Grid | None:
        """Ask for the sums of two arrays, and for a map of their gaps with these cells."""
        return None

    def reserve(self) -> int:
        """Give the slot of the next outcome, since a pair on a device is heard of late."""
        return 0

    def on_outcome(
        self, slot: int, keys: Sequence[Hashable], outcome: Outcome, pair: ArrayPair | None
    ) -> None:
        """Hear of two arrays, or two floats that are not identical. `pair` holds dense values."""


class Measurer(Observer):
    """Keeps a row for each pair of arrays or floats, and pictures of the worst few."""

    hears_leaves = True

    def __init__(self) -> None:
        self._slots = count()
        self._rows: dict[int, Row] = {}
        self._pictured: dict[Hashable, list[int]] = {}

    def result(self, diff: Diff) -> Stats:
        """Set the rows of all walks so far, in their order, beside the verdict."""
        return Stats((self._rows[slot] for slot in sorted(self._rows)), diff)

    def grid_for(self, pair: ArrayPair) -> Grid | None:
        from eqreg._arrays.pictures import grid_for

        return grid_for(pair.shape) if all(map(holds_numbers, pair.dtypes)) else None

    def reserve(self) -> int:
        return next(self._slots)

    def on_outcome(
        self, slot: int, keys: Sequence[Hashable], outcome: Outcome, pair: ArrayPair | None
    ) -> None:
        if not all(map(holds_numbers, outcome.dtypes)):
            return
        row = row_of(Path(keys), outcome)
        differs = row.max_abs or row.nonfinite
        # NumPy's scalars stand where Python's floats would, and count as those do.
        if differs or not (pair and pair.is_scalar):
            self._rows[slot] = row
        if differs and pair and row.shape:
            self._picture(slot, outcome, pair)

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
