"""Checks that an environment repeats itself: now, in another process, or a saved run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._record import Policy, Recorder, record, scripted
from eqreg_gymnasium._rollout import Rollout

if TYPE_CHECKING:
    from typing_extensions import Unpack

_HASH_SEEDS = (1, 2, 3)
"""One would not do: a small set has the same order under many seeds."""


def assert_deterministic(
    make_env: Callable[[], Any],
    *,
    seed: int,
    steps: int,
    policy: Policy | None = None,
    reset_options: Mapping[str, Any] | None = None,
    reuse: bool = False,
    fresh_process: bool = False,
    **options: Unpack[eqreg.OptionKeywords],
) -> None:
    """Record two runs with one seed, and explain where they first differ.

    The wall-clock time of ``RecordEpisodeStatistics`` is ignored, besides any `ignore`.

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
    run = partial(record, seed=seed, steps=steps, policy=policy, options=reset_options)
    run_fresh = partial(_run_fresh, make_env, run)
    job = pickled(run_fresh, make_env, policy) if fresh_process else b""  # Before any state moves.
    with closing(make_env()) as env:
        clocks = _clocks(env)
        first = run(env)
        again = run(env) if reuse else None
    runs = f"two runs{' of one environment' * reuse} with seed {seed} diverge"
    _assert_same(first, run_fresh() if again is None else again, runs, clocks, options)
    for hash_seed in _HASH_SEEDS if job else ():
        runs = (
            f"with seed {seed}, this process and a fresh one with "
            f"PYTHONHASHSEED={hash_seed} diverge"
        )
        _assert_same(first, call_pickled(job, hash_seed), runs, clocks, options)


def _run_fresh(make_env: Callable[[], Any], run: Callable[[Any], Rollout]) -> Rollout:
    with closing(make_env()) as env:
        return run(env)


def assert_replays(env: Any, rollout: Rollout, /, **options: Unpack[eqreg.OptionKeywords]) -> None:
    """Give an environment a rollout's seed, reset options and actions, and expect the same steps.

    The wall-clock time of ``RecordEpisodeStatistics`` is ignored, besides any `ignore`.

    Raises:
        MismatchError: At the first step that differs. The environment is on the left.
    """
    __tracebackhide__ = True
    eqreg.check_options(**options)
    if not isinstance(rollout, Rollout):
        raise TypeError(
            f"expected a Rollout, not a {type(rollout).__name__}. Rollout.load reads a saved one"
        )
    if rollout.seed is None:
        raise ValueError(
            "the rollout does not know its seed. Replay one that record made, from its first "
            "step, or build it as Rollout(..., seed=...)"
        )
    recorder = Recorder(env, rollout.seed, rollout.options)
    runs, clocks = "the replay and the recording diverge", _clocks(env)
    try:
        recorder.run(len(rollout), scripted(step.action for step in rollout.steps))
    except Exception:
        # Once the runs have parted, an old action may be illegal. The parting is the news.
        partial_run = recorder.rollout()
        so_far = {name: value for name, value in options.items() if name != "only"}
        _assert_same(partial_run, rollout[: len(partial_run)], runs, clocks, so_far)
        raise
    _assert_same(recorder.rollout(), rollout, runs, clocks, options)


def _assert_same(
    a: Rollout, b: Rollout, runs: str, clocks: list[str], options: Mapping[str, Any]
) -> None:
    __tracebackhide__ = True
    ignore = options.get("ignore", ())
    ignored = [*clocks, *([ignore] if isinstance(ignore, (str, eqreg.Path)) else ignore)]
    widened: dict[str, Any] = {**options, "ignore": ignored}
    if divergence := eqreg.first_divergence(a, b, **widened):
        found = divergence.diff
        unmatched = [pattern for pattern in found.unmatched if pattern not in clocks]
        raise eqreg.MismatchError(
            eqreg.Diff(found, truncated=found.truncated, unmatched=unmatched),
            f"{runs} at step {divergence.step}",
        )


def _clocks(env: Any) -> list[str]:
    """Give the patterns of the places where ``RecordEpisodeStatistics`` puts elapsed time."""
    tails = (str(eqreg.Path((key, "t"))) for key in dict.fromkeys(["episode", *_stats_keys(env)]))
    return [f"**.info.**{'' if tail.startswith('[') else '.'}{tail}" for tail in tails]


def _stats_keys(env: Any) -> Iterator[str]:
    from gymnasium.vector import AsyncVectorEnv

    own = getattr(env, "__dict__", {})  # Some wrappers forward what they lack.
    if "_stats_key" in own:
        yield own["_stats_key"]
    for inner in [own["env"]] if "env" in own else own.get("envs", ()):
        yield from _stats_keys(inner)
    # Asking a worker for an attribute that it lacks would shut it down.
    if isinstance(env, AsyncVectorEnv) and all(env.call("has_wrapper_attr", "_stats_key")):
        yield from env.get_attr("_stats_key")
