"""Leaves out the elapsed time that wrappers add to an episode's statistics.

This is done only for a wrapper that is really there, so a user's own ``episode.t`` stays data.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from copy import copy
from typing import Any

_MONITOR_KEY = "episode"
"""Where the monitors of Stable-Baselines3 put their statistics."""


def stats_keys(env: Any) -> Iterator[str]:
    """Name the keys of the info under which an environment's wrappers put their statistics."""
    own = getattr(env, "__dict__", {})  # Some wrappers forward what they lack.
    if "_stats_key" in own:
        yield own["_stats_key"]
    if _is_a(env, "stable_baselines3.common.monitor", "Monitor") or _is_a(
        env, "stable_baselines3.common.vec_env", "VecMonitor"
    ):
        yield _MONITOR_KEY
    for inner in [own[name] for name in ("env", "venv") if name in own] or own.get("envs", ()):
        yield from stats_keys(inner)
    if _is_a(env, "gymnasium.vector", "AsyncVectorEnv"):
        yield from _keys_in_workers(env, env.call)
    elif _is_a(env, "stable_baselines3.common.vec_env", "SubprocVecEnv"):
        yield from _keys_in_workers(env, env.env_method)


def _keys_in_workers(env: Any, call: Any) -> Iterator[str]:
    # Asking a worker for an attribute that it lacks would shut it down.
    if all(call("has_wrapper_attr", "_stats_key")):
        yield from env.get_attr("_stats_key")
    if all(call("has_wrapper_attr", "get_episode_times")):
        yield _MONITOR_KEY


def _is_a(env: object, module: str, name: str) -> bool:
    return isinstance(env, getattr(sys.modules.get(module), name, ()))


def without_clocks(info: Any, keys: Collection[str]) -> Any:
    """Give an info, or a vector's list of them, with no time in the statistics under `keys`."""
    if not keys:
        return info
    if type(info) in (list, tuple):
        return type(info)(without_clocks(each, keys) for each in info)
    if not isinstance(info, dict):
        return info
    cleaned = copy(info)
    for key, item in info.items():
        if key in keys and isinstance(item, dict) and item.keys() >= {"r", "l", "t"}:
            cleaned[key] = {name: each for name, each in item.items() if name not in ("t", "_t")}
        elif key == "final_info":  # A vector's info of the episode that has just ended.
            cleaned[key] = without_clocks(item, keys)
    return cleaned
