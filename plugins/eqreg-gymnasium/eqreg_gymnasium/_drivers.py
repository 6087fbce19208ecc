"""Gives each library's environments Gymnasium's interface, and draws their random actions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array
from gymnasium.wrappers import Autoreset

from eqreg_gymnasium._clocks import stats_keys
from eqreg_gymnasium._copying import copied, plain
from eqreg_gymnasium._masks import allows, draw, mask_in, samples
from eqreg_gymnasium._rollout import SPACES, Seed

Seen = tuple[Any, Any]
"""An observation and its info."""
Outcome = tuple[Any, Any, Any, Any, Any]
"""What Gymnasium's ``step`` returns."""


class Driver:
    """Drives a single Gymnasium environment.

    Attributes:
        stats_keys: The keys of the info under which wrappers put statistics, with a clock.
        resets_itself: It needs no call of ``reset`` after an episode.
    """

    interface = "a Gymnasium environment"

    def __init__(self, env: Any) -> None:
        self.env = env
        self.stats_keys = frozenset(stats_keys(env))
        while env is not None and not isinstance(env, Autoreset):
            env = getattr(env, "__dict__", {}).get("env")
        self.resets_itself = env is not None

    def spaces(self) -> dict[str, Any]:
        """Give the spaces by the names of their attributes."""
        return {name: getattr(self.env, name, None) for name in SPACES}

    def reset(self, seed: Seed | None = None, options: dict[str, Any] | None = None) -> Seen:
        """Begin an episode. A user's ``reset`` need not take the keywords that are not given."""
        given = {"seed": seed, "options": options}
        observation, info = self.env.reset(**{k: v for k, v in given.items() if v is not None})
        return observation, info

    def step(self, action: Any) -> Outcome:
        """Take a step."""
        return self.env.step(action)  # type: ignore[no-any-return]

    def is_over(self, outcome: Outcome) -> bool:
        """Tell whether the latest step ended an episode."""
        ended = outcome[2] or outcome[3]
        if isinstance(ended, (dict, list, tuple)):  # Its truth would end every step.
            raise TypeError(
                f"terminated and truncated must each be one flag, not a {type(ended).__name__}. "
                "For several agents, give an environment of PettingZoo"
            )
        return bool(ended)

    def restart(self, outcome: Outcome, options: dict[str, Any] | None = None) -> Seen:
        """Call ``reset`` for the episode that a step ended."""
        return self.reset(options=options)

    def resumed(self, outcome: Outcome, restarted: Seen) -> Seen:
        """Give what the next action answers, after a step and the `restart` that followed it."""
        return restarted

    def roster(self) -> dict[str, Any]:
        """Give what a training loop reads between steps, beside what they return."""
        return {}

    def for_policy(self, observation: Any) -> Any:
        """Give the part of an observation that the next action answers."""
        return observation

    def seed_actions(self, seed: int) -> None:
        """Seed the random actions. They come from a copy, in case the environment draws too."""
        self._actions = deepcopy(self.env.action_space)
        self._actions.seed(seed)
        self._unmasked = samples(self._actions)

    def random_action(self, seen: Seen) -> Any:
        """Draw a legal action."""
        mask = mask_in(seen[0], seen[1])
        return next(self._unmasked) if mask is None else draw(self._actions, mask)

    def allows(self, seen: Seen, action: Any) -> bool:
        """Tell whether an action is legal."""
        return allows(self.env.action_space, mask_in(*seen), action)


