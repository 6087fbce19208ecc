import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeAwareObservation, TransformReward

import eqreg
from eqreg_gymnasium import (
    Rollout,
    assert_deterministic,
    assert_envs_match,
    assert_replays,
    diff_envs,
    record,
)
from tests.support import findings, verdict

QUICK = {"seeds": range(2), "steps": 100}


def cartpole(**keywords):
    return gym.make("CartPole-v1", **keywords)


def nested():
    return TimeAwareObservation(cartpole(), flatten=False)


@pytest.fixture
def tictactoe():
    pytest.importorskip("pygame")
    return pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe").env


def test_a_turn_based_game_is_recorded_move_by_move(tictactoe, tmp_path):
    rollout = record(tictactoe(), seed=0, actions=[0, 3, 1, 4, 2])
    assert [[*step.observation] for step in rollout[:2]] == [["player_2"], ["player_1"]]
    assert rollout[-1].reward == {"player_1": 1, "player_2": -1}
    assert [*rollout[-1].reset.observation] == ["player_1"]
    first_free = record(tictactoe(), seed=0, steps=3, policy=lambda o: o["action_mask"].argmax())
    assert [step.action for step in first_free] == [0, 1, 2]

    played = record(tictactoe(), seed=0, steps=60)
    assert not any(any(step.truncated.values()) for step in played)  # As an illegal move would.
    played.save(tmp_path / "game.eqreg")
    assert_replays(tictactoe(), Rollout.load(tmp_path / "game.eqreg"))
    assert_deterministic(tictactoe, seed=0, steps=30, reuse=True)


def test_a_game_that_forgot_a_diagonal(tictactoe):
    def forgetful():
        env = tictactoe()
        board = env.unwrapped.board
        board.winning_combinations = [
            line for line in board.winning_combinations if sorted(line) != [2, 4, 6]
        ]
        return env

    assert_envs_match(tictactoe, tictactoe, **QUICK)
    found = diff_envs(tictactoe, forgetful)
    assert len(found.actions) <= 7
    assert {2, 4, 6} <= {*found.actions[::-2]}


def test_a_reward_that_is_left_over_for_the_first_to_move(tictactoe):
    from pettingzoo.utils import BaseWrapper

    class Stale(BaseWrapper):
        def reset(self, seed=None, options=None):
            super().reset(seed, options)
            self.unwrapped._cumulative_rewards["player_1"] = 1

        def step(self, action):
            self.unwrapped._cumulative_rewards["player_1"] *= self.agent_selection != "player_1"
            super().step(action)

    assert diff_envs(tictactoe, lambda: Stale(tictactoe())).actions == []
    with pytest.raises(eqreg.MismatchError, match=r"start\.info\.player_1\.reward"):
        assert_replays(Stale(tictactoe()), record(tictactoe(), seed=0, steps=2))


def test_a_game_whose_agents_never_leave(tictactoe):
    from pettingzoo.utils import BaseWrapper

    class Endless(BaseWrapper):
        def step(self, action):
            if action is not None:
                super().step(action)

    assert "did not remove it" in str(diff_envs(tictactoe, lambda: Endless(tictactoe())).error)


@pytest.fixture
def vec_env():
    return pytest.importorskip("stable_baselines3.common.vec_env")


@pytest.mark.parametrize("make", [partial(cartpole, max_episode_steps=15), nested])
def test_a_vec_env_meets_gymnasium(vec_env, make):
    def theirs():
        return vec_env.DummyVecEnv([make] * 2)

    for ours in (make, lambda: SyncVectorEnv([make] * 2), theirs):
        found = diff_envs(ours, theirs, seeds=[0, [9, 4]], steps=150)
        assert not found, found
        assert found.terminations
        assert bool(found.truncations) is (make is not nested)
    doubled = diff_envs(theirs, lambda: TransformReward(make(), lambda reward: 2 * reward))
    assert [each.path for each in doubled.diff] == [("reward",)]


def test_rewards_meet_in_the_float32_of_a_vec_env(vec_env):
    ours = partial(gym.make, "Pendulum-v1")
    theirs = partial(vec_env.DummyVecEnv, [ours])
    assert_envs_match(ours, theirs, **QUICK)
    assert diff_envs(lambda: TransformReward(ours(), lambda reward: reward + 1e-5), theirs)


def test_a_worker_of_a_vec_env_that_dies(vec_env):
    made = []

    def theirs():
        lanes = [lambda: TransformReward(cartpole(), lambda _: 1 / 0), cartpole]
        made.append(vec_env.SubprocVecEnv(lanes, start_method="fork"))
        return made[-1]

    assert type(diff_envs(cartpole, theirs).error) is EOFError
    assert not any(process.is_alive() for env in made for process in env.processes)


def test_a_vec_env_replays_without_the_clocks_of_its_monitors(vec_env, tmp_path):
    from stable_baselines3.common.env_util import make_vec_env

    for make in (
        partial(make_vec_env, "CartPole-v1", 2),
        lambda: vec_env.VecNormalize(vec_env.VecMonitor(vec_env.DummyVecEnv([cartpole] * 2))),
        partial(
            make_vec_env,
            "CartPole-v1",
            vec_env_cls=vec_env.SubprocVecEnv,
            vec_env_kwargs={"start_method": "fork"},
        ),
    ):
        assert_deterministic(make, seed=0, steps=60)
    rollout = record(make_vec_env("CartPole-v1", 2), seed=1, steps=60)
    assert any("final_obs" in info for step in rollout for info in step.info)
    rollout.save(tmp_path / "run.eqreg")
    assert_replays(make_vec_env("CartPole-v1", 2), Rollout.load(tmp_path / "run.eqreg"))


