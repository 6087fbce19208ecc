"""Pairs as many rows as can be: first by sorting, and then by a search among what is left."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._pairing.blocking import Blocks

MAX_STEPS = 250_000
"""How long the search may be, beyond two steps for each row."""

_ROWS_IN_A_STEP = 1000
_FEW = 256
_WIDTHS = (1, 4, 16, 64, 256)
_MAX_DISTANCES = 1 << 28
_NONE = -1


class Trial(Protocol):
    """Compares rows under the options in force. Each side has its own numbers here."""

    @property
    def cost(self) -> int:
        """How many steps a trial counts for, once the search serves only a report."""

    def matches(self, left: int, right: int) -> bool:
        """Tell whether two rows match."""

    def failures(self, left: Array, right: Array) -> Iterator[int]:
        """Give the left row of each of these pairs that does not match."""


class _OutOfSteps(Exception):  # noqa: N818
    pass


class Matching:
    """The partner of each row, within its block.

    The only two rows of a block are paired untried, since neither could match another. The
    walk then says how they differ. Once some row is sure to have no partner, the rest of the
    search serves only a report, so it is skipped unless `is_thorough`.
    """

    def __init__(self, blocks: Blocks, trial: Trial, *, is_thorough: bool) -> None:
        self._blocks, self._trial, self._is_thorough = blocks, trial, is_thorough
        self._offset = blocks.left_count
        self._steps: float = MAX_STEPS + 2 * blocks.count
        self._is_lost = False
        self._verdicts: dict[tuple[int, int], bool] = {}
        self.partners = np.full(blocks.count, _NONE)

    def run(self) -> None:
        """Find the pairs."""
        blocks = self._blocks
        blocks.settle()
        self.pair(*blocks.only_pairs())
        try:
            if (self.partners[~blocks.is_open] == _NONE).any() or 2 * self._offset != blocks.count:
                self._note_loss()
            if blocks.is_open.any():
                self._sort(np.flatnonzero(blocks.is_open))
                self._search(lambda row, other: True)
                self._verify()
        except _OutOfSteps:
            if not self._is_lost:
                raise ComparisonError(
                    f"unordered would need over {MAX_STEPS:,} comparisons to pair these rows, "
                    "since no part that it can sort by tells them apart. Pair them with "
                    "align_by, or sort them with convert"
                ) from None

    def pair(self, left: Array | int, right: Array | int) -> None:
        """Make some rows partners."""
        self.partners[left], self.partners[right] = right, left

    def part(self, row: int) -> None:
        """Leave a row and its partner without one."""
        self.partners[self.partners[row]] = self.partners[row] = _NONE

    def unpaired(self) -> Array:
        """Give the rows of both sides that have no partner."""
        return np.flatnonzero(self.partners == _NONE)

    def pairs(self) -> tuple[Array, Array]:
        """Give the paired left rows, ascending, and the right side's own number for each."""
        left = np.flatnonzero(self.partners[: self._offset] != _NONE)
        return left, self.partners[left] - self._offset

    def _sort(self, rows: Array) -> None:
        """Pair the closest rows first or else, if that pairs more, all rows in sorted order.

        Sorting is best for one key, but noise in one key upsets the order by the next.
        """
        blocks, keys = self._blocks, len(self._blocks.sort_keys)
        rows = rest = blocks.in_order(rows)
        by_order = self._near(*blocks.pair_in_order(rows))
        if keys and (2 * len(by_order[0]) < len(rows) or not blocks.is_conclusive):
            for width in _WIDTHS:
                is_left = rest < self._offset
                is_affordable = width * len(rest) * keys <= _MAX_DISTANCES or width == 1
                if is_affordable and is_left.any() and not is_left.all():
                    self.pair(*self._near(*blocks.pair_closest(rest, width)))
                    rest = rest[self.partners[rest] == _NONE]
            self.pair(*self._near(*blocks.pair_in_order(rest)))
            if np.count_nonzero(self.partners[rows] != _NONE) >= 2 * len(by_order[0]):
                return
            self.partners[rows] = _NONE
        self.pair(*by_order)

    def _near(self, left: Array, right: Array) -> tuple[Array, Array]:
        flags = self._blocks.are_near(left, right)
        return left[flags], right[flags]

    def _verify(self) -> None:
        """Try the pairs that were a choice, and search again for those that fail."""
        left, right = self.pairs()
        is_choice = self._blocks.is_open[left]
        for row in self._trial.failures(left[is_choice], right[is_choice]):
            self._spend(1)
            self._verdicts[row, int(self.partners[row])] = False
            self.part(row)
        if self._verdicts:
            left, right = self.pairs()
            passed = zip(left.tolist(), (right + self._offset).tolist(), strict=True)
            self._verdicts |= dict.fromkeys(passed, True)
            self._search(self._matches)

    def _matches(self, row: int, other: int) -> bool:
        """Try no pair twice, or nested use would take twice as long with each level."""
        if (row, other) not in self._verdicts:
            self._spend(self._trial.cost if self._is_lost else 1)
            self._verdicts[row, other] = self._trial.matches(row, other - self._offset)
        return self._verdicts[row, other]

    def _search(self, matches: Callable[[int, int], bool]) -> None:
        """Find a partner for each left row that lacks one.

        Under a tolerance a row may match several, and taking the first can leave a later row with
        none. So a row that finds no free partner looks for a chain of rows that can each move on.
        """
        blocks, partners = self._blocks, self.partners
        free = self.unpaired()
        if not len(free := free[blocks.is_open[free]]):
            return
        starts, ends = free[free < self._offset], blocks.numbers[free[free >= self._offset]]
        vacancies = np.bincount(ends, minlength=blocks.numbers.max() + 1)
        if (vacancies != np.bincount(blocks.numbers[starts], minlength=len(vacancies))).any():
            self._note_loss()
        near = _Neighbours(blocks)
        is_reached = np.zeros(blocks.count, bool)
        for start in starts.tolist():
            if not vacancies[blocks.numbers[start]]:
                continue
            reached_from: dict[int, int] = {}
            rows, end = deque([start]), None
            while rows and end is None:
                row = rows.popleft()
                others, cost = near.of(row)
                self._spend(cost)
                others = others[~is_reached[others]]
                is_free = partners[others] == _NONE
                end = next((each for each in others[is_free].tolist() if matches(row, each)), None)
                owned = others[~is_free].tolist() if end is None else []
                found = [each for each in owned if matches(row, each)] if end is None else [end]
                reached_from |= dict.fromkeys(found, row)
                is_reached[found] = True
                rows.extend(partners[found].tolist())
            if end is None:  # The rows that it reached stay marked, as dead ends for all others.
                self._note_loss()
                continue
            is_reached[list(reached_from)] = False
            vacancies[blocks.numbers[start]] -= 1
            while end != _NONE:
                row = reached_from[end]
                freed = int(partners[row])
                self.pair(row, end)
                end = freed

    def _note_loss(self) -> None:
        self._is_lost = True
        self._steps = min(self._steps, MAX_STEPS if self._is_thorough else -1)
        self._spend(0)

    def _spend(self, steps: float) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise _OutOfSteps


