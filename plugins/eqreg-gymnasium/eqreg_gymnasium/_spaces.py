"""Spaces, by what defines them. It is all metadata, which no tolerance loosens."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from gymnasium import spaces

from eqreg import Comparator, Node, Options


class Spaces(Comparator):
    """The ten spaces of Gymnasium, and the shape and dtype of any other."""

    def unpack(self, space: Any, options: Options, /) -> Node:
        if isinstance(space, spaces.Dict):
            return _dict_node(space, space.spaces)
        if isinstance(space, (spaces.Tuple, spaces.OneOf)):
            return Node(space.spaces, meta={"type": type(space).__qualname__})
        return Node(
            _subspaces(space),
            meta={"type": type(space).__qualname__, **_definition(space)},
            attrs=True,
        )

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        if isinstance(a, spaces.Dict) and isinstance(b, spaces.Dict):
            # A key on one side only is reported as such, and not as another order.
            return _dict_node(a, b.spaces), _dict_node(b, a.spaces)
        return super().unpack_pair(a, b, options)


def _dict_node(space: spaces.Dict, ordered: Container[str]) -> Node:
    return Node(space.spaces, meta={"key_order": [key for key in space.spaces if key in ordered]})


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
