import copy
import pickle

import numpy as np
import pytest
import torch

import eqreg
from eqreg.testing import check_laws
from eqreg_ray import concat_episodes
from tests.support import findings, verdict

pytest.importorskip("ray.rllib", exc_type=ImportError)

import gymnasium as gym
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer
from ray.rllib.policy.sample_batch import SampleBatch


def observation(t):
    return {"lidar": np.float32([t, np.nan]), "arm": (t, np.arange(2)), "mission": "go" * t}


def play(episode, steps, end=False):
    for t in steps:
        episode.add_env_step(
            observation(t + 1),
            t % 2,
            1 if t % 2 else 0.5,
            {"t": t},
            terminated=end and t == steps[-1],
            extra_model_outputs={"logp": np.float32(-t)},
        )
    return episode


def started(uid=None):
    episode = SingleAgentEpisode(uid)
    episode.add_env_reset(observation(0))
    return episode


def test_ids_clocks_and_storage_are_not_data():
    a, b = play(started(), range(4)), play(started(), range(4)).to_numpy()
    assert verdict(a, b)
    assert verdict(b, pickle.loads(pickle.dumps(b)))
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    assert not a.is_numpy


def test_paths_name_the_step():
    a = play(started(), range(4))
    b = copy.deepcopy(a)
    b.observations.data[3]["lidar"][0] += 1e-6
    b.extra_model_outputs["logp"].data[1] = np.float32(9)
    b.custom_data["k"] = 1
    expected = [
        ("observations[3].lidar", "value"),
        ("extra_model_outputs.logp[1]", "value"),
        ("custom_data.k", "missing"),
    ]
    assert findings(a, b) == findings(a, b.to_numpy()) == expected


def test_lookback_is_data_of_its_own():
    episode = play(started(), range(4))
    short, long = episode.cut(1), episode.cut(2)
    assert not verdict(short, long)
    assert verdict(short, long, ignore="lookback")


def test_observations_that_get_state_cannot_take():
    space = gym.spaces.Sequence(gym.spaces.Discrete(3))
    a, b = (
        SingleAgentEpisode(
            observations=[(1,), (1, last)],
            actions=[0],
            rewards=[0.0],
            observation_space=space,
            len_lookback_buffer=0,
        )
        for last in (1, 2)
    )
    assert verdict(a, copy.deepcopy(a))
    assert findings(a, b) == [("observations[1][1]", "value")]


def multi(reward=1.0, pending=0):
    episode = MultiAgentEpisode(agent_to_module_mapping_fn=lambda agent, episode: "policy")
    episode.add_env_reset(observations={"red": observation(0), "blue": observation(0)})
    episode.add_env_step(
        {"red": observation(1)}, {"red": 1, "blue": pending}, {"red": reward, "blue": 0.5}
    )
    return episode


def test_multi_agent_episodes():
    looked_at = multi()
    assert looked_at.agent_t_started["nobody"] == looked_at._hanging_rewards_end["nobody"] == 0
    assert verdict(multi(), copy.deepcopy(looked_at))
    assert verdict(multi(), multi().to_numpy())
    assert findings(multi(), multi(reward=2.0)) == [("agent_episodes.red.rewards[0]", "value")]
    assert findings(multi(), multi(pending=1)) == [("hanging_actions.blue", "value")]


@pytest.mark.parametrize("lookback", [0, 2])
@pytest.mark.parametrize("seam", [0, 3, 6])
@pytest.mark.parametrize("numpy", [(), (0,), (1,), (0, 1)])
def test_chunks_join_into_the_whole_episode(numpy, seam, lookback):
    first = play(started("id"), range(seam))
    chunks = [first, play(first.cut(lookback), range(seam, 6), end=True)]
    for side in numpy:
        chunks[side].to_numpy()
    before = pickle.dumps(chunks)

    joined = concat_episodes(*chunks)
    assert verdict(joined, play(started(), range(6), end=seam < 6))
    assert (joined.id_, len(joined), joined.is_numpy) == ("id", 6, 0 in numpy)
    assert [joined.get_observations(t)["arm"][0] for t in range(7)] == list(range(7))
    joined.validate()
    assert pickle.dumps(chunks) == before


