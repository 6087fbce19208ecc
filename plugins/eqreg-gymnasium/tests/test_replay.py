import collections
import copy
import dataclasses
import itertools
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import Autoreset, RecordEpisodeStatistics, TransformReward

import eqreg
from eqreg_gymnasium import (
    Rollout,
    assert_deterministic,
    assert_replays,
    concat_rollouts,
    diff_envs,
    first_divergence,
    record,
)
from tests.support import findings, python, verdict

NARROW = {"low": 0.1, "high": 0.11}


def cartpole():
    return gym.make("CartPole-v1")


def paths(caught):
    return [str(each.path) for each in caught.value.diff]


def test_given_actions_are_taken_and_left_as_they_were():
    class Clipping(gym.Wrapper):
        def step(self, action):
            return self.env.step(np.clip(action, -1, 1, out=action))

    actions = np.float32([[5], [-5], [0]])
    rollout = record(Clipping(gym.make("Pendulum-v1")), seed=0, actions=actions)
    assert [step.action.tolist() for step in rollout] == actions.tolist() == [[5], [-5], [0]]
    assert len(record(cartpole(), seed=0, steps=4, actions=itertools.repeat(1))) == 4


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({}, TypeError, "steps= or actions="),
        ({"actions": [0], "policy": int}, TypeError, "not both"),
        ({"actions": [0], "steps": 2}, ValueError, "there are 1"),
    ],
)
def test_record_says_what_is_amiss(keywords, error, words):
    with pytest.raises(error, match=words):
        record(cartpole(), seed=0, **keywords)


@pytest.mark.parametrize(
    "make", [cartpole, lambda: SyncVectorEnv([cartpole], autoreset_mode=AutoresetMode.DISABLED)]
)
def test_reset_options_reach_every_reset(make):
    rollout = record(make(), seed=1, steps=40, options=NARROW)
    starts = [rollout.start, *(step.reset for step in rollout if step.reset)]
    assert len(starts) > 1
    assert all((start.observation >= 0.1).all() for start in starts)
    assert (rollout.seed, rollout.options) == (1, NARROW)
    assert_replays(make(), rollout)


def test_seed_and_options_are_not_data_and_follow_the_first_step():
    rollout = record(cartpole(), seed=1, steps=9, options=NARROW)
    bare = Rollout.from_columns(**rollout.to_columns())
    assert verdict(rollout, bare)
    assert eqreg.fingerprint(rollout) == eqreg.fingerprint(bare)
    assert {"seed", "options", "spaces"} <= dict(findings(rollout, bare, check_private=True)).keys()
    assert_replays(cartpole(), concat_rollouts([rollout[:4], rollout[4:]]))
    with pytest.raises(ValueError, match="does not know its seed"):
        assert_replays(cartpole(), rollout[4:])


def test_a_changed_environment_does_not_replay():
    rollout = record(RecordEpisodeStatistics(cartpole(), stats_key="a/b"), seed=0, steps=50)
    assert_replays(RecordEpisodeStatistics(cartpole(), stats_key="a/b"), rollout)
    scaled = TransformReward(cartpole(), lambda reward: reward + 1e-6)
    with pytest.raises(eqreg.MismatchError, match="step 0") as caught:
        assert_replays(scaled, rollout)
    assert paths(caught) == ["steps[0].reward"]
    assert_replays(scaled, rollout, atol=1e-5, ignore="**.info")


def test_an_error_after_the_runs_have_parted_does_not_hide_the_parting():
    class Failing(gym.Wrapper):
        def __init__(self, bonus):
            super().__init__(cartpole())
            self.rewards = iter([1.0, 1.0 + bonus])

        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, next(self.rewards, None) + 0, *rest

    rollout = record(cartpole(), seed=0, steps=5)
    with pytest.raises(eqreg.MismatchError, match="step 1"):
        assert_replays(Failing(1), rollout)
    with pytest.raises(TypeError):
        assert_replays(Failing(0), rollout)


def counted():
    return RecordEpisodeStatistics(cartpole(), stats_key="run")


