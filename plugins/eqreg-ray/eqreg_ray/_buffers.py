"""Reads RLlib's lookback buffers step by step, in list or NumPy storage, without changing them."""

from __future__ import annotations

from typing import Any


def all_steps(buffer: Any) -> list[Any]:
    """Give one item for each step, the lookback first."""
    if not buffer.finalized:
        return list(buffer.data)
    import tree

    return [
        tree.unflatten_as(buffer.data, list(row))
        for row in zip(*tree.flatten(buffer.data), strict=True)
    ]


def own_steps(buffer: Any) -> list[Any]:
    """Give the items after the lookback."""
    return all_steps(buffer)[buffer.lookback :]


def as_numpy(item: Any) -> Any:
    """Give one step's leaves the types that they have in NumPy storage."""
    import numpy as np
    import tree

    return tree.map_structure(lambda leaf: np.asarray(leaf)[()], item)


def as_reward(reward: Any) -> Any:
    """Give a reward as float64: NumPy storage promotes a list that mixes 1 with 0.5."""
    import numpy as np

    return np.asarray(reward, dtype=np.float64)[()]
