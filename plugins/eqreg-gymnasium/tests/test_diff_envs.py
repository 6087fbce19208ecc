import collections
import itertools
import multiprocessing
import random
import textwrap
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import Autoreset, RecordEpisodeStatistics, TimeLimit, TransformReward

import eqreg
from eqreg_gymnasium import assert_envs_match, diff_envs, record
from tests.support import peak_bytes

QUICK = {"seeds": range(2), "steps": 120}
MODES = list(AutoresetMode)


def cartpole():
    return gym.make("CartPole-v1")


def counted():
    return RecordEpisodeStatistics(TimeLimit(cartpole(), 20))


def vector(make, mode=AutoresetMode.NEXT_STEP, size=3, cls=SyncVectorEnv):
    return lambda: cls([make] * size, autoreset_mode=mode)


def paths(found):
    return [str(each.path) for each in found.diff]


def shown_again(found, make_a, make_b, **names):
    """Run the code that ends a report, and give what it prints."""
    printed = []
    names |= {"make_a": make_a, "make_b": make_b, "diff_envs": diff_envs, "np": np}
    exec(textwrap.dedent(str(found).rpartition(":\n\n")[2]), names | {"print": printed.append})
    return printed[0]


class Rare(gym.Wrapper):
    """Pays nothing for the last of a rare series of moves."""

    series = (1, 1, 1, 0, 0, 0, 0, 1, 0)

    def __init__(self):
        super().__init__(cartpole())

    def reset(self, **keywords):
        self.moves = ()
        return self.env.reset(**keywords)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.moves = (*self.moves, action)[-len(self.series) :]
        return observation, reward * (self.moves != self.series), *rest


def test_twins_match_and_the_text_says_which_endings_came():
    found = diff_envs(cartpole, cartpole, **QUICK)
    assert not found
    assert (found.seed, found.step, found.truncations) == (None, None, 0)
    assert found.terminations > 4
    assert "no truncation ever came" in str(found)
    both = diff_envs(counted, counted, **QUICK)
    assert both.terminations
    assert both.truncations
    assert "ever came" not in str(both)


def test_a_rare_fault_shrinks_to_the_actions_that_cause_it():
    found = diff_envs(cartpole, Rare)
    assert (paths(found), found.actions) == (["reward"], list(Rare.series))
    assert found.step > 50
    rewards = [
        record(make(), seed=found.seed, actions=found.actions)[-1].reward
        for make in (cartpole, Rare)
    ]
    assert rewards == [1, 0]
    for words in (f"seed {found.seed} at step {found.step}, in episode", "observation before"):
        assert words in str(found)
    assert shown_again(found, cartpole, Rare).step == len(Rare.series) - 1
    with pytest.raises(eqreg.MismatchError) as caught:
        assert_envs_match(cartpole, Rare)
    assert (str(caught.value), caught.value.diff) == (str(found), found.diff)


def test_state_that_survives_a_reset_does_not_mislead_the_shrinking():
    class Tiring(gym.Wrapper):
        calls = 0

        def step(self, action):
            self.calls += 1
            observation, reward, *rest = self.env.step(action)
            return observation, reward * (self.calls < 40), *rest

    found = diff_envs(cartpole, lambda: Tiring(cartpole()))
    assert (found.step, len(found.actions)) == (39, 40)


def test_a_difference_that_does_not_come_again_is_still_reported():
    bonus = itertools.chain([0] * 5, [1], itertools.repeat(0))
    found = diff_envs(cartpole, lambda: TransformReward(cartpole(), lambda r: r + next(bonus)))
    assert (found.step, len(found.actions)) == (5, 6)
    assert "did not show it again" in str(found)


def test_spaces_come_first():
    found = diff_envs(cartpole, lambda: gym.make("MountainCar-v0"))
    assert ({*paths(found)}, found.step) == ({"observation_space", "action_space"}, None)
    assert paths(diff_envs(vector(cartpole), vector(cartpole, size=2))) == ["num_envs"]


def test_options_reach_the_steps_and_the_code():
    def make(bonus):
        return lambda: TransformReward(gym.make("Pendulum-v1"), lambda reward: reward + bonus)

    assert_envs_match(make(0), make(1e-6), atol=1e-5, **QUICK)
    assert_envs_match(make(0), make(1), ignore="reward", **QUICK)
    found = diff_envs(make(0), make(1), atol=1e-5, **QUICK)
    assert "atol=1e-05" in str(found)
    assert shown_again(found, make(0), make(1)).diff == found.diff


