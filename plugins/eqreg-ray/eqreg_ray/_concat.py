"""Joins two chunks of an RLlib episode."""

from __future__ import annotations

from contextlib import suppress
from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any

import eqreg
from eqreg_ray._buffers import all_steps, as_numpy, own_steps, stackable
from eqreg_ray._lookback import check_lookback

if TYPE_CHECKING:
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode
    from typing_extensions import Unpack


def concat_episodes(
    first: SingleAgentEpisode,
    second: SingleAgentEpisode,
    /,
    **options: Unpack[eqreg.OptionKeywords],
) -> SingleAgentEpisode:
    """Join two chunks into a new episode, with the lookback and the storage of `first`.

    The options apply to each observation that both chunks hold. Neither chunk changes.

    Raises:
        ValueError: If `second` does not continue `first`.
        MismatchError: If the observations at the seam differ, or the lookback of `second`
            contradicts `first`.
    """
    __tracebackhide__ = True
    _check_fit(first, second)
    observations, following = all_steps(first.observations), own_steps(second.observations)
    with eqreg.Comparison(**options) as comparison:
        if found := comparison.diff(as_numpy(observations[-1]), as_numpy(following[0])):
            context = f"the chunks have different observations at their seam, step {first.t}"
            raise eqreg.MismatchError(found, context)
        check_lookback(first, second, comparison, options)

    joined: Any = copy(first)
    joined.observations = _buffer(first.observations, observations + following[1:])
    for name in ("actions", "rewards"):
        setattr(joined, name, _continued(getattr(first, name), getattr(second, name)))
    *earlier, seam = all_steps(first.infos)
    seam_again, *later = own_steps(second.infos)
    joined.infos = _buffer(first.infos, [*earlier, {**seam_again, **seam}, *later])
    joined.extra_model_outputs = {
        key: _continued(first.extra_model_outputs.get(key), second.extra_model_outputs.get(key))
        for key in first.extra_model_outputs | second.extra_model_outputs
    }
    joined.t, joined._last_step_time = second.t, second._last_step_time or first._last_step_time
    joined.is_terminated, joined.is_truncated = second.is_terminated, second.is_truncated
    joined._last_added_observation = joined.observations.data[-1]
    joined._last_added_infos = joined.infos.data[-1]
    joined._custom_data = deepcopy(first.custom_data | second.custom_data)
    result: SingleAgentEpisode = _in_numpy(joined) if first.observations.finalized else joined
    return result


def _in_numpy(episode: Any) -> Any:
    """Convert to NumPy storage, unless that would round or broadcast a step."""
    import numpy as np

    buffers = [episode.observations, episode.actions, *episode.extra_model_outputs.values()]
    if not all(stackable(buffer.data) for buffer in buffers):
        return episode
    episode.rewards.data = list(np.array(episode.rewards.data))  # One dtype that holds them all.
    return episode.to_numpy()


def _check_fit(first: Any, second: Any) -> None:
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    for name, chunk in (("first", first), ("second", second)):
        if not isinstance(chunk, SingleAgentEpisode):
            raise TypeError(
                f"the {name} chunk is a {type(chunk).__name__}, not a SingleAgentEpisode"
            )
        if not len(chunk.observations):
            raise ValueError(f"the {name} chunk has no observation; it was never reset")
    if first.id_ != second.id_:
        raise ValueError(f"the chunks have different ids: {first.id_!r} and {second.id_!r}")
    if first.is_done:
        ending = "terminated" if first.is_terminated else "truncated"
        raise ValueError(f"the first chunk is finished ({ending}), so nothing can follow it")
    if first.t != second.t_started:
        raise ValueError(
            f"the first chunk ends at time step {first.t}, "
            f"but the second starts at {second.t_started}"
        )
    if (
        len(first)
        and len(second)
        and (odd := set(first.extra_model_outputs) ^ set(second.extra_model_outputs))
    ):
        raise ValueError(f"only one chunk has the extra model outputs {sorted(odd)}")


def _continued(first: Any, second: Any) -> Any:
    """Join two buffers. A chunk with no steps may lack one."""
    if first is None:
        buffer = _buffer(second, own_steps(second))
        buffer.lookback = 0
        return buffer
    return _buffer(first, all_steps(first) + ([] if second is None else own_steps(second)))


def _buffer(like: Any, steps: list[Any]) -> Any:
    """Make a buffer in list storage, with the lookback and the space of another."""
    with suppress(TypeError, RuntimeError):  # What cannot be copied is shared.
        steps = deepcopy(steps)
    return type(like)(data=steps, lookback=like.lookback, space=like.space)
