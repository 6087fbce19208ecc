"""Episodes by content: random ids, clocks, spaces and the kind of storage are not data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eqreg import Comparator, Node, Options
from eqreg_ray._buffers import all_steps, as_numpy, as_reward


class _Episodes(Comparator):
    def reads(self, registered: type, /) -> tuple[str, ...]:
        return ()  # An episode has only slots, which eqreg leaves to the comparator unasked.


class SingleAgent(_Episodes):
    """``SingleAgentEpisode``. Steps count from the start of the chunk, after its lookback."""

    def unpack(self, episode: Any, options: Options, /) -> Node:
        own: dict[str, Any] = {}
        lookback: dict[str, Any] = {}
        for name, read in (
            ("observations", as_numpy),
            ("actions", as_numpy),
            ("rewards", as_reward),
            ("infos", None),
        ):
            lookback[name], own[name] = _split(getattr(episode, name), read)
        outputs = {
            key: _split(buffer, as_numpy) for key, buffer in episode.extra_model_outputs.items()
        }
        lookback["extra_model_outputs"] = {
            key: early for key, (early, _) in outputs.items() if early
        }
        own["extra_model_outputs"] = {key: late for key, (_, late) in outputs.items() if late}
        header = {
            "agent_id": episode.agent_id,
            "module_id": episode.module_id,
            "t_started": int(episode.t_started),
        }
        children = {**header, **own, **_ending(episode), "lookback": lookback}
        return Node(children | _spaces(episode, options), attrs=True)


class MultiAgent(_Episodes):
    """``MultiAgentEpisode``: its agents' episodes, their timing, and what is still pending."""

    def unpack(self, episode: Any, options: Options, /) -> Node:
        # These are defaultdicts, in which merely looking an agent up leaves an empty entry.
        timing = {
            agent: steps
            for agent, each in episode.env_t_to_agent_t.items()
            if (steps := all_steps(each))
        }
        children = {
            "agent_episodes": episode.agent_episodes,
            "env_t_started": int(episode.env_t_started),
            "env_t": int(episode.env_t),
            "agent_t_started": {agent: int(t) for agent, t in episode.agent_t_started.items() if t},
            "env_t_to_agent_t": timing,
            "hanging_actions": {
                agent: as_numpy(each) for agent, each in episode._hanging_actions_end.items()
            },
            "hanging_extra_model_outputs": {
                agent: as_numpy(each)
                for agent, each in episode._hanging_extra_model_outputs_end.items()
                if each
            },
            "hanging_rewards_begin": _pending(episode._hanging_rewards_begin),
            "hanging_rewards_end": _pending(episode._hanging_rewards_end),
        }
        if options.check_private:
            children["agent_to_module_mapping"] = episode._agent_to_module_mapping
        return Node(children | _ending(episode) | _spaces(episode, options), attrs=True)


class Buffers(Comparator):
    """A bare ``InfiniteLookbackBuffer``, whose own ``__eq__`` takes 100000 for 100001."""

    def reads(self, registered: type, /) -> tuple[str, ...]:
        return "data", "lookback", "finalized", "_space", "_space_struct"

    def unpack(self, buffer: Any, options: Options, /) -> Node:
        lookback, steps = _split(buffer, as_numpy)
        return Node({"steps": steps, "lookback": lookback, "space": buffer.space}, attrs=True)


def _split(buffer: Any, read: Callable[[Any], Any] | None) -> tuple[list[Any], list[Any]]:
    steps = all_steps(buffer)
    if set(map(type, steps)) == {int, float}:  # NumPy storage promotes them all.
        steps = [float(step) if float(step) == step else step for step in steps]
    steps = steps if read is None else list(map(read, steps))
    return steps[: buffer.lookback], steps[buffer.lookback :]


def _pending(rewards: dict[Any, Any]) -> dict[Any, Any]:
    return {agent: as_reward(reward) for agent, reward in rewards.items() if reward}


def _spaces(episode: Any, options: Options) -> dict[str, Any]:
    names = ("observation_space", "action_space") if options.check_private else ()
    return {name: getattr(episode, name) for name in names}


def _ending(episode: Any) -> dict[str, Any]:
    return {
        "is_terminated": bool(episode.is_terminated),
        "is_truncated": bool(episode.is_truncated),
        "custom_data": episode.custom_data,
    }