def filled(name, rows, env=cartpole, reward=1.0, **keywords):
    """Make a buffer whose unwritten rows hold what an earlier use left there."""
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    import torch

    made = env()
    buffer = getattr(buffers, name)(8, made.observation_space, made.action_space, **keywords)
    buffer.rewards[:] = np.random.default_rng().random()
    batch = SyncVectorEnv([env] * buffer.n_envs)
    lanes = np.arange(buffer.n_envs)
    for step in record(batch, seed=0, steps=rows):
        seen, paid = step.observation, reward + lanes
        if "Replay" in name:
            buffer.add(seen, seen, step.action, paid, step.terminated, [{}] * len(lanes))
        else:
            buffer.add(seen, step.action, paid, step.terminated, *[torch.tensor(lanes)] * 2)
    return buffer


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("ReplayBuffer", {}),
        ("ReplayBuffer", {"optimize_memory_usage": True, "handle_timeout_termination": False}),
        ("DictReplayBuffer", {"env": nested}),
        ("RolloutBuffer", {"n_envs": 2}),
    ],
)
def test_the_buffers_of_stable_baselines3_are_their_written_rows(name, keywords):
    a, b = (filled(name, 4, **keywords) for _ in "ab")
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(pickle.loads(pickle.dumps(b)))
    assert findings(a, filled(name, 4, reward=2.0, **keywords)) == [("rewards", "value")]
    assert not verdict(a, filled(name, 5, **keywords), atol=99)
    if "optimize_memory_usage" in keywords:
        b.observations[4] += 1  # The last row's next observation.
        assert not verdict(a, b)


@pytest.mark.parametrize(
    ("name", "env"), [("RolloutBuffer", cartpole), ("DictRolloutBuffer", nested)]
)
def test_a_rollout_buffer_that_was_read_equals_its_twin(name, env):
    a, b = (filled(name, 8, env, n_envs=2) for _ in "ab")
    next(b.get())
    assert verdict(a, b)
    b.gamma += 1e-3
    assert not verdict(a, b, atol=1)


@pytest.fixture
def collect(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def collect(name, env, episodes=2, **keywords):
        collector = minari.DataCollector(env, **keywords)
        collector.action_space.seed(0)
        for seed in range(episodes):
            collector.reset(seed=seed)
            while not any(collector.step(collector.action_space.sample())[2:4]):
                pass
        return collector.create_dataset(f"{name}-v0")

    return collect


@pytest.mark.parametrize("record_infos", [False, True])
@pytest.mark.parametrize("name", ["Taxi", "Blackjack-v1", "Pendulum-v1"])
def test_an_episode_of_minari_replays(collect, name, record_infos, tmp_path):
    make = partial(gym.make, name, max_episode_steps=6)
    episode = collect("a", make(), record_infos=record_infos)[1]
    Rollout.of(episode, seed=1).save(tmp_path / "run.eqreg")
    for rollout in (Rollout.of(episode, seed=1), Rollout.load(tmp_path / "run.eqreg")):
        assert_replays(make(), rollout)
        with pytest.raises(eqreg.MismatchError, match="reward"):
            assert_replays(TransformReward(make(), lambda reward: reward + 1), rollout)


def test_a_dataset_of_minari_is_its_episodes(collect, tmp_path):
    a, b, longer = collect("a", cartpole()), collect("b", cartpole()), collect("c", cartpole(), 3)
    other = collect("d", TransformReward(cartpole(), lambda reward: reward + 1))
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    assert findings(a, other) == [("[0].rewards", "value"), ("[1].rewards", "value")]
    assert not verdict(a, longer)
    assert verdict(a, longer.filter_episodes(lambda episode: episode.id < 2))
    eqreg.save(a, tmp_path / "a.eqreg")
    assert verdict(eqreg.load(tmp_path / "a.eqreg"), b)
    with pytest.raises(TypeError, match="Index a dataset"):
        Rollout.of(a)


@pytest.mark.parametrize("in_numpy", [False, True])
@pytest.mark.parametrize("make", [nested, partial(gym.make, "Taxi", max_episode_steps=9)])
def test_an_episode_of_rllib_replays(make, in_numpy):
    episodes = pytest.importorskip("ray.rllib.env.single_agent_episode", exc_type=ImportError)
    env = make()
    episode = episodes.SingleAgentEpisode(
        observation_space=env.observation_space, action_space=env.action_space
    )
    episode.add_env_reset(*env.reset(seed=4))
    while not episode.is_done:
        observation, reward, terminated, truncated, info = env.step(1)
        episode.add_env_step(
            observation, 1, reward, info, terminated=terminated, truncated=truncated
        )
    rollout = Rollout.of(episode.to_numpy() if in_numpy else episode, seed=4)
    assert len(rollout) == len(episode)
    assert_replays(make(), rollout)
    with pytest.raises(eqreg.MismatchError, match="reward"):
        assert_replays(TransformReward(make(), lambda reward: reward + 1), rollout)


@pytest.mark.parametrize(
    "make",
    [
        cartpole,
        lambda: gym.Wrapper(cartpole()),
        lambda: RecordEpisodeStatistics(cartpole()),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv([cartpole])),
    ],
)
def test_an_environment_is_its_state_without_caches_and_clocks(make):
    a, b = make(), make()
    assert a.spec is a.spec
    assert verdict(a, b)
    for env in (a, b):
        record(env, seed=0, steps=40)
    assert verdict(a, b)
    for name in ("scale", "_scale"):
        setattr(b, name, 2)
        assert findings(a, b) == [(name, "missing")]
        delattr(b, name)
    record(b, seed=1, steps=1)
    assert not verdict(a, b)