def test_an_ending_cannot_be_ignored_away():
    short = partial(gym.make, "CartPole-v1", max_episode_steps=5)
    assert paths(diff_envs(cartpole, short)) == ["truncated"]
    assert [each.kind for each in diff_envs(cartpole, short, ignore="truncated").diff] == ["ending"]


class Tracked(gym.Wrapper):
    """Raises at the third move to the right in a row, if it is broken."""

    def __init__(self, opened, broken):
        super().__init__(cartpole())
        self.opened, self.broken = opened, broken
        opened.append(self)

    def reset(self, **keywords):
        self.streak = 0
        return self.env.reset(**keywords)

    def step(self, action):
        self.streak = (self.streak + 1) * action
        if self.broken and self.streak == 3:
            raise IndexError("boom")
        return self.env.step(action)

    def close(self):
        self.opened.remove(self)


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_error_on_one_side_is_a_difference(side):
    opened = []
    makers = [partial(Tracked, opened, side == each) for each in ("left", "right")]
    found = diff_envs(*makers)
    assert (found.seed, found.actions, type(found.error)) == (0, [1, 1, 1], IndexError)
    assert f"at step {found.step}" in str(found)
    assert f"only the {side} environment raised IndexError: boom" in str(found)
    with pytest.raises(eqreg.MismatchError) as caught:
        assert_envs_match(*makers)
    assert isinstance(caught.value.__cause__, IndexError)
    assert not opened


def test_other_errors_say_where_and_all_is_closed():
    opened = []
    sound, broken = (partial(Tracked, opened, each) for each in (False, True))
    with pytest.raises(IndexError) as caught:
        diff_envs(broken, broken, seeds=[7], policy=lambda _: 1)
    assert caught.value.__notes__ == ["This happened under seed 7, at step 2"]
    with pytest.raises(ZeroDivisionError):
        diff_envs(sound, sound, sync=lambda a, b: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        diff_envs(sound, lambda: 1 / 0)
    assert not opened


def test_calls_that_would_compare_nothing_are_refused():
    env = cartpole()
    with pytest.raises(ValueError, match="very same"):
        diff_envs(lambda: env, lambda: env)
    with pytest.raises(ValueError, match="very same"):
        diff_envs(lambda: env, lambda: gym.Wrapper(env))
    with pytest.raises(TypeError, match="functions that make"):
        diff_envs(env, env)
    with pytest.raises(ValueError, match="at least one seed"):
        diff_envs(cartpole, cartpole, seeds=[])
    with pytest.raises(TypeError, match=r"range\(3\)"):
        diff_envs(cartpole, cartpole, seeds=3)


def test_a_buffer_that_both_sides_share_hides_nothing():
    shared = np.zeros(4, np.float32)

    class Refilling(gym.Wrapper):
        def step(self, action):
            _, *rest = self.env.step(action)
            shared[:] = random.random()
            return shared, *rest

    assert paths(diff_envs(*[lambda: Refilling(cartpole())] * 2)) == ["observation"]


def test_an_action_that_is_clipped_in_place_reaches_both_as_it_was():
    class Clipping(gym.Wrapper):
        def step(self, action):
            return self.env.step(np.clip(action, -1, 1, out=action))

    pendulum = partial(gym.make, "Pendulum-v1")
    assert diff_envs(lambda: Clipping(pendulum()), pendulum, **QUICK)


def test_memory_grows_only_by_the_actions():
    def peak(steps):
        return peak_bytes(lambda: diff_envs(cartpole, cartpole, seeds=[0], steps=steps))

    peak(10)
    assert peak(2400) - peak(400) < 2000 * 80


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product([None, *MODES], MODES)))
def test_conventions_meet_episode_by_episode(ours, theirs):
    def side(make, mode):
        return make if mode is None else vector(make, mode)

    found = diff_envs(side(counted, ours), side(counted, theirs), **QUICK)
    assert not found, found
    assert min(found.terminations, found.truncations) > 3

    class Late(Rare):
        series = (0, 0, 1, 1, 1, 0)

    for makers in ([side(cartpole, ours), side(Late, theirs)], [side(Late, theirs), cartpole]):
        found = diff_envs(*makers, seeds=[[5, 3, 9]])
        assert paths(found) == ["reward"]
        assert paths(shown_again(found, *makers)) == ["reward"]
        assert len(found.actions) < 12
    assert found.seed in (5, 3, 9)
    assert record(Late(), seed=found.seed, actions=found.actions)[-1].reward == 0


