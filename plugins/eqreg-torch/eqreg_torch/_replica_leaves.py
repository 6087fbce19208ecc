"""Stands in for the large leaves of a replica, until one of them has to be moved."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch.distributed.tensor import DTensor

import eqreg
from eqreg_torch._dtypes import NUMERIC
from eqreg_torch._identical import is_dense
from eqreg_torch._shards import layout_of, local_tensor, shard_index
from eqreg_torch._storage import check_stored

_MAX_INLINE = 256
_NOWHERE = -1


@dataclass
class Handle:
    """A leaf that stays on its rank or, in no `slot`, a small `value` that travels."""

    slot: int = _NOWHERE
    path: str = ""
    digest: str = ""
    """The checksum of a dense tensor, or the fingerprint of any other leaf."""
    matches_itself: bool = True
    """False if it holds a NaN that, under the options, matches nothing."""
    sharding: str = ""
    """How a DTensor is spread. Empty for any other leaf."""
    shard: tuple[int, ...] | None = None
    """Which part this is: ranks with the same part of a DTensor are its replicas."""
    owner: int = -1
    value: object = None

    def __repr__(self) -> str:
        return repr(self.value) if self.slot == _NOWHERE else f"<on rank {self.owner}>"


class Store:
    """The leaves of this rank, and their handles."""

    def __init__(self, registry: eqreg.Registry | None, *, strict_nan: bool) -> None:
        self._handles: list[Handle] = []
        self._leaves: list[object] = []
        self._registry, self.strict_nan = registry, strict_nan

    def replace(self, path: eqreg.Path, leaf: Any) -> Handle:
        """Give a leaf's handle. It holds a leaf that is small or has no fingerprint."""
        if isinstance(leaf, (int, float, type(None))) or (
            isinstance(leaf, (str, bytes)) and len(leaf) <= _MAX_INLINE
        ):
            return Handle(value=leaf)
        sharding, shard = "", None
        if isinstance(leaf, DTensor):
            sharding, shard, leaf = layout_of(leaf), shard_index(leaf), local_tensor(leaf)
            if is_dense(leaf):
                check_stored(leaf)
        is_summed = is_dense(leaf) and leaf.dtype in NUMERIC and self._can_sum_tensors
        digest = "" if is_summed else self._fingerprint(leaf)
        if digest is None:
            pickle.dumps(leaf)  # If it is to fail, it should here, where the path is known.
            return Handle(value=leaf)
        sound = not self.strict_nan or eqreg.equal(
            leaf, leaf, equal_nan=False, registry=self._registry
        )
        self._handles.append(Handle(len(self._leaves), str(path), digest, sound, sharding, shard))
        self._leaves.append(leaf)
        return self._handles[-1]

    def finished_handles(self) -> list[Handle]:
        """Give the handles, having summed all their tensors at once and where they live."""
        waiting = {f"leaf{handle.slot}": handle for handle in self._handles if not handle.digest}
        tensors = {name: self._leaves[handle.slot] for name, handle in waiting.items()}
        checksums = eqreg.checksums(tensors, registry=self._registry)
        for name, handle in waiting.items():
            handle.digest = checksums[name]
        return self._handles

    @cached_property
    def _can_sum_tensors(self) -> bool:
        """False under a comparator of the user's that can only judge tensors, and not read them."""
        return self._fingerprint(torch.empty(0, device="cpu")) is not None

    def _fingerprint(self, leaf: object) -> str | None:
        try:
            return eqreg.fingerprint(leaf, registry=self._registry)
        except eqreg.ComparisonError as error:
            if error.__cause__:
                raise eqreg.ComparisonError(*error.args) from error.__cause__
            return None

    def encode(self, slot: int) -> bytes:
        """Serialize one leaf, without the rest of a buffer that it is a view of."""
        leaf = self._leaves[slot]
        if isinstance(leaf, torch.Tensor):
            leaf = leaf.detach().to("cpu", copy=True)
        buffer = io.BytesIO()
        torch.save(leaf, buffer, pickle_protocol=4)
        return buffer.getvalue()


def own_part(path: eqreg.Path, leaf: object) -> object:
    """Give what this rank holds of a leaf."""
    return local_tensor(leaf) if isinstance(leaf, DTensor) else leaf


def decode(payload: bytes) -> object:
    """Read a leaf that a rank of the same job encoded."""
    return torch.load(io.BytesIO(payload), "cpu", weights_only=False)


class Handles(eqreg.Comparator):
    """Fetches two leaves only if their digests leave the verdict open.

    Args:
        everyone: The handles of all ranks.
        fetch: Gets a leaf from its rank.
        registry: Compares the leaves once they are here.
    """

    def __init__(
        self,
        everyone: Sequence[Handle],
        fetch: Callable[[Handle], object],
        registry: eqreg.Registry | None,
    ) -> None:
        self._fetch, self._registry = fetch, registry
        self._first_holder = {
            (each.path, each.sharding, each.shard): each for each in everyone[::-1]
        }
        self._last: tuple[Handle, Handle, eqreg.Options, eqreg.Diff] | None = None

    def equal(self, a: Handle, b: Handle, options: eqreg.Options, /) -> bool:
        return not self._diff(a, b, options)

    def explain(self, a: Handle, b: Handle, options: eqreg.Options, /) -> eqreg.Difference:
        return self._diff(a, b, options)[0]

    def _diff(self, a: Handle, b: Handle, options: eqreg.Options) -> eqreg.Diff:
        """Keep the last answer, since `explain` follows `equal` and would fetch both again."""
        last = self._last
        if not (last and last[0] is a and last[1] is b and last[2] is options):
            last = self._last = a, b, options, self._compare(a, b, options)
        return last[3]

    def _compare(self, a: Handle, b: Handle, options: eqreg.Options) -> eqreg.Diff:
        if a.sharding != b.sharding:
            details = {"name": "sharding", "left": a.sharding, "right": b.sharding}
            message = f"sharding {a.sharding} != {b.sharding}"
            return eqreg.Diff([eqreg.Difference(kind="meta", message=message, details=details)])
        if a.shard != b.shard:
            a = self._first_holder[b.path, b.sharding, b.shard]
        if a.digest and a.digest == b.digest and (options.equal_nan or a.matches_itself):
            return eqreg.Diff()
        keywords = {each.name: getattr(options, each.name) for each in fields(options)}
        ours, theirs = (
            each.value if each.slot == _NOWHERE else self._fetch(each) for each in (a, b)
        )
        # One leaf may well leave nothing to compare, which is judged for the whole check.
        return eqreg.Comparison(registry=self._registry, **keywords).diff(ours, theirs, limit=1)