class VectorDriver(Driver):
    """Drives a vector environment, and splits its batches into lanes, one per sub-environment."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.size: int = env.num_envs
        self.mode = self._mode()
        self.resets_itself = self.mode is not AutoresetMode.DISABLED

    def _mode(self) -> AutoresetMode:
        env = self.env
        # In Gymnasium 1.2, vector environments overwrite one another's metadata.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        return AutoresetMode(mode or AutoresetMode.NEXT_STEP)

    def lane_spaces(self) -> dict[str, Any]:
        """Give the spaces of one lane."""
        return {name: getattr(self.env, f"single_{name}") for name in SPACES}

    def is_over(self, outcome: Outcome) -> bool:
        return not self.resets_itself and bool(_ended(outcome).any())

    def restart(self, outcome: Outcome, options: dict[str, Any] | None = None) -> Seen:
        return self.reset(options={**(options or {}), "reset_mask": _ended(outcome)})

    def resumed(self, outcome: Outcome, restarted: Seen) -> Seen:
        # The info of a partial reset lacks the other lanes, and so their masks.
        old, new = self.split_info(outcome[4]), self.split_info(restarted[1])
        ended = enumerate(_ended(outcome))
        return restarted[0], [(new if has_ended else old)[lane] for lane, has_ended in ended]

    def seed_actions(self, seed: int) -> None:
        self._actions = deepcopy(self.spaces()["action_space"])
        self._lane_actions = deepcopy(self.lane_spaces()["action_space"])
        self._actions.seed(seed)
        self._lane_actions.seed(seed)

    def random_action(self, seen: Seen) -> Any:
        if masks := self._masks(seen):
            return self.join([draw(self._lane_actions, mask) for mask in masks])
        return self._actions.sample()

    def allows(self, seen: Seen, action: Any) -> bool:
        space = self.lane_spaces()["action_space"]
        lanes = zip(self._masks(seen), self.split(action, "action_space"), strict=False)
        return all(allows(space, mask, each) for mask, each in lanes)

    def _masks(self, seen: Seen) -> list[Any]:
        observation, info = seen
        infos = info if isinstance(info, Sequence) else [info]
        if all(mask_in(observation, each) is None for each in infos):
            return []
        return list(map(mask_in, self.split(observation), self.split_info(info)))

    def as_given(self, step: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
        """Give the fields of either side's step as this vector would pass them on."""
        return step | {"info": _promoted(step["info"], other["info"])}

    def join(self, actions: Sequence[Any]) -> Any:
        """Make a batch of one action for each lane."""
        space = self.lane_spaces()["action_space"]
        empty: Any = create_empty_array(space, self.size)
        return concatenate(space, actions, empty)

    def split(self, batch: Any, space: str = "observation_space") -> list[Any]:
        """Give each lane's observation, or its sample of another space."""
        return _split(batch, self.lane_spaces()[space], self.size)

    def split_info(self, info: Any) -> list[dict[str, Any]]:
        """Give each lane's info, without the filler that stands where a lane had no such key."""
        if not isinstance(info, Mapping):
            return [dict(each) for each in info]
        lanes: list[dict[str, Any]] = [{} for _ in range(self.size)]
        beside = {f"_{key}": plain(info.get(f"_{key}")) for key in info}
        masks = {
            name: each for name, each in beside.items() if getattr(each, "dtype", 0) == np.bool_
        }
        for key, column in info.items():
            if key in masks:
                continue
            if isinstance(column, Mapping):
                column = self.split_info(column)  # noqa: PLW2901
            is_batch = isinstance(column, list) or getattr(column, "ndim", 0) > 0
            items = column if is_batch and len(column) == self.size else [column] * self.size
            present = masks.get(f"_{key}", [True] * self.size)
            for lane, item, is_present in zip(lanes, items, present, strict=True):
                if is_present:
                    lane[key] = item
        return lanes


def _ended(outcome: Outcome) -> Any:
    return np.asarray(outcome[2] | outcome[3])


def _promoted(value: Any, other: Any) -> Any:
    """Turn integers into floats where the other side has floats, as a column of an info does."""
    if type(value) is type(other) is dict:
        return {key: _promoted(item, other.get(key)) for key, item in value.items()}
    return other if (type(value), type(other)) == (int, float) and value == other else value


def _split(batch: Any, space: Any, size: int) -> list[Any]:
    """Give the lanes of a batch. Gymnasium's ``iterate`` would drop keys that the space lacks."""
    if isinstance(batch, Mapping):
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        columns = {key: _split(item, parts.get(key), size) for key, item in batch.items()}
        return [{key: column[lane] for key, column in columns.items()} for lane in range(size)]
    if isinstance(space, spaces.Tuple):
        items = [_split(item, part, size) for item, part in zip(batch, space, strict=True)]
        return [tuple(column[lane] for column in items) for lane in range(size)]
    if len(batch) != size:
        raise ValueError(f"a batch has {len(batch)} rows, but num_envs is {size}")
    return list(batch)


