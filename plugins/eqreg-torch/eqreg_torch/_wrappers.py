"""Tensor subclasses that wrap other tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from eqreg import Comparator, ComparisonError, Node, Options
from eqreg_torch._state import hung_on
from eqreg_torch._storage import check_stored


class _Wrappers(Comparator):
    def attributes(self, tensor: torch.Tensor, /) -> Mapping[str, object]:
        return hung_on(tensor)


class MaskedTensors(_Wrappers):
    """The mask is data, and what it hides is not."""

    def reads(self, registered: type, /) -> tuple[str, ...]:
        return "_masked_data", "_masked_mask"

    def unpack(self, tensor: Any, options: Options, /) -> Node:
        data, mask = tensor.get_data().detach(), tensor.get_mask()
        check_stored(data, mask)
        if not (data.ndim or mask):  # As a zero, it would meet a plain one.
            return Node({"is_hidden": True}, meta={"dtype": data.dtype}, attrs=True)
        visible = data.masked_fill(~mask, 0) if data.layout == torch.strided else data * mask
        return Node({(): visible}, meta={"mask": mask})


class DTensors(_Wrappers):
    """Reads only what this rank holds: a collective would hang unless every rank joined it."""

    def reads(self, registered: type, /) -> tuple[str, ...]:
        return "_local_tensor", "_spec"

    def unpack(self, tensor: Any, options: Options, /) -> object:
        return tensor.to_local() if is_whole(tensor) else tensor

    def shard(self, tensor: Any, /) -> Any:
        from eqreg_torch._checksums import describe_shard

        return None if is_whole(tensor) else describe_shard(tensor)

    def equal(self, a: Any, b: Any, options: Options, /) -> None:
        if not (is_whole(a) and is_whole(b)):
            raise ComparisonError(
                "this rank holds only part of the DTensor. Compare to_local(), or full_tensor() "
                "on every rank, or check its replicas with eqreg_torch.diff_replicas"
            )


def is_whole(tensor: Any) -> bool:
    """Tell whether this rank holds all of a DTensor's value."""
    in_mesh = tensor.device_mesh.get_coordinate() is not None
    return in_mesh and all(placement.is_replicate() for placement in tensor.placements)
