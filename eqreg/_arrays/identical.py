"""The fast path for large arrays: the same bytes are the same values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# In 64-bit words. Small blocks find an early difference soon, and large ones cost less each.
_FIRST_BLOCK = 1 << 12
_LARGEST_BLOCK = 1 << 18


def same_bytes(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Tell whether two arrays of one shape are stored identically. False proves nothing."""
    if a.dtype != b.dtype or a.dtype.hasobject or not a.nbytes:
        return False
    # An axis that both sides broadcast repeats one answer, however long it is.
    once = tuple(slice(None if x or y else 1) for x, y in zip(a.strides, b.strides, strict=True))
    a, b = a[(*once, ...)], b[(*once, ...)]
    if not a.flags.c_contiguous:
        a, b = a.T, b.T
    if not (a.flags.c_contiguous and b.flags.c_contiguous):
        return False
    x, y = a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)
    whole = len(x) - len(x) % 8
    if x[whole:].tobytes() != y[whole:].tobytes():
        return False
    x, y = x[:whole].view(np.uint64), y[:whole].view(np.uint64)
    start, step = 0, _FIRST_BLOCK
    while start < len(x) and (x[start : start + step] == y[start : start + step]).all():
        start, step = start + step, min(4 * step, _LARGEST_BLOCK)
    return start >= len(x)
