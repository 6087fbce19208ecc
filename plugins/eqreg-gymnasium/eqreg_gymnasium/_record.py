"""Runs an environment and keeps a snapshot of all that it returns."""

from __future__ import annotations

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from eqreg_gymnasium._rollout import Reset, Rollout, Step

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.vector import VectorEnv

Policy = Callable[[Any], Any]


def record(
    env: Env[Any, Any] | VectorEnv[Any, Any, Any],
    *,
    seed: int,
    steps: int,
    policy: Policy | None = None,
) -> Rollout:
    """Seed an environment, take `steps` steps, and reset whenever an episode ends.

    Args:
        env: An environment or a vector environment. It is left open.
        seed: Seeds the environment and its action space.
        steps: How many times to call ``env.step``.
        policy: Maps an observation to an action. By default, actions are random.
    """
    if operator.index(steps) < 0:
        raise ValueError(f"steps must not be negative, not {steps}")
    seed = operator.index(seed)
    observation, info = env.reset(seed=seed)
    env.action_space.seed(seed)  # reset does not.
    # Everything is copied at once, since environments and policies reuse their buffers.
    start = deepcopy(Reset(observation, info))
    recorded = []
    for _ in range(steps):
        action = env.action_space.sample() if policy is None else policy(observation)
        taken = deepcopy(action)
        outcome = env.step(action)
        step = Step(*deepcopy(outcome))
        reset = _reset_if_over(env, step)
        observation = reset.observation if reset else outcome[0]
        recorded.append(step._replace(action=taken, reset=deepcopy(reset)))
    return Rollout(start.observation, recorded, info=start.info)


def _reset_if_over(env: Any, step: Step) -> Reset | None:
    from gymnasium.vector import AutoresetMode, VectorEnv

    if not isinstance(env, VectorEnv):
        return Reset(*env.reset()) if step.terminated or step.truncated else None
    over = step.terminated | step.truncated
    if env.metadata.get("autoreset_mode") is AutoresetMode.DISABLED and over.any():
        return Reset(*env.reset(options={"reset_mask": over}))
    return None