def test_an_empty_pass_is_judged_for_the_seam_and_the_lookback_together():
    first = SingleAgentEpisode()
    first.add_env_reset(np.ones(2))
    first.add_env_step(np.full(2, np.nan), 0, 1.0)
    assert len(concat_episodes(first, first.cut(1), atol=1e-6)) == 1
    with pytest.raises(eqreg.ComparisonError, match="NaN"):
        concat_episodes(first, first.cut(0), atol=1e-6)


def test_the_first_chunks_lookback_and_boundary_info_are_kept():
    first = play(play(started(), range(3)).cut(2), range(3, 5))
    second = play(first.cut(), range(5, 7))
    second.infos.data[0] = {}
    joined = concat_episodes(first, second)
    assert verdict(joined, play(play(started(), range(3)).cut(2), range(3, 7)))
    play(joined, [7])
    assert (len(first), len(second)) == (2, 2)


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (lambda a, b: setattr(b, "id_", "other"), ValueError, "different ids"),
        (lambda a, b: setattr(a, "is_truncated", True), ValueError, "finished"),
        (lambda a, b: play(a, [2]), ValueError, "ends at time step 3.*starts at 2"),
        (lambda a, b: b.extra_model_outputs.clear(), ValueError, "logp"),
        (
            lambda a, b: b.observations.data[0].update(lidar=np.float64([2, np.nan])),
            eqreg.MismatchError,
            "(?s)seam.*lidar +dtype",
        ),
    ],
)
def test_chunks_that_do_not_fit_stay_as_they_were(spoil, error, words):
    first = play(started(), range(2))
    second = play(copy.deepcopy(first.cut()), range(2, 4))
    spoil(first, second)
    before = pickle.dumps((first, second))
    with pytest.raises(error, match=words):
        concat_episodes(first, second)
    assert pickle.dumps((first, second)) == before


def test_laws():
    episodes = [started(), play(started(), range(2)), play(started(), range(3)).to_numpy()]
    check_laws([*episodes, multi(), multi(pending=1)], plugin="ray")


def of(observations, actions=None):
    steps = len(observations) - 1
    return SingleAgentEpisode(
        observations=observations,
        actions=actions or [0] * steps,
        rewards=[0.0] * steps,
        len_lookback_buffer=0,
    )


def test_reading_steps_as_numpy_loses_nothing():
    assert not verdict(*(of([np.ma.array([1, 2], mask=mask)]) for mask in ([0, 1], [1, 0])))
    assert not verdict(of([b"a\0"]), of([b"a"]))
    odd = of([{1: torch.ones(1).bfloat16(), "a": torch.ones(1, requires_grad=True)}])
    assert verdict(odd, copy.deepcopy(odd))
    listed = of([[1.0, 2.0]] * 3, actions=[0, 0.5])
    assert verdict(listed, copy.deepcopy(listed).to_numpy())


@pytest.mark.parametrize("last", [np.array([0.5, 2.7]), np.array([7])])
def test_steps_that_numpy_storage_cannot_hold_stay_in_lists(last):
    first = of([np.array([0, 0]), np.array([1, 1])])
    second = first.cut()
    second.add_env_step(last, 0, 0.5)
    joined = concat_episodes(first.to_numpy(), second)
    assert (joined.is_numpy, joined.get_observations(-1).tolist()) == (False, last.tolist())
    joined.get_observations(-1)[:] = 9
    assert 9 not in last


@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda b: b.observations.data[0]["lidar"].fill(9), "observations at step 2"),
        (lambda b: b.actions.data.__setitem__(1, 7), "actions at step 3"),
        (lambda b: b.rewards.data.__setitem__(0, 0.75), "rewards at step 2"),
        (lambda b: b.infos.data[1].update(t=9), "infos at step 3"),
        (lambda b: b.extra_model_outputs["logp"].data.__setitem__(0, np.float32(5)), "logp.*2"),
    ],
)
def test_a_lookback_that_contradicts_the_first_chunk(spoil, words, numpy):
    first = play(started(), range(4))
    second = play(copy.deepcopy(first.cut(2)), range(4, 6))
    spoil(second)
    if numpy:
        first.to_numpy(), second.to_numpy()
    with pytest.raises(eqreg.MismatchError, match=f"lookback contradicts.*{words}"):
        concat_episodes(first, second)


