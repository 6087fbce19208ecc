"""Turns a scan into a job for the kernel, and picks the form of the kernel that can do it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from eqreg import Scan
from eqreg_torch._axes import Axis, merged
from eqreg_torch._gpu.values import ALIGNMENT, TYPES
from eqreg_torch._identical import is_plain
from eqreg_torch._storage import has_address

_TILE = 1024  # With twice as many values, the statistics no longer fit the registers.
_MASK_TYPES = {dtype for dtype in TYPES if not dtype.is_floating_point}
_MAX_SCRATCH = 8 << 20  # In bytes, for the marks of one job or for the copy of its mask.


class Form(NamedTuple):
    """What is fixed when the kernel is compiled. Jobs of one form and rule share a launch."""

    left: torch.dtype
    right: torch.dtype
    keep: torch.dtype | None
    keep_rows: bool
    rank: int
    breadth: int
    aligned: bool
    ulps: bool
    locate: bool
    measure: bool
    grid: bool

    @property
    def height(self) -> int:
        """The rows of a tile."""
        return _TILE // self.breadth


class Job(NamedTuple):
    """A scan with its mask on the device, and its axes, last axis first.

    `marks` and `peaks` count the 64-bit words of output that it needs beside its records.
    """

    scan: Scan
    mask: torch.Tensor | None
    axes: list[Axis]
    marks: int = 0
    peaks: int = 0


def job_for(scan: Scan, masks: dict[object, torch.Tensor | None]) -> Job | None:
    """Plan a scan of two plain tensors, or give None if the kernel cannot do it.

    `masks` keeps the copies of masks, for the scans that share one.
    """
    a, b, mask = scan.a, scan.b, None
    if a.dtype not in TYPES or b.dtype not in TYPES or not (size := a.numel()):
        return None
    if not (has_address(a) and has_address(b)):
        return None
    if scan.where is not None:
        key = id(scan.where), a.device
        if key not in masks:
            masks[key] = _on_device(scan.where, a.device)
        if (mask := masks[key]) is None or not has_address(mask):
            return None
    if scan.locate:
        job = located_job(scan, mask)
        fits = not scan.grid or scan.grid[0] % job.axes[0][0] == 0
        return job if fits and 8 * job.marks <= _MAX_SCRATCH else None
    if mask is None and a.is_contiguous() and b.is_contiguous():
        return Job(scan, None, [(size, 1, 1, 0)])
    # A verdict needs no positions, so the values may be taken in the order of their storage.
    axes = sorted(_axes(a, b, mask), key=lambda axis: (not axis[1], axis[1]))
    return Job(scan, mask, merged(axes) or [(1, 1, 1, 0)])


def located_job(scan: Scan, mask: torch.Tensor | None) -> Job:
    """Plan a scan that keeps every axis, as a report's indices need."""
    a, peaks = scan.a, 0
    if scan.grid:
        width, down, across = scan.grid
        peaks = -(-a.numel() // width // down) * -(-width // across)
    marks = -(-a.shape[0] // 8) if a.dim() > 1 else 0
    return Job(scan, mask, _axes(a, scan.b, mask) or [(1, 1, 1, 0)], marks, peaks)


def form_of(job: Job) -> Form:
    """Pick the form of the kernel for a job."""
    scan, mask, axes = job.scan, job.mask, job.axes
    columns, left, right, keep = axes[0]
    bits = scan.a.data_ptr() | scan.b.data_ptr() | columns
    for axis in axes[1:]:
        bits |= axis[1] | axis[2]
    return Form(
        scan.a.dtype,
        scan.b.dtype,
        None if mask is None else mask.dtype,
        mask is not None and not keep,
        len(axes),
        _TILE if len(axes) == 1 else 128 if columns > 32 else 8,
        left == right == 1 and not bits % ALIGNMENT,
        scan.tolerance.ulps > 0,
        scan.locate,
        scan.measure,
        scan.grid is not None,
    )


def _axes(a: torch.Tensor, b: torch.Tensor, mask: torch.Tensor | None) -> list[Axis]:
    keep = () if mask is None else mask.stride()
    keep += (0,) * (a.dim() - len(keep))
    axes: list[Axis] = list(zip(a.shape, a.stride(), b.stride(), keep, strict=True))
    return axes[::-1]


def _on_device(mask: object, device: torch.device) -> torch.Tensor | None:
    if type(mask) is np.ndarray and mask.size <= _MAX_SCRATCH:
        return torch.from_numpy(np.array(mask != 0, order="C")).to(device)
    if isinstance(mask, torch.Tensor) and is_plain(mask) and mask.dtype in _MASK_TYPES:
        return mask.to(device) if mask.device == device or mask.nbytes <= _MAX_SCRATCH else None
    return None
