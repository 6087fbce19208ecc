"""The record that each program of a scan fills, and the tally that the records of a job make."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray

from eqreg import Scan, Tally

# Counts, sums of float64s, and maxima. A cell is a position plus one, and both values there.
# The box has a pair of maxima for each axis, last axis first: the stop, and the length less the
# start. So a record of zeros says that nothing was found.
(
    MISMATCHES, UNSURE, COUNT, NONFINITE, FINITE,
    SUM_GAP, SUM_ABS, SQUARE_GAP, SQUARE_A, SQUARE_B, PRODUCT,
    MAX_ULPS, ULPS_NEEDED, ATOL_NEEDED,
) = map(tl.constexpr, range(14))  # fmt: skip
FIRST, FIRST_NONFINITE, FIRST_INFINITE, LARGEST, PEAK, BOX = map(tl.constexpr, range(14, 30, 3))

_ROWS_KEPT = 20

_Records = NDArray[np.int64]
_Cell = tuple[int, Any, Any]


def record_width(axes: int, *, locate: bool) -> int:
    """Count the fields of a record. One for a verdict ends after `COUNT`."""
    return int(BOX.value + 2 * axes if locate else COUNT.value + 1)


def verdicts(scans: Iterable[Scan], records: _Records, starts: NDArray[Any]) -> list[Tally | None]:
    """Give the verdict of each job, whose records begin at `starts`. None where it is unsure.

    One that passes has its whole tally. The kernel counts the values only under a mask.
    """
    totals = np.add.reduceat(records, starts).tolist()
    return [
        None if unsure else Tally(scan.a.numel() if scan.where is None else count, mismatches)
        for scan, (mismatches, unsure, count) in zip(scans, totals, strict=True)
    ]


def tally_of(scan: Scan, records: _Records, marks: _Records, peaks: _Records) -> Tally | None:
    """Join the records of one job. `marks` has a byte for each index on the first axis."""
    mismatches, unsure, count, nonfinite, finite = records[:, : SUM_GAP.value].sum(0).tolist()
    if unsure:
        return None
    tally = Tally(count, mismatches, nonfinite, finite=finite)
    if mismatches:
        _locate(tally, scan, records, marks)
    if finite:
        tally.peak = _cell(scan, records, PEAK.value)
        sums = records[:, SUM_GAP.value : MAX_ULPS.value].view(np.float64).sum(0).tolist()
        tally.sum_gap, tally.sum_abs, tally.square_gap, *squares, tally.product = sums
        tally.square_a, tally.square_b = squares
        tally.max_ulps = int(records[:, MAX_ULPS.value].view(np.uint64).max())
        tally.atol_needed = float(records[:, ATOL_NEEDED.value].view(np.float64).max())
    if scan.grid and peaks.any():
        width, _, across = scan.grid
        tally.peaks = peaks.view(np.float64).reshape(-1, -(-width // across)).copy()
    return tally


def _locate(tally: Tally, scan: Scan, records: _Records, marks: _Records) -> None:
    tally.first = _cell(scan, records, FIRST.value)
    tally.first_nonfinite = _cell(scan, records, FIRST_NONFINITE.value)
    tally.first_infinite = _cell(scan, records, FIRST_INFINITE.value)
    tally.ulps_needed = int(records[:, ULPS_NEEDED.value].view(np.uint64).max())
    tally.largest = _cell(scan, records, LARGEST.value)
    bounds = records[:, BOX.value :].max(0).reshape(-1, 2)[::-1].tolist()
    tally.box = tuple(
        (length - rest, stop) for length, (stop, rest) in zip(scan.a.shape, bounds, strict=False)
    )
    rows = np.flatnonzero(marks.view(np.uint8))
    tally.rows, tally.row_count = tuple(rows[:_ROWS_KEPT].tolist()), len(rows)


def _cell(scan: Scan, records: _Records, field: int) -> _Cell | None:
    """Pick the first of the programs' cells, or the first of those with the largest gap."""
    cells = records[records[:, field] > 0, field : field + 3]
    if not len(cells):
        return None
    if field in (LARGEST.value, PEAK.value):
        gaps = abs(cells[:, 1].view(np.float64) - cells[:, 2].view(np.float64))
        cells = cells[gaps == gaps.max()]
    cell = cells[cells[:, 0].argmin()]
    left, right = cell[1:].view(np.float64).tolist()
    return int(cell[0]) - 1, _as_kind(left, scan.a.dtype), _as_kind(right, scan.b.dtype)


def _as_kind(value: float, dtype: torch.dtype) -> float:
    return value if dtype.is_floating_point else bool(value) if dtype is torch.bool else int(value)
