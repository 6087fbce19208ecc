"""Finds the moment at which two rollouts part."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_gymnasium._rollout import Rollout

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    a: object, b: object, /, **options: Unpack[eqreg.OptionKeywords]
) -> Divergence | None:
    """Find the earliest step at which two rollouts, lists of steps or TensorDicts differ.

    A TensorDict's steps lie along the batch axis that is named ``time``, or else its last one.
    Paths and patterns look like ``steps[7].observation.position``.
    """
    given = a, b
    a, b = _by_step(a), _by_step(b)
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
    if len(a) != len(b):
        found = eqreg.diff(_nest(a), _nest(b), **options)
    elif not common and a is not given[0] and b is not given[1]:  # No steps, but keys and dtypes.
        found = eqreg.diff({"steps": given[0]}, {"steps": given[1]}, **options)
    return Divergence(common, found) if found else None


def _by_step(run: Any) -> Rollout | Sequence[Any]:
    if isinstance(run, (Rollout, list, tuple)):
        return run
    tensordict = sys.modules.get("tensordict")
    if not (tensordict and tensordict.is_tensor_collection(run)):
        raise TypeError(
            f"expected a Rollout, a list of steps or a TensorDict, not a {type(run).__name__}. "
            "What eqreg.load gives only stands for one: use Rollout.load, or eqreg.diff"
        )
    if not run.batch_size:
        raise ValueError("the TensorDict has no time axis; set its batch_size")
    axis = run.names.index("time") if "time" in run.names else len(run.batch_size) - 1
    return list(run.unbind(axis)) if run.batch_size[axis] else []


def _nest(rollout: Rollout | Sequence[Any]) -> dict[str, Any]:
    if isinstance(rollout, Rollout):
        return {"start": rollout.start, "steps": list(rollout.steps)}
    return {"steps": list(rollout)}


def _moment(difference: eqreg.Difference) -> Any:
    return difference.path[1] if difference.path[0] == "steps" else -1
