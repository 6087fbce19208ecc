"""Gives the checksums of a sharded nest, without gathering it.

Every rank makes the same collective calls, whatever it holds and whatever fails:

1. All ranks share which shards they hold, and a digest of all else. If those digests differ,
   they share what went into them, to name the paths.
2. One all-reduce adds up the sums of the shards, and shows whether their replicas agree.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

import eqreg
from eqreg_torch._collectives import attempt, check_member, from_all, unless_failed
from eqreg_torch._devices import sum_by_torch, sum_pieces
from eqreg_torch._shards import layout_of, local_pieces, shard_count, shard_index
from eqreg_torch._word_sums import WRAP, Sums

_PATHS_SHOWN = 3
_HALF = 1 << 32

_Index = tuple[int, ...] | None


class _Shard(NamedTuple):
    layout: str
    place: _Index
    places: int
    sums: Sums


class _Share(NamedTuple):
    """What one rank holds: the checksums with zeros for each DTensor, and its shards of those."""

    bases: dict[str, str]
    shards: dict[str, _Shard]

    def form(self) -> dict[str, str]:
        """Give what must be the same on all ranks."""
        layouts = {path: self.bases[path] + shard.layout for path, shard in self.shards.items()}
        return self.bases | layouts

    def report(self) -> tuple[str, list[_Index]]:
        """Give a digest of the form, and which shard of each DTensor this is."""
        return eqreg.fingerprint(self.form()), [shard.place for shard in self.shards.values()]


def sharded_checksums(
    value: object,
    /,
    *,
    group: dist.ProcessGroup | None = None,
    ignore: str | eqreg.Path | Collection[str | eqreg.Path] = (),
) -> dict[str, str]:
    """Give what `eqreg.checksums` would if each DTensor were whole. All ranks must call it.

    Whatever is no DTensor counts as a replica, which every rank of the group holds.

    Raises:
        ComparisonError: On every rank, if replicas disagree or any rank cannot tell.
    """
    check_member(group, "sharded_checksums")
    outcome = attempt(_read, value, ignore)
    reports = from_all(outcome.report() if isinstance(outcome, _Share) else outcome, group)
    share: _Share = unless_failed(outcome)
    digests, places = zip(*reports, strict=True)
    if len(set(digests)) > 1:
        forms = from_all(share.form(), group)
        paths = {path for form in forms for path, _ in form.items() ^ forms[0].items()}
        raise _disagreement(sorted(paths))

    rank = dist.get_rank(group)
    rows = [
        _contribution(path, shard, holders, rank)
        for (path, shard), holders in zip(
            share.shards.items(), zip(*places, strict=True), strict=True
        )
    ]
    totals = dict(zip(share.shards, _all_reduce(rows, group), strict=True))
    if split := [path for path, (_, _, dissent) in totals.items() if dissent]:
        raise _disagreement(split)
    return share.bases | {path: _plus(share.bases[path], sums) for path, sums in totals.items()}


class _Zeros(eqreg.ArrayComparator, eqreg.Backend):
    """Has each DTensor summed as zeros, and keeps it so that its sums can be added later."""

    sliceable = True

    def __init__(self) -> None:
        self.tensors: dict[str, DTensor] = {}

    def reads(self, registered: type, /) -> tuple[str, ...]:
        return "_local_tensor", "_spec"

    def unpack(self, tensor: DTensor, options: eqreg.Options, /) -> object:
        local_pieces(tensor)  # If it is to fail, it should here, where the path is known.
        return tensor

    def to_numpy(self, array: DTensor, /) -> Any:
        raise eqreg.ComparisonError("a DTensor in a key, a set or metadata has no checksum")

    def backend_of(self, array: DTensor, /) -> eqreg.Backend:
        return self

    def sums(self, tensors: Mapping[str, DTensor], /) -> Mapping[str, Sums]:
        self.tensors |= tensors
        return dict.fromkeys(tensors, (0, 0))


def _read(value: object, ignore: Any) -> _Share:
    zeros, registry = _Zeros(), eqreg.default_registry.copy()
    registry.register(DTensor, zeros)
    try:
        bases = eqreg.checksums(value, ignore=ignore, registry=registry)
        # Ranks may list a dict's keys in different orders.
        tensors = {path: zeros.tensors[path] for path in sorted(zeros.tensors)}
    finally:
        zeros.tensors.clear()  # eqreg keeps the rules of recent registries, and so this.

    pieces = [(path, piece) for path, tensor in tensors.items() for piece in local_pieces(tensor)]
    add_up = sum_pieces if all(piece.values.is_cuda for _, piece in pieces) else sum_by_torch
    sums = dict.fromkeys(tensors, (0, 0))
    for (path, _), found in zip(pieces, add_up([piece for _, piece in pieces]), strict=True):
        sums[path] = (sums[path][0] + found[0]) % WRAP, (sums[path][1] + found[1]) % WRAP
    shards = {
        path: _Shard(layout_of(tensor), shard_index(tensor), shard_count(tensor), sums[path])
        for path, tensor in tensors.items()
    }
    return _Share(bases, shards)


_headers: dict[tuple[torch.Size, torch.dtype], str] = {}


def describe_shard(tensor: DTensor) -> tuple[Sequence[int], str, list[Any], str]:
    """Give what `eqreg.Comparator.shard` does, without asking any other rank."""
    pieces, form = local_pieces(tensor), (tensor.shape, tensor.dtype)
    if form not in _headers:
        [_headers[form]] = _read(tensor, ()).bases.values()
    # The header of the checksum must be counted once, so it goes with the first value.
    is_first = any(piece.start == 0 for piece in pieces)
    checksum = _headers[form] if is_first else _headers[form].partition(":")[0] + ":0"
    add_up = sum_pieces if tensor.is_cuda else sum_by_torch
    for sums in add_up(pieces):
        checksum = _plus(checksum, sums)
    boxes = [
        ([start // step % size for step, size in zip(steps, tensor.shape, strict=True)], values)
        for values, start, steps in pieces
    ]
    return tensor.shape, str(tensor.dtype).removeprefix("torch."), boxes, checksum


def _contribution(path: str, shard: _Shard, holders: tuple[_Index, ...], rank: int) -> list[int]:
    """Give this rank's terms of both sums, and of a total that is zero if replicas agree.

    The first holder of a shard adds its sums, and takes away its mark once for each other holder.
    """
    if (held := len(set(holders) - {None})) < shard.places:
        raise eqreg.ComparisonError(
            f"the group holds only {held} of the {shard.places} shards of {path}. "
            "Pass a group that covers its mesh"
        )
    if shard.place is None:
        return [0, 0, 0]
    digest = hashlib.blake2b(repr((shard.place, shard.sums)).encode(), digest_size=8).digest()
    mark = int.from_bytes(digest, "big")
    if holders.index(shard.place) != rank:
        return [0, 0, mark]
    return [*shard.sums, -mark * (holders.count(shard.place) - 1) % WRAP]


def _all_reduce(rows: list[list[int]], group: dist.ProcessGroup | None) -> list[list[int]]:
    """Add up rows modulo 2**64. They go as halves, since no backend promises to wrap around."""
    if not rows:
        return []
    on_host = "cpu:" in dist.get_backend_config(group)
    halves = torch.tensor(
        [[divmod(number, _HALF) for number in row] for row in rows],
        device="cpu" if on_host else torch.accelerator.current_accelerator(),
    )
    dist.all_reduce(halves, group=group)
    return [[(high * _HALF + low) % WRAP for high, low in row] for row in halves.tolist()]


def _plus(checksum: str, sums: Sequence[int]) -> str:
    version, _, digits = checksum.partition(":")
    lanes = zip(divmod(int(digits, 16), WRAP), sums, strict=False)
    return f"{version}:" + "".join(f"{(start + added) % WRAP:016x}" for start, added in lanes)


def _disagreement(paths: list[str]) -> eqreg.ComparisonError:
    rest = len(paths) - _PATHS_SHOWN
    return eqreg.ComparisonError(
        f"the replicas disagree at {', '.join(paths[:_PATHS_SHOWN])}"
        f"{f' and {rest:,} more' if rest > 0 else ''}, so there is no one checksum. "
        "Find the rank with diff_replicas, or skip what is a rank's own with ignore="
    )
