"""Says where in a DTensor the values of this rank lie, without asking any other rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from eqreg import ComparisonError
from eqreg_torch._dtypes import NUMERIC, bare
from eqreg_torch._identical import is_dense
from eqreg_torch._storage import check_stored, finished
from eqreg_torch._word_sums import Piece, row_major_steps


def shard_index(tensor: DTensor) -> tuple[int, ...] | None:
    """Tell which part this rank holds, if any. Ranks with the same index hold replicas."""
    coordinate = tensor.device_mesh.get_coordinate()
    if coordinate is None:
        return None
    places = zip(coordinate, tensor.placements, strict=True)
    return tuple(at for at, placement in places if not placement.is_replicate())


def shard_count(tensor: DTensor) -> int:
    """Count the parts that a DTensor is cut into."""
    sizes = zip(tensor.device_mesh.shape, tensor.placements, strict=True)
    return math.prod(size for size, placement in sizes if not placement.is_replicate())


def layout_of(tensor: DTensor) -> str:
    """Say how a DTensor is spread."""
    mesh = tuple(tensor.device_mesh.shape)
    return f"{tuple(tensor.shape)} as {tensor.placements} on a mesh of {mesh}"


def local_pieces(tensor: DTensor) -> list[Piece]:
    """Cut this rank's values into boxes, each with its place in the whole.

    Raises:
        ComparisonError: If they are no part of the whole, or cannot be read.
    """
    for placement in tensor.placements:
        if not (placement.is_replicate() or type(placement) in (Shard, _StridedShard)):
            raise ComparisonError(
                f"under the placement {placement!r}, no rank holds a part of the DTensor's value. "
                "Redistribute it to Shard or Replicate first"
            )
    if (coordinate := tensor.device_mesh.get_coordinate()) is None:
        return []
    held = [[range(length)] if length else [] for length in tensor.shape]
    how: Any
    for how, at, ranks in zip(tensor.placements, coordinate, tensor.device_mesh.shape, strict=True):
        if not how.is_replicate():
            held[how.dim] = list(_share(held[how.dim], how, at, ranks))
    local, expected = _local_values(tensor), tuple(sum(map(len, runs)) for runs in held)
    if local.shape != expected and (local.numel() or all(expected)):
        raise ComparisonError(
            f"this rank holds a shard of shape {tuple(local.shape)}, where a DTensor of shape "
            f"{tuple(tensor.shape)} has {expected}. Give DTensor.from_local the shape and stride "
            "of the whole, and cut the shards as torch.chunk does"
        )
    return list(_boxes(local, held, row_major_steps(tensor.shape)))


def local_tensor(tensor: DTensor) -> torch.Tensor:
    """Give what this rank holds. ``to_local`` would make a view, which fails on freed storage."""
    return finished(tensor._local_tensor)


def _local_values(tensor: DTensor) -> torch.Tensor:
    local = local_tensor(tensor)
    if not (is_dense(local) and local.dtype in NUMERIC):
        raise ComparisonError(
            f"the shard is a {type(local).__name__} of {local.dtype} on {local.device}, "
            "whose values cannot be summed. Skip it with ignore="
        )
    check_stored(local)
    return bare(local)


def _share(runs: list[range], placement: Any, at: int, ranks: int) -> Iterator[range]:
    """Give one rank's share of some runs of indices.

    FSDP over tensor parallelism first cuts them into `split_factor` parts, and shares out each.
    """
    parts, whole = getattr(placement, "split_factor", 1), range(sum(map(len, runs)))
    for part in range(parts):
        wanted = _chunk(_chunk(whole, part, parts), at, ranks)
        for run, offset in zip(runs, accumulate(map(len, runs), initial=0), strict=False):
            if kept := run[max(0, wanted.start - offset) : max(0, wanted.stop - offset)]:
                yield kept


def _chunk(indices: range, number: int, count: int) -> range:
    size = -(-len(indices) // count)
    return indices[number * size : (number + 1) * size]


def _boxes(local: torch.Tensor, held: list[list[range]], steps: tuple[int, ...]) -> Iterator[Piece]:
    axes = [list(zip(runs, accumulate(map(len, runs), initial=0), strict=False)) for runs in held]
    for box in product(*axes):
        values = local[tuple(slice(offset, offset + len(run)) for run, offset in box)]
        start = sum(run.start * step for (run, _), step in zip(box, steps, strict=True))
        yield Piece(values, start, steps)
