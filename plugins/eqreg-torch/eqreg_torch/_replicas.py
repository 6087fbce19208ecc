"""Finds which rank has drifted, and where.

Every rank makes the same sequence of collective calls whatever it holds and whatever fails,
which is what rules out a deadlock:

1. All ranks share a digest of their outline, or the error that kept them from drawing one.
2. If the digests differ, the outlines go to the first rank.
3. The first rank broadcasts requests for single leaves, and at last the result or an error.
"""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import torch.distributed as dist

import eqreg
from eqreg_torch._collectives import attempt, check_member, from_all, unless_failed
from eqreg_torch._replica_leaves import Handle, Handles, Store, decode, own_part

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NEED_VALUES = ("convert", "align_by", "unordered")
_MAY_HIDE_VALUES = frozenset({"atol", "rtol", "ulps", "rel_l2", "max_mismatch", "where", "at"})


class _Request(NamedTuple):
    owner: int
    slot: int


def diff_replicas(
    value: object,
    /,
    *,
    group: dist.ProcessGroup | None = None,
    **options: Unpack[eqreg.OptionKeywords],
) -> dict[int, eqreg.Diff]:
    """Compare every rank's value with the first rank's. All ranks of the group must call it.

    Returns:
        The same on every rank: a `Diff` for each global rank that differs, with the first rank
        on the left. A DTensor's shard is compared with that of the first rank that has it.

    Raises:
        ComparisonError: On every rank, if any of them cannot tell, or nothing was compared.
    """
    check_member(group, "diff_replicas")
    return _Check(group, dict(options)).run(value)


def assert_replicas_equal(
    value: object,
    /,
    *,
    group: dist.ProcessGroup | None = None,
    **options: Unpack[eqreg.OptionKeywords],
) -> None:
    """Raise `MismatchError` on every rank, with the diff of the first rank that has drifted."""
    __tracebackhide__ = True
    if drifted := diff_replicas(value, group=group, **options):
        rank, *others = drifted
        context = f"rank {rank} differs from the first rank"
        raise eqreg.MismatchError(
            drifted[rank], context + (f" (as do ranks {others})" if others else "")
        )


