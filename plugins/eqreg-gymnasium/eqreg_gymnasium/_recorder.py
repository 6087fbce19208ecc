"""Steps an environment, and keeps a copy of all that it returns."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from gymnasium import Space

from eqreg_gymnasium._clocks import without_clocks
from eqreg_gymnasium._copying import copied
from eqreg_gymnasium._drivers import Seen, driver_for
from eqreg_gymnasium._rollout import Policy, Reset, Rollout, Seed, Step


class Recorder:
    """Resets an environment, and keeps the steps taken from there, also if a later one raises.

    Unless it is `strict`, what cannot be copied is refused only once it is compared, so that
    `ignore` can skip it.
    """

    def __init__(
        self, env: Any, seed: Seed, options: Mapping[str, Any] | None, *, strict: bool = False
    ) -> None:
        self.driver, self._strict = driver_for(env), strict
        self._seed = checked_seed(seed)
        self._options = None if options is None else copied(dict(options))
        try:
            self._seen = self.driver.reset(self._seed, copied(self._options))
        except Exception as error:
            add_note(error, f"This happened under seed {self._seed}, in the first reset")
            raise
        self._start = self._kept(self._seen)
        self._steps: list[Step] = []
        self.spaces = copied(self.driver.spaces(), strict=False)
        if isinstance(space := getattr(env, "action_space", None), Space):
            space.seed(first_seed(self._seed))  # A policy may draw from it.
        self.driver.seed_actions(first_seed(self._seed))

    def run(self, steps: int, policy: Policy | None) -> None:
        """Take steps with a policy's actions, or with random ones."""
        driver = self.driver
        for _ in range(steps):
            if policy is None:
                action = driver.random_action(self._seen)
            else:
                action = policy(driver.for_policy(self._seen[0]))
            self.step(action, resets=not driver.resets_itself)

    def step(self, action: Any, *, resets: bool) -> None:
        """Take one step. If it ends an episode and `resets` is true, call ``reset``."""
        taken, reset = copied(action), None
        try:
            outcome = self.driver.step(action)
            self._seen = outcome[0], outcome[4]
            observation, info = self._kept(self._seen)
            reward, terminated, truncated = copied(tuple(outcome[1:4]), strict=self._strict)
            if resets and self.driver.is_over(outcome):
                restarted = self.driver.restart(outcome, copied(self._options))
                self._seen, reset = self.driver.resumed(outcome, restarted), self._kept(restarted)
        except Exception as error:
            place = f"under seed {self._seed}, at step {len(self._steps)}"
            add_note(error, f"This happened {place}, with the action {taken!r:.200}")
            raise
        self._steps.append(Step(observation, reward, terminated, truncated, info, taken, reset))

    def _kept(self, seen: Seen) -> Reset:
        observation, info = copied(seen, strict=self._strict)
        return Reset(observation, without_clocks(info, self.driver.stats_keys))

    def rollout(self) -> Rollout:
        """Give what has been recorded."""
        observation, info = self._start
        return Rollout(
            observation,
            self._steps,
            info=info,
            seed=self._seed,
            options=self._options,
            spaces=self.spaces,
        )


def checked_seed(seed: Any) -> Seed:
    """Give a seed, or a vector's list of them, in Python's integers as ``reset`` insists."""
    if isinstance(seed, Iterable) and getattr(seed, "ndim", 1) > 0:
        return list(map(operator.index, seed))
    return operator.index(seed)


def first_seed(seed: Seed) -> int:
    """Give the seed of the first lane."""
    return seed if isinstance(seed, int) else seed[0]


def add_note(error: BaseException, note: str) -> None:
    """Do as ``error.add_note``, which Python 3.10 lacks."""
    vars(error).setdefault("__notes__", []).append(note)
