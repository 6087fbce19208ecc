"""Reads the episodes of Minari and RLlib as columns, and a Minari dataset as its episodes."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from eqreg import Comparator, Node, Options

_COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations", "infos")


def columns_of(episode: Any) -> dict[str, Any]:
    """Give the arguments of `Rollout.from_columns` for an episode."""
    for module, name, read in (
        ("minari", "EpisodeData", _of_minari),
        ("ray.rllib.env.single_agent_episode", "SingleAgentEpisode", _of_rllib),
    ):
        if isinstance(episode, getattr(sys.modules.get(module), name, ())):
            return read(episode)
    raise TypeError(
        "expected Minari's EpisodeData or RLlib's SingleAgentEpisode, not a "
        f"{type(episode).__name__}. Index a dataset, or take one of a game's agent_episodes"
    )


def _of_minari(episode: Any) -> dict[str, Any]:
    count = len(episode)
    return {
        "observations": _rows(episode.observations, count + 1),
        "actions": _rows(episode.actions, count),
        "rewards": episode.rewards.tolist(),
        "terminations": episode.terminations.tolist(),
        "truncations": episode.truncations.tolist(),
        "infos": _rows(episode.infos, count + 1) if episode.infos else None,
    }


def _rows(column: Any, count: int) -> list[Any]:
    """Give the steps of a nest whose leaves are arrays or, for text, lists."""
    if isinstance(column, Mapping):
        parts = {key: _rows(part, count) for key, part in column.items()}
        return [{key: part[row] for key, part in parts.items()} for row in range(count)]
    if isinstance(column, tuple):
        return list(zip(*(_rows(part, count) for part in column), strict=True))
    if len(column) != count:
        raise ValueError(f"a column of the episode has {len(column)} rows, and not {count}")
    return list(column)


def _of_rllib(episode: Any) -> dict[str, Any]:
    steps = range(len(episode))
    spaces = {name: getattr(episode, name) for name in ("observation_space", "action_space")}
    return {
        "observations": [episode.get_observations(step) for step in range(len(episode) + 1)],
        "actions": [episode.get_actions(step) for step in steps],
        "rewards": [episode.get_rewards(step) for step in steps],
        "terminations": [bool(episode.is_terminated) and step == steps[-1] for step in steps],
        "truncations": [bool(episode.is_truncated) and step == steps[-1] for step in steps],
        "infos": episode.get_infos(),
        "spaces": {name: space for name, space in spaces.items() if space is not None} or None,
    }


class Datasets(Comparator):
    """A ``MinariDataset``: its spaces and its episodes, read one at a time."""

    covers_subclasses = True

    def unpack(self, dataset: Any, options: Options, /) -> Node:
        meta = {name: getattr(dataset, name) for name in ("observation_space", "action_space")}
        meta |= {name: item for name, item in vars(dataset).items() if not name.startswith("_")}
        if options.check_private:
            meta |= {"id": dataset.id, "env_spec": dataset.env_spec}
        return Node(_Episodes(dataset), meta=meta, lazy=True)


class _Episodes(Sequence[Any]):
    """The columns of each episode. Its id is only where it lies in the storage."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        episode = self._dataset[index]
        return {name: getattr(episode, name) for name in _COLUMNS}
