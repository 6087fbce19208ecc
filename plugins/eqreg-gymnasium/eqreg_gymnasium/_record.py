"""Records a rollout of an environment."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from eqreg_gymnasium._rollout import Policy, Rollout, Seed
from eqreg_gymnasium._stacking import unstack


def record(
    env: Any,
    *,
    seed: Seed,
    steps: int | None = None,
    policy: Policy | None = None,
    actions: Iterable[Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Rollout:
    """Seed an environment, take `steps` steps, and reset whenever an episode ends.

    An environment that resets itself is left to do so. The elapsed time that
    ``RecordEpisodeStatistics`` or a ``Monitor`` adds is left out.

    Args:
        env: An environment or a vector of Gymnasium, a game of PettingZoo, or a ``VecEnv`` of
            Stable-Baselines3. It is left open.
        seed: Seeds the environment and its action space. A vector also takes a list.
        steps: How many times to call ``env.step``; by default, once for each of `actions`.
        policy: Maps an observation to an action. By default, actions are random and legal.
        actions: The actions to take, in place of a policy.
        options: Passed to every call of ``env.reset``.

    Raises:
        ComparisonError: If the environment returns something that cannot be copied.
    """
    from eqreg_gymnasium._recorder import Recorder

    if steps is not None:
        check_steps(steps)
    if actions is not None:
        if policy is not None:
            raise TypeError("record takes a policy or actions, not both")
        listed = _listed(actions, steps)
        remaining = iter(listed)
        steps, policy = len(listed), lambda _: next(remaining)
    if steps is None:
        raise TypeError("record needs steps= or actions=")
    recorder = Recorder(env, seed, options, strict=True)
    recorder.run(steps, policy)
    return recorder.rollout()


def check_steps(steps: int) -> None:
    """Raise unless `steps` is a count."""
    if operator.index(steps) < 0:
        raise ValueError(f"steps must not be negative, not {steps}")


def _listed(actions: Iterable[Any], steps: int | None) -> list[Any]:
    from eqreg_gymnasium._copying import copied

    rows = unstack(actions, "actions") if isinstance(actions, Mapping) else actions
    # A generator may refill one buffer, and an environment may clip its action in place.
    listed = list(map(copied, islice(rows, steps)))
    if steps is not None and len(listed) < steps:
        raise ValueError(f"{steps} steps need as many actions, but there are {len(listed)}")
    return listed
