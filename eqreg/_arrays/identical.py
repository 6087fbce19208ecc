"""The fast path for large arrays: the same bytes are the same values."""

from __future__ import annotations

from contextlib import closing
from functools import partial

import numpy as np

from eqreg._arrays.threads import in_order
from eqreg._model.foreign import Array

# In 64-bit words. Small steps find an early difference soon, and large ones cost less each.
_FIRST_STEP = 1 << 12
_LARGEST_STEP = 1 << 18
_SHARE = 1 << 20  # What one thread takes at a time.
_MIN_SHARES = 3


def identical_prefix(a: Array, b: Array) -> int:
    """Count leading values of two NumPy arrays of one shape that are surely stored identically."""
    size = int(a.size)
    if a.dtype != b.dtype or a.dtype.hasobject or not a.nbytes:
        return 0
    if a.flags.c_contiguous and b.flags.c_contiguous:
        return _same_bytes(a, b) // int(a.itemsize)
    # An axis that both sides broadcast repeats one answer, however long it is.
    once = tuple(slice(None if x or y else 1) for x, y in zip(a.strides, b.strides, strict=True))
    a, b = a[(*once, ...)], b[(*once, ...)]
    if not a.flags.c_contiguous:
        a, b = a.T, b.T
    contiguous = a.flags.c_contiguous and b.flags.c_contiguous
    return size if contiguous and _same_bytes(a, b) == a.nbytes else 0


def _same_bytes(a: Array, b: Array) -> int:
    x, y = a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)
    words = len(x) // 8
    same = _same_words(x[: 8 * words].view(np.uint64), y[: 8 * words].view(np.uint64))
    if same == words and x[8 * words :].tobytes() == y[8 * words :].tobytes():
        return len(x)
    return 8 * same


def _same_words(x: Array, y: Array) -> int:
    alone = len(x) if len(x) < _MIN_SHARES * _SHARE else _LARGEST_STEP
    same = _advance(x[:alone], y[:alone], _FIRST_STEP)
    if same < alone or same == len(x):
        return same
    shares = (slice(start, start + _SHARE) for start in range(alone, len(x), _SHARE))
    tasks = (partial(_advance, x[share], y[share], _LARGEST_STEP) for share in shares)
    with closing(in_order(tasks)) as counts:
        for count in counts:
            same += count
            if count < _SHARE:
                break
    return same


def _advance(x: Array, y: Array, step: int) -> int:
    start = 0
    while start < len(x) and (x[start : start + step] == y[start : start + step]).all():
        start, step = start + step, min(4 * step, _LARGEST_STEP)
    return min(start, len(x))