@pytest.mark.parametrize("mode", MODES)
def test_sync_against_async(mode):
    makers = (vector(counted, mode, 2, cls) for cls in (SyncVectorEnv, AsyncVectorEnv))
    assert_envs_match(*makers, seeds=[0], steps=80)


@pytest.mark.parametrize("name", ["Blackjack-v1", "Taxi", "Pendulum-v1"])
@pytest.mark.parametrize("size", [1, 2])
def test_other_spaces_meet_their_vectors(name, size):
    make = partial(gym.make, name, max_episode_steps=15)
    assert_envs_match(make, vector(make, size=size), **QUICK)


def test_the_column_of_an_info_may_promote_an_integer():
    """The lake's `prob` is 1 after a reset, and 1.0 after a step."""
    make = partial(gym.make, "FrozenLake-v1", is_slippery=False)
    assert_envs_match(make, vector(make), **QUICK)


def test_a_policy_sees_what_the_left_side_gives_and_both_get_the_same_rounding():
    make, shapes = partial(gym.make, "Pendulum-v1"), set()

    def policy(observation):
        shapes.add(observation.shape)
        return observation[..., :1].astype(float) / 3

    assert_envs_match(make, vector(make), policy=policy, **QUICK)
    assert shapes == {(3,)}
    assert_envs_match(vector(make), make, policy=policy, **QUICK)
    assert shapes == {(3,), (3, 3)}


def test_statistics_around_a_vector_meet_those_inside_it():
    def around():
        return gym.wrappers.vector.RecordEpisodeStatistics(vector(cartpole)())

    assert_envs_match(lambda: RecordEpisodeStatistics(cartpole()), around, **QUICK)


def test_an_autoreset_wrapper_resets_itself():
    class Generous(Autoreset):
        def step(self, action):
            bonus = 99 * self.autoreset
            observation, reward, *rest = super().step(action)
            return observation, reward + bonus, *rest

    assert_envs_match(cartpole, lambda: Autoreset(cartpole()), **QUICK)
    found = diff_envs(cartpole, lambda: Generous(cartpole()))
    assert paths(found) == ["reward"]
    assert "in the reset that begins episode 1" in str(found)


@pytest.mark.parametrize(
    "convention", [lambda make: make, *(partial(vector, mode=mode) for mode in MODES)]
)
def test_masks_are_obeyed_also_while_shrinking(convention):
    class Strict(gym.Wrapper):
        def __init__(self, fee=0):
            super().__init__(gym.make("Taxi"))
            self.fee = fee

        def reset(self, **keywords):
            observation, self.info = self.env.reset(**keywords)
            self.moves, self.limit = [], int(self.np_random.integers(5, 30))
            return observation, self.info

        def step(self, action):
            illegal.append(not self.info["action_mask"][action])
            observation, reward, terminated, _, self.info = self.env.step(action)
            self.moves.append(action)
            reward -= self.fee * (self.moves[-3:] == [1] * 3)
            return observation, reward, terminated, len(self.moves) == self.limit, self.info

    illegal = []
    found = diff_envs(convention(Strict), convention(partial(Strict, 1)), steps=150)
    assert len(found.actions) < found.step
    record(convention(Strict)(), seed=0, steps=50)
    assert not any(illegal)


def test_cartpole_against_its_vector_form():
    def copy_states(singles, batch):
        batch.state = np.stack([each.unwrapped.state for each in singles], axis=1)

    native = partial(gym.make_vec, "CartPole-v1", vectorization_mode="vector_entry_point")
    assert_envs_match(cartpole, partial(native, 1), **QUICK)
    assert diff_envs(cartpole, partial(native, 4), **QUICK)  # It has one generator for all.
    assert_envs_match(cartpole, partial(native, 4), sync=copy_states, atol=1e-7, **QUICK)
    with pytest.raises(ValueError, match="one autoreset mode"):
        diff_envs(vector(cartpole, AutoresetMode.SAME_STEP), partial(native, 3), sync=copy_states)


def test_sync_still_checks_the_form_of_a_reset():
    class Wide(gym.Wrapper):
        def reset(self, **keywords):
            observation, info = self.env.reset(**keywords)
            return observation.astype(float), info

    found = diff_envs(cartpole, lambda: Wide(cartpole()), sync=lambda a, b: None)
    assert (found.actions, [each.kind for each in found.diff]) == ([], ["dtype"])
    assert "form only" in str(diff_envs(cartpole, cartpole, sync=lambda a, b: None, **QUICK))


