"""The kernel that scans many pairs of tensors in one launch.

A job is one pair, seen as a table whose columns are its last axis. A program goes through a run
of that table's tiles, and fills a record of its own, so the sums do not depend on timing.
"""

# mypy: allow-untyped-decorators
# ruff: noqa: N803, PLR0124  (capitals are fixed when a kernel is compiled; x == x fails for NaN)

from __future__ import annotations

import triton
import triton.language as tl

from eqreg_torch._gpu import rule

# Constants are imported by name, since the key of Triton's disk cache misses a module's attributes.
from eqreg_torch._gpu.record import (
    ATOL_NEEDED,
    BOX,
    COUNT,
    FINITE,
    FIRST,
    FIRST_INFINITE,
    FIRST_NONFINITE,
    LARGEST,
    MAX_ULPS,
    MISMATCHES,
    NONFINITE,
    PEAK,
    PRODUCT,
    SQUARE_A,
    SQUARE_B,
    SQUARE_GAP,
    SUM_ABS,
    SUM_GAP,
    ULPS_NEEDED,
    UNSURE,
)
from eqreg_torch._gpu.rule import HEADER, LEFT_CODES, RIGHT_CODES
from eqreg_torch._gpu.values import CODED, assignment, decode, load_count, load_stored

# A job starts with the addresses of both sides and the mask. From AXES on, it has the length and
# those three's strides for each axis, last axis first. MARKS and PEAKS are offsets in the output.
LEFT, RIGHT, MASK, ROWS, MARKS, PEAKS, WIDTH, DOWN, ACROSS, AXES = map(tl.constexpr, range(10))

