"""Spaces, by what defines them. It is all metadata, which no tolerance loosens."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces

from eqreg import Comparator, Node, Options

_OF_ANY_SPACE = ("_shape", "dtype", "_np_random")
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    spaces.Box: ("low", "high", "bounded_below", "bounded_above", "low_repr", "high_repr"),
    spaces.Discrete: ("n", "start"),
    spaces.MultiDiscrete: ("nvec", "start"),
    spaces.MultiBinary: ("n",),
    spaces.Text: (
        "min_length",
        "max_length",
        "_char_set",
        "_char_list",
        "_char_index",
        "_char_str",
    ),
    spaces.Tuple: ("spaces",),
    spaces.Dict: ("spaces", "sort_keys"),
    spaces.Sequence: ("feature_space", "stack", "stacked_feature_space"),
    spaces.Graph: ("node_space", "edge_space", "batch_node_space", "batch_edge_space"),
    spaces.OneOf: ("spaces",),
}
"""What defines each space, and what it derives from that."""


class Spaces(Comparator):
    """The ten spaces of Gymnasium, and the shape and dtype of any other."""

    def reads(self, registered: type, /) -> tuple[str, ...]:
        return _OF_ANY_SPACE + _ATTRIBUTES.get(registered, ())

    def unpack(self, space: Any, options: Options, /) -> Node:
        if isinstance(space, spaces.Dict):
            return Node(space.spaces, meta=_private(space, options), ordered=True)
        kind, private = {"type": type(space).__qualname__}, _private(space, options)
        if isinstance(space, (spaces.Tuple, spaces.OneOf)):
            return Node(space.spaces, meta=kind | private)
        return Node(_subspaces(space), meta=kind | _definition(space) | private, attrs=True)


def _private(space: Any, options: Options) -> dict[str, Any]:
    # Reading `np_random` would create the generator.
    return {"np_random": vars(space).get("_np_random")} if options.check_private else {}


def _subspaces(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Sequence):
        return {"feature_space": space.feature_space}
    if isinstance(space, spaces.Graph):
        return {"node_space": space.node_space, "edge_space": space.edge_space}
    return {}


def _definition(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Text):
        # The default characters come in an order that varies from process to process.
        characters = "".join(sorted(space.character_set))
        return {
            "min_length": int(space.min_length),
            "max_length": int(space.max_length),
            "character_set": characters,
        }
    if isinstance(space, spaces.Sequence):
        return {"stack": bool(space.stack)}
    shape, dtype = getattr(space, "_shape", None), getattr(space, "dtype", None)
    form = {"shape": shape and tuple(map(int, shape)), "dtype": dtype}
    if isinstance(space, spaces.Discrete):
        return form | {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return form | {"nvec": space.nvec, "start": space.start}
    if isinstance(space, spaces.Box):
        bounds = ("low", "high", "bounded_below", "bounded_above")
        return form | {name: getattr(space, name) for name in bounds}
    return form
