"""Which dtypes hold numbers, and which wider dtype can compute with each."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

COMPLETE = frozenset({
    torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64,
    torch.float32, torch.float64, torch.complex64, torch.complex128,
})  # fmt: skip
"""Dtypes with all arithmetic, in torch and in NumPy."""

_WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.complex32: torch.complex64,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
    torch.uint64: torch.uint64,
    **{dtype: torch.float32 for name, dtype in vars(torch).items() if name.startswith("float8_")},
}

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

NUMERIC = COMPLETE | frozenset(_WIDER)
"""The others are quantized, packed or raw bits."""


def widen(tensor: torch.Tensor) -> torch.Tensor:
    """Return a dense tensor's `bare` values in a dtype that torch can compute with."""
    return bare(tensor).to(_WIDER.get(tensor.dtype, tensor.dtype))


def as_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    """Return what `widen` does as a NumPy array, for a tensor on the host."""
    if tensor.dtype is not torch.bfloat16:
        return widen(tensor).numpy()
    # torch would convert it on threads of its own, which then spin while the core's threads work.
    bits = bare(tensor).view(torch.int16).numpy().view(np.uint16)
    return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)


def bare(tensor: torch.Tensor) -> torch.Tensor:
    """Return a dense tensor's values with no gradient, lazy sign or subclass."""
    values = tensor.detach()
    if type(values) is not torch.Tensor:
        values = values.as_subclass(torch.Tensor)
    return values.resolve_conj().resolve_neg()


def signed_view(tensor: torch.Tensor) -> torch.Tensor:
    """View unsigned integers of more than a byte as signed ones, which more operations take."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor
