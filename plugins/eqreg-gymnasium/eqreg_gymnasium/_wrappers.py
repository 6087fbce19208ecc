"""Wrappers, by all of their state but their caches and clocks."""

from __future__ import annotations

from functools import cached_property
from types import MemberDescriptorType
from typing import Any

import numpy as np
from gymnasium import wrappers

from eqreg import Comparator, Node, Options


class Wrappers(Comparator):
    """The wrappers of single and vector environments.

    Caches and clocks read as in a new wrapper. Leaving them out would change its fingerprint.
    """

    covers_subclasses = True

    def unpack(self, wrapper: Any, options: Options, /) -> Node:
        state = _state(wrapper)
        if not options.check_private:
            state |= {name: item for name, item in _unused(wrapper).items() if name in state}
        return Node(state, meta={"type": type(wrapper).__qualname__}, attrs=True)


def _state(wrapper: Any) -> dict[str, Any]:
    state = dict(vars(wrapper))
    state.pop("__orig_class__", None)
    for cls in type(wrapper).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, cached_property):
                state.pop(name, None)
            elif isinstance(member, MemberDescriptorType) and hasattr(wrapper, name):
                state[name] = getattr(wrapper, name)
    return state


def _unused(wrapper: Any) -> dict[str, Any]:
    unused: dict[str, Any] = {"_cached_spec": None}
    timers = (wrappers.RecordEpisodeStatistics, wrappers.vector.RecordEpisodeStatistics)
    if isinstance(wrapper, timers):
        queue = wrapper.time_queue
        unused |= {
            "time_queue": type(queue)(maxlen=queue.maxlen),
            "episode_start_time": -1,
            "episode_start_times": np.zeros(getattr(wrapper, "num_envs", 0)),
        }
    return unused
