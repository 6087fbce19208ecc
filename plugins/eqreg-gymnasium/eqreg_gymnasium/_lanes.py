"""Reads an environment of any convention as lanes, each of which is one episode after another.

A lane is a sub-environment of a vector, or a copy of a single environment. Whichever call gave
them, the start of an episode and each of its steps are an `Event`, and events compare in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from gymnasium.vector import AutoresetMode

import eqreg
from eqreg_gymnasium._clocks import without_clocks
from eqreg_gymnasium._copying import copied, plain, plain_reward
from eqreg_gymnasium._drivers import Driver, Outcome, Seen, VectorDriver, lane_seeds
from eqreg_gymnasium._recorder import first_seed
from eqreg_gymnasium._rollout import Policy, Seed

Row = list[Any]
"""An action for each lane."""


class Event(NamedTuple):
    """A copy of what a lane gave. A reset reads as a step that pays nothing and ends nothing."""

    lane: int
    fields: dict[str, Any]
    is_reset: bool
    is_last: bool = False
    action: Any = None


class Lanes(Protocol):
    """One side of a comparison.

    Attributes:
        env: What `sync` is given.
        waits: After an episode, a lane spends the next `step` on its reset, and ignores its action.
    """

    env: Any
    waits: bool

    def start(self, seed: Seed) -> list[Event]:
        """Reset every lane, and seed the random actions."""

    def step(self, row: Row) -> list[Event]:
        """Give each lane its action."""

    def choose(self, policy: Policy | None) -> Row:
        """Ask the policy for the next actions, or draw them."""

    def allows(self, row: Row) -> bool:
        """Tell whether these actions are legal now."""

    def answers(self, rows: Sequence[Row]) -> list[Any]:
        """List what a policy must return, call after call, to choose these rows."""


def fields_of(driver: Driver, outcome: Outcome) -> dict[str, Any]:
    """Copy an outcome into plain values. The commonest ones are spared a call each."""
    observation, reward, terminated, truncated, info = outcome
    is_empty = type(info) is dict and not info
    return {
        "observation": plain(observation),
        "reward": reward if type(reward) is float else plain_reward(reward),
        "terminated": terminated if terminated is False else plain(terminated),
        "truncated": truncated if truncated is False else plain(truncated),
        "info": {} if is_empty else without_clocks(plain(info), driver.stats_keys),
    }


def _as_step(observation: Any, info: Any) -> Outcome:
    return observation, 0.0, False, False, info


def _ask(policy: Policy, observation: Any) -> Any:
    """Give a policy a copy. The original may be the state of one side, which it must not change."""
    return policy(copied(observation, strict=False))


def _action_seed(seed: int) -> int:
    """Give the actions a seed of their own, or they would follow the environment's draws."""
    return (seed + 1) << 32


class Copies:
    """Copies of a single environment, one for each lane of the other side.

    Attributes:
        seen: The latest observation and info of each copy, as it gave them.
        taken: The actions that each has taken.
    """

    def __init__(self, drivers: Sequence[Driver], *, waits: bool) -> None:
        self.drivers, self.waits = drivers, waits
        self.env: Any = [each.env for each in drivers] if drivers[1:] else drivers[0].env

    def start(self, seed: Seed) -> list[Event]:
        drivers = self.drivers
        self.seen: list[Seen] = [(None, None)] * len(drivers)
        self.taken: list[list[Any]] = [[] for _ in drivers]
        self._is_over = [False] * len(drivers)
        events = []
        for lane, own_seed in enumerate(lane_seeds(seed, len(drivers))):
            events.append(self._begin(lane, _as_step(*drivers[lane].reset(own_seed))))
            drivers[lane].seed_actions(_action_seed(first_seed(seed)) + lane)
        return events

    def step(self, row: Row) -> list[Event]:
        events = []
        for lane, (driver, action) in enumerate(zip(self.drivers, row, strict=True)):
            if self._is_over[lane]:
                events.append(self._restart(lane, action))
                continue
            self.taken[lane].append(action)
            outcome = driver.step(copied(action))
            fields = fields_of(driver, outcome) | driver.roster()
            events += self.events_of(lane, action, outcome, fields)
        return events

    def events_of(
        self, lane: int, action: Any, outcome: Outcome, fields: dict[str, Any]
    ) -> list[Event]:
        """Give the event of a step that a copy just took, and of any reset that is due at once."""
        self.seen[lane] = outcome[0], outcome[4]
        is_last = self._is_over[lane] = self.drivers[lane].is_over(outcome)
        events = [Event(lane, fields, False, is_last, action)]
        return [*events, self._restart(lane, action)] if is_last and not self.waits else events

    def _restart(self, lane: int, action: Any) -> Event:
        driver = self.drivers[lane]
        outcome = driver.step(copied(action)) if driver.resets_itself else _as_step(*driver.reset())
        return self._begin(lane, outcome)

    def _begin(self, lane: int, outcome: Outcome) -> Event:
        driver = self.drivers[lane]
        self.seen[lane], self._is_over[lane] = (outcome[0], outcome[4]), False
        return Event(lane, fields_of(driver, outcome) | driver.roster(), True)

    def choose(self, policy: Policy | None) -> Row:
        row = []
        for lane, driver in enumerate(self.drivers):
            if policy is None:
                row.append(driver.random_action(self.seen[lane]))
            else:
                row.append(copied(_ask(policy, driver.for_policy(self.seen[lane][0]))))
        return row

    def allows(self, row: Row) -> bool:
        lanes = zip(self.drivers, self.seen, row, strict=True)
        return all(driver.allows(seen, action) for driver, seen, action in lanes)

    def answers(self, rows: Sequence[Row]) -> list[Any]:
        return [action for row in rows for action in row]


