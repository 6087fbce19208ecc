"""Stands in for the large leaves of a replica, until one of them has to be moved."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.tensor import DTensor

import eqreg

_MAX_INLINE = 256


@dataclass
class Handle:
    """A leaf that stays on its rank."""

    slot: int
    path: str
    fingerprint: str
    matches_itself: bool
    """False if it holds a NaN that, under the options, matches nothing."""
    sharding: str
    """How a DTensor is spread. Empty for any other leaf."""
    shard: tuple[int, ...] | None
    """Which part this is: ranks with the same part of a DTensor are its replicas."""
    owner: int = -1

    def __repr__(self) -> str:
        return f"<on rank {self.owner}>"


class Store:
    """The leaves of this rank, and their handles."""

    def __init__(self, registry: eqreg.Registry | None, *, strict_nan: bool) -> None:
        self.handles: list[Handle] = []
        self._leaves: list[object] = []
        self._registry, self.strict_nan = registry, strict_nan

    def replace(self, path: eqreg.Path, leaf: Any) -> object:
        """Give a leaf's handle, or the leaf itself if it is small or has no fingerprint."""
        if isinstance(leaf, (int, float, type(None))) or (
            isinstance(leaf, (str, bytes)) and len(leaf) <= _MAX_INLINE
        ):
            return leaf
        sharding, shard = "", None
        if isinstance(leaf, DTensor):
            sharding, shard, leaf = *_place(leaf), leaf.to_local()
        try:
            digest = eqreg.fingerprint(leaf, registry=self._registry)
        except eqreg.ComparisonError as error:
            if error.__cause__:
                raise eqreg.ComparisonError(*error.args) from error.__cause__
            pickle.dumps(leaf)  # If it is to fail, it should here, where the path is known.
            return leaf
        sound = not self.strict_nan or eqreg.equal(
            leaf, leaf, equal_nan=False, registry=self._registry
        )
        self.handles.append(Handle(len(self._leaves), str(path), digest, sound, sharding, shard))
        self._leaves.append(leaf)
        return self.handles[-1]

    def encode(self, slot: int) -> bytes:
        """Serialize one leaf, without the rest of a buffer that it is a view of."""
        leaf = self._leaves[slot]
        if isinstance(leaf, torch.Tensor):
            leaf = leaf.detach().to("cpu", copy=True)
        buffer = io.BytesIO()
        torch.save(leaf, buffer, pickle_protocol=4)
        return buffer.getvalue()


def decode(payload: bytes) -> object:
    """Read a leaf that a rank of the same job encoded."""
    return torch.load(io.BytesIO(payload), "cpu", weights_only=False)


def _place(tensor: DTensor) -> tuple[str, tuple[int, ...] | None]:
    mesh, placements = tensor.device_mesh, tensor.placements
    sharding = f"{tuple(tensor.shape)} as {placements} on a mesh of {tuple(mesh.shape)}"
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return sharding, None
    return sharding, tuple(
        at for at, how in zip(coordinate, placements, strict=True) if not how.is_replicate()
    )


class Handles(eqreg.Comparator):
    """Fetches two leaves only if their fingerprints leave the verdict open."""

    def __init__(self, everyone: Sequence[Handle], fetch: Callable[[Handle], object]) -> None:
        self._fetch = fetch
        self._first_holder = {
            (each.path, each.sharding, each.shard): each for each in everyone[::-1]
        }

    def unpack(self, handle: Handle, options: eqreg.Options, /) -> object:
        return self._fetch(handle)

    def unpack_pair(self, a: Handle, b: Handle, options: eqreg.Options, /) -> tuple[object, object]:
        if a.sharding != b.sharding:
            return eqreg.Node((), meta={"sharding": a.sharding}), eqreg.Node(
                (), meta={"sharding": b.sharding}
            )
        if a.shard != b.shard:
            a = self._first_holder[b.path, b.sharding, b.shard]
        if a.fingerprint == b.fingerprint and (options.equal_nan or a.matches_itself):
            return None, None
        return self._fetch(a), self._fetch(b)
