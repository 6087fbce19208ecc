"""The work on tensors that live on a GPU: by kernels where possible, or else by torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from eqreg import Backend, Scan, Tally
from eqreg_torch._dtypes import bare, widen
from eqreg_torch._gpu.failure import by_kernels
from eqreg_torch._identical import identical
from eqreg_torch._word_sums import Piece, Sums, sum_in_blocks

BLOCK = 1 << 20
"""Values in a block on a GPU: enough to hide a launch, and its temporaries still stay small."""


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
        tallies = by_kernels("scans:scan_all", scans) or [None] * len(scans)
        return [tally or _if_identical(scan) for scan, tally in zip(scans, tallies, strict=True)]

    def sums(self, tensors: Mapping[str, torch.Tensor], /) -> dict[str, Sums]:
        pieces = list(map(Piece.whole, tensors.values()))
        return dict(zip(tensors, sum_pieces(pieces), strict=True))


def _if_identical(scan: Scan) -> Tally | None:
    if scan.measure or scan.where is not None:
        return None
    return Tally(scan.a.numel()) if identical(scan.a, scan.b, scan.tolerance.equal_nan) else None


def sum_pieces(pieces: Sequence[Piece]) -> list[Sums]:
    """Give the sums of pieces that live on a GPU."""
    found = by_kernels("sums:sum_all", pieces) or [None] * len(pieces)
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
