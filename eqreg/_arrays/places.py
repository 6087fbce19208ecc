"""Says where in an array the values of a flat block lie."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from eqreg._arrays.blocks import Shape
from eqreg._model.foreign import Array, Namespace
from eqreg._model.tally import unravel

Grid = tuple[int, int, int]


class Run(NamedTuple):
    """Consecutive positions from `start`, which make a block of shape `own` in a `whole`."""

    whole: Shape
    start: int
    own: Shape

    def position(self, offset: int) -> int:
        """Give the position in the whole of one value of the block."""
        return self.start + offset

    def indices(self, flags: Array, xp: Namespace) -> list[Array]:
        """List for each axis, in ascending order, the indices that have a flag.

        If the whole has one axis, only the first and the last index are sure to be listed.
        """
        if len(self.whole) == 1 and flags[0] and flags[-1]:
            return [np.array([self.start, self.start + len(flags) - 1])]
        origin = unravel(self.start, self.whole)
        fixed = len(self.whole) - len(self.own)
        found = [np.array([index]) for index in origin[:fixed]]
        for first, length in zip(origin[fixed:], self.own, strict=True):
            along = flags
            if len(flags) > length:
                table = flags.reshape(length, -1)
                along, flags = table.any(1), table.any(0)
            elif len(found) + 1 < len(self.whole):  # Only axes of length one remain.
                flags = flags.any().reshape(1)
            found.append(xp.where(along)[0] + first)
        return found

    def peaks(self, heights: Array, grid: Grid, xp: Namespace) -> Array:
        """Give a map of the whole, with the block's greatest height in each cell that it meets."""
        width, down, across = grid
        row, column = divmod(self.start, width)
        table = heights.reshape(-1, min(width, len(heights)))
        cells = maxima(maxima(table, row, down, xp).T, column, across, xp).T
        peaks = _blank(self.whole, grid)
        corner = peaks[row // down :, column // across :]
        corner[: len(cells), : cells.shape[1]] = cells if xp is np else cells.tolist()
        return peaks


class Scatter(NamedTuple):
    """Some ascending `positions` in a `whole`, such as those that sparse arrays store."""

    whole: Shape
    positions: Array

    def position(self, offset: int) -> int:
        """Give the position in the whole of one value of the block."""
        return int(self.positions[offset])

    def indices(self, flags: Array, xp: Namespace) -> list[Array]:
        """List for each axis, in ascending order, the indices that have a flag."""
        return [np.unique(axis) for axis in unravel(self.positions[flags], self.whole)]

    def peaks(self, heights: Array, grid: Grid, xp: Namespace) -> Array:
        """Give a map of the whole, with the block's greatest height in each cell that it meets."""
        width, down, across = grid
        rows, columns = divmod(self.positions, width)
        peaks = _blank(self.whole, grid)
        np.maximum.at(peaks, (rows // down, columns // across), heights)
        return peaks


def _blank(shape: Shape, grid: Grid) -> Array:
    width, down, across = grid
    return np.zeros((-(-math.prod(shape) // width // down), -(-width // across)))


def maxima(table: Array, first: int, step: int, xp: Namespace) -> Array:
    """Reduce rows, numbered from `first`, to one for each multiple of `step` that they span."""
    if step == 1 or len(table) == 1:
        return table
    head = min(-first % step, len(table))
    tail = len(table) - (len(table) - head) % step
    body = table[head:tail].reshape((tail - head) // step, step, table.shape[1])
    groups = (table[None, :head], body, table[None, tail:])
    return xp.concatenate([xp.amax(group, 1) for group in groups if math.prod(group.shape)])
