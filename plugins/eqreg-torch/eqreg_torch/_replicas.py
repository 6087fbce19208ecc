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
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import torch.distributed as dist

import eqreg
from eqreg_torch._replica_leaves import Handle, Handles, Store, decode

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Result = TypeVar("_Result")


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
        ComparisonError: On every rank, if any of them cannot tell.
    """
    if not dist.is_initialized() or dist.get_rank(group) < 0:
        raise ValueError("diff_replicas needs an initialized process group that this rank is in")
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
        drawn = self._attempt(self._draw, value)
        digests: list[Any] = [None] * len(self._ranks)
        dist.all_gather_object(digests, self._digest(drawn), self._group)
        if len(set(map(_unless_failed, digests))) == 1 and digests[0] is not None:
            return {}

        outlines: list[Any] = [None] * len(self._ranks)
        dist.gather_object(
            drawn, outlines if self._own == self._first else None, self._first, self._group
        )
        if self._own == self._first:
            message = self._broadcast(self._attempt(self._compare, outlines))
        else:
            while isinstance(message := self._broadcast(None), _Request):
                if message.owner == self._own:
                    leaf = self._attempt(self._store.encode, message.slot)
                    dist.send_object_list([leaf], self._first, self._group)
        result: dict[int, eqreg.Diff] = _unless_failed(message)
        return result

    def _draw(self, value: object) -> bytes:
        options = self._options
        eqreg.equal(None, None, **options)
        scopes = [options, *options.get("at", {}).values()]
        if any(scope.get("check_device") for scope in scopes):
            raise ValueError("check_device does not apply, since each rank has its own device")
        strict_nan = any(scope.get("equal_nan") is False for scope in scopes)
        registry = options.get("registry")
        self._store = Store(registry, strict_nan=strict_nan)
        tree = eqreg.outline(
            value, self._store.replace, ignore=options.get("ignore", ()), registry=registry
        )
        return pickle.dumps((tree, self._store.handles))

    def _digest(self, drawn: bytes | eqreg.ComparisonError) -> object:
        if isinstance(drawn, eqreg.ComparisonError):
            return drawn
        # Where NaN matches nothing, even identical outlines may differ.
        return None if self._store.strict_nan else hashlib.blake2b(drawn, digest_size=16).digest()

    def _compare(self, payloads: list[bytes]) -> dict[int, eqreg.Diff]:
        trees, everyone = {}, []
        for rank, payload in zip(self._ranks, payloads, strict=True):
            trees[rank], handles = pickle.loads(payload)
            for handle in handles:
                handle.owner = rank
            everyone += handles
        registry = (self._options.get("registry") or eqreg.default_registry).copy()
        registry.register(Handle, Handles(everyone, self._fetch))
        options: dict[str, Any] = self._options | {"registry": registry}
        reference = trees.pop(self._first)
        return {
            rank: found
            for rank, tree in trees.items()
            if (found := eqreg.diff(reference, tree, **options))
        }

    def _fetch(self, handle: Handle) -> object:
        if handle.owner == self._own:
            return decode(self._store.encode(handle.slot))  # So that both sides lose the same.
        self._broadcast(_Request(handle.owner, handle.slot))
        received: list[Any] = [None]
        dist.recv_object_list(received, handle.owner, self._group)
        return decode(_unless_failed(received[0]))

    def _broadcast(self, message: object) -> Any:
        box = [message]
        dist.broadcast_object_list(box, self._first, self._group)
        return box[0]

    def _attempt(
        self, work: Callable[[Any], _Result], argument: object
    ) -> _Result | eqreg.ComparisonError:
        """Return an error in place of raising it: the other ranks are waiting to hear of it."""
        try:
            return work(argument)
        except eqreg.ComparisonError as error:
            return eqreg.ComparisonError(f"on rank {self._own}, {error.args[0]}", error.path)
        except Exception as error:
            return eqreg.ComparisonError(
                f"rank {self._own} raised {type(error).__name__}: {error}. "
                "Skip what cannot be read or pickled with ignore="
            )


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, eqreg.ComparisonError):
        raise outcome
    return outcome
