"""Splits the rows of two sides into blocks, so that rows of different blocks cannot match.

Both sides share one numbering: first come the left rows, and then the right ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from eqreg._model.foreign import Array

_MAX_SORT_KEYS = 32
_MAX_COMPARED = 2_000_000
_SIDES: Final = ("left", "right")


class Field(NamedTuple):
    """One number for each of some rows.

    Rows that match either both lack it, or have values that are close. The converse need not
    hold, so the values may be hashes. With an infinite `atol`, they only suggest an order.
    """

    rows: Array
    values: Array
    rtol: float = 0
    atol: float = 0

    def reach(self, values: Array) -> Array:
        """Give the gap that is allowed at values of this size."""
        return self.atol + self.rtol * abs(values)

    def are_close(self, a: Array, b: Array) -> Array:
        """Flag the values that are within the tolerance of each other."""
        if not (self.rtol or self.atol):
            return a == b
        return abs(a - b) <= self.reach(np.maximum(abs(a), abs(b)))

    def spread(self, count: int) -> Field:
        """Give the field for all of `count` rows, with zeros where it is lacking."""
        if len(self.rows) == count and (self.rows[1:] > self.rows[:-1]).all():
            return self
        values = np.zeros(count, self.values.dtype)
        values[self.rows] = self.values
        return self._replace(rows=np.arange(count), values=values)

    def resolution(self) -> float:
        """Say about how many values the tolerance lets this field tell apart."""
        reach = float(self.reach(self.values).max())
        return 0 if reach in (0, math.inf) else float(np.ptp(self.values)) / reach

    def scaled(self, rows: Array) -> Array:
        """Give some values of a field that is spread, in units of the tolerance if it has one."""
        values = self.values[rows]
        return values if self.atol == math.inf else values / self.reach(values).max()


class Blocks:
    """A partition of the rows, which each field refines.

    Attributes:
        numbers: The block of each row.
        is_open: For each row, whether its block still leaves a choice of partners.
        sort_keys: The fields with a tolerance, which may yet tell the rows of a block apart.
    """

    def __init__(self, counts: tuple[int, int]) -> None:
        self.left_count, self.count = counts[0], sum(counts)
        self.numbers = np.zeros(self.count, np.int64)
        self.is_open = np.ones(self.count, bool)
        self.sort_keys: list[Field] = []
        self._last = 0

    def split(self, field: Field) -> None:
        """Cut the blocks wherever neighbouring values are not close, which no match can span."""
        if not len(field.rows):
            return
        if field.atol == math.inf:
            self._keep(field)
            return
        order = field.values.argsort()
        order = order[self.numbers[field.rows[order]].argsort(kind="stable")]
        rows, values = field.rows[order], field.values[order]
        before = self.numbers[rows]
        is_cut = (before[1:] != before[:-1]) | ~field.are_close(values[1:], values[:-1])
        after = np.concatenate([[0], is_cut.cumsum()])
        self.numbers[rows] = self._last + 1 + after
        self._last += 1 + int(after[-1])
        self.is_open[rows] = _leave_a_choice(after, rows < self.left_count)
        if field.rtol or field.atol:
            self._keep(field)

    def _keep(self, field: Field) -> None:
        if len(self.sort_keys) < _MAX_SORT_KEYS and self.is_open[field.rows].any():
            self.sort_keys.append(field.spread(self.count))

    @property
    def is_conclusive(self) -> bool:
        """Whether rows that are near by the sort keys are close in all that was read of them."""
        keys = self.sort_keys
        return len(keys) < _MAX_SORT_KEYS and all(key.atol < math.inf for key in keys)

    def settle(self) -> None:
        """Close the blocks that other rows have left, and put the most telling sort key first."""
        rows = np.flatnonzero(self.is_open)
        self.is_open[rows] = _leave_a_choice(self.numbers[rows], rows < self.left_count)
        self.sort_keys.sort(key=Field.resolution, reverse=True)

    def in_order(self, rows: Array) -> Array:
        """Sort some rows by their block, and then by the sort keys."""
        keys = [key.values[rows] for key in reversed(self.sort_keys)]
        return rows[np.lexsort([*keys, self.numbers[rows]])]

    def pair_in_order(self, rows: Array) -> tuple[Array, Array]:
        """Of some sorted rows, pair the nth left one of each block with its nth right one."""
        left, right = rows[rows < self.left_count], rows[rows >= self.left_count]
        ours, theirs = self.numbers[left], self.numbers[right]
        ranks = np.arange(len(left)) - ours.searchsorted(ours)
        places = theirs.searchsorted(ours) + ranks
        is_paired = places < theirs.searchsorted(ours, "right")
        return left[is_paired], right[places[is_paired]]

    def pair_closest(self, rows: Array, width: int) -> tuple[Array, Array]:
        """Pair left rows with the right ones that are closest by all the sort keys.

        The rows are laid along one line, and each looks at `width` neighbours either way. It is
        left unpaired if a closer one could well lie beyond those.
        """
        points = np.stack([key.scaled(rows) for key in self.sort_keys])
        weights = np.random.default_rng(width).normal(size=len(points))
        line, blocks = weights / np.linalg.norm(weights) @ points, self.numbers[rows]
        order = np.lexsort([line, blocks])
        is_right = rows[order] >= self.left_count
        left, right, places = order[~is_right], order[is_right], is_right.cumsum()[~is_right]
        ours, theirs = points[:, left], points[:, right]
        first, stop = (blocks[right].searchsorted(blocks[left], side) for side in _SIDES)
        best, least = np.zeros(len(left), np.int64), np.full(len(left), math.inf)
        for offset in range(-width, width):
            others = places + offset
            distances = abs(ours - theirs.take(others, axis=1, mode="clip")).mean(0)
            is_better = (distances < least) & (first <= others) & (others < stop)
            best[is_better], least[is_better] = others[is_better], distances[is_better]
        is_sure = least < math.inf
        for beyond in (places - width - 1, places + width):
            gaps = abs(line[left] - line[right].take(beyond, mode="clip"))
            is_sure &= (beyond < first) | (stop <= beyond) | (gaps >= 2 * least)
        sure = np.flatnonzero(is_sure)
        sure = sure[least[sure].argsort(kind="stable")]
        taken, winners = np.unique(best[sure], return_index=True)
        return rows[left[sure[winners]]], rows[right[taken]]

    def only_pairs(self) -> tuple[Array, Array]:
        """Pair the rows whose block leaves no choice."""
        rows = np.flatnonzero(~self.is_open)
        left, right = rows[rows < self.left_count], rows[rows >= self.left_count]
        owners = np.full(self._last + 1, -1)
        owners[self.numbers[right]] = right
        partners = owners[self.numbers[left]]
        return left[partners >= 0], partners[partners >= 0]

    def are_near(self, left: Array, right: Array) -> Array:
        """Flag the pairs from one block that no sort key rules out."""
        flags = np.ones(len(right), bool)
        for key in self.sort_keys:
            flags &= key.are_close(key.values[left], key.values[right])
        return flags


def _leave_a_choice(blocks: Array, is_left: Array) -> Array:
    sizes = np.bincount(blocks)
    left = np.bincount(blocks[is_left], minlength=len(sizes))
    return ((left > 0) & (left < sizes) & (sizes > 2))[blocks]


def nearest_pairs(fields: Sequence[Field], rows: Array, counts: tuple[int, int]) -> dict[int, int]:
    """Of some rows that match none, pair those that agree in at least half of their fields."""
    if len(fields) < 2:
        return {}
    codes = np.empty((len(rows), len(fields)), np.int64)
    by_key: list[tuple[Array, Array]] = []
    left_count = int(rows.searchsorted(counts[0]))
    sides = left_count, len(rows) - left_count
    for column, field in enumerate(fields):
        blocks = Blocks(sides)
        is_wanted = np.isin(field.rows, rows)
        own = rows.searchsorted(field.rows[is_wanted])
        atol = field.atol if field.atol < math.inf else 0
        blocks.split(Field(own, field.values[is_wanted], field.rtol, atol))
        codes[:, column] = blocks.numbers  # Zero where a row lacks the field.
        by_key.append(blocks.only_pairs())
    # Comparing every row with every other is affordable only for a few. Many need a key.
    side = math.isqrt(_MAX_COMPARED // len(fields))
    every = np.meshgrid(np.arange(sides[0])[:side], np.arange(sides[0], len(rows))[:side])
    keyed = max(by_key, key=lambda pairs: len(pairs[0]))
    left, right = (np.concatenate([a.ravel(), b]) for a, b in zip(every, keyed, strict=True))
    alike, unlike = np.zeros((2, len(left)), np.int32)
    for each in codes.T:
        ours, theirs = each[left], each[right]
        alike += (ours == theirs) & (ours > 0)
        unlike += ours != theirs
    best = np.flatnonzero((alike >= unlike) & (alike > 0))
    best = best[np.lexsort([right[best], left[best], unlike[best]])]
    pairs: dict[int, int] = {}
    taken = set()
    for row, other in zip(rows[left[best]].tolist(), rows[right[best]].tolist(), strict=True):
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return pairs