class _VecEnvDriver(VectorDriver):
    """Drives a ``VecEnv`` of Stable-Baselines3 as a vector that resets in the same step."""

    _pays_float32 = False

    def _mode(self) -> AutoresetMode:
        return AutoresetMode.SAME_STEP

    def spaces(self) -> dict[str, Any]:
        return {name: batch_space(space, self.size) for name, space in self.lane_spaces().items()}

    def lane_spaces(self) -> dict[str, Any]:
        return {name: getattr(self.env, name) for name in SPACES}

    def reset(self, seed: Seed | None = None, options: dict[str, Any] | None = None) -> Seen:
        if isinstance(seed, int):
            self.env.seed(seed)
        elif seed is not None:
            self.env.unwrapped._seeds = lane_seeds(seed, self.size)  # It has no method for a list.
        if options is not None:
            self.env.set_options(options)
        return self._call(self.env.reset), list(self.env.unwrapped.reset_infos)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (EOFError, ConnectionError):
            # A worker has died. SubprocVecEnv.close would wait for ever, or leave the others.
            vector = self.env.unwrapped
            for process in getattr(vector, "processes", ()):
                process.terminate()
                process.join()
                vector.closed = True
            raise

    def step(self, action: Any) -> Outcome:
        observation, reward, done, given = self._call(self.env.step, action)
        self._pays_float32 = np.asarray(reward).dtype == np.float32
        infos = [dict(each) for each in given]
        truncated = np.array([each.pop("TimeLimit.truncated", False) for each in infos], bool)
        for lane in np.flatnonzero(done):
            last = infos[lane].pop("terminal_observation")
            first = self.env.unwrapped.reset_infos[lane]
            infos[lane] = {**first, "final_obs": last, "final_info": infos[lane]}
        return observation, reward, done & ~truncated, truncated, infos

    def as_given(self, step: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
        if self._pays_float32 and type(step["reward"]) is float:
            step = step | {"reward": float(np.float32(step["reward"]))}
        return step | {"truncated": False} if step["terminated"] else step


class _ParallelDriver(Driver):
    """Drives a parallel environment of PettingZoo, in which every value is a dict by agent."""

    interface = "a parallel environment of PettingZoo"

    def spaces(self) -> dict[str, Any]:
        agents = getattr(self.env, "possible_agents", ())
        return {name: {each: self._space(name, each) for each in agents} for name in SPACES}

    def _space(self, name: str, agent: object) -> Any:
        try:
            return getattr(self.env, name)(agent)
        except AttributeError:  # PettingZoo lets an environment declare none.
            return None

    def is_over(self, outcome: Outcome) -> bool:
        return not self.env.agents

    def roster(self) -> dict[str, Any]:
        return {"agents": set(self.env.agents)}

    def seed_actions(self, seed: int) -> None:
        self._seed = seed
        self._by_agent: dict[object, Any] = {}
        self._copies: dict[int, Any] = {}

    def random_action(self, seen: Seen) -> Any:
        for agent in self.env.agents:  # They may join at any step.
            if agent not in self._by_agent:
                space = deepcopy(self.env.action_space(agent), self._copies)
                space.seed(self._seed + len(self._by_agent))  # Or they would all act alike.
                self._by_agent[agent] = space
        return self._draw(seen)

    def _draw(self, seen: Seen) -> Any:
        return {each: draw(self._by_agent[each], _mask(seen, each)) for each in self.env.agents}

    def allows(self, seen: Seen, action: Any) -> bool:
        return {*action} == {*self.env.agents} and all(
            allows(self.env.action_space(each), _mask(seen, each), action[each]) for each in action
        )


class _TurnDriver(_ParallelDriver):
    """Drives a turn-based game of PettingZoo. An action is that of the agent whose turn it is.

    A step holds what ``last`` tells the agents that leave after it, and then the next to move.
    PettingZoo's own adapter would lose who moves first, and the rewards that ``last`` sums up.
    """

    interface = "a turn-based game of PettingZoo"

    def reset(self, seed: Seed | None = None, options: dict[str, Any] | None = None) -> Seen:
        self.env.reset(seed=seed, options=options)
        observation, rewards, *_, info = self._until_next_move()
        for agent, reward in rewards.items():
            if np.any(reward):  # Left over from the last game, say. A reset has no other place.
                info[agent] = {**info[agent], "reward": reward}
        return observation, info

    def step(self, action: Any) -> Outcome:
        self.env.step(action)
        return self._until_next_move()

    def _until_next_move(self) -> Outcome:
        env = self.env
        outcome: Outcome = ({}, {}, {}, {}, {})
        while env.agents:
            agent, last = env.agent_selection, env.last()
            if agent in outcome[0] and (last[2] or last[3]):
                raise RuntimeError(f"{agent!r} is done, but step(None) did not remove it")
            for by_agent, item in zip(outcome, last, strict=True):
                by_agent[agent] = copied(item, strict=False)  # Agents may share one buffer.
            if not (last[2] or last[3]):
                break
            env.step(None)
        return outcome

    def for_policy(self, observation: Any) -> Any:
        return observation[self.env.agent_selection]

    def _draw(self, seen: Seen) -> Any:
        agent = self.env.agent_selection
        return draw(self._by_agent[agent], _mask(seen, agent))

    def allows(self, seen: Seen, action: Any) -> bool:
        agent = self.env.agent_selection
        space = self.env.action_space(agent)
        return bool(space.contains(action)) and allows(space, _mask(seen, agent), action)


def _mask(seen: Seen, agent: object) -> Any:
    return mask_in(*(by_agent.get(agent) for by_agent in seen))


def lane_seeds(seed: Seed, size: int) -> list[int]:
    """Give each lane's seed, as Gymnasium's vectors do."""
    seeds = list(range(seed, seed + size) if isinstance(seed, int) else seed)
    if len(seeds) != size:
        raise ValueError(f"expected a seed for each environment, so {size}, but got {len(seeds)}")
    return seeds


def driver_for(env: Any) -> Driver:
    """Choose the driver for an environment."""
    for module, name, driver in (
        ("pettingzoo", "AECEnv", _TurnDriver),
        ("pettingzoo", "ParallelEnv", _ParallelDriver),
        ("stable_baselines3.common.vec_env", "VecEnv", _VecEnvDriver),
    ):
        if isinstance(env, getattr(sys.modules.get(module), name, ())):
            return driver(env)
    return VectorDriver(env) if isinstance(env, VectorEnv) else Driver(env)
