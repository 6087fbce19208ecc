"""The DTensors in one rank's file, where that rank's part is all that there is to compare."""

from __future__ import annotations

from collections.abc import Iterable

from torch.distributed.tensor import DTensor

from eqreg import Comparator, Node, Options


class SavedShard(DTensor):
    """A DTensor from a file. A live one is refused, since a part says nothing of the whole."""

    __eqreg_name__ = "eqreg_torch.SavedShard"
    __slots__ = ()


def mark_shards(values: Iterable[object]) -> None:
    """Change the class of each partial DTensor in place, which works in any container."""
    for value in values:
        if type(value) is DTensor and not all(each.is_replicate() for each in value.placements):
            value.__class__ = SavedShard


class SavedShards(Comparator):
    """The rank's own values, and where they lie in the whole."""

    def unpack(self, shard: SavedShard, options: Options, /) -> Node:
        mesh = shard.device_mesh
        place = {
            "shape": tuple(shard.shape),
            "placements": repr(shard.placements),
            "mesh": tuple(mesh.shape),
            "coordinate": tuple(mesh.get_coordinate() or ()),
        }
        return Node({"local": shard._local_tensor}, meta=place, attrs=True)
