"""Finds the moment at which two rollouts part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._record import Policy, record
from eqreg_gymnasium._rollout import Rollout

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WALL_CLOCK = ("**.info.**.episode.t",)


@dataclass(frozen=True)
class Divergence:
    """The earliest step at which two rollouts differ, and how they differ there.

    `step` counts calls of ``env.step`` from zero. A difference in the first observation is at
    step 0 too, with paths that begin with ``start``.
    """

    step: int
    diff: eqreg.Diff

    def __str__(self) -> str:
        return f"the rollouts diverge at step {self.step}: {self.diff}"


def first_divergence(
    a: Rollout | Sequence[Any],
    b: Rollout | Sequence[Any],
    /,
    **options: Unpack[eqreg.OptionKeywords],
) -> Divergence | None:
    """Find the earliest step at which two rollouts, or two lists of steps, differ.

    Paths and patterns look like ``steps[7].observation.position``.
    """
    common = min(len(a), len(b))
    # A nest is walked in order, so with steps outermost the first difference is the earliest.
    found = eqreg.diff(_nest(a[:common]), _nest(b[:common]), **options)
    if found:
        moment = _moment(found[0])
        there = [each for each in found if _moment(each) == moment]
        truncated = found.truncated and len(there) == len(found)
        return Divergence(
            max(moment, 0), eqreg.Diff(there, truncated=truncated, unmatched=found.unmatched)
        )
    found = eqreg.diff(_nest(a), _nest(b), **options) if len(a) != len(b) else found
    return Divergence(common, found) if found else None


def _nest(rollout: Rollout | Sequence[Any]) -> dict[str, Any]:
    if isinstance(rollout, Rollout):
        return {"start": rollout.start, "steps": list(rollout.steps)}
    if not isinstance(rollout, (list, tuple)):
        raise TypeError(f"expected a Rollout or a list of steps, not a {type(rollout).__name__}")
    return {"steps": list(rollout)}


def _moment(difference: eqreg.Difference) -> Any:
    return difference.path[1] if difference.path[0] == "steps" else -1


def assert_deterministic(
    make_env: Callable[[], Any],
    *,
    seed: int,
    steps: int,
    policy: Policy | None = None,
    **options: Unpack[eqreg.OptionKeywords],
) -> None:
    """Record two fresh environments with one seed, and explain where they first differ.

    The wall-clock time of ``RecordEpisodeStatistics`` is ignored, besides any `ignore`.

    Raises:
        MismatchError: If the rollouts differ.
    """
    __tracebackhide__ = True
    ignore = options.get("ignore", ())
    options["ignore"] = [
        *_WALL_CLOCK,
        *([ignore] if isinstance(ignore, (str, eqreg.Path)) else ignore),
    ]
    eqreg.equal(None, None, **options)  # Checks the options before the long part.
    rollouts = []
    for _ in range(2):
        with closing(make_env()) as env:
            rollouts.append(record(env, seed=seed, steps=steps, policy=policy))
    if divergence := first_divergence(*rollouts, **options):
        found = divergence.diff
        unmatched = [pattern for pattern in found.unmatched if pattern not in _WALL_CLOCK]
        raise eqreg.MismatchError(
            eqreg.Diff(found, truncated=found.truncated, unmatched=unmatched),
            f"two runs with seed {seed} diverge at step {divergence.step}",
        )
