"""The replay and rollout buffers of Stable-Baselines3, by the rows that were written."""

from __future__ import annotations

from typing import Any

import numpy as np

from eqreg import Comparator, Node, Options

_NUMBER_PER_STEP = ("values", "log_probs", "advantages", "returns")
_FLATTENED = ("observations", "actions", "action_masks", *_NUMBER_PER_STEP)
"""The columns whose steps and environments a rollout buffer merges when it is first read."""


class Buffers(Comparator):
    """Any ``BaseBuffer``. Its settings are exact, and its rows are in the order of storage."""

    covers_subclasses = True

    def unpack(self, buffer: Any, options: Options, /) -> Node:
        state = dict(vars(buffer))
        state.pop("env", None)  # HER only borrows it, and leaves it out of its own pickle.
        device = state.pop("device", None)
        if state.pop("generator_ready", False):
            state |= {name: _unflattened(buffer, name) for name in _FLATTENED if name in state}
        columns = {
            name: _written(item, _rows(buffer, name))
            for name, item in state.items()
            if _is_column(buffer, item)
        }
        settings = state.keys() - columns.keys()
        meta = {"type": type(buffer).__qualname__, "device": str(device)}
        return Node(state | columns, meta=meta, attrs=True, exact=settings)


def _is_column(buffer: Any, item: Any) -> bool:
    if isinstance(item, dict):
        return bool(item) and all(_is_column(buffer, part) for part in item.values())
    return isinstance(item, np.ndarray) and item.shape[:2] == (buffer.buffer_size, buffer.n_envs)


def _rows(buffer: Any, name: str) -> int:
    rows: int = buffer.size()
    holds_next = name == "observations" and getattr(buffer, "optimize_memory_usage", False)
    return rows + 1 if rows and holds_next else rows


def _written(column: Any, rows: int) -> Any:
    if isinstance(column, dict):
        return {key: _written(part, rows) for key, part in column.items()}
    return column[:rows]


def _unflattened(buffer: Any, name: str) -> Any:
    def restore(column: Any, shape: Any = None) -> Any:
        if isinstance(column, dict):
            return {key: restore(part, buffer.obs_shape[key]) for key, part in column.items()}
        row = column.shape[1:] if shape is None else shape
        return column.reshape(buffer.n_envs, buffer.buffer_size, *row).swapaxes(0, 1)

    return restore(getattr(buffer, name), () if name in _NUMBER_PER_STEP else None)
