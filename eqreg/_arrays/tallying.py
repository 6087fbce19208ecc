"""Gives the tally of one block, and says where in the whole array its values lie."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from eqreg._arrays.blocks import Shape
from eqreg._arrays.gaps import Gaps, widest_finite
from eqreg._arrays.kernel import is_numeric, kind, max_ulps, mismatches, pick, within_ulps
from eqreg._arrays.reader import Scan
from eqreg._model.foreign import Array, Namespace
from eqreg._model.tally import ROWS_KEPT, Cell, Tally, unravel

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


class Block(NamedTuple):
    """Flat values of both sides, the flags of the mask if there is one, and where they lie."""

    a: Array
    b: Array
    keep: Array | None
    places: Run | Scatter
    xp: Namespace

    def cell(self, offset: int) -> Cell:
        """Give the position and the values at an offset."""
        a, b = (
            side[offset] if kind(side) in "Mm" else pick(side, [offset], self.xp)[0]
            for side in (self.a, self.b)
        )
        return self.places.position(offset), a, b

    def first(self, flags: Array) -> Cell:
        """Give the first cell that has a flag."""
        # NumPy stops at the first True, and torch has no argmax for booleans.
        return self.cell(int((flags if self.xp is np else flags.view(self.xp.uint8)).argmax()))


def tally_block(block: Block, scan: Scan) -> Tally:
    """Find as much about a block as the scan asks for."""
    a, b, keep, _, xp = block
    tally = Tally(len(a) if keep is None else int(xp.count_nonzero(keep)))
    bad = mismatches(a, b, scan.tolerance, xp)
    forgiven = None
    if scan.tolerance.ulps and (bad is not None or scan.grid):
        forgiven = within_ulps(a, b, scan.tolerance, xp)
    if bad is not None:
        if forgiven is not None:
            bad &= ~forgiven
        if keep is not None:
            bad &= keep
        tally.mismatches = int(xp.count_nonzero(bad))

    located = scan.locate and tally.mismatches > 0
    if located:
        _locate(tally, block, bad)
    only_largest = located and not (scan.measure or scan.tolerance.ulps)
    if only_largest and (widest := widest_finite(a, b, bad, xp)) is not None:
        tally.largest = block.cell(widest)
        return tally
    if (located or scan.measure) and is_numeric(a) and is_numeric(b):
        gaps = Gaps(a, b, keep, xp, tally if scan.measure else None)
        if located:
            _rank(tally, block, bad, gaps, scan)
        if scan.measure and gaps.count:
            _measure(tally, block, forgiven, gaps, scan)
        if scan.grid and (gaps.any or tally.nonfinite):
            _draw(tally, block, bad, gaps, scan.grid)
    return tally


def _locate(tally: Tally, block: Block, bad: Array) -> None:
    tally.first = block.first(bad)
    indices = block.places.indices(bad, block.xp)
    tally.box = tuple((int(axis[0]), int(axis[-1]) + 1) for axis in indices)
    if len(indices) > 1:
        tally.rows, tally.row_count = tuple(indices[0][:ROWS_KEPT].tolist()), len(indices[0])


def _rank(tally: Tally, block: Block, bad: Array, gaps: Gaps, scan: Scan) -> None:
    """Count apart the mismatches that are not finite, and find the largest of the others."""
    if gaps.count < tally.count:
        lone = bad & ~gaps.usable
        tally.nonfinite = int(block.xp.count_nonzero(lone))
        tally.first_nonfinite = block.first(lone) if tally.nonfinite else None
        lone &= ~(block.xp.isnan(block.a) | block.xp.isnan(block.b))
        tally.first_infinite = block.first(lone) if lone.any() else None
        bad = bad & gaps.usable
    if tally.mismatches > tally.nonfinite:
        tally.largest = block.cell(gaps.widest_among(bad))
        if scan.tolerance.ulps:
            tally.ulps_needed = max_ulps(block.a[bad], block.b[bad], scan.tolerance, block.xp)


def _measure(tally: Tally, block: Block, forgiven: Array | None, gaps: Gaps, scan: Scan) -> None:
    tally.finite, tally.peak = gaps.count, block.cell(gaps.widest_among(gaps.usable))
    if scan.grid and gaps.any:
        tally.atol_needed = gaps.atol_needed(scan.tolerance.rtol, forgiven)
        if scan.tolerance.spacing:
            tally.max_ulps = max_ulps(gaps.a, gaps.b, scan.tolerance, block.xp)


def _draw(tally: Tally, block: Block, bad: Array, gaps: Gaps, grid: Grid) -> None:
    heights = gaps.heights()
    if tally.nonfinite:
        heights = block.xp.where(bad & ~gaps.usable, math.inf, heights)
    tally.peaks = block.places.peaks(heights, grid, block.xp)
