"""The comparator for tensors: it sorts them by kind, and reads the dense ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn.parameter import is_lazy

from eqreg import ArrayComparator, ComparisonError, Node, Options
from eqreg_torch import _jagged
from eqreg_torch._dtypes import NUMERIC, widen
from eqreg_torch._identical import identical
from eqreg_torch._sparse import SPARSE_LAYOUTS, coalesced_entries
from eqreg_torch._storage import check_stored


class Tensors(ArrayComparator):
    """Dense, nested, sparse, quantized, meta and uninitialized tensors."""

    sliceable = True

    def to_numpy(self, array: torch.Tensor, /) -> NDArray[Any]:
        return widen(array).cpu().numpy()

    def meta(self, array: torch.Tensor, /) -> Mapping[str, Any]:
        layout = _name(array.layout)
        meta = {"dtype": _name(array.dtype), "device": array.device}
        if array.is_nested:
            return {"layout": f"nested {layout}", **meta}
        return {
            "layout": f"meta {layout}" if array.is_meta else layout,
            "shape": tuple(array.shape),
            **meta,
        }

    def sparse_entries(self, array: torch.Tensor, /) -> tuple[NDArray[Any], NDArray[Any]] | None:
        return coalesced_entries(array) if array.layout in SPARSE_LAYOUTS else None

    def device_namespace(self, a: torch.Tensor, b: torch.Tensor, /) -> ModuleType | None:
        together = a.is_cuda and a.device == b.device and a.layout == b.layout == torch.strided
        return torch if together else None

    def widen(self, block: torch.Tensor, /) -> torch.Tensor:
        return widen(block)

    def equal(self, a: torch.Tensor, b: torch.Tensor, options: Options, /) -> bool | None:
        if options.where is None and identical(a, b, options.equal_nan):
            return True
        if _jagged.is_jagged(a) or _jagged.is_jagged(b):
            return self._equal_packed(a, b, options)
        return super().equal(a, b, options)

    def unpack(self, tensor: torch.Tensor, options: Options, /) -> object:
        if is_lazy(tensor):
            return Node({"is_lazy": True}, meta={"dtype": tensor.dtype}, attrs=True)
        if tensor.is_nested:
            return self._unpack_nested(tensor)
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return self._unpack_wrapper(tensor)
        if tensor.is_meta:
            return Node({"is_meta": True}, meta=self.meta(tensor), attrs=True)
        if tensor.is_mkldnn:
            return tensor.to_dense()
        check_stored(tensor)
        if tensor.dtype not in NUMERIC:
            # As metadata, since a gap of one between codes can stand for any gap between values.
            return Node(
                {"is_coded": True}, meta={**self.meta(tensor), **_coding(tensor)}, attrs=True
            )
        return tensor

    def _equal_packed(self, a: torch.Tensor, b: torch.Tensor, options: Options) -> bool | None:
        """Compare jagged tensors at once if their rows line up, or else leave it to the walk."""
        mask = options.where
        buffers = (
            _jagged.aligned_values(a, b) if mask is None else _jagged.aligned_values(a, b, mask)
        )
        if buffers is None:
            return None
        if mask is not None:
            options = replace(options, where=buffers[2])
        return self.equal(buffers[0], buffers[1], options)

    def _unpack_nested(self, tensor: torch.Tensor) -> Node:
        rows, meta = _jagged.rows(tensor), dict(self.meta(tensor))
        if not rows and _jagged.is_jagged(tensor) and tensor.dim() > 2:
            meta["row_shape"] = _jagged.row_shape(tensor)  # No row is there to show it.
        return Node(rows, meta=meta, rows=True)

    def _unpack_wrapper(self, tensor: Any) -> Node:
        """Open a subclass that keeps its data elsewhere, as those of quantization libraries do."""
        if not hasattr(tensor, "__tensor_flatten__"):
            raise ComparisonError(
                f"a {type(tensor).__name__} intercepts every operation, so its values cannot be "
                "trusted to be read. Register a comparator for it"
            )
        names, context = tensor.__tensor_flatten__()
        inner = {name: getattr(tensor, name) for name in names}
        return Node(inner, meta={**self.meta(tensor), "context": context}, attrs=True)


def _name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def _coding(tensor: torch.Tensor) -> dict[str, object]:
    if not tensor.is_quantized:
        return {"codes": tensor.detach().view(torch.int16 if tensor.itemsize == 2 else torch.uint8)}
    scheme: dict[str, object]
    if tensor.qscheme() == torch.per_tensor_affine:
        scheme = {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    else:
        scheme = {
            "axis": tensor.q_per_channel_axis(),
            "scale": tensor.q_per_channel_scales(),
            "zero_point": tensor.q_per_channel_zero_points(),
        }
    return {"scheme": _name(tensor.qscheme()), **scheme, "codes": tensor.int_repr()}
