"""Sums many pieces of tensors with a launch for each form of the kernel, and one wait."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from eqreg_torch._axes import Axis
from eqreg_torch._gpu import sum_kernel
from eqreg_torch._gpu.launch import collect, launch, verify
from eqreg_torch._gpu.values import ALIGNMENT, TYPES, codes, share_out, work_table
from eqreg_torch._identical import is_plain
from eqreg_torch._storage import has_address
from eqreg_torch._word_sums import (
    LINE,
    Piece,
    Sums,
    row_major_steps,
    sum_in_blocks,
    words_per_value,
)


class Form(NamedTuple):
    """What is fixed when the kernel is compiled."""

    dtype: torch.dtype
    rank: int
    aligned: bool


class _Job(NamedTuple):
    address: int
    start: int
    axes: list[Axis]


def sum_all(pieces: Sequence[Piece]) -> list[Sums | None]:
    """Give the sums of each piece, or None for those that the kernel cannot read."""
    groups: dict[tuple[Form, torch.device], dict[int, _Job]] = defaultdict(dict)
    for number, piece in enumerate(pieces):
        values = piece.values
        if values.dtype in TYPES and values.numel() and is_plain(values) and has_address(values):
            job = _Job(values.data_ptr(), piece.start, piece.axes())
            groups[Form(values.dtype, len(job.axes), _is_aligned(job)), values.device][number] = job
    for form, device in groups:
        verify(sum_kernel.add_words, form, device, _is_right)
    outputs = collect([_launch(*key, list(jobs.values())) for key, jobs in groups.items()])
    sums: list[Sums | None] = [None] * len(pieces)
    for jobs, output in zip(groups.values(), outputs, strict=True):
        for number, (first, second) in zip(jobs, output.reshape(-1, 2).tolist(), strict=True):
            sums[number] = first, second
    return sums


def constants(form: Form) -> dict[str, object]:
    """Give the kernel's arguments for a form."""
    words = words_per_value(form.dtype)
    return {"DTYPE": TYPES[form.dtype], "WORDS": words, "RANK": form.rank, "ALIGNED": form.aligned}


def _is_aligned(job: _Job) -> bool:
    (length, stride, _), *outer = job.axes
    counts = (job.address, job.start, length, *(count for axis in outer for count in axis[1:]))
    return stride == 1 and not math.gcd(*counts) % ALIGNMENT


def _launch(
    form: Form, device: torch.device, jobs: list[_Job], *, serial: bool = False
) -> torch.Tensor:
    rows = np.array(
        [
            (job.address, job.start, number, 0, 0, *chain(*job.axes))
            for number, job in enumerate(jobs)
        ],
        np.int64,
    )
    lengths = rows[:, sum_kernel.AXES.value :: 3]
    # A run that starts inside a line reaches one line further.
    per_run = -(-lengths[:, 0] // (LINE // words_per_value(form.dtype))) + 1
    rows[:, sum_kernel.LINES_PER_RUN.value] = per_run
    lines = rows[:, sum_kernel.LINES.value] = per_run * lengths[:, 1:].prod(1)
    programs, _ = share_out(-(-lines // sum_kernel.HEIGHT.value), serial=serial)
    table = work_table(codes(form.dtype), programs, rows)
    return launch(
        sum_kernel.add_words, len(programs), table, 2 * len(jobs), device, constants(form)
    )


def _is_right(form: Form, device: torch.device) -> bool:
    """Hold one form to the sums that torch gives on the host, for several tiles of any bytes."""
    tile = sum_kernel.HEIGHT.value * LINE // words_per_value(form.dtype)
    shape = (2,) * (form.rank - 1) + (2 * tile + 48 if form.rank == 1 else tile + 48,)
    raw = torch.arange(math.prod(shape) * form.dtype.itemsize, device="cpu") ** 2 // 7
    values = raw.to(torch.uint8).view(form.dtype).reshape(shape)
    piece = Piece(values, 3 << 40 | 48, row_major_steps((*shape[:-1], shape[-1] + 704)))
    there = values.to(device)
    axes: list[Axis] = [*zip(shape, there.stride(), piece.steps, strict=True)]
    job = _Job(there.data_ptr(), piece.start, axes[::-1])
    [found] = collect([_launch(form, device, [job], serial=True)])
    return bool(found.tolist() == sum_in_blocks(piece).tolist())
