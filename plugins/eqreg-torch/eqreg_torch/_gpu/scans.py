"""Makes many scans with a launch for each form of the kernel, and one wait."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray

from eqreg import Scan, Tally
from eqreg_torch._gpu import scan_kernel
from eqreg_torch._gpu.jobs import Form, Job, form_of, job_for, located_job
from eqreg_torch._gpu.launch import collect, launch, verify
from eqreg_torch._gpu.record import record_width, tally_of, verdicts
from eqreg_torch._gpu.rule import Rule, fits, header
from eqreg_torch._gpu.values import TYPES, share_out, work_table

_MAX_ROUND_BYTES = 16 << 20  # Of maps, marks and copied masks. Past it, there is another wait.
_NO_GRID = (0, 0, 0)
_SAMPLE_RULE: Any = Rule(0.25, 0, True, 0, (7, -126))  # The core does not export its own class.

_Groups = dict[tuple[Form, Rule, torch.device], dict[int, Job]]
"""The jobs of each launch, by the number of their scan."""


def scan_all(scans: Sequence[Scan]) -> list[Tally | None]:
    """Scan pairs of plain tensors, each on one device. Give None for those left undone."""
    tallies: list[Tally | None] = [None] * len(scans)
    for groups in _rounds(scans):
        for form, _, device in groups:
            verify(scan_kernel.scan, form, device, _is_right)
        launches = [_Launch(*key, list(jobs.values())) for key, jobs in groups.items()]
        outputs = collect([each.output for each in launches])
        for jobs, each, output in zip(groups.values(), launches, outputs, strict=True):
            for number, tally in zip(jobs, each.tallies(output), strict=True):
                tallies[number] = tally
    return tallies


def _rounds(scans: Sequence[Scan]) -> Iterator[_Groups]:
    groups: _Groups = defaultdict(dict)
    masks: dict[object, torch.Tensor | None] = {}
    scratch = 0
    for number, scan in enumerate(scans):
        rule, known = cast(Rule, scan.tolerance), len(masks)
        if not fits(rule) or (job := job_for(scan, masks)) is None:
            continue
        groups[form_of(job), rule, scan.a.device][number] = job
        scratch += 8 * (job.marks + job.peaks)
        if len(masks) > known and job.mask is not None and job.mask is not scan.where:
            scratch += job.mask.nbytes
        if scratch > _MAX_ROUND_BYTES:
            yield groups
            groups, masks, scratch = defaultdict(dict), {}, 0
    yield groups


class _Launch:
    """A kernel under way. Its output holds all records, and then each job's marks and peaks."""

    def __init__(
        self, form: Form, rule: Rule, device: torch.device, jobs: list[Job], *, serial: bool = False
    ) -> None:
        self._jobs, self._form = jobs, form
        self._width = record_width(form.rank, locate=form.locate)
        rows = np.array(list(map(_describe, jobs)), np.int64)
        lengths = rows[:, scan_kernel.AXES.value :: 4]
        heights = rows[:, scan_kernel.ROWS.value] = lengths[:, 1:].prod(1)
        tiles = -(-heights // form.height) * -(-lengths[:, 0] // form.breadth)
        programs, self._starts = share_out(tiles, serial=serial)

        extras = rows[:, scan_kernel.MARKS.value : scan_kernel.PEAKS.value + 1]
        self._edges = np.cumsum(np.append(len(programs) * self._width, extras))
        extras[:] = self._edges[:-1].reshape(-1, 2)  # Their sizes become their offsets.
        table = work_table(header(rule, form.left, form.right), programs, rows)
        size = int(self._edges[-1])
        self.output = launch(scan_kernel.scan, len(programs), table, size, device, constants(form))

    def tallies(self, output: NDArray[np.int64]) -> list[Tally | None]:
        """Read the output, once it is on the host."""
        records = output[: self._edges[0]].reshape(-1, self._width)
        scans = (job.scan for job in self._jobs)
        if not self._form.locate:
            return verdicts(scans, records, self._starts)
        _, *extras = np.split(output, self._edges[:-1])
        own = np.split(records, self._starts[1:])
        return list(map(tally_of, scans, own, extras[::2], extras[1::2]))


def _describe(job: Job) -> tuple[int, ...]:
    scan, mask = job.scan, job.mask
    addresses = scan.a.data_ptr(), scan.b.data_ptr(), 0 if mask is None else mask.data_ptr()
    return *addresses, 0, job.marks, job.peaks, *(scan.grid or _NO_GRID), *chain(*job.axes)


@cache
def constants(form: Form) -> dict[str, object]:
    """Give the kernel's arguments for a form."""
    single = all(
        dtype.itemsize <= (4 if dtype.is_floating_point else 2) for dtype in (form.left, form.right)
    )
    return {
        "A": TYPES[form.left],
        "B": TYPES[form.right],
        "KEEP": form.keep and TYPES[form.keep],
        "WORK": tl.float32 if single else tl.float64,
        "KEEP_ROWS": form.keep_rows,
        "RANK": form.rank,
        "HEIGHT": form.height,
        "BREADTH": form.breadth,
        "ALIGNED": form.aligned,
        "ULPS": form.ulps,
        "LOCATE": form.locate,
        "MEASURE": form.measure,
        "GRID": form.grid,
        "RECORD": record_width(form.rank, locate=form.locate),
    }


def _is_right(form: Form, device: torch.device) -> bool:
    """Try one form on a pair that is the same, and on pairs that differ in one value."""
    small = (2,) * (form.rank - 1) + (16,)
    # One program goes through all of these tiles, both across and down.
    large = (*small[:-2], form.height + 1, 2 * form.breadth) if small[1:] else (3 * form.breadth,)
    cases = [(large, 1, 1.0, 1.0), (large, 1, 1.0, 0.0), (large, math.prod(large) - 1, 1.0, 0.0)]
    if form.right.is_floating_point:
        cases.append((small, 1, 1.0, math.nan))
    if form.left == form.right and form.left in (torch.float32, torch.bfloat16):
        cases.append((small, 1, 0.0, 2.0**-130))  # A GPU can be made to flush this to zero.

    jobs = [_sample(form, device, *case) for case in cases]
    started = _Launch(form, _SAMPLE_RULE, device, jobs, serial=True)
    same, *others = started.tallies(*collect([started.output]))
    count = math.prod(large) - bool(form.keep and not form.keep_rows)
    if same is None or same.mismatches or same.count != count:
        return False
    return (same.product == count or not form.measure) and all(
        tally and tally.mismatches == 1 and (tally.first or (position,))[0] == position
        for tally, (_, position, _, _) in zip(others, cases[1:], strict=True)
    )


def _sample(
    form: Form,
    device: torch.device,
    shape: tuple[int, ...],
    position: int,
    ours: float,
    theirs: float,
) -> Job:
    """Make a job of ones, but for one position. A mask hides another difference, at the start."""
    size = math.prod(shape)
    a, b, keep = torch.ones(3, size, dtype=torch.float64, device="cpu")
    a[position], b[position] = ours, theirs
    if form.keep and not form.keep_rows:
        b[0] = keep[0] = 0

    def placed(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return values.to(dtype, copy=True).reshape(shape).to(device)

    mask = placed(keep, form.keep) if form.keep else None
    if mask is not None and form.keep_rows:
        mask = mask[..., 0]
    pair = placed(a, form.left), placed(b, form.right)
    grid = (size, 1, size) if form.grid else None
    return located_job(Scan(*pair, _SAMPLE_RULE, mask, form.locate, form.measure, grid), mask)
