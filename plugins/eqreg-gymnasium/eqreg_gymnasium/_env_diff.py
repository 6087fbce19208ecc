"""Tells whether two environments are the same, and how to see it again if they are not."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._record import check_steps
from eqreg_gymnasium._rollout import Policy, Seed

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from eqreg_gymnasium._lockstep import Lockstep, Run

_MAX_CODE = 500
"""The most characters of actions that a report spells out."""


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
        if self:
            return f"{self._headline}: {self.diff}\n\n{self._details}"
        counts = {"termination": self.terminations, "truncation": self.truncations}
        endings = " and ".join(_count(count, kind) for kind, count in counts.items())
        never = " and no ".join(kind for kind, count in counts.items() if not count)
        caution = f"\nno {never} ever came, so none was compared" if never else ""
        return f"{self._headline}, with {endings}{caution}"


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
            ``terminated``, ``truncated``, ``info``, ``observation_space`` or ``action_space``.

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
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
                    return _of_spaces(found)
                run = pair.run(seed, pair.chosen(steps, policy))
            terminations += run.terminations
            truncations += run.truncations
            if run.parting:
                keywords = _keywords(sync, options)
                result = _of_run(pair, run, shrunk(run, new_pair), keywords, bool(policy))
                return replace(result, terminations=terminations, truncations=truncations)
    extent = f"{_count(steps, 'step')} under {_count(len(listed), 'seed')}"
    return EnvDiff(
        eqreg.Diff(),
        terminations=terminations,
        truncations=truncations,
        _headline=f"the environments match for {extent}",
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


def _of_spaces(found: eqreg.Diff) -> EnvDiff:
    names = [*dict.fromkeys(str(each.path[0]) for each in found if each.path)]
    advice = f"No step was taken. To go on regardless, give ignore={names}"
    return EnvDiff(
        eqreg.Diff(found, truncated=found.truncated),
        _headline="the spaces differ",
        _details="No step was taken." if "num_envs" in names else advice,
    )


def _of_run(
    pair: Lockstep, run: Run, short: Run | None, keywords: str, has_policy: bool
) -> EnvDiff:
    """Report a difference as it was first found, with the actions of a shorter run."""
    parting, step = run.parting, max(len(run.rows) - 1, 0)
    assert parting is not None
    event, shown = parting.event, short or run
    is_reset = event.is_reset if event else not run.rows
    place = f"{'in the reset that begins' if is_reset else 'in'} episode {parting.episode}"
    if event and pair.size > 1:
        place += f" of sub-environment {event.lane}"
    elif pair.size > 1:
        place = "in one of the sub-environments"
    lines = []
    if not is_reset:
        action = event.action if event else pair.leader.answers(run.rows[-1:])[-1]
        lines += [
            f"observation before    {_brief(parting.before)}",
            f"action                {_brief(action)}\n",
        ]
    if short:
        lines.append(_code(pair.leader.answers(short.rows), short, run, keywords, has_policy))
    else:
        lines.append("The same actions did not show it again. Try assert_deterministic on each.")
    seed, actions = shown.for_one_env or (shown.seed, pair.leader.answers(shown.rows))
    return EnvDiff(
        eqreg.Diff(parting.diff, truncated=parting.diff.truncated),
        seed,
        step,
        actions,
        error=parting.error,
        _headline=f"the environments differ under seed {run.seed} at step {step}, {place}",
        _details="\n".join(lines),
    )


def _code(answers: list[Any], short: Run, run: Run, keywords: str, has_policy: bool) -> str:
    """Write the call that shows a difference again."""
    call = f"print(diff_envs(make_a, make_b, seeds=[{run.seed}], steps="
    if not short.rows:
        return f"To see it again:\n\n    {call}0{keywords}))"
    count = _count(len(short.rows), "step")
    actions = _literal(answers[:_MAX_CODE])
    if len(actions) > _MAX_CODE:
        return (
            f"To see it again (its .actions take {count}):\n\n"
            f"    {call}{len(run.rows)}{', policy=policy' * has_policy}{keywords}))"
        )
    return (
        f"To see it again in {count}:\n\n"
        f"    actions = iter({actions})\n"
        f"    {call}{len(short.rows)}, policy=lambda _: next(actions){keywords}))"
    )


def _keywords(sync: object, options: Mapping[str, Any]) -> str:
    """Spell out the keywords of a call. One that has no short literal goes by its name."""
    texts = {name: repr(value) for name, value in options.items()}
    spelt = (
        f", {name}={name if len(text) > 100 or '<' in text else text}"
        for name, text in texts.items()
    )
    return ", sync=sync" * bool(sync) + "".join(spelt)


def _literal(value: Any) -> str:
    """Write an action so that it reads back exactly."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if not hasattr(value, "__array__"):
        return repr(value)
    from eqreg_gymnasium._copying import plain

    if not getattr(value := plain(value), "ndim", 0):
        return repr(value)
    shortest = value.astype(str).astype(float) if value.dtype.kind == "f" else value
    return f"np.{value.dtype}({shortest.tolist()})"


def _brief(value: object) -> str:
    import numpy as np

    short = reprlib.Repr()
    short.maxother = short.maxstring = 160
    with np.printoptions(threshold=24, edgeitems=3):
        return f"{' '.join(short.repr(value).split()):.400}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
