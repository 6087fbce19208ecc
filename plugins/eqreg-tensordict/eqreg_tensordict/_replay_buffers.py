"""TorchRL's replay buffers, by the rows that were written and the settings that sample them."""

from __future__ import annotations

from multiprocessing.sharedctypes import Synchronized
from typing import Any

from eqreg import Comparator, Node, Options

_MACHINERY = frozenset(
    {
        # Locks and threads
        "_futures_lock",
        "_pending_update_futures",
        "_prefetch_executor",
        "_prefetch_queue",
        "_readiness_condition",
        "_replay_lock",
        "_sample_dependency",
        "_update_executor",
        "_write_lock",
        # Records of use, and caches
        "_attached_entities_list",
        "_last_cursor",
        "_last_cursor_index_value",
        "_len_value",
        "_mutation_revision_value",
        "_sample_call_count_value",
        "_sampled_item_count_value",
        "_storage_keys",
        "_total_shape_value",
        "_warned_batch_size_conflict",
        "initialized",
        # Where and how the rows are kept
        "_auto_cleanup",
        "_checkpointer",
        "_cleaned_up",
        "_scratch_dir_is_temp",
        "cleanup_memmap",
        "consolidated",
        "device",
        "existsok",
        "scratch_dir",
        "shared_init",
        "tempdir",
    }
)
"""What is known not to be content. Whatever a later release or a subclass adds is compared."""


def _state(value: object) -> dict[str, Any]:
    return {
        name: item.value if isinstance(item, Synchronized) else item
        for name, item in vars(value).items()
        if name not in _MACHINERY
    }


class ReplayBuffers(Comparator):
    """A ``ReplayBuffer``. A tolerance reaches only its storage, or an ensemble's buffers."""

    covers_subclasses = True

    def unpack(self, buffer: Any, options: Options, /) -> Node:
        state = _state(buffer)
        for name in ("storage", "sampler", "writer", "transform"):
            state[name] = state.pop(f"_{name}", None)
        return Node(state, attrs=True, exact=state.keys() - {"storage", "_rbs"})


class Writers(Comparator):
    """A ``Writer``, without the storage that it writes to."""

    covers_subclasses = True

    def unpack(self, writer: Any, options: Options, /) -> Node:
        state = _state(writer)
        state.pop("_storage", None)
        return Node(state, meta={"type": type(writer).__qualname__}, attrs=True)


class Storages(Comparator):
    """A ``Storage``. Those of tensors allocate all their rows at once."""

    covers_subclasses = True

    def unpack(self, storage: Any, options: Options, /) -> Node:
        state = _state(storage)
        if "_storage" not in state:  # An ensemble holds other storages.
            return Node(state, attrs=True)
        rows = state.pop("_storage")
        if not isinstance(rows, list):
            rows = storage.get(slice(None)) if len(storage) else []
        return Node({"rows": rows} | state, attrs=True, exact=state.keys())
