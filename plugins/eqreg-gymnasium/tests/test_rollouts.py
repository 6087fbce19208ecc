import copy
import itertools
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeAwareObservation

import eqreg
from eqreg_gymnasium import Rollout, assert_deterministic, concat_rollouts, first_divergence, record


def cartpole():
    return gym.make("CartPole-v1")


def nested():
    return TimeAwareObservation(cartpole(), flatten=False)


ENVS = {
    "nested": nested,
    "statistics": lambda: RecordEpisodeStatistics(cartpole()),
    "tuples": lambda: gym.make("Blackjack-v1"),
    "ints": lambda: gym.make("FrozenLake-v1"),
    "continuous": lambda: gym.make("MountainCarContinuous-v0"),
    "vector statistics": lambda: gym.wrappers.vector.RecordEpisodeStatistics(
        SyncVectorEnv([cartpole] * 2)
    ),
    **{
        f"vector, {mode.name}": lambda mode=mode: SyncVectorEnv(
            [lambda: RecordEpisodeStatistics(cartpole())] * 2, copy=False, autoreset_mode=mode
        )
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_real_environments_are_deterministic_and_their_chunks_join(make):
    assert_deterministic(make, seed=3, steps=80)
    whole = record(make(), seed=3, steps=80)
    assert len(whole) == 80
    assert first_divergence(whole, record(make(), seed=4, steps=80)).step == 0
    chunks = [copy.deepcopy(whole[start : start + 1]) for start in range(81)]
    eqreg.assert_equal(concat_rollouts(chunks), pickle.loads(pickle.dumps(whole)))


def test_a_recording_is_what_the_environment_returned():
    rollout = record(cartpole(), seed=0, steps=30, policy=lambda observation: 0)
    env = cartpole()
    assert rollout.start.observation.tolist() == env.reset(seed=0)[0].tolist()
    for step in rollout:
        observation, _, terminated, _, _ = env.step(0)
        assert (step.action, step.observation.tolist()) == (0, observation.tolist())
        if terminated:
            assert step.reset.observation.tolist() == env.reset()[0].tolist()
    assert sum(step.reset is not None for step in rollout) == 3


def test_reused_buffers_are_copied():
    rollout = record(SyncVectorEnv([cartpole], copy=False), seed=0, steps=5)
    assert len({step.observation.tobytes() for step in rollout}) == 5


def test_earliest_is_in_time_not_in_key_order():
    a = record(nested(), seed=0, steps=60)
    b = copy.deepcopy(a)
    b[41].observation["obs"][0] += 1
    b[40].info["late key"] = 1
    divergence = first_divergence(a, b)
    assert (divergence.step, [str(each.path) for each in divergence.diff]) == (
        40,
        ["steps[40].info['late key']"],
    )
    assert first_divergence(a, b, ignore="steps[*].info").step == 41
    assert first_divergence(a, b, ignore="**.info", atol=2) is None
    assert first_divergence(list(a), list(b)).step == 40
    assert first_divergence(a, b[:50]).step == 40
    assert first_divergence(a, b[:7]).step == 7


def test_a_nondeterministic_environment_is_explained_and_closed():
    runs, closed = itertools.count(), []

    class Drifting(gym.Wrapper):
        def __init__(self):
            super().__init__(cartpole())
            self.offset, self.clock = next(runs), 0

        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            self.clock += 1
            return observation, reward + self.offset * (self.clock > 33), *rest

        def close(self):
            closed.append(self)

    with pytest.raises(eqreg.MismatchError, match="step 33") as caught:
        assert_deterministic(Drifting, seed=0, steps=50)
    assert [each.path for each in caught.value.diff] == [("steps", 33, "reward")]
    assert (len(closed), caught.value.diff.unmatched) == (2, ())
    assert_deterministic(
        lambda: RecordEpisodeStatistics(Drifting()), seed=0, steps=30, ignore="**.reward"
    )


def test_a_bad_seam_names_the_chunk_and_the_path():
    whole = record(nested(), seed=0, steps=9)
    with pytest.raises(eqreg.MismatchError, match="chunk 2") as caught:
        concat_rollouts([whole[:3], whole[3:5], whole[6:]])
    assert [each.path for each in caught.value.diff] == [("obs",), ("time",)]
    with pytest.raises(ValueError, match="at least one"):
        concat_rollouts([])


def test_nan_at_the_seam():
    first = Rollout({"x": np.zeros(1)}, [({"x": np.full(1, np.nan)}, 1.0, False, False, {})])
    assert len(concat_rollouts([first, Rollout({"x": np.full(1, np.nan)}, first.steps)])) == 2


def test_nested_observations_are_stacked():
    observations = record(nested(), seed=0, steps=9).to_columns()["observations"]
    assert {key: leaf.shape for key, leaf in observations.items()} == {
        "obs": (10, 4),
        "time": (10, 1),
    }


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_columns_give_back_the_same_rollout(make):
    rollout = record(make(), seed=0, steps=40)
    columns = rollout.to_columns()
    eqreg.assert_equal(Rollout.from_columns(**columns), copy.deepcopy(rollout))
    with pytest.raises(ValueError, match="rewards has 39 rows"):
        Rollout.from_columns(**columns | {"rewards": columns["rewards"][1:]})


def test_ragged_observations_stay_a_list():
    rollout = Rollout.from_columns(observations=[(1,), (1, 2)], actions=[0], rewards=np.ones(1))
    assert rollout.to_columns()["observations"] == [(1,), (1, 2)]


def test_infos_that_cannot_be_copied():
    constants = {"lock": threading.Lock(), "sentinel": object()}

    class Talkative(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], constants

    assert_deterministic(lambda: Talkative(cartpole()), seed=0, steps=2)
    assert record(Talkative(cartpole()), seed=0, steps=1)[0].info == constants


def test_vector_environments_keep_their_own_autoreset_mode():
    manual, automatic = (
        SyncVectorEnv([cartpole], autoreset_mode=mode)
        for mode in (AutoresetMode.DISABLED, AutoresetMode.NEXT_STEP)
    )
    assert [
        any(step.reset for step in record(env, seed=0, steps=60)) for env in (manual, automatic)
    ] == [True, False]