def test_a_lookback_may_reach_further_back_than_the_first_chunk():
    whole = play(started(), range(5))
    first, second = whole[4:], play(whole.cut(3), [5])
    assert len(concat_episodes(first, second)) == 2


def test_bare_buffers_go_by_content():
    def buffer(last, lookback=0, space=None):
        return InfiniteLookbackBuffer([np.float64([np.nan]), np.float64([last])], lookback, space)

    stacked = buffer(100000)
    stacked.finalize()
    assert verdict(buffer(100000), stacked)
    assert eqreg.fingerprint(buffer(100000)) == eqreg.fingerprint(stacked)
    assert findings(buffer(100001), stacked) == [("steps[1]", "value")]
    assert verdict(buffer(100001), stacked, atol=1)
    assert not verdict(buffer(1), buffer(1, lookback=1))
    assert not verdict(buffer(1), buffer(1, space=gym.spaces.Box(0, 1)))


@pytest.mark.parametrize("base", [SingleAgentEpisode, MultiAgentEpisode, InfiniteLookbackBuffer])
def test_what_a_subclass_adds_is_data(base):
    class Scaled(base):
        __slots__ = ("__dict__", "unit") if not base.__dictoffset__ else ("unit",)

        def __init__(self, unit, scale):
            super().__init__()
            self.unit, self._scale = unit, scale

    assert verdict(Scaled("m", 1), Scaled("m", 1))
    assert sorted(findings(Scaled("m", 1), Scaled("s", 2))) == [
        ("_scale", "value"),
        ("unit", "value"),
    ]


def test_check_private_adds_the_spaces():
    a, b = (SingleAgentEpisode(action_space=gym.spaces.Discrete(n)) for n in (2, 3))
    assert verdict(a, b)
    assert verdict(a, SingleAgentEpisode(action_space=gym.spaces.Discrete(2)), check_private=True)
    assert findings(a, b, check_private=True) == [("action_space", "meta")]


class Labelled:
    def __init__(self, label):
        self.label = label

    def __array__(self, dtype=None, copy=None):
        return np.ones(1)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (2**53 + 1, 2**53),
        ([2**53 + 1, 0.5], [2**53, 0.5]),
        ([2**63 + 1, -1], [2**63, -1]),
        (np.ma.array(1, mask=True), np.ma.array(1)),
        ([np.ma.array([1], mask=True)], [np.ma.array([1])]),
        (Labelled("a"), Labelled("b")),
        (None, np.nan),
        ("1", 1),
        (np.complex64(1j), 0),
        ({"speed": 1}, {"speed": 2}),
    ],
)
def test_steps_lose_nothing_to_the_types_of_numpy_storage(x, y):
    def rewarded(reward):
        episode = started()
        episode.add_env_step(observation(1), 0, reward)
        return episode

    for make in (rewarded, lambda step: InfiniteLookbackBuffer([step, 0.5])):
        assert eqreg.equal(make(x), make(copy.deepcopy(x)))
        assert not eqreg.equal(make(x), make(y))


def test_reading_a_sample_batch_is_no_change_to_it():
    def batch(*obs, **settings):
        return SampleBatch(obs=np.array(obs), **settings)

    check_laws([batch(1, 2), batch(1, 3), batch(1), batch(1, 2, _is_training=True)])
    fresh, read = batch(1, 2), batch(1, 2)
    assert len(read["obs"]) == 2
    assert verdict(fresh, read)
    assert eqreg.fingerprint(fresh) == eqreg.fingerprint(read)
    assert not fresh.accessed_keys
    assert findings(batch(1, 2), batch(2), align_by="obs") == [("[0]", "extra")]
