"""What collective checks share: a failure on one rank must reach all, or the others would hang."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from eqreg import ComparisonError

_Result = TypeVar("_Result")


def check_member(group: dist.ProcessGroup | None, caller: str) -> None:
    """Raise unless this rank can take part in the group's collectives."""
    if not dist.is_initialized() or dist.get_rank(group) < 0:
        raise ValueError(f"{caller} needs an initialized process group that this rank is in")


def attempt(work: Callable[..., _Result], *arguments: object) -> _Result | ComparisonError:
    """Return an error in place of raising it, so that it can be sent to the other ranks."""
    try:
        return work(*arguments)
    except ComparisonError as error:
        return ComparisonError(f"on rank {dist.get_rank()}, {error.args[0]}", error.path)
    except Exception as error:
        return ComparisonError(
            f"rank {dist.get_rank()} raised {type(error).__name__}: {error}. "
            "Skip what cannot be read or pickled with ignore="
        )


def unless_failed(outcome: Any) -> Any:
    """Raise what `attempt` caught, or else pass its result on."""
    if isinstance(outcome, ComparisonError):
        raise outcome
    return outcome


def from_all(own: object, group: dist.ProcessGroup | None) -> list[Any]:
    """Give every rank's object, or raise the first that is an error."""
    everyone = [None] * dist.get_world_size(group)
    dist.all_gather_object(everyone, own, group)
    return list(map(unless_failed, everyone))