@pytest.mark.parametrize(
    "make",
    [
        lambda: RecordEpisodeStatistics(counted(), stats_key="*"),
        lambda: SyncVectorEnv([counted]),
        lambda: AsyncVectorEnv([counted]),
        lambda: AsyncVectorEnv([cartpole]),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(
            SyncVectorEnv([cartpole]), stats_key="run"
        ),
    ],
)
def test_the_clock_under_a_custom_stats_key_is_ignored(make):
    assert_deterministic(make, seed=0, steps=60)


class Leaky(gym.Wrapper):
    """Its count survives a reset, and its info lists a set."""

    def __init__(self):
        super().__init__(cartpole())
        self.count = 0

    def step(self, action):
        self.count += 1
        return *self.env.step(action)[:4], {"count": self.count, "doors": "".join({*"abcdefgh"})}


def test_reuse_catches_state_that_survives_reset():
    assert_deterministic(Leaky, seed=0, steps=3)
    assert_deterministic(cartpole, seed=0, steps=30, reuse=True, reset_options=NARROW)
    with pytest.raises(eqreg.MismatchError, match="one environment") as caught:
        assert_deterministic(Leaky, seed=0, steps=3, reuse=True)
    assert paths(caught) == ["steps[0].info.count"]


def test_a_fresh_process_catches_the_hash_seed():
    assert_deterministic(counted, seed=0, steps=30, policy=lambda _: 1, fresh_process=True)
    with pytest.raises(eqreg.MismatchError, match="PYTHONHASHSEED") as caught:
        assert_deterministic(Leaky, seed=0, steps=3, fresh_process=True)
    assert paths(caught) == ["steps[0].info.doors"]


def test_a_fresh_process_that_fails_shows_why(monkeypatch):
    monkeypatch.setitem(gym.registry, "Here-v0", gym.spec("CartPole-v1"))
    with pytest.raises(RuntimeError, match=r"(?s)must itself.*Here"):
        assert_deterministic(lambda: gym.make("Here-v0"), seed=0, steps=1, fresh_process=True)


@pytest.fixture
def race():
    pettingzoo = pytest.importorskip("pettingzoo")

    class Race(pettingzoo.ParallelEnv):
        """Agents leave as they arrive, and action 0 is illegal."""

        metadata = {"name": "race"}  # noqa: RUF012
        possible_agents = ("red", "blue")
        render_mode = None

        def __init__(self, goal=9):
            self.goal = goal

        def action_space(self, agent):
            return gym.spaces.Discrete(4)

        def observation_space(self, agent):
            return gym.spaces.Discrete(99)

        def reset(self, seed=None, options=None):
            self.agents = list(self.possible_agents)
            self.places = dict.fromkeys(self.agents, 0)
            return self.places, self.infos()

        def infos(self):
            dtypes = zip(self.agents, itertools.cycle([bool, np.int8]))
            return {agent: {"action_mask": np.array([0, 1, 1, 1], of)} for agent, of in dtypes}

        def step(self, actions):
            assert list(actions) == self.agents
            assert all(actions.values())
            self.places = {agent: self.places[agent] + actions[agent] for agent in actions}
            done = {agent: bool(place >= self.goal) for agent, place in self.places.items()}
            infos, self.agents = self.infos(), [agent for agent in done if not done[agent]]
            return self.places, dict(actions), done, dict.fromkeys(done, False), infos

    return Race


def test_parallel_environments_of_pettingzoo(race):
    rollout = record(race(), seed=0, steps=30)
    assert {len(step.action) for step in rollout} == {1, 2}
    assert any(step.reset for step in rollout)
    assert_deterministic(race, seed=0, steps=30, reuse=True)
    assert_replays(race(), rollout)
    with pytest.raises(eqreg.MismatchError, match="terminated"):
        assert_replays(race(goal=14), rollout)


