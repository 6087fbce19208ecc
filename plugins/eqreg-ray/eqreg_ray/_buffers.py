"""Reads RLlib's lookback buffers step by step, in list or NumPy storage, without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import eqreg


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
    """Give one step's leaves the types that they have in NumPy storage, if that loses nothing."""
    import numpy as np

    if isinstance(item, dict):
        return {key: as_numpy(part) for key, part in item.items()}
    if isinstance(item, tuple):
        parts = list(map(as_numpy, item))
        return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
    if isinstance(item, (str, bytes)):
        return item.item() if isinstance(item, np.generic) else item
    if isinstance(item, np.ndarray) and item.ndim:
        return item
    with suppress(TypeError, ValueError, RuntimeError):  # Ragged lists, bfloat16 tensors
        if (array := np.asarray(item)).dtype.kind in "biufc" and _holds(array, item):
            return array[()]
    return list(map(as_numpy, item)) if isinstance(item, list) else item


def _holds(array: Any, item: Any) -> bool:
    """Tell whether an array has all of an item: NumPy drops masks and labels, and rounds ints."""
    import numpy as np

    if isinstance(item, (float, complex)):
        return True
    if isinstance(item, Sequence):
        return all(map(_holds, array, item))
    is_plain = isinstance(item, (int, np.generic)) or hasattr(item, "__dlpack__")
    if not is_plain or np.ma.isMaskedArray(item):
        return False
    own = np.asarray(item)
    is_promoted = own.dtype.kind in "iu" and own.dtype != array.dtype
    return not is_promoted or bool(own.tolist() == array.tolist())


def stackable(steps: list[Any]) -> bool:
    """Tell whether NumPy storage can hold steps: RLlib casts all to the first's dtype and shape."""
    import numpy as np

    def form(step: Any) -> list[object]:
        return [
            (path, getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf)))
            if isinstance(leaf, (str, np.generic)) or type(leaf) is np.ndarray
            else object()
            for path, leaf in eqreg.flatten_with_path(as_numpy(step))
        ]

    return all(a == b for a, b in pairwise(map(form, steps)))


def as_reward(reward: Any) -> Any:
    """Give a reward as float64 if that loses nothing: NumPy storage promotes 1 beside 0.5."""
    import numpy as np

    plain = as_numpy(list(reward) if isinstance(reward, tuple) else reward)
    if isinstance(plain, (np.ndarray, np.generic)) and np.can_cast(plain.dtype, np.float64):
        wide = np.asarray(plain, np.float64)
        return wide[()] if _holds(wide, plain) else plain
    return plain
