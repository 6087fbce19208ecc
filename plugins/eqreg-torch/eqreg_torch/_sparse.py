"""Reads sparse tensors of any layout without making them dense."""

from __future__ import annotations

import math
from typing import Any

import torch
from numpy.typing import NDArray

from eqreg_torch._dtypes import widen

_BY_ROW = (torch.sparse_csr, torch.sparse_bsr)
SPARSE_LAYOUTS = (torch.sparse_coo, *_BY_ROW, torch.sparse_csc, torch.sparse_bsc)


def coalesced_entries(tensor: torch.Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give ascending row-major positions, and the sum of the values stored at each."""
    tensor = tensor.detach()
    starts, values = _coordinates(tensor) if tensor.is_sparse else _compressed(tensor)
    inner = math.prod(tensor.shape[tensor.ndim - tensor.dense_dim() :])
    positions = (starts.reshape(-1, 1) * inner + torch.arange(inner)).reshape(-1)
    unique, slots = torch.unique(positions, return_inverse=True)
    # Summed by hand: coalesce lacks several dtypes. uint64 adds the same as int64.
    flat = widen(values).reshape(-1).cpu()
    addable = flat.view(torch.int64) if flat.dtype == torch.uint64 else flat
    sums = addable.new_zeros(len(unique)).index_add_(0, slots, addable).view(flat.dtype)
    return unique.numpy(), widen(sums.to(tensor.dtype)).numpy()


def _coordinates(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each stored value's position among the sparse axes."""
    indices = tensor._indices().cpu()
    positions = torch.zeros(indices.shape[1], dtype=torch.int64)
    for length, index in zip(tensor.shape, indices, strict=False):
        positions = positions * length + index
    return positions, tensor._values()


def _compressed(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the same for batches of compressed rows or columns, of blocks or of single values."""
    by_row = tensor.layout in _BY_ROW
    bounds = (tensor.crow_indices() if by_row else tensor.ccol_indices()).cpu().long()
    minor = (tensor.col_indices() if by_row else tensor.row_indices()).cpu().long().reshape(-1)
    axis, lines, values = bounds.ndim - 1, bounds.shape[-1] - 1, tensor.values()
    line = torch.repeat_interleave(bounds.diff().reshape(-1))
    batch, major = line // max(lines, 1), line % max(lines, 1)
    row, column = (major, minor) if by_row else (minor, major)

    blocked = tensor.layout in (torch.sparse_bsr, torch.sparse_bsc)
    height, width = values.shape[axis + 1 : axis + 3] if blocked else (1, 1)
    rows = (batch * tensor.shape[axis] + row * height)[:, None, None] + torch.arange(height)[
        :, None
    ]
    columns = (column * width)[:, None, None] + torch.arange(width)
    return rows * tensor.shape[axis + 1] + columns, values