class _Neighbours:
    """The right rows, sorted so that those which may be near a left row lie together."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._key = blocks, next(iter(blocks.sort_keys), None)
        rows = np.flatnonzero(blocks.is_open)
        self._rows = blocks.in_order(rows[rows >= blocks.left_count])
        self._numbers = blocks.numbers[self._rows]
        self._values = self._key.values[self._rows] if self._key else self._numbers
        self._known: dict[int, Array] = {}

    def of(self, row: int) -> tuple[Array, float]:
        """Give the right rows that no sort key rules out, and the steps that finding them took."""
        if row in self._known:
            return self._known[row], 0.1
        window = self._window(row)
        others = window[self._blocks.are_near(row, window)]
        if len(others) <= _FEW:
            self._known[row] = others
        return others, len(window) / _ROWS_IN_A_STEP + bool(self._key)

    def _window(self, row: int) -> Array:
        number = self._blocks.numbers[row]
        start, stop = self._numbers.searchsorted([number, number + 1])
        if not self._key:
            return self._rows[start:stop]
        value = self._key.values[row]
        reach = 2 * self._key.reach(value)  # The other value may be the larger, and allow more.
        values = self._values[start:stop]
        low, high = values.searchsorted(value - reach), values.searchsorted(value + reach, "right")
        return self._rows[start + low : start + high]
