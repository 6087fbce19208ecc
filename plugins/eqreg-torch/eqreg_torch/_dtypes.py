"""Which dtypes hold numbers, and which wider dtype can compute with each."""

from __future__ import annotations

import torch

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

NUMERIC = COMPLETE | frozenset(_WIDER)
"""The others are quantized, packed or raw bits."""


def widen(tensor: torch.Tensor) -> torch.Tensor:
    """Return a dense tensor's plain values, with no gradient or lazy sign, in a usable dtype."""
    values = tensor.detach()
    if type(values) is not torch.Tensor:
        values = values.as_subclass(torch.Tensor)
    return values.resolve_conj().resolve_neg().to(_WIDER.get(values.dtype, values.dtype))