def test_two_parallel_environments(race):
    from pettingzoo.utils import parallel_to_aec

    assert diff_envs(race, race, steps=30).terminations > 10
    found = diff_envs(race, lambda: race(goal=14))
    assert {each.path[0] for each in found.diff} == {"terminated", "agents"}
    assert any(record(race(), seed=found.seed, actions=found.actions)[-1].terminated.values())
    assert_deterministic(lambda: parallel_to_aec(race()), seed=0, steps=30)
    with pytest.raises(TypeError, match="cannot be compared with a turn-based game"):
        diff_envs(race, lambda: parallel_to_aec(race()))


def test_an_agent_that_stays_though_it_is_done(race):
    class Lingering(race):
        def step(self, actions):
            self.agents = list(actions)
            outcome = super().step(actions)
            self.agents = self.agents and list(self.possible_agents)
            return outcome

    assert [str(each.path) for each in diff_envs(race, Lingering).diff] == ["agents"]


@pytest.mark.parametrize(
    ("shape", "names", "cell", "step"),
    [((5,), None, (3,), 3), ((2, 5), None, (1, 3), 3), ((5, 2), ["time", "env"], (3, 1), 3)],
)
def test_a_tensordict_with_a_time_axis(shape, names, cell, step):
    torch, tensordict = pytest.importorskip("torch"), pytest.importorskip("tensordict")
    entries = {"action": torch.zeros(shape), "next": {"reward": torch.zeros(shape)}, "task": "a"}
    a = tensordict.TensorDict(entries, shape, names=names)
    b = copy.deepcopy(a)
    assert first_divergence(a, b) is None
    b["action"].view(-1)[-1] = 1
    b["next", "reward"][cell] = 1
    divergence = first_divergence(a, b)
    assert [each.path for each in divergence.diff] == [("next", "reward")]
    assert (divergence.step, first_divergence(a, b, ignore="**.reward").step) == (step, 4)
    assert first_divergence(a, a[:2] if names else a[..., :2]).step == 2
    empty = a[:0] if names else a[..., :0]
    assert first_divergence(empty, empty.clone()) is None
    assert first_divergence(empty, empty.exclude("action")).step == 0


def test_replaying_imports_neither_torch_nor_tensordict():
    code = """
import sys, gymnasium, eqreg_gymnasium as plugin
env = gymnasium.make("CartPole-v1")
plugin.assert_replays(env, plugin.record(env, seed=0, steps=30))
print({"torch", "tensordict", "pettingzoo"} & {*sys.modules})
"""
    assert python(code) == "set()"


@pytest.mark.parametrize(
    "make",
    [
        counted,
        lambda: gym.make("Blackjack-v1"),
        lambda: gym.make("Pendulum-v1"),
        lambda: SyncVectorEnv([counted] * 2, autoreset_mode=AutoresetMode.SAME_STEP),
    ],
)
def test_a_saved_rollout_replays(make, tmp_path):
    path = tmp_path / "run.eqreg"
    rollout = record(make(), seed=2, steps=40, options=NARROW)
    rollout.save(path)
    back = Rollout.load(path)
    assert (type(back), back.seed, back.options) == (Rollout, 2, NARROW)
    assert verdict(back, rollout)
    assert verdict(eqreg.load(path), rollout)
    assert eqreg.fingerprint(back) == eqreg.fingerprint(rollout)
    assert_replays(make(), back)


def test_what_cannot_be_saved_or_loaded_as_a_rollout(tmp_path):
    path = tmp_path / "run.eqreg"
    with pytest.raises(eqreg.ComparisonError, match=r"options\.task"):
        Rollout(0, seed=0, options={"task": len}).save(path)
    eqreg.save({"steps": []}, path)
    with pytest.raises(ValueError, match="does not hold a whole rollout"):
        Rollout.load(path)


def test_a_mujoco_rollout_that_gymnasium_1_2_2_saved():
    rollout = Rollout.load(Path(__file__).with_name("hopper-gymnasium-1.2.2.eqreg"))
    assert eqreg.fingerprint(rollout) == "v1:691dc6d70b6a1c0522bb23daf97b4189"
    assert (len(rollout), rollout.seed, rollout[0].observation.shape) == (5, 0, (11,))
    pytest.importorskip("gymnasium.envs.mujoco", exc_type=(ImportError, gym.error.Error))
    # The last digits of the physics depend on the processor and on MuJoCo's release.
    assert_replays(gym.make("Hopper-v5"), rollout, atol=1e-6)
    with pytest.raises(eqreg.MismatchError, match="reward"):
        assert_replays(gym.make("Hopper-v5", ctrl_cost_weight=0.1), rollout, atol=1e-6)


@pytest.mark.parametrize("ignore", ["**.reward", "**.action", "start.info", "steps[1]"])
def test_a_rollout_that_was_saved_in_part_is_not_loaded(tmp_path, ignore):
    eqreg.save(record(cartpole(), seed=0, steps=3), tmp_path / "part.eqreg", ignore=ignore)
    with pytest.raises(ValueError, match="does not hold a whole rollout"):
        Rollout.load(tmp_path / "part.eqreg")


@pytest.mark.parametrize(
    "container",
    [
        collections.OrderedDict,
        collections.UserDict,
        SimpleNamespace,
        collections.namedtuple("Shared", "lock count"),
        dataclasses.make_dataclass("Shared", ["lock", "count"], frozen=True, slots=True),
        lambda **parts: collections.deque(parts.values()),
    ],
)
def test_a_buffer_is_copied_though_what_lies_beside_it_cannot_be(container):
    count = np.zeros(1)
    shared = container(lock=threading.Lock(), count=count)

    class Counting(gym.Wrapper):
        def step(self, action):
            count[0] += 1
            return *self.env.step(action)[:4], {"shared": shared}

    with pytest.raises(eqreg.MismatchError, match="at step 0: 1 difference"):
        assert_deterministic(lambda: Counting(cartpole()), seed=0, steps=2, reuse=True)


def test_a_rollout_whose_options_were_not_saved_is_not_loaded(tmp_path):
    path = tmp_path / "part.eqreg"
    for option in (len, threading.Lock()):
        rollout = Rollout(0, seed=0, options={"shape": option})
        eqreg.save(rollout, path, check_private=True)
        with pytest.raises(ValueError, match="does not hold a whole rollout"):
            Rollout.load(path)
    eqreg.save(rollout, path)
    assert Rollout.load(path).seed is None


def test_actions_may_come_from_one_refilled_buffer():
    def actions():
        buffer = np.zeros(1, np.float32)
        for torque in range(3):
            buffer[0] = torque
            yield buffer

    rollout = record(gym.make("Pendulum-v1"), seed=0, actions=actions())
    assert [step.action[0] for step in rollout.steps] == [0, 1, 2]


def test_a_vector_takes_a_list_of_seeds(tmp_path):
    rollout = record(SyncVectorEnv([cartpole] * 2), seed=np.array([7, 3]), steps=5)
    assert rollout.start.observation[1].tolist() == cartpole().reset(seed=3)[0].tolist()
    rollout.save(tmp_path / "run.eqreg")
    assert_replays(SyncVectorEnv([cartpole] * 2), Rollout.load(tmp_path / "run.eqreg"))


def test_a_replay_compares_the_spaces_also_after_saving(tmp_path):
    rollout = record(cartpole(), seed=0, steps=9)
    rollout.save(tmp_path / "run.eqreg")
    Rollout.load(tmp_path / "run.eqreg").save(tmp_path / "again.eqreg")
    env = gym.Wrapper(cartpole())
    env.action_space = gym.spaces.Discrete(3)
    for each in (rollout, rollout[:4], Rollout.load(tmp_path / "again.eqreg")):
        with pytest.raises(eqreg.MismatchError, match="spaces") as caught:
            assert_replays(env, each)
        assert paths(caught) == ["action_space"]
        assert_replays(env, each, ignore=["action_space", "observation_space"])


def test_spaces_that_could_not_be_saved_must_be_ignored(tmp_path):
    env = cartpole()
    env.observation_space.lock = threading.Lock()
    record(env, seed=0, steps=3).save(tmp_path / "run.eqreg")
    rollout = Rollout.load(tmp_path / "run.eqreg")
    with pytest.raises(eqreg.ComparisonError, match="_space"):
        assert_replays(env, rollout)
    assert_replays(env, rollout, ignore=["observation_space", "action_space"])


def test_a_replay_reaches_the_reset_of_an_autoreset_wrapper():
    class Generous(Autoreset):
        def step(self, action):
            bonus = 99 * self.autoreset
            observation, reward, *rest = super().step(action)
            return observation, reward + bonus, *rest

    rollout = record(Autoreset(cartpole()), seed=0, steps=60)
    assert not any(step.reset for step in rollout)
    assert_replays(Autoreset(cartpole()), rollout)
    with pytest.raises(eqreg.MismatchError, match="reward"):
        assert_replays(Generous(cartpole()), rollout)


def test_a_rollout_of_release_0_2_0_with_clocks_and_explicit_resets():
    rollout = Rollout.load(Path(__file__).with_name("autoreset-eqreg-0.2.0.eqreg"))
    ending = next(step for step in rollout if step.terminated)
    assert (rollout.spaces, "t" in ending.info["episode"], bool(ending.reset)) == (None, True, True)
    assert_replays(Autoreset(RecordEpisodeStatistics(cartpole())), rollout)
    with pytest.raises(eqreg.MismatchError, match="episode"):
        assert_replays(Autoreset(cartpole()), rollout)


def test_only_the_clock_of_a_wrapper_is_left_out():
    a, b = (record(counted(), seed=0, steps=60) for _ in "ab")
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    assert {frozenset(step.info["run"]) for step in a if step.terminated} == {frozenset("rl")}
    ticks = itertools.count()

    class Timed(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"episode": {"r": 0, "l": 0, "t": next(ticks)}}

    with pytest.raises(eqreg.MismatchError) as caught:
        assert_deterministic(lambda: Timed(counted()), seed=0, steps=1)
    assert paths(caught) == ["steps[0].info.episode.t"]

    class Nested(Timed):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, {"team": info}

    with pytest.raises(eqreg.MismatchError, match=r"team\.episode\.t"):
        assert_deterministic(lambda: RecordEpisodeStatistics(Nested(cartpole())), seed=0, steps=1)


def test_a_replay_compares_the_columns_that_were_given():
    make = partial(gym.make, "Taxi", max_episode_steps=4)
    columns = record(make(), seed=0, steps=4).to_columns()
    given = {name: columns[name] for name in ("observations", "actions", "rewards")}
    assert_replays(make(), Rollout.from_columns(**given, seed=0))
    with pytest.raises(eqreg.MismatchError, match="truncated"):
        assert_replays(make(), Rollout.from_columns(**given, truncations=[False] * 4, seed=0))


def test_an_error_in_a_replay_names_its_step():
    rollout = Rollout.from_columns(**record(cartpole(), seed=0, steps=3).to_columns(), seed=0)
    assert_replays(cartpole(), rollout)
    steps = [*rollout.steps, rollout[0]._replace(action=7)]
    with pytest.raises(AssertionError, match="invalid") as caught:
        assert_replays(cartpole(), Rollout(rollout.start.observation, steps, seed=0))
    assert caught.value.__notes__ == ["This happened under seed 0, at step 3, with the action 7"]


def test_what_cannot_be_copied_is_refused_unless_ignored():
    class Sensor:
        def __init__(self):
            self.lock, self.reading = threading.Lock(), 0.0

    sensor = Sensor()

    class Sensed(gym.Wrapper):
        def __init__(self):
            super().__init__(cartpole())

        def step(self, action):
            sensor.reading += 1
            return *self.env.step(action)[:4], {"sensor": sensor}

    with pytest.raises(eqreg.ComparisonError, match="Sensor cannot be copied"):
        record(Sensed(), seed=0, steps=2)
    for check in (
        lambda **options: assert_deterministic(Sensed, seed=0, steps=2, **options),
        lambda **options: diff_envs(Sensed, Sensed, steps=2, **options),
    ):
        with pytest.raises(eqreg.ComparisonError, match=r"info\.sensor.*cannot be copied"):
            check()
        assert not check(ignore="**.sensor")
