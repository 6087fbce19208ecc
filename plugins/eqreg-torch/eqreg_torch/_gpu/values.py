"""How a kernel finds its work in a table, and reads the values of any dtype."""

# mypy: allow-untyped-decorators
# ruff: noqa: N803  (arguments in capitals are fixed when a kernel is compiled)

from __future__ import annotations

from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

CODED = tl.constexpr(tl.float8e5)
"""Stands for every 8-bit float. Few GPUs can convert them, so they are looked up in `codes`."""

TYPES = {
    torch.bool: tl.int1,
    **{dtype: tl.float8e5 for name, dtype in vars(torch).items() if name.startswith("float8_")},
    **{
        getattr(torch, name): getattr(tl, name)
        for name in (
            "bfloat16", "float16", "float32", "float64",
            "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
        )
    },
}  # fmt: skip

ALIGNMENT = 16
"""Loads are wide if addresses are multiples of this in bytes, and lengths and strides in values."""

_ALIGNMENT = tl.constexpr(ALIGNMENT)
_PROGRAMS = 4096  # Enough for a large GPU, and few enough for the host to add up their records.


@cache
def codes(dtype: torch.dtype) -> NDArray[np.int64]:
    """Give the bits of the float64 that each byte stands for, if the dtype is `CODED`."""
    if TYPES[dtype] is not tl.float8e5:
        return np.zeros(256, np.int64)
    every_byte = torch.arange(256, dtype=torch.uint8, device="cpu")
    return every_byte.view(dtype).float().double().numpy().view(np.int64)


def share_out(
    tiles: NDArray[np.int64], *, serial: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give each program a run of one job's tiles, given how many tiles each job has.

    If `serial`, one program has all of a job, so that a small self-check runs a kernel's loop.

    Returns:
        A row of job, first tile and stop for each program, and the first program of each job.
    """
    span = -(-int(tiles.sum()) // (1 if serial else _PROGRAMS))
    counts = -(-tiles // span)
    jobs, firsts = np.repeat(np.arange(len(tiles)), counts), counts.cumsum() - counts
    starts = (np.arange(len(jobs)) - firsts[jobs]) * span
    return np.stack([jobs, starts, np.minimum(starts + span, tiles[jobs])], axis=1), firsts


def work_table(
    header: NDArray[np.int64], programs: NDArray[np.int64], jobs: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Lay out all that a kernel is told, for `assignment` to read."""
    table = np.concatenate([header, programs.reshape(-1), jobs.reshape(-1)])
    first_job = len(header) + programs.size
    table[len(header) : first_job : 3] = first_job + programs[:, 0] * jobs.shape[1]
    return table


@triton.jit
def assignment(table: tl.tensor, HEADER: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Give a pointer to this program's job, and the start and the stop of its tiles."""
    entry = table + HEADER + 3 * tl.program_id(0)
    return table + tl.load(entry), tl.load(entry + 1), tl.load(entry + 2)


@triton.jit
def load_real(pointer: tl.tensor) -> tl.tensor:
    """Read a float64 from a table. As an argument of a kernel, it would be rounded to float32."""
    return tl.load(pointer).to(tl.float64, bitcast=True)


@triton.jit
def load_count(pointer: tl.tensor, ALIGNED: tl.constexpr) -> tl.tensor:
    """Read a length or a stride, and tell the compiler if it is aligned."""
    count = tl.load(pointer)
    if ALIGNED:
        count = tl.multiple_of(count, _ALIGNMENT)
    return count


@triton.jit
def load_stored(
    address: tl.tensor,
    offsets: tl.tensor,
    inside: tl.tensor,
    DTYPE: tl.constexpr,
    ALIGNED: tl.constexpr,
) -> tl.tensor:
    """Read values as they are stored. Those that are not `inside` have all bits zero."""
    if tl.int1 == DTYPE or DTYPE == CODED:
        start = address.to(tl.pointer_type(tl.uint8))
    elif tl.bfloat16 == DTYPE:
        start = address.to(tl.pointer_type(tl.uint16))
    else:
        start = address.to(tl.pointer_type(DTYPE))
    if ALIGNED:
        start = tl.multiple_of(start, _ALIGNMENT)
    return tl.load(start + offsets, mask=inside, other=0)


@triton.jit
def decode(stored: tl.tensor, table: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """Give the numbers that stored values stand for. `table` points to the dtype's `codes`."""
    if tl.int1 == DTYPE:
        numbers = (stored != 0).to(tl.uint8)
    elif DTYPE == CODED:
        numbers = load_real(table + stored.to(tl.int32)).to(tl.float32)
    elif tl.bfloat16 == DTYPE:
        numbers = (stored.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif tl.float16 == DTYPE:
        numbers = stored.to(tl.float32)
    else:
        numbers = stored
    return numbers
