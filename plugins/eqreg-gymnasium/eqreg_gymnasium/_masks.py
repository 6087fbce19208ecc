"""Draws and checks actions under the ``action_mask`` of an observation or an info."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import numpy as np
from gymnasium import spaces

_BLOCK = 256


def mask_in(observation: Any, info: Any) -> Any:
    """Give the mask of legal actions, or None."""
    for place in (observation, info):
        if hasattr(place, "keys") and "action_mask" in place:
            return place["action_mask"]
    return None


def draw(space: Any, mask: Any) -> Any:
    """Draw a legal action."""
    return space.sample() if mask is None else space.sample(_fitted(space, mask))


def samples(space: Any) -> Iterator[Any]:
    """Give what call after call of ``space.sample()`` would."""
    if type(space) is not spaces.Discrete or space.dtype != np.int64:
        return (space.sample() for _ in count())
    # One draw costs half a step of a small environment, and a block of them hardly more.
    blocks = (space.start + space.np_random.integers(space.n, size=_BLOCK) for _ in count())
    return chain.from_iterable(blocks)


def allows(space: Any, mask: Any, action: Any) -> bool:
    """Tell whether an action is legal. Where none is, as after an episode's end, any will do."""
    mask = _fitted(space, mask)
    if mask is None:
        return True
    if isinstance(space, spaces.Discrete):
        return bool(mask[int(action) - space.start] or not mask.any())
    if isinstance(space, spaces.MultiBinary):
        return bool(((mask == action) | (mask == 2)).all())
    keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
    return all(allows(space[key], mask[key], action[key]) for key in keys)


def _fitted(space: Any, mask: Any) -> Any:
    """Give a mask the form that ``space.sample`` insists on, or None if the space takes none."""
    if mask is None:
        return None
    if isinstance(space, (spaces.Discrete, spaces.MultiBinary)):
        return np.asarray(mask, np.int8)
    if isinstance(space, spaces.Dict):
        return {key: _fitted(part, mask.get(key)) for key, part in space.items()}
    if not isinstance(space, (spaces.MultiDiscrete, spaces.Tuple)):
        return None
    if isinstance(space, spaces.MultiDiscrete) and np.ndim(mask[0]) == 0:
        mask = np.split(np.asarray(mask), np.cumsum(space.nvec)[:-1])  # They lie end to end.
    return tuple(_fitted(space[index], part) for index, part in enumerate(mask))