_NOWHERE = tl.constexpr(1 << 62)
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def scan(  # noqa: C901  (most branches are settled when it is compiled)
    table: tl.tensor,
    output: tl.tensor,
    A: tl.constexpr,  # The dtypes of both sides,
    B: tl.constexpr,
    KEEP: tl.constexpr,  # of the mask, or None,
    WORK: tl.constexpr,  # and of a float that holds both sides.
    KEEP_ROWS: tl.constexpr,  # The mask has one flag for a whole row.
    RANK: tl.constexpr,
    HEIGHT: tl.constexpr,  # Of a tile.
    BREADTH: tl.constexpr,
    ALIGNED: tl.constexpr,  # Both sides' rows are contiguous, and aligned for wide loads.
    ULPS: tl.constexpr,
    LOCATE: tl.constexpr,
    MEASURE: tl.constexpr,
    GRID: tl.constexpr,
    RECORD: tl.constexpr,  # The width of a record.
) -> None:
    """Compare this program's tiles. The arguments in capitals are the same for all jobs."""
    job, tile, stop = assignment(table, HEADER)
    record = output + tl.program_id(0) * RECORD
    rows, columns = tl.load(job + ROWS), load_count(job + AXES, ALIGNED)
    tiles_across = tl.cdiv(columns, BREADTH)
    first = tl.full([], _NOWHERE, tl.int64)
    first_nonfinite, first_infinite, largest, peak = first, first, first, first
    largest_gap = tl.full([], -1, tl.float64)
    peak_gap = largest_gap

    while tile < stop:
        top, left = tile // tiles_across * HEIGHT, tile % tiles_across * BREADTH
        row = top + tl.arange(0, HEIGHT)[:, None]
        column = left + tl.arange(0, BREADTH)[None, :]
        kept = (row < rows) & (column < columns)
        stored_a = _load(job, LEFT, row, column, kept, A, RANK, ALIGNED)
        stored_b = _load(job, RIGHT, row, column, kept, B, RANK, ALIGNED)
        if KEEP is not None:
            if KEEP_ROWS:
                kept &= (
                    _load(job, MASK, row, tl.zeros_like(row), row < rows, KEEP, RANK, False) != 0
                )
            else:
                kept &= _load(job, MASK, row, column, kept, KEEP, RANK, False) != 0
        a = decode(stored_a, table + LEFT_CODES, A)
        b = decode(stored_b, table + RIGHT_CODES, B)
        x, y = a.to(WORK), b.to(WORK)

        # The values that need a closer look. Most tiles of tensors that match have none.
        suspect = kept & ~rule.clearly_match(x, y, table)
        finite = kept & (tl.abs(x) < _INFINITY) & (tl.abs(y) < _INFINITY)
        p, q = tl.where(finite, x, 0).to(tl.float64), tl.where(finite, y, 0).to(tl.float64)
        forgiven = tl.zeros(kept.shape, tl.int1)
        if (ULPS or GRID) and A.is_floating() and B.is_floating():
            if A == B and A != CODED:
                steps = tl.where(finite, rule.steps_by_bits(stored_a, stored_b), 0)
            else:
                steps = rule.steps_by_value(p, q, table)
            forgiven = finite & rule.within_ulps(steps, table)
            suspect &= ~forgiven
            if GRID:
                _raise_to(record + MAX_ULPS, tl.max(steps))
        if tl.int64 == A or tl.int64 == B or (MEASURE and tl.float64 == WORK):
            _add(record + UNSURE, _count(kept & _beyond_reach(a, b, p, q, MEASURE)))

        gap = tl.abs(p - q)
        if MEASURE:
            _measure(record, p, q, finite)
            peak_gap, peak = _widest(peak_gap, peak, gap, finite, top, left, columns)
        if GRID:
            needed = tl.max(tl.where(forgiven, 0, rule.atol_needed(p, q, table)))
            _raise_to(record + ATOL_NEEDED, tl.where(needed > 0, needed, 0))
            _draw(job, output, tl.where(suspect & ~finite, _INFINITY, gap), top, left)
        if LOCATE or KEEP is not None:
            _add(record + COUNT, _count(kept))

        tile += 1
        if tl.max(suspect.to(tl.int32)) > 0:
            inside, outside = rule.decide(p, q, table)
            bad = suspect & (outside | ~finite)
            mismatches = _count(bad)
            _add(record + MISMATCHES, mismatches)
            _add(record + UNSURE, _count(suspect & finite & ~(inside | outside)))
            if LOCATE:
                _add(record + NONFINITE, _count(bad & ~finite))
                _enclose(job, record, output, bad, row, column, RANK)
                first = tl.minimum(first, _first(bad, top, left, columns))
                lone = _first(bad & ~finite, top, left, columns)
                first_nonfinite = tl.minimum(first_nonfinite, lone)
                infinite = _first(bad & ~finite & (x == x) & (y == y), top, left, columns)
                first_infinite = tl.minimum(first_infinite, infinite)
                if ULPS:
                    _raise_to(record + ULPS_NEEDED, tl.max(tl.where(bad, steps, 0)))
                largest_gap, largest = _widest(
                    largest_gap, largest, gap, bad & finite, top, left, columns
                )
            else:
                tile = tl.where(mismatches > 0, stop, tile)

    if LOCATE:
        _note(record + FIRST, first, job, table, A, B, RANK)
        _note(record + FIRST_NONFINITE, first_nonfinite, job, table, A, B, RANK)
        _note(record + FIRST_INFINITE, first_infinite, job, table, A, B, RANK)
        _note(record + LARGEST, largest, job, table, A, B, RANK)
        _note(record + PEAK, peak, job, table, A, B, RANK)


@triton.jit
def _load(
    job: tl.tensor,
    SIDE: tl.constexpr,
    row: tl.tensor,
    column: tl.tensor,
    inside: tl.tensor,
    DTYPE: tl.constexpr,
    RANK: tl.constexpr,
    ALIGNED: tl.constexpr,
) -> tl.tensor:
    strides = job + AXES + 1 + SIDE
    offsets = column if ALIGNED else column * tl.load(strides)
    for axis in tl.static_range(1, RANK):
        index, row = _split(job, row, axis, RANK)
        offsets = offsets + index * load_count(strides + 4 * axis, ALIGNED)
    return load_stored(tl.load(job + SIDE), offsets, inside, DTYPE, ALIGNED)


