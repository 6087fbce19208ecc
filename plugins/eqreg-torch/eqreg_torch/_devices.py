"""The work on tensors that live on a GPU: by kernels where possible, or else by torch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from eqreg import Backend, Scan, Tally
from eqreg_torch._dtypes import bare, widen
from eqreg_torch._gpu.failure import by_kernels
from eqreg_torch._identical import identical
from eqreg_torch._word_sums import Piece, Sums, sum_in_blocks

BLOCK = 1 << 20
"""Values in a block on a GPU: enough to hide a launch, and its temporaries still stay small."""

_WORTH_A_KERNEL = 1 << 20  # In values. Compiling takes seconds, and torch reads these in one block.
_LEAST_VALUES = 1 << 11  # What a tensor counts for, since torch waits for each one.


@dataclass(frozen=True)
class Device(Backend):
    """Computes with torch's operations, a block at a time."""

    device: torch.device
    namespace = torch

    def widen(self, block: torch.Tensor, /) -> torch.Tensor:
        return widen(block)


class Kernels(Device):
    """Reads plain tensors with one launch for many of them."""

    def scan(self, scans: Sequence[Scan], /) -> list[Tally | None]:
        # A verdict needs a far lighter kernel, whose form does not depend on a tensor's shape.
        tallies = _scan_all([replace(scan, locate=scan.measure) for scan in scans])
        failed = [
            number
            for number, (scan, tally) in enumerate(zip(scans, tallies, strict=True))
            if tally and tally.mismatches and scan.locate and not scan.measure
        ]
        for number, tally in zip(failed, _scan_all([scans[n] for n in failed]), strict=True):
            tallies[number] = tally
        return [tally or _if_identical(scan) for scan, tally in zip(scans, tallies, strict=True)]

    def sums(self, tensors: Mapping[str, torch.Tensor], /) -> dict[str, Sums]:
        pieces = list(map(Piece.whole, tensors.values()))
        return dict(zip(tensors, sum_pieces(pieces), strict=True))


def _is_worth_a_kernel(tensors: Iterable[torch.Tensor]) -> bool:
    return sum(max(each.numel(), _LEAST_VALUES) for each in tensors) >= _WORTH_A_KERNEL


def _scan_all(scans: Sequence[Scan]) -> list[Tally | None]:
    is_large = _is_worth_a_kernel(scan.a for scan in scans)
    return (by_kernels("scans:scan_all", scans) if is_large else None) or [None] * len(scans)


def _if_identical(scan: Scan) -> Tally | None:
    if scan.measure or scan.where is not None:
        return None
    return Tally(scan.a.numel()) if identical(scan.a, scan.b, scan.tolerance.equal_nan) else None


def sum_pieces(pieces: Sequence[Piece]) -> list[Sums]:
    """Give the sums of pieces that live on a GPU."""
    is_large = _is_worth_a_kernel(piece.values for piece in pieces)
    found = (by_kernels("sums:sum_all", pieces) if is_large else None) or [None] * len(pieces)
    rest = iter(sum_by_torch([each for each, sums in zip(pieces, found, strict=True) if not sums]))
    return [sums or next(rest) for sums in found]


def sum_by_torch(pieces: Sequence[Piece]) -> list[Sums]:
    """Give the sums of pieces on any device. All are started before any is waited for."""
    started = list(map(sum_in_blocks, pieces))
    return [(first, second) for first, second in map(torch.Tensor.tolist, started)]


def to_host(block: torch.Tensor) -> torch.Tensor:
    """Copy a block from a GPU. Pinned memory takes it directly, and torch reuses the buffer."""
    if not block.is_cuda or block.numel() > BLOCK:
        return block.cpu()
    pinned = torch.empty(block.shape, dtype=block.dtype, device="cpu", pin_memory=True)
    return pinned.copy_(bare(block))