class _Check:
    def __init__(self, group: dist.ProcessGroup | None, options: dict[str, Any]) -> None:
        self._group, self._options = group, options
        self._ranks: list[int] = dist.get_process_group_ranks(group or dist.group.WORLD)
        self._first, self._own = self._ranks[0], dist.get_rank()
        self._store = Store(None, strict_nan=False)

    def run(self, value: object) -> dict[int, eqreg.Diff]:
        drifted = self._drifted(value)
        if not drifted and self._options.keys() & _MAY_HIDE_VALUES:
            # Digests do not show that all values are NaN or masked. One rank's numbers will do.
            troubles = from_all([attempt(self._check_own, value)], self._group)
            if all(trouble for (trouble,) in troubles):
                raise troubles[0][0]
        return drifted

    def _check_own(self, value: object) -> None:
        """Raise if a comparison of this rank's values with themselves would be an empty pass."""
        tree = self._outline(value, own_part)
        eqreg.equal(tree, tree, **self._options)

    def _drifted(self, value: object) -> dict[int, eqreg.Diff]:
        drawn = attempt(self._draw, value)
        digests = from_all(self._digest(drawn), self._group)
        if len(set(digests)) == 1 and digests[0] is not None:
            # All ranks are alike, so each can tell by itself whether the pass would be empty.
            may_be_empty = "at" in self._options or not self._store.finished_handles()
            return self._compare([cast("bytes", drawn)] * len(self._ranks)) if may_be_empty else {}

        outlines: list[Any] = [None] * len(self._ranks)
        dist.gather_object(
            drawn, outlines if self._own == self._first else None, self._first, self._group
        )
        if self._own == self._first:
            message = self._broadcast(attempt(self._compare, outlines))
        else:
            while isinstance(message := self._broadcast(None), _Request):
                if message.owner == self._own:
                    leaf = attempt(self._store.encode, message.slot)
                    dist.send_object_list([leaf], self._first, self._group)
        result: dict[int, eqreg.Diff] = unless_failed(message)
        return result

    def _draw(self, value: object) -> bytes:
        options = self._options
        eqreg.check_options(**options)
        scopes = [options, *options.get("at", {}).values()]
        _refuse_unfit(scopes)
        strict_nan = any(scope.get("equal_nan") is False for scope in scopes)
        self._store = Store(options.get("registry"), strict_nan=strict_nan)
        tree = self._outline(value, self._store.replace)
        return pickle.dumps((tree, self._store.finished_handles()))

    def _outline(self, value: object, replace: Callable[[eqreg.Path, Any], object]) -> object:
        options = self._options
        scopes = [options, *options.get("at", {}).values()]
        return eqreg.outline(
            value,
            replace,
            ignore=options.get("ignore", ()),
            check_private=any(scope.get("check_private") for scope in scopes),
            registry=options.get("registry"),
        )

    def _digest(self, drawn: bytes | eqreg.ComparisonError) -> object:
        if isinstance(drawn, eqreg.ComparisonError):
            return drawn
        # Where NaN matches nothing, even identical outlines may differ. And only a walk can tell
        # whether a pattern of `only` reaches anything.
        if self._store.strict_nan or self._options.get("only") is not None:
            return None
        return hashlib.blake2b(drawn, digest_size=16).digest()

    def _compare(self, payloads: list[bytes]) -> dict[int, eqreg.Diff]:
        trees, everyone = {}, []
        for rank, payload in zip(self._ranks, payloads, strict=True):
            trees[rank], handles = pickle.loads(payload)
            for handle in handles:
                handle.owner = rank
            everyone += handles
        registry = (self._options.get("registry") or eqreg.default_registry).copy()
        registry.register(Handle, Handles(everyone, self._fetch, self._options.get("registry")))
        options: dict[str, Any] = self._options | {"registry": registry}
        reference = trees.pop(self._first)
        if not trees:
            return {}
        with eqreg.Comparison(**options) as comparison:
            diffs = {rank: comparison.diff(reference, tree) for rank, tree in trees.items()}
        drifted = {rank: found for rank, found in diffs.items() if found}
        if not drifted:
            _require_a_replica(everyone)
        return drifted

    def _fetch(self, handle: Handle) -> object:
        if handle.owner == self._own:
            return decode(self._store.encode(handle.slot))  # It then differs as a sent one would.
        self._broadcast(_Request(handle.owner, handle.slot))
        received: list[Any] = [None]
        dist.recv_object_list(received, handle.owner, self._group)
        return decode(unless_failed(received[0]))

    def _broadcast(self, message: object) -> Any:
        box = [message]
        dist.broadcast_object_list(box, self._first, self._group)
        return box[0]


def _require_a_replica(everyone: list[Handle]) -> None:
    """Raise if no two ranks hold the same part of any tensor, so that no value was compared."""
    held = (each for each in everyone if each.shard is not None or not each.sharding)
    parts = [(each.path, each.shard) for each in held]
    if everyone and len(set(parts)) == len(parts):
        raise eqreg.ComparisonError(
            "no shard has a replica in this group, so no value was compared. Give the group over "
            "which they are replicated, or check them with eqreg_torch.sharded_checksums"
        )


def _refuse_unfit(scopes: list[dict[str, Any]]) -> None:
    for scope in scopes:
        if scope.get("check_device"):
            raise eqreg.ComparisonError(
                "check_device does not apply, since each rank has its own device"
            )
        unfit = [name for name in _NEED_VALUES if scope.get(name) not in (None, False)]
        if isinstance(scope.get("where"), (str, eqreg.Path)):
            unfit.append("where as a path")
        if unfit:
            raise eqreg.ComparisonError(
                f"{unfit[0]} needs the values of all ranks in one place, which a replica check "
                "avoids. Apply it before the check, or gather the values and use eqreg.diff"
            )
