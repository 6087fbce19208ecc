"""Merges the keys of two batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensordict import TensorDict, TensorDictBase

import eqreg
from eqreg_tensordict._assemble import assemble, check_batch, rebuild
from eqreg_tensordict._entries import Entries, restack, storage

if TYPE_CHECKING:
    from typing_extensions import Unpack


def union(
    a: TensorDictBase, b: TensorDictBase, /, **options: Unpack[eqreg.OptionKeywords]
) -> TensorDictBase:
    """Merge two batches into a new one. Shared keys must be equal, and keep `a`'s value.

    The result shares its tensors with the inputs, but none of its containers.

    Raises:
        MismatchError: If the batch sizes, the names of axes or a shared key differ.
    """
    __tracebackhide__ = True
    check_batch(a, "a")
    check_batch(b, "b")
    aspects = ["batch_size", "names"] if any(a.names) and any(b.names) else ["batch_size"]
    if found := eqreg.diff(
        *({name: tuple(getattr(side, name)) for name in aspects} for side in (a, b))
    ):
        raise eqreg.MismatchError(found, "cannot merge batches of different form")
    left, right = Entries(a), Entries(b)
    shared = [key for key in left if key in right]
    eqreg.union({key: left[key] for key in shared}, {key: right[key] for key in shared}, **options)
    merged: TensorDictBase = _merge(a, b)
    if any(names := a.names if any(a.names) else b.names):
        merged.names = names
    return merged


def _merge(a: Any, b: Any) -> Any:
    left, right = Entries(a), Entries(b)
    if left.apart or right.apart:
        stack = storage(a if left.apart else b)
        members = (storage(side).unbind(stack.stack_dim) for side in (a, b))
        return restack(list(map(_merge, *members)), stack)
    entries = {**left, **{key: right[key] for key in right if key not in left}}
    # Naming or locking the result reaches into nested batches, which must not be the inputs' own.
    fresh = {key: rebuild(entry, lambda leaf: leaf) for key, entry in entries.items()}
    like = TensorDict({}, a.batch_size, device=a.device if a.device == b.device else None)
    return assemble(fresh, a.batch_size, like)
