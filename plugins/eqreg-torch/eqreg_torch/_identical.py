"""The fast path for dense tensors that are exactly the same."""

from __future__ import annotations

from typing import Any

import torch

from eqreg_torch._dtypes import COMPLETE, NUMERIC
from eqreg_torch._storage import is_stored

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_COMPARABLE = COMPLETE | {torch.float16, torch.bfloat16}
_WORD = 8
_MIN_BYTES_FOR_WORDS = 1 << 12
_DEVICE_BLOCK = 1 << 24  # On a device, torch.equal allocates a flag for each element.


def identical(a: torch.Tensor, b: torch.Tensor, equal_nan: bool) -> bool:
    """Tell whether two tensors surely match under any tolerance. False proves nothing."""
    if not (is_plain(a) and is_plain(b)):
        return False
    if a.dtype != b.dtype or a.shape != b.shape or a.device != b.device:
        return False
    bits_decide = equal_nan or not (a.is_floating_point() or a.is_complex())
    if bits_decide and a.nbytes >= _MIN_BYTES_FOR_WORDS and _is_words(a) and _is_words(b):
        x, y = a.view(-1).view(torch.int64), b.view(-1).view(torch.int64)
        if len(x) <= _DEVICE_BLOCK:
            return torch.equal(x, y)
        return all(map(torch.equal, torch.split(x, _DEVICE_BLOCK), torch.split(y, _DEVICE_BLOCK)))
    # Only on the host does torch.equal look for NaN in a tensor that meets itself.
    if not a.is_cpu and (a.numel() > _DEVICE_BLOCK or not bits_decide):
        return False
    return a.dtype in _COMPARABLE and torch.equal(a, b)


def is_dense(value: Any) -> bool:
    """Tell whether a value is an ordinary strided tensor with data of its own."""
    plain = type(value) in _PLAIN
    return plain and value.layout is torch.strided and not (value.is_nested or value.is_meta)


def is_plain(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor's values are just the numbers in its storage."""
    if not is_dense(tensor) or tensor.dtype not in NUMERIC:
        return False
    return is_stored(tensor) and not (tensor.is_conj() or tensor.is_neg())


def _is_words(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor can be viewed as 64-bit words, which compare several times faster."""
    offset = int(tensor.storage_offset()) * tensor.itemsize
    return tensor.is_contiguous() and not (
        tensor.nbytes % _WORD or offset % _WORD or tensor.data_ptr() % _WORD
    )
