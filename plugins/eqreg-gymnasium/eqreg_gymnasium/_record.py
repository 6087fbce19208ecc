"""Runs an environment and keeps a copy of all that it returns."""

from __future__ import annotations

import operator
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import is_dataclass
from itertools import islice
from types import SimpleNamespace
from typing import Any

from eqreg_gymnasium._drivers import driver_for, reset_keywords
from eqreg_gymnasium._rollout import Reset, Rollout, Step
from eqreg_gymnasium._stacking import unstack

Policy = Callable[[Any], Any]


def record(
    env: Any,
    *,
    seed: int,
    steps: int | None = None,
    policy: Policy | None = None,
    actions: Iterable[Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Rollout:
    """Seed an environment, take `steps` steps, and reset whenever an episode ends.

    Args:
        env: An environment, a vector environment, or a parallel one of PettingZoo. It is left
            open.
        seed: Seeds the environment and its action space.
        steps: How many times to call ``env.step``; by default, once for each of `actions`.
        policy: Maps an observation to an action. By default, actions are random.
        actions: The actions to take, in place of a policy.
        options: Passed to every ``env.reset``.
    """
    if steps is not None and operator.index(steps) < 0:
        raise ValueError(f"steps must not be negative, not {steps}")
    if actions is not None:
        if policy is not None:
            raise TypeError("record takes a policy or actions, not both")
        listed = _listed(actions, steps)
        steps, policy = len(listed), scripted(listed)
    if steps is None:
        raise TypeError("record needs steps= or actions=")
    recorder = Recorder(env, seed, options)
    recorder.run(steps, policy)
    return recorder.rollout()


def _listed(actions: Iterable[Any], steps: int | None) -> list[Any]:
    rows = unstack(actions, "actions") if isinstance(actions, Mapping) else actions
    listed = list(map(_copied, islice(rows, steps)))  # A generator may refill one buffer.
    if steps is not None and len(listed) < steps:
        raise ValueError(f"{steps} steps need as many actions, but there are {len(listed)}")
    return listed


def scripted(actions: Iterable[Any]) -> Policy:
    """Make a policy that hands out copies, since an environment may clip its action in place."""
    remaining: Iterator[Any] = iter(actions)
    return lambda observation: _copied(next(remaining))


class Recorder:
    """Resets an environment, and keeps the steps taken from there, also if a later one raises.

    Everything is copied at once, since environments and policies reuse their buffers.
    """

    def __init__(self, env: Any, seed: int, options: Mapping[str, Any] | None) -> None:
        self._driver = driver_for(env)
        self._seed = operator.index(seed)
        self._options = None if options is None else _copied(dict(options))
        self._seen = Reset(*env.reset(seed=self._seed, **reset_keywords(_copied(self._options))))
        self._driver.seed_actions(self._seed)
        self._start = Reset(*map(_copied, self._seen))
        self._steps: list[Step] = []

    def run(self, steps: int, policy: Policy | None) -> None:
        """Take steps."""
        driver = self._driver
        for _ in range(steps):
            seen = self._seen
            action = driver.random_action(seen) if policy is None else policy(seen.observation)
            taken = _copied(action)
            outcome = Step(*driver.env.step(action))
            step = Step(*map(_copied, outcome))
            reset = driver.reset_if_over(step, _copied(self._options))
            self._seen = reset or Reset(outcome.observation, outcome.info)
            self._steps.append(
                step._replace(action=taken, reset=reset and Reset(*map(_copied, reset)))
            )

    def rollout(self) -> Rollout:
        """Give what has been recorded."""
        observation, info = self._start
        return Rollout(observation, self._steps, info=info, seed=self._seed, options=self._options)


def _copied(value: Any) -> Any:
    """Copy what can change. What cannot be copied, such as a lock, is kept as it is."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if getattr(value, "requires_grad", False):
        return value.detach().clone()
    try:
        return value if type(value) is object else deepcopy(value)
    except (TypeError, RuntimeError):  # It holds a lock, or a tensor that has a graph.
        return _copied_by_parts(value)


def _copied_by_parts(value: Any) -> Any:
    """Copy a container around what cannot be copied, or all steps would share its buffers."""
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_copied, value))
    if isinstance(value, (dict, list, deque)):
        twin = copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            twin[key] = _copied(item)
        return twin
    if isinstance(value, (UserDict, UserList, SimpleNamespace)) or is_dataclass(value):
        record: Any = copy(value)
        for name in getattr(value, "__dict__", None) or getattr(value, "__dataclass_fields__", ()):
            object.__setattr__(record, name, _copied(getattr(value, name)))
        return record
    return value
