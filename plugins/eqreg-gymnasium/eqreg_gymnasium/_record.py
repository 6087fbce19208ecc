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
    start = Reset(*_snapshot((observation, info)))
    recorded = []
    for _ in range(steps):
        action = env.action_space.sample() if policy is None else policy(observation)
        taken = _snapshot(action)
        outcome = env.step(action)
        step = Step(*_snapshot(outcome))
        reset = _reset_if_over(env, step)
        observation = reset.observation if reset else outcome[0]
        recorded.append(
            step._replace(action=taken, reset=reset and Reset(*_snapshot(tuple(reset))))
        )
    return Rollout(start.observation, recorded, info=start.info)


def _reset_if_over(env: Any, step: Step) -> Reset | None:
    from gymnasium.vector import AutoresetMode, VectorEnv

    if not isinstance(env, VectorEnv):
        return Reset(*env.reset()) if step.terminated or step.truncated else None
    over = step.terminated | step.truncated
    # In Gymnasium 1.2, vector environments overwrite one another's metadata.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    if mode is AutoresetMode.DISABLED and over.any():
        return Reset(*env.reset(options={"reset_mask": over}))
    return None


def _snapshot(value: Any) -> Any:
    """Copy what can change. What cannot be copied, such as a lock, is kept as it is."""
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_snapshot, value))
    if getattr(value, "requires_grad", False):
        return value.detach().clone()
    try:
        return value if type(value) is object else deepcopy(value)
    except TypeError:
        return value
