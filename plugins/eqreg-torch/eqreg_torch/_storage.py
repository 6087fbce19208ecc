"""Refuses a tensor whose values are not where it points. Reading one can crash the process."""

from __future__ import annotations

from typing import Any

import torch

from eqreg import ComparisonError
from eqreg_torch._sparse import SPARSE_LAYOUTS, buffers

_VALUES_PER_ITEM = {torch.quint4x2: 2, torch.quint2x4: 4}


def is_stored(tensor: torch.Tensor) -> bool:
    """Tell whether a strided tensor holds the values that it stands for."""
    size = tensor.nbytes
    if not size:
        return getattr(tensor, "ds_tensor", None) is None
    if not torch._C._has_storage(tensor):  # It wraps another, as under torch.func.
        return True
    if not (tensor.is_contiguous() or tensor.is_nested):
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        size = (1 + sum((length - 1) * stride for length, stride in steps)) * tensor.itemsize
    end = int(tensor.storage_offset()) * tensor.itemsize + size
    return end <= tensor.untyped_storage().nbytes() * _VALUES_PER_ITEM.get(tensor.dtype, 1)


def finished(tensor: Any) -> torch.Tensor:
    """Wait for the collective that is still writing a tensor, and give its result."""
    is_pending = type(tensor).__name__ == "AsyncCollectiveTensor"  # Importing it would be slow.
    result: torch.Tensor = tensor.trigger_wait() if is_pending else tensor
    return result


def has_address(tensor: torch.Tensor) -> bool:
    """Tell whether a kernel can reach a stored tensor. Autograd's zeros point nowhere."""
    return bool(torch._C._has_storage(tensor) and tensor.data_ptr())


def check_stored(*tensors: torch.Tensor) -> None:
    """Raise `ComparisonError` unless each strided or sparse tensor holds its values."""
    for tensor in tensors:
        if all(map(is_stored, buffers(tensor) if tensor.layout in SPARSE_LAYOUTS else [tensor])):
            continue
        if not tensor.numel():
            raise ComparisonError(
                "this ZeRO-3 parameter is empty, since its values are partitioned over the ranks. "
                "Read it under deepspeed.zero.GatheredParameters, or compare its ds_tensor"
            )
        raise ComparisonError(
            "the storage of this tensor was freed, as sharding and offloading do. "
            "Gather or reload its values first, or skip it with ignore="
        )
