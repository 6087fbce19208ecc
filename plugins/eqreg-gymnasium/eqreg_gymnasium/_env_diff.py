"""Tells whether two environments are the same, and how to see it again if they are not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._recording import check_steps
from eqreg_gymnasium._rollout import Policy, Seed

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class EnvDiff:
    """How two environments compare. True if they differ.

    Attributes:
        diff: The first difference, with paths such as ``observation`` and ``action_space``.
        seed: The seed that showed it, or None if the spaces differ or nothing does. Where a single
            environment met a vector, it is that of the single one.
        step: The step at which it was found, counted from 0 across the episodes of that seed.
        actions: Few actions that show it again from ``reset(seed=seed)``, with a plain ``reset()``
            after each episode. For two vectors, they are batches.
        terminations: How many terminated episodes ended alike on both sides.
        truncations: How many truncated ones did.
        error: What one of the environments raised, if that is the difference.
    """

    diff: eqreg.Diff
    seed: Seed | None = None
    step: int | None = None
    actions: Sequence[Any] = field(default=(), repr=False)
    terminations: int = 0
    truncations: int = 0
    error: Exception | None = None
    _headline: str = field(default="", repr=False)
    _details: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        return bool(self.diff)

    def __str__(self) -> str:
        headline = f"{self._headline}: {self.diff}\n" if self else self._headline
        return f"{headline}\n{self._details}".rstrip()


def diff_envs(
    make_a: Callable[[], Any],
    make_b: Callable[[], Any],
    /,
    *,
    seeds: Iterable[Seed] = range(10),
    steps: int = 1000,
    policy: Policy | None = None,
    sync: Callable[[Any, Any], object] | None = None,
    **options: Unpack[eqreg.OptionKeywords],
) -> EnvDiff:
    """Compare the spaces of two environments, and then step both with the same actions.

    Single environments and vectors in any autoreset mode meet episode by episode, and arrays of
    any library meet NumPy's. An exception on one side alone is a difference.

    Args:
        make_a: Makes an environment of any kind that `record` takes. Each seed gets a new one,
            and all are closed.
        make_b: Makes the one on the right.
        seeds: The seeds to reset with. For a vector, each may be a list.
        steps: How many steps to take under each seed.
        policy: Maps an observation of `a` to an action. By default, actions are random and legal.
        sync: Copies the state of `a` into `b` before each step, as ``sync(a, b)``. What a reset
            returns is then compared for its form only. A single environment that meets a vector of
            several is a list of copies.
        **options: The options of the comparison. Paths begin with ``observation``, ``reward``,
            ``terminated``, ``truncated``, ``info``, ``observation_space`` or ``action_space``, and
            for a game of PettingZoo ``agents``.

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
    from eqreg_gymnasium import _wording
    from eqreg_gymnasium._lockstep import Lockstep
    from eqreg_gymnasium._shrinking import shrunk

    listed = _checked_seeds(seeds, steps)
    if not (callable(make_a) and callable(make_b)):
        raise TypeError("diff_envs takes functions that make environments: lambda: gym.make(...)")

    @contextmanager
    def new_pair() -> Iterator[Lockstep]:
        with ExitStack() as cleanup:
            yield Lockstep((make_a, make_b), sync, comparison, cleanup)

    terminations = truncations = 0
    with eqreg.Comparison(**options) as comparison:
        for seed in listed:
            with new_pair() as pair:
                if found := pair.diff_spaces():
                    advice = _wording.advice_on_spaces(found)
                    return EnvDiff(_bare(found), _headline="the spaces differ", _details=advice)
                run = pair.run(seed, pair.chosen(steps, policy))
            terminations += run.terminations
            truncations += run.truncations
            if parting := run.parting:
                short = shrunk(run, new_pair)
                seed_again, actions = pair.to_repeat(short or run)
                call = {"steps": min(steps, run.steps), "policy": policy, "sync": sync, **options}
                return EnvDiff(
                    _bare(parting.diff),
                    seed_again,
                    run.last_step,
                    actions,
                    terminations,
                    truncations,
                    parting.error,
                    _wording.place(run, parting),
                    _wording.details(pair, run, short, call),
                )
    headline, cautions = _wording.of_match(steps, len(listed), terminations, truncations, sync)
    return EnvDiff(
        eqreg.Diff(), None, None, (), terminations, truncations, None, headline, cautions
    )


def assert_envs_match(
    make_a: Callable[[], Any],
    make_b: Callable[[], Any],
    /,
    *,
    seeds: Iterable[Seed] = range(10),
    steps: int = 1000,
    policy: Policy | None = None,
    sync: Callable[[Any, Any], object] | None = None,
    **options: Unpack[eqreg.OptionKeywords],
) -> None:
    """Raise `MismatchError`, with the report of `diff_envs`, if two environments differ."""
    __tracebackhide__ = True
    found = diff_envs(make_a, make_b, seeds=seeds, steps=steps, policy=policy, sync=sync, **options)
    if found:
        mismatch = eqreg.MismatchError(found.diff, found._headline)
        mismatch.args = (str(found),)
        raise mismatch from found.error


def _checked_seeds(seeds: Iterable[Seed], steps: int) -> list[Seed]:
    from eqreg_gymnasium._recorder import checked_seed

    check_steps(steps)
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds takes a list, such as [{seeds!r}] or range({seeds!r})")
    listed = list(map(checked_seed, seeds))
    if not listed:
        raise ValueError("diff_envs needs at least one seed")
    return listed


def _bare(found: eqreg.Diff) -> eqreg.Diff:
    """Drop the list of unmatched patterns, which may be meant for later steps."""
    return eqreg.Diff(found, truncated=found.truncated)
