"""Reads sparse tensors of any layout without making them dense."""

from __future__ import annotations

import math
from typing import Any

import torch
from numpy.typing import NDArray

from eqreg_torch._dtypes import widen

_BY_ROW = (torch.sparse_csr, torch.sparse_bsr)
SPARSE_LAYOUTS = (torch.sparse_coo, *_BY_ROW, torch.sparse_csc, torch.sparse_bsc)


def buffers(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Give the dense tensors that hold a sparse one's indices and values."""
    if tensor.is_sparse:
        return tensor._indices(), tensor._values()
    return *_compressed_indices(tensor), tensor.detach().values()


def coalesced_entries(tensor: torch.Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give ascending row-major positions, and the sum of the values stored at each."""
    tensor = tensor.detach()
    starts, values = _coordinates(tensor) if tensor.is_sparse else _compressed(tensor)
    inner = math.prod(tensor.shape[tensor.ndim - tensor.dense_dim() :])
    positions = (starts.reshape(-1, 1) * inner + _up_to(inner)).reshape(-1)
    unique, slots = torch.unique(positions, return_inverse=True)
    # Summed by hand: coalesce lacks several dtypes. uint64 adds the same as int64.
    flat = widen(values).reshape(-1).cpu()
    addable = flat.view(torch.int64) if flat.dtype == torch.uint64 else flat
    sums = addable.new_zeros(len(unique)).index_add_(0, slots, addable).view(flat.dtype)
    return unique.numpy(), widen(sums.to(tensor.dtype)).numpy()


def _coordinates(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each stored value's position among the sparse axes."""
    indices = tensor._indices().cpu()
    positions = indices.new_zeros(indices.shape[1])
    for length, index in zip(tensor.shape, indices, strict=False):
        positions = positions * length + index
    return positions, tensor._values()


def _compressed(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the same for batches of compressed rows or columns, of blocks or of single values."""
    bounds, minor = (indices.cpu().long() for indices in _compressed_indices(tensor))
    minor = minor.reshape(-1)
    axis, lines, values = bounds.ndim - 1, bounds.shape[-1] - 1, tensor.values()
    line = torch.repeat_interleave(bounds.diff().reshape(-1))
    batch, major = line // max(lines, 1), line % max(lines, 1)
    row, column = (major, minor) if tensor.layout in _BY_ROW else (minor, major)

    blocked = tensor.layout in (torch.sparse_bsr, torch.sparse_bsc)
    height, width = values.shape[axis + 1 : axis + 3] if blocked else (1, 1)
    rows = (batch * tensor.shape[axis] + row * height)[:, None, None] + _up_to(height)[:, None]
    columns = (column * width)[:, None, None] + _up_to(width)
    return rows * tensor.shape[axis + 1] + columns, values


def _compressed_indices(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if tensor.layout in _BY_ROW:
        return tensor.crow_indices(), tensor.col_indices()
    return tensor.ccol_indices(), tensor.row_indices()


def _up_to(stop: int) -> torch.Tensor:
    return torch.arange(stop, device="cpu")  # The default device is the user's to change.
