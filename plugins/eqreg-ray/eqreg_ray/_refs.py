"""Compares two objects where they are stored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_ray._cluster import require_running, summarize

if TYPE_CHECKING:
    from ray import ObjectRef
    from typing_extensions import Unpack


def diff_refs(
    a: ObjectRef[Any],
    b: ObjectRef[Any],
    /,
    *,
    limit: int = 1000,
    **options: Unpack[eqreg.OptionKeywords],
) -> eqreg.Diff:
    """Compare two objects in a task, with this process's registry. Only the report comes back.

    Raises:
        ComparisonError: If eqreg cannot tell, the worker lacks one of this process's plugins,
            or anything remote fails, such as the task that was to produce an object.
    """
    import ray

    require_running("diff_refs")
    if not (isinstance(a, ray.ObjectRef) and isinstance(b, ray.ObjectRef)):
        raise TypeError("diff_refs takes two ObjectRefs; for values at hand, use eqreg.diff")
    options["registry"] = options.get("registry") or eqreg.default_registry
    eqreg.check_options(**options)  # A mistake in the options is a local error.
    eqreg.diff(None, None, limit=limit)
    # Asking for a CPU could wait for ever on a cluster whose actors hold them all.
    task = ray.remote(num_cpus=0)(_compare).remote(a, b, {"limit": limit, **options})
    try:
        outcome: eqreg.Diff | eqreg.ComparisonError = ray.get(task)
    except Exception as error:
        # Ray's errors inherit the remote class too, so an AssertionError would look like ours.
        raise eqreg.ComparisonError(f"a remote task failed with {summarize(error)}") from error
    if isinstance(outcome, eqreg.ComparisonError):
        raise outcome
    return outcome


def _compare(a: Any, b: Any, options: dict[str, Any]) -> eqreg.Diff | eqreg.ComparisonError:
    try:
        return eqreg.diff(a, b, **options)
    except eqreg.ComparisonError as error:
        return error


def refuse(ref: object) -> object:
    """Stand where a comparator for ObjectRef would: two refs say nothing about their content."""
    raise eqreg.ComparisonError(
        "an ObjectRef is not its content. Use eqreg_ray.diff_refs, or ray.get it first"
    )
