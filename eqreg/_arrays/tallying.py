"""Gives the tally of one block."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from eqreg._arrays.gaps import Gaps, widest_finite
from eqreg._arrays.kernel import is_numeric, kind, mismatches, pick
from eqreg._arrays.places import Grid, Run, Scatter
from eqreg._arrays.scan import Scan
from eqreg._arrays.ulps import max_ulps, within_ulps
from eqreg._model.foreign import Array, Namespace
from eqreg._model.tally import ROWS_KEPT, Cell, Tally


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
