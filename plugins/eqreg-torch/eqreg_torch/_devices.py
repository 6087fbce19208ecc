"""The work on tensors that live on a GPU: by kernels where possible, or else by torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from eqreg import Scan, Tally
from eqreg_torch._dtypes import bare
from eqreg_torch._gpu.failure import by_kernels
from eqreg_torch._identical import identical
from eqreg_torch._word_sums import Piece, Sums, sum_in_blocks

BLOCK = 1 << 20
"""Values in a block on a GPU: enough to hide a launch, and its temporaries still stay small."""


def scan_pairs(scans: Sequence[Scan]) -> list[Tally | None]:
    """Scan pairs of plain tensors. Give None for those that the core is to read in blocks."""
    tallies = by_kernels("scans:scan_all", scans) or [None] * len(scans)
    return [tally or _if_identical(scan) for scan, tally in zip(scans, tallies, strict=True)]


def _if_identical(scan: Scan) -> Tally | None:
    if scan.measure or scan.where is not None:
        return None
    return Tally(scan.a.numel()) if identical(scan.a, scan.b, scan.tolerance.equal_nan) else None


def sum_tensors(tensors: Mapping[str, torch.Tensor]) -> dict[str, Sums]:
    """Give the sums in the checksums of whole dense tensors."""
    return dict(zip(tensors, sum_pieces(list(map(Piece.whole, tensors.values()))), strict=True))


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