def test_cartpole_against_its_jax_form():
    jnp = pytest.importorskip("jax.numpy")
    from gymnasium.envs.phys2d.cartpole import CartPoleParams

    def copy_state(a, b):
        b.unwrapped.state = jnp.asarray(a.unwrapped.state, jnp.float32)

    def with_its_constant():
        env = cartpole()
        env.unwrapped.polemass_length = CartPoleParams.polemass_length
        return env

    port = partial(gym.make, "phys2d/CartPole-v1", disable_env_checker=True)
    options = {"sync": copy_state, "atol": 1e-5, "seeds": [0], "steps": 100}
    assert {*paths(diff_envs(cartpole, port, **options))} == {"observation_space"}
    assert_envs_match(with_its_constant, port, ignore="observation_space", **options)
    # The port adds the pole's mass to its length, where the original multiplies them.
    found = diff_envs(cartpole, port, ignore="observation_space", **options)
    assert (paths(found), len(found.actions)) == (["observation"], 1)


def test_mujoco_v4_against_v5():
    pytest.importorskip("gymnasium.envs.mujoco", exc_type=(ImportError, gym.error.Error))
    old, new = (partial(gym.make, f"Hopper-v{version}") for version in (4, 5))
    assert_envs_match(old, new, ignore=["info", "reward"], **QUICK)
    # Version 4 also pays for health on the step at which the hopper falls.
    found = diff_envs(old, new, ignore="info", atol=1e-9, **QUICK)
    assert paths(found) == ["reward"]
    assert record(new(), seed=found.seed, actions=found.actions)[-1].terminated
    assert paths(shown_again(found, old, new)) == ["reward"]


@pytest.mark.parametrize("make", [counted, Rare, lambda: Autoreset(cartpole())])
def test_two_single_environments_give_what_a_vector_of_one_does(make):
    """Only the former take the fast path."""
    fast, plain = (
        diff_envs(cartpole, other, seeds=range(3), steps=400)
        for other in (make, vector(make, size=1))
    )
    for name in ("seed", "step", "actions", "terminations", "truncations"):
        assert getattr(fast, name) == getattr(plain, name)
    assert paths(fast) == paths(plain)


class Line(gym.Env):
    """Counts its steps. `change` may rewrite what a step returns."""

    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=99, change=None):
        self.length, self.change = length, change or (lambda outcome, *_: outcome)

    def reset(self, *, seed=None, options=None):
        self.state = np.zeros(1, np.float32)
        return self.state, {}

    def step(self, action):
        self.state = self.state + 1
        outcome = [self.state, 1.0, False, bool(self.state[0] == self.length), {"lives": 3}]
        return tuple(self.change(outcome, self.state[0], action))


def replacing(index, value, when):
    def change(outcome, count, action):
        outcome[index] = value if when(count, action) else outcome[index]
        return outcome

    return change


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product(MODES, MODES)))
@pytest.mark.parametrize(
    ("index", "value", "path"),
    [
        (0, np.float32([0]), "observation"),
        (1, 2.0, "reward"),
        (2, True, "terminated"),
        (3, False, "truncated"),
        (4, {"lives": 2}, "info.lives"),
    ],
)
def test_the_very_last_step_of_one_lane_is_compared(ours, theirs, index, value, path):
    def side(mode, change=None):
        lanes = [partial(Line, 99), partial(Line, 3, change)]
        return lambda: SyncVectorEnv(lanes, autoreset_mode=mode)

    change = replacing(index, value, lambda count, _: count == 3)
    assert_envs_match(side(ours), side(theirs), seeds=[0], steps=9)
    assert paths(diff_envs(side(ours), side(theirs, change), seeds=[0], steps=3)) == [path]


def test_a_side_that_lags_catches_up_at_the_end():
    def side(mode, bonus=0):
        calls = itertools.count(1)

        def late(outcome, *_):
            outcome[1] += bonus * (next(calls) == 4)
            return outcome

        return SyncVectorEnv([Line, partial(Line, 1, late)], autoreset_mode=mode)

    makers = partial(side, AutoresetMode.SAME_STEP), partial(side, AutoresetMode.NEXT_STEP, 1)
    answers = iter([np.zeros(2, int)] * 4)
    found = diff_envs(*makers, seeds=[0], steps=4, policy=lambda _: next(answers))
    assert paths(found) == paths(shown_again(found, *makers)) == ["reward"]


