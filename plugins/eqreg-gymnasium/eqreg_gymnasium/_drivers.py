"""What differs between kinds of environment: how actions are drawn, and when to reset."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from eqreg_gymnasium._rollout import Reset, Step


class Driver:
    """Drives a single Gymnasium environment."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def seed_actions(self, seed: int) -> None:
        """Seed the random actions, which ``env.reset`` does not."""
        self.env.action_space.seed(seed)

    def random_action(self, seen: Reset) -> Any:
        """Draw an answer to the latest observation and info."""
        return self.env.action_space.sample()

    def reset_if_over(self, step: Step, options: dict[str, Any] | None) -> Reset | None:
        """Begin a new episode if `step` ended one."""
        if not self._is_over(step):
            return None
        return Reset(*self.env.reset(**reset_keywords(options)))

    def _is_over(self, step: Step) -> bool:
        return bool(step.terminated or step.truncated)


class _VectorDriver(Driver):
    def reset_if_over(self, step: Step, options: dict[str, Any] | None) -> Reset | None:
        from gymnasium.vector import AutoresetMode

        env, over = self.env, step.terminated | step.truncated
        # In Gymnasium 1.2, vector environments overwrite one another's metadata.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        if mode is AutoresetMode.DISABLED and over.any():
            return Reset(*env.reset(options={**(options or {}), "reset_mask": over}))
        return None


class _ParallelDriver(Driver):
    """Drives a parallel environment of PettingZoo, in which every value is a dict by agent."""

    def seed_actions(self, seed: int) -> None:
        self._seed = seed
        self._spaces: dict[object, Any] = {}

    def random_action(self, seen: Reset) -> Any:
        for agent in self.env.agents:  # They may join at any step.
            if agent not in self._spaces:
                # With one seed for all, they would all act alike.
                self._spaces[agent] = self.env.action_space(agent)
                self._spaces[agent].seed(self._seed + len(self._spaces) - 1)
        return {agent: self._spaces[agent].sample(*_mask(seen, agent)) for agent in self.env.agents}

    def _is_over(self, step: Step) -> bool:
        return not self.env.agents


def _mask(seen: Reset, agent: Any) -> list[Any]:
    """Give an agent's mask of legal actions, if its observation or its info has one."""
    import numpy as np

    places = (by_agent.get(agent) for by_agent in seen)
    masks = [p["action_mask"] for p in places if isinstance(p, Mapping) and "action_mask" in p]
    # Gymnasium takes no other dtype. A compound space has a tuple or a dict of masks.
    return [np.asarray(m, np.int8) if isinstance(m, (np.ndarray, list)) else m for m in masks[:1]]


def reset_keywords(options: dict[str, Any] | None) -> dict[str, Any]:
    """Pass options only if there are any, since a user's ``reset`` need not take them."""
    return {} if options is None else {"options": options}


def driver_for(env: Any) -> Driver:
    """Choose the driver for an environment."""
    from gymnasium.vector import VectorEnv

    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(env, pettingzoo.AECEnv):
        raise TypeError(
            "the agents of this PettingZoo environment take turns. Use its parallel_env(), "
            "or convert it with pettingzoo.utils.turn_based_aec_to_parallel"
        )
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv):
        return _ParallelDriver(env)
    return _VectorDriver(env) if isinstance(env, VectorEnv) else Driver(env)