class Vector:
    """A vector environment in any of the three autoreset modes."""

    def __init__(self, driver: VectorDriver) -> None:
        self._driver, self.env = driver, driver.env
        self.waits = waits(driver)

    def start(self, seed: Seed) -> list[Event]:
        driver = self._driver
        self._seen: Seen = driver.reset(seed)
        self._is_over = [False] * driver.size
        driver.seed_actions(_action_seed(first_seed(seed)))
        return self._resets()

    def step(self, row: Row) -> list[Event]:
        driver = self._driver
        outcome = driver.step(driver.join(copied(row)))
        self._seen = observations, infos = outcome[0], outcome[4]
        columns = plain(tuple(outcome[1:4]))
        lanes = zip(
            driver.split(plain(observations)), *columns, driver.split_info(infos), strict=True
        )
        events = [
            event for lane, each in enumerate(lanes) for event in self._read(lane, each, row[lane])
        ]
        if driver.is_over(outcome):
            self._seen = driver.resumed(outcome, driver.restart(outcome))
            resets = self._resets()
            for event, reset in zip(list(events), resets, strict=True):
                observation = reset.fields["observation"]
                if event.is_last:
                    events.append(reset)
                elif not eqreg.equal(observation, event.fields["observation"]):
                    event.fields["observation_after_partial_reset"] = observation
        elif not self.waits and any(self._is_over):  # A vector of one can reset at once.
            events += self.step(row)
        return sorted(events, key=lambda event: event.lane)

    def _read(self, lane: int, outcome: Any, action: Any) -> list[Event]:
        driver = self._driver
        if self._is_over[lane]:
            self._is_over[lane] = False
            return [Event(lane, fields_of(driver, outcome), True)]
        observation, reward, terminated, truncated, info = outcome
        is_last = bool(terminated or truncated)
        if not (is_last and driver.mode is AutoresetMode.SAME_STEP):
            self._is_over[lane] = is_last and driver.mode is AutoresetMode.NEXT_STEP
            return [Event(lane, fields_of(driver, outcome), False, is_last, action)]
        final_info = {**info.pop("final_info", {})}
        # A wrapper around the vector puts the statistics of the old episode beside the new info.
        final_info |= {key: info.pop(key) for key in driver.stats_keys if key in info}
        last = info.pop("final_obs", None), reward, terminated, truncated, final_info
        return [
            Event(lane, fields_of(driver, last), False, True, action),
            Event(lane, fields_of(driver, _as_step(observation, info)), True),
        ]

    def _resets(self) -> list[Event]:
        """Read what each lane has last seen as the start of an episode."""
        driver, (observations, infos) = self._driver, self._seen
        lanes = zip(driver.split(plain(observations)), driver.split_info(infos), strict=True)
        return [
            Event(lane, fields_of(driver, _as_step(*seen)), True) for lane, seen in enumerate(lanes)
        ]

    def choose(self, policy: Policy | None) -> Row:
        driver, seen = self._driver, self._seen
        if policy is None:
            return driver.split(driver.random_action(seen), "action_space")
        return self.cast(driver.split(plain(_ask(policy, seen[0])), "action_space"))

    def cast(self, row: Row) -> Row:
        """Round actions as a batch of them does, so that a single environment gets the same."""
        return self._driver.split(self._driver.join(row), "action_space")

    def allows(self, row: Row) -> bool:
        return self._driver.allows(self._seen, self._driver.join(row))

    def answers(self, rows: Sequence[Row]) -> list[Any]:
        return list(map(self._driver.join, rows))


def waits(driver: VectorDriver) -> bool:
    """Tell whether a lane of a vector spends a step on its reset while the others go on."""
    return driver.mode is AutoresetMode.NEXT_STEP and driver.size > 1
