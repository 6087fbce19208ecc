"""The kernel that gives the sums of many checksums in one launch.

A job is a box of runs, each with consecutive positions in the whole array. A tile is some lines
of the whole, of which the kernel reads what the runs hold.
"""

# mypy: allow-untyped-decorators
# ruff: noqa: N803, PLR0124  (capitals are fixed when a kernel is compiled; x != x finds NaN)

from __future__ import annotations

import triton
import triton.language as tl

from eqreg_torch._gpu.values import assignment, decode, load_count, load_stored
from eqreg_torch._word_sums import LINE, SPLITMIX

# A job has these fields, and from AXES on the length, stride and step of each axis, last first.
ADDRESS, START, NUMBER, LINES_PER_RUN, LINES, AXES = map(tl.constexpr, range(6))
HEIGHT = tl.constexpr(16)

_HEADER = tl.constexpr(256)  # The dtype's codes.
_LINE = tl.constexpr(LINE)
_GAMMA, _FIRST_FACTOR, _SECOND_FACTOR = map(tl.constexpr, SPLITMIX)


@triton.jit
def add_words(
    table: tl.tensor,
    output: tl.tensor,
    DTYPE: tl.constexpr,
    WORDS: tl.constexpr,  # In a value.
    RANK: tl.constexpr,
    ALIGNED: tl.constexpr,  # Runs are contiguous, and aligned both here and in the whole.
) -> None:
    """Add this program's tiles to the two sums of its job."""
    job, tile, stop = assignment(table, _HEADER)
    breadth: tl.constexpr = _LINE // WORDS
    column = tl.arange(0, breadth)[None, :]
    length, lines_per_run = load_count(job + AXES, ALIGNED), tl.load(job + LINES_PER_RUN)
    first, second = tl.zeros([HEIGHT], tl.uint64), tl.zeros([HEIGHT], tl.uint64)

    while tile < stop:
        number = tile * HEIGHT + tl.arange(0, HEIGHT)
        run, start = number // lines_per_run, load_count(job + START, ALIGNED)
        offset = tl.zeros([HEIGHT], tl.int64)
        for axis in tl.static_range(1, RANK):
            fields = job + AXES + 3 * axis
            index, run = run % tl.load(fields), run // tl.load(fields)
            offset = offset + index * load_count(fields + 1, ALIGNED)
            start = start + index * load_count(fields + 2, ALIGNED)
        line = start // breadth + number % lines_per_run
        lead = line * breadth - start  # Where in its run the line begins, which may be before it.
        along = lead[:, None] + column
        inside = (number < tl.load(job + LINES))[:, None] & (along >= 0) & (along < length)
        offsets = along if ALIGNED else along * tl.load(job + AXES + 1)
        if RANK > 1:
            offsets += offset[:, None]
        stored = load_stored(tl.load(job + ADDRESS), offsets, inside, DTYPE, ALIGNED)
        bits = tl.where(inside, _canonical(decode(stored, table, DTYPE)), 0)
        first += _sum_lines(bits, column, line, DTYPE, WORDS, 0)
        second += _sum_lines(bits, column, line, DTYPE, WORDS, 1)
        tile += 1

    sums = (output + 2 * tl.load(job + NUMBER)).to(tl.pointer_type(tl.uint64))
    tl.atomic_add(sums, tl.sum(first), sem="relaxed")
    tl.atomic_add(sums + 1, tl.sum(second), sem="relaxed")


@triton.jit
def _canonical(values: tl.tensor) -> tl.tensor:
    """Give the bits of values as integers, with one NaN and one zero."""
    if values.dtype == tl.float32:
        bits = tl.where(values == 0, 0, values.to(tl.int32, bitcast=True))
        bits = tl.where(values != values, 0x7FC0 << 16, bits)
    elif values.dtype == tl.float64:
        bits = tl.where(values == 0, 0, values.to(tl.int64, bitcast=True))
        bits = tl.where(values != values, 0x7FF8 << 48, bits)
    else:
        bits = values
    return bits


@triton.jit
def _sum_lines(
    bits: tl.tensor,
    column: tl.tensor,
    line: tl.tensor,
    DTYPE: tl.constexpr,
    WORDS: tl.constexpr,
    LANE: tl.constexpr,
) -> tl.tensor:
    terms = tl.zeros(bits.shape, tl.int64)
    # Widened to float32, a bfloat16 has a low word of zero.
    for word in tl.static_range(1 if tl.bfloat16 == DTYPE else 0, WORDS):
        keys = _splitmix(4 * (column * WORDS + word) + LANE).to(tl.int64, bitcast=True) >> 33
        terms += (bits >> 16 * word).to(tl.int16).to(tl.int64) * keys.to(tl.int32).to(tl.int64)
    return tl.sum(terms, 1).to(tl.uint64, bitcast=True) * _splitmix(4 * line + 2 + LANE)


@triton.jit
def _splitmix(number: tl.tensor) -> tl.tensor:
    state = (number + 1).to(tl.uint64) * _GAMMA
    state = (state ^ (state >> 30)) * _FIRST_FACTOR
    state = (state ^ (state >> 27)) * _SECOND_FACTOR
    return state ^ (state >> 31)