@triton.jit
def _split(
    job: tl.tensor, row: tl.tensor, AXIS: tl.constexpr, RANK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Take the index on one axis out of a row's number, and give what is left for the others."""
    index = row
    if AXIS < RANK - 1:
        length = tl.load(job + AXES + 4 * AXIS)
        index, row = row % length, row // length
    return index, row


@triton.jit
def _beyond_reach(
    a: tl.tensor, b: tl.tensor, p: tl.tensor, q: tl.tensor, MEASURE: tl.constexpr
) -> tl.tensor:
    """Mark the integers that float64 may have rounded, and floats too extreme to be squared."""
    beyond = tl.zeros(p.shape, tl.int1)
    if a.dtype == tl.int64:
        beyond |= tl.abs(a.to(tl.float64)) >= 2.0**53  # Even opposite a NaN, where `p` is zero.
    if b.dtype == tl.int64:
        beyond |= tl.abs(b.to(tl.float64)) >= 2.0**53
    if a.dtype == b.dtype and not MEASURE:
        beyond &= a != b
    if MEASURE:
        beyond |= (tl.abs(p) > 2.0**400) | ((tl.abs(p) < 2.0**-400) & (p != 0))
        beyond |= (tl.abs(q) > 2.0**400) | ((tl.abs(q) < 2.0**-400) & (q != 0))
    return beyond


@triton.jit
def _measure(record: tl.tensor, p: tl.tensor, q: tl.tensor, finite: tl.tensor) -> None:
    _add(record + FINITE, _count(finite))
    sums, gap = record.to(tl.pointer_type(tl.float64)), p - q
    _add(sums + SUM_GAP, tl.sum(gap))
    _add(sums + SUM_ABS, tl.sum(tl.abs(gap)))
    _add(sums + SQUARE_GAP, tl.sum(gap * gap))
    _add(sums + SQUARE_A, tl.sum(p * p))
    _add(sums + SQUARE_B, tl.sum(q * q))
    _add(sums + PRODUCT, tl.sum(p * q))


@triton.jit
def _enclose(
    job: tl.tensor,
    record: tl.tensor,
    output: tl.tensor,
    bad: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    RANK: tl.constexpr,
) -> None:
    """Widen the box to hold the mismatches, and mark their indices on the first axis."""
    index, flags = column, tl.max(bad.to(tl.int32), 0, keep_dims=True) > 0
    for axis in tl.static_range(RANK):
        if axis == 1:
            flags = tl.max(bad.to(tl.int32), 1, keep_dims=True) > 0
        if axis > 0:
            index, row = _split(job, row, axis, RANK)
        length = tl.load(job + AXES + 4 * axis)
        _raise_to(record + BOX + 2 * axis, tl.max(tl.where(flags, index + 1, 0)))
        _raise_to(record + BOX + 2 * axis + 1, tl.max(tl.where(flags, length - index, 0)))
    if RANK > 1:
        marks = (output + tl.load(job + MARKS)).to(tl.pointer_type(tl.uint8))
        tl.store(marks + index, 1, mask=flags)


@triton.jit
def _draw(
    job: tl.tensor, output: tl.tensor, heights: tl.tensor, top: tl.tensor, left: tl.tensor
) -> None:
    """Raise each cell of the map to the greatest of a tile's heights that lie in it."""
    peaks, highest = output + tl.load(job + PEAKS), tl.max(heights)
    if highest > 0:
        rows, columns = tl.load(job + ROWS), tl.load(job + AXES)
        bottom = tl.minimum(top + heights.shape[0], rows) - 1
        right = tl.minimum(left + heights.shape[1], columns) - 1
        line, cell = _cell_of(job, top, left)
        last_line, last_cell = _cell_of(job, bottom, right)
        # The corners enclose the tile, unless it runs on from one line of the map into the next.
        if (cell == last_cell) & ((line == last_line) | (tl.load(job + WIDTH) == columns)):
            _raise_to(peaks + cell, highest)
        else:
            row = top + tl.arange(0, heights.shape[0])[:, None]
            _, cells = _cell_of(job, row, left + tl.arange(0, heights.shape[1])[None, :])
            bits = heights.to(tl.int64, bitcast=True)
            # Looking first spares most of the atomic operations, which would queue for few cells.
            known = tl.load(peaks + cells, mask=bits > 0, other=0, cache_modifier=".cg")
            tl.atomic_max(peaks + cells, bits, mask=bits > known, sem="relaxed")


@triton.jit
def _cell_of(job: tl.tensor, row: tl.tensor, column: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Give the line of the map's table that holds a value, and the number of its cell."""
    width, across = tl.load(job + WIDTH), tl.load(job + ACROSS)
    start = row * tl.load(job + AXES)
    line, along = start // width, start % width + column
    return line, line // tl.load(job + DOWN) * tl.cdiv(width, across) + along // across


@triton.jit
def _first(flags: tl.tensor, top: tl.tensor, left: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """Give the row-major position of a tile's first flag."""
    height: tl.constexpr = flags.shape[0]
    breadth: tl.constexpr = flags.shape[1]
    order = tl.arange(0, height)[:, None] * breadth + tl.arange(0, breadth)[None, :]
    least = tl.min(tl.where(flags, order, height * breadth))
    position = (top + least // breadth) * columns + left + least % breadth
    return tl.where(least < height * breadth, position, _NOWHERE)


@triton.jit
def _widest(
    best: tl.tensor,
    position: tl.tensor,
    gap: tl.tensor,
    flags: tl.tensor,
    top: tl.tensor,
    left: tl.tensor,
    columns: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Update the largest gap so far and its first position. A later tile may hold earlier ones."""
    own = tl.max(tl.where(flags, gap, -1))
    at = _first(flags & (gap == own), top, left, columns)
    better = (own > best) | ((own == best) & (at < position))
    return tl.where(better, own, best), tl.where(better, at, position)


@triton.jit
def _note(
    cell: tl.tensor,
    position: tl.tensor,
    job: tl.tensor,
    table: tl.tensor,
    A: tl.constexpr,
    B: tl.constexpr,
    RANK: tl.constexpr,
) -> None:
    """Record a position, if there is one, with the values there."""
    if position < _NOWHERE:
        columns = tl.load(job + AXES)
        row, column, found = position // columns, position % columns, position < _NOWHERE
        a = decode(_load(job, LEFT, row, column, found, A, RANK, False), table + LEFT_CODES, A)
        b = _load(job, RIGHT, row, column, found, B, RANK, False)
        b = decode(b, table + RIGHT_CODES, B)
        tl.store(cell, position + 1)
        tl.store(cell + 1, a.to(tl.float64).to(tl.int64, bitcast=True))
        tl.store(cell + 2, b.to(tl.float64).to(tl.int64, bitcast=True))


@triton.jit
def _count(flags: tl.tensor) -> tl.tensor:
    return tl.sum(flags.to(tl.int32)).to(tl.int64)


@triton.jit
def _add(field: tl.tensor, amount: tl.tensor) -> None:
    tl.atomic_add(field, amount, sem="relaxed")  # Unlike a load and a store, it needs no wait.


@triton.jit
def _raise_to(field: tl.tensor, value: tl.tensor) -> None:
    """Keep a maximum of values that are not negative. As floats, those rank as their bits do."""
    bits = value.to(tl.uint64, bitcast=value.dtype == tl.float64)
    tl.atomic_max(field.to(tl.pointer_type(tl.uint64)), bits, sem="relaxed")
