"""Records rollouts, and checks that an environment repeats one: now, elsewhere, or much later."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._rollout import Policy, Reset, Rollout, Seed, Step
from eqreg_gymnasium._stacking import unstack

if TYPE_CHECKING:
    from typing_extensions import Unpack

_HASH_SEEDS = (1, 2, 3)
"""One would not do: a small set has the same order under many seeds."""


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


def assert_deterministic(
    make_env: Callable[[], Any],
    *,
    seed: Seed,
    steps: int,
    policy: Policy | None = None,
    reset_options: Mapping[str, Any] | None = None,
    reuse: bool = False,
    fresh_process: bool = False,
    **options: Unpack[eqreg.OptionKeywords],
) -> None:
    """Record two runs with one seed, and explain where they first differ.

    Args:
        make_env: Makes an environment, which is closed afterwards.
        seed: As in `record`.
        steps: As in `record`.
        policy: As in `record`.
        reset_options: The `options` of `record`.
        reuse: Make both runs in one environment, to catch state that survives ``reset``.
        fresh_process: Also run in new processes, to catch a dependence on the hash seed.
        **options: The options of the comparison.

    Raises:
        MismatchError: If the rollouts differ. The first is on the left.
    """
    __tracebackhide__ = True
    from eqreg_gymnasium._process import call_pickled, pickled  # Not during plugin discovery.

    eqreg.check_options(**options)
    check_steps(steps)
    run = partial(_run, seed=seed, steps=steps, policy=policy, options=reset_options)
    run_fresh = partial(_run_fresh, make_env, run)
    job = pickled(run_fresh, make_env, policy) if fresh_process else b""  # Before any state moves.
    with closing(make_env()) as env:
        first = run(env)
        again = run(env) if reuse else None
    runs = f"two runs{' of one environment' * reuse} with seed {seed} diverge"
    _assert_same(first, run_fresh() if again is None else again, runs, options)
    for hash_seed in _HASH_SEEDS if job else ():
        runs = (
            f"with seed {seed}, this process and a fresh one with "
            f"PYTHONHASHSEED={hash_seed} diverge"
        )
        _assert_same(first, call_pickled(job, hash_seed), runs, options)


def _run(
    env: Any, seed: Seed, steps: int, policy: Policy | None, options: Mapping[str, Any] | None
) -> Rollout:
    from eqreg_gymnasium._recorder import Recorder

    recorder = Recorder(env, seed, options)
    recorder.run(steps, policy)
    return recorder.rollout()


def _run_fresh(make_env: Callable[[], Any], run: Callable[[Any], Rollout]) -> Rollout:
    with closing(make_env()) as env:
        return run(env)


def assert_replays(env: Any, rollout: Rollout, /, **options: Unpack[eqreg.OptionKeywords]) -> None:
    """Give an environment a rollout's seed, reset options and actions, and expect the same steps.

    Any spaces that the rollout knows are compared first.

    Raises:
        MismatchError: At the first step that differs. The environment is on the left.
    """
    __tracebackhide__ = True
    from eqreg_gymnasium._copying import copied
    from eqreg_gymnasium._recorder import Recorder

    eqreg.check_options(**options)
    if not isinstance(rollout, Rollout):
        raise TypeError(
            f"expected a Rollout, not a {type(rollout).__name__}. Rollout.load reads a saved one"
        )
    if rollout.seed is None:
        raise ValueError(
            "the rollout does not know its seed. Replay one that record made, from its first "
            "step, or give seed= where it is built"
        )
    recorder = Recorder(env, rollout.seed, rollout.options)
    if rollout.spaces is not None:
        _assert_same_spaces(recorder.spaces, rollout.spaces, options)
    driver, runs = recorder.driver, "the replay and the recording diverge"
    read = partial(_as_replayed, columns=rollout._columns, stats_keys=driver.stats_keys)
    try:
        for number, step in enumerate(rollout.steps, 1):
            # A dataset's episode ends without a reset, and a wrapper's own reset is a step.
            goes_on = number < len(rollout) and not driver.resets_itself
            recorder.step(copied(step.action), resets=goes_on or step.reset is not None)
    except Exception:
        # Once the runs have parted, an old action may be illegal. The parting is the news.
        replayed = recorder.rollout()
        so_far = {name: value for name, value in options.items() if name != "only"}
        with suppress(eqreg.ComparisonError):
            _assert_same(read(replayed), read(rollout[: len(replayed)]), runs, so_far)
        raise
    _assert_same(read(recorder.rollout()), read(rollout), runs, options)


def _as_replayed(
    rollout: Rollout, columns: Collection[str] | None, stats_keys: Collection[str]
) -> Rollout:
    """Leave out the clocks that a stored rollout may hold, and the columns that it lacks."""
    from eqreg_gymnasium._clocks import without_clocks
    from eqreg_gymnasium._copying import plain, plain_reward

    def read_reset(observation: Any, info: Any) -> Reset:
        info = without_clocks(info, stats_keys)
        if columns is None:
            return Reset(observation, info)
        return Reset(plain(observation), plain(info) if "infos" in columns else {})

    def read_step(step: Step) -> Step:
        observation, info = read_reset(step.observation, step.info)
        reset = step.reset and read_reset(*step.reset)
        if columns is None:
            return step._replace(info=info, reset=reset)
        terminated = "terminations" in columns and plain(step.terminated)
        truncated = "truncations" in columns and plain(step.truncated)
        reward = plain_reward(step.reward)
        return Step(observation, reward, terminated, truncated, info, step.action, reset)

    observation, info = read_reset(*rollout.start)
    return Rollout(observation, map(read_step, rollout.steps), info=info)


def _assert_same_spaces(
    today: Mapping[str, Any], recorded: Mapping[str, Any], options: Mapping[str, Any]
) -> None:
    __tracebackhide__ = True
    if options.get("only") is not None:  # It names parts of the steps.
        return
    applicable = {name: options[name] for name in ("ignore", "registry") if name in options}
    # Outside a `with` block, so that it may ignore both: the steps are what must be compared.
    comparison = eqreg.Comparison(**applicable)
    if found := comparison.diff({name: today[name] for name in recorded}, recorded):
        raise eqreg.MismatchError(
            eqreg.Diff(found, truncated=found.truncated),
            "the spaces are not those of the recording",
        )


def _assert_same(a: Rollout, b: Rollout, runs: str, options: Mapping[str, Any]) -> None:
    __tracebackhide__ = True
    if divergence := eqreg.first_divergence(a, b, **options):
        raise eqreg.MismatchError(divergence.diff, f"{runs} at step {divergence.step}")
