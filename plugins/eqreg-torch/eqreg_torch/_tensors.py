"""The comparator for tensors: it sorts them by kind, and reads the dense ones."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nested._internal.nested_tensor import NestedTensor
from torch.nn.parameter import is_lazy

from eqreg import ArrayComparator, Backend, ComparisonError, Node, Options
from eqreg_torch import _devices, _jagged
from eqreg_torch._batching import take_jagged
from eqreg_torch._dtypes import NUMERIC, as_numpy, bare, signed_view
from eqreg_torch._identical import identical, is_plain
from eqreg_torch._sparse import SPARSE_LAYOUTS, coalesced_entries
from eqreg_torch._state import hung_on
from eqreg_torch._storage import check_stored, finished

_HOST_BLOCK = 1 << 18  # A smaller one would not repay the cost of slicing a tensor.
_JAGGED_STORAGE = (
    "_values", "_offsets", "_lengths", "_ragged_idx", "_size", "_strides", "_metadata_cache",
    "_dynamo_propagated_dynamic_indices",
)  # fmt: skip


class Tensors(ArrayComparator):
    """Dense, nested, sparse, quantized, meta and uninitialized tensors."""

    sliceable = True

    def to_numpy(self, array: torch.Tensor, /) -> NDArray[Any]:
        return as_numpy(finished(array) if array.is_cpu else _devices.to_host(finished(array)))

    def from_numpy(self, values: NDArray[Any], dtype: str, /) -> torch.Tensor:
        return torch.from_numpy(values.copy()).to(getattr(torch, dtype))

    def block_size(self, array: torch.Tensor, /) -> int:
        return _devices.BLOCK if self._is_on_gpu(array) else _HOST_BLOCK

    def reads(self, registered: type, /) -> Collection[str]:
        return _JAGGED_STORAGE if registered is NestedTensor else ()

    def attributes(self, tensor: torch.Tensor, /) -> Mapping[str, object]:
        return hung_on(tensor)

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

    def backend_of(self, array: torch.Tensor, /) -> Backend | None:
        if not self._is_on_gpu(array):
            return None
        if is_plain(array):
            return _devices.Kernels(array.device)
        is_dense = array.layout is torch.strided and self.unpack(array, Options()) is array
        return _devices.Device(array.device) if is_dense else None

    def is_ragged(self, array: torch.Tensor, /) -> bool:
        return array.is_nested and array.dtype in NUMERIC and not array.is_meta

    def packed(self, array: Any, /) -> tuple[torch.Tensor, Any, int] | None:
        if not _jagged.is_jagged(array) or array.lengths() is not None:
            return None
        values, lengths, axis = _jagged.pack(array)
        return (values, lengths.numpy(), axis) if is_plain(values) else None

    def take(self, array: torch.Tensor, rows: NDArray[Any], /) -> torch.Tensor | None:
        array = finished(array)
        index = torch.tensor(rows, dtype=torch.int64, device="cpu")
        if _jagged.is_jagged(array):
            return take_jagged(array, index)
        if array.is_nested or self.unpack(array, Options()) is not array:
            return None
        if array.layout is torch.strided:
            return signed_view(bare(array))[index].view(array.dtype)
        if array.is_sparse:
            return array.index_select(0, index.to(array.device))
        if array.ndim - array.dense_dim() != 2:  # Compressed batches need equal numbers of entries.
            return None
        taken = array.to_sparse().index_select(0, index.to(array.device)).coalesce()
        blocks = (1, 1) if array.layout in (torch.sparse_bsr, torch.sparse_bsc) else None
        return taken.to_sparse(layout=array.layout, blocksize=blocks)

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        if (a.__dict__ or b.__dict__) and (hung_on(a) or hung_on(b)):
            return None
        if _jagged.is_jagged(a) and _jagged.is_jagged(b):
            same = self.equal(a._values, b._values, options) and _jagged.same_layout(a, b)
            return same or None  # Unlike buffers may still hold the same rows.
        # On a GPU this would wait for each pair, which the walk's queue is there to avoid.
        if options.where is None and not self._is_on_gpu(a) and identical(a, b, options.equal_nan):
            return True
        return None

    def unpack(self, tensor: torch.Tensor, options: Options, /) -> object:
        if (result := finished(tensor)) is not tensor:
            opened = self.unpack(result, options)
            return tensor if opened is result else opened
        if is_lazy(tensor):
            return Node({"is_lazy": True}, meta={"dtype": tensor.dtype}, attrs=True)
        if tensor.is_nested:
            return self._unpack_nested(tensor)
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return self._unpack_wrapper(tensor)
        if tensor.is_meta:
            return Node({"is_meta": True}, meta=self.meta(tensor), attrs=True, is_vacant=True)
        if tensor.is_mkldnn:
            return tensor.to_dense()
        check_stored(tensor)
        if tensor.dtype not in NUMERIC:
            # As metadata, since a gap of one between codes can stand for any gap between values.
            meta = {**self.meta(tensor), **_coding(tensor)}
            decoded = tensor.dequantize if tensor.is_quantized else None
            return Node({"is_coded": True}, meta=meta, attrs=True, decoded=decoded)
        return tensor

    def _is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cuda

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