def test_a_side_that_leads_is_not_blamed_for_an_error_that_both_have():
    makers = (vector(partial(Tracked, [], True), mode) for mode in MODES[:2])
    with pytest.raises(IndexError):
        diff_envs(*makers)


def test_a_partial_reset_must_leave_the_other_lanes_alone():
    class Forgetful(SyncVectorEnv):
        def reset(self, *, seed=None, options=None):
            observations, info = super().reset(seed=seed, options=options)
            return observations * 0, info

    lanes = [Line, partial(Line, 3)]
    makers = (partial(cls, lanes, autoreset_mode="Disabled") for cls in (SyncVectorEnv, Forgetful))
    assert paths(diff_envs(*makers)) == ["observation_after_partial_reset"]


def test_an_underscore_in_a_vectors_info_hides_nothing():
    class Noting(gym.vector.VectorWrapper):
        def step(self, actions):
            return *self.env.step(actions)[:4], {
                "x": np.ones(3),
                "_x": np.random.default_rng().random(3),
            }

    assert paths(diff_envs(*[lambda: Noting(vector(Line)())] * 2)) == ["info._x"]


@pytest.mark.parametrize(
    "action",
    [
        np.int64(1),
        np.float32(0.1),
        np.array(0.1, np.float32),
        np.float16([0.1, np.nan]),
        np.array([True]),
        {"move": (np.int8(1), -np.inf), "say": "a'\n"},
        np.zeros((0, 2)),
        collections.OrderedDict(move=1),
    ],
    ids=repr,
)
def test_the_code_gives_the_very_same_actions(action):
    def is_same(_, given):
        return type(given) is type(action) and eqreg.equal(given, action)

    def policy(_):
        return action

    picky = partial(Line, change=replacing(1, 0.0, is_same))
    options = {"atol": np.float32(0.5), "ignore": eqreg.Path(("info",))}
    found = diff_envs(Line, picky, policy=policy, **options)
    assert paths(shown_again(found, Line, picky, policy=policy, **options)) == ["reward"]


@pytest.mark.parametrize("flags", [{"__all__": False}, [False, False]])
def test_flags_by_agent_do_not_end_every_step(flags):
    make = partial(Line, change=replacing(2, flags, lambda *_: True))
    with pytest.raises(TypeError, match="one flag"):
        diff_envs(make, make)


@pytest.mark.filterwarnings("ignore:.*ERROR")
def test_an_error_in_a_worker_shrinks_though_it_spoils_the_vector():
    makers = [
        vector(partial(Tracked, [], broken), size=1, cls=cls)
        for broken, cls in ((False, SyncVectorEnv), (True, AsyncVectorEnv))
    ]
    before = set(multiprocessing.active_children())
    assert len(diff_envs(*makers).actions) == 3
    assert set(multiprocessing.active_children()) <= before


def test_a_policy_cannot_change_the_state_of_one_side():
    def policy(observation):
        observation /= 2
        return 0

    assert_envs_match(Line, Line, policy=policy, **QUICK)


def test_the_report_shows_no_secret_and_nothing_that_is_ignored():
    seen = {"api_key": "k3y" * 8, "pin": 4711, "parts": (np.float32([0.25]), "\x1b[2J")}

    def make(reward):
        env = TransformReward(Line(), lambda _: reward)
        return gym.wrappers.TransformObservation(env, lambda _: seen, None)

    text = str(diff_envs(partial(make, 1), partial(make, 2), ignore="**.pin"))
    assert "0.25" in text
    assert not any(hidden in text for hidden in ("k3y", "4711", "\x1b"))


def test_a_generator_that_both_sides_share_is_named():
    class Legacy(Line):
        def reset(self, *, seed=None, options=None):
            random.seed(seed)
            return super().reset()

    make = partial(Legacy, change=lambda outcome, *_: [outcome[0], random.random(), *outcome[2:]])
    assert "global generator" in str(diff_envs(make, make))
    assert "global generator" not in str(diff_envs(Line, partial(Line, 3)))


def test_numbers_meet_in_any_common_container():
    pair = collections.namedtuple("Pair", "x y")

    def make(number):
        info = collections.OrderedDict(pair=pair(number(1), 2))
        return partial(Line, change=replacing(4, info, lambda *_: True))

    assert_envs_match(make(int), make(np.int32), **QUICK)


def test_random_actions_are_those_of_the_seeded_space():
    space = gym.spaces.Discrete(2, seed=5)
    rollout = record(cartpole(), seed=5, steps=600)
    assert [step.action for step in rollout] == [space.sample() for _ in rollout]
