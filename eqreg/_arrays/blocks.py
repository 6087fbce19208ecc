"""Reads an array in small row-major blocks, so that memory does not grow with its size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg._arrays.comparator import ArrayComparator, dtype_name
from eqreg._model.errors import ComparisonError

Index = tuple[Any, ...]

BLOCK = 1 << 16
"""Elements in a block: few enough for its temporaries to stay in the cache."""

_BLOCK_BYTES = 1 << 20


def spans(shape: tuple[int, ...], size: int) -> Iterator[tuple[int, Index]]:
    """Cut a shape into runs of at most `size` elements; give each one's position and index."""
    total = math.prod(shape)
    if total <= size:
        if total:
            yield 0, ()
        return
    axis, inner = len(shape) - 1, 1
    while inner * shape[axis] <= size:
        axis, inner = axis - 1, inner * shape[axis]
    step = size // inner
    for outer in range(math.prod(shape[:axis])):
        prefix = unravel(outer, shape[:axis])
        for start in range(0, shape[axis], step):
            stop = min(start + step, shape[axis])
            yield (outer * shape[axis] + start) * inner, (*prefix, slice(start, stop))


def unravel(position: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Turn a row-major position, or an array of them, into an index."""
    index = []
    for length in reversed(shape):
        position, rest = divmod(position, length)
        index.append(rest)
    return tuple(reversed(index))


def computable(block: NDArray[Any]) -> NDArray[Any]:
    """Return the values in native byte order and in a dtype with fast, complete arithmetic."""
    return block.astype(_computable_dtype(block.dtype), copy=False)


@lru_cache(maxsize=256)
def _computable_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject or dtype.names is not None:
        raise ComparisonError(f"to_numpy gave the dtype {dtype}; unpack such arrays into a Node")
    if dtype.isbuiltin == 2 or dtype.char == "e":  # ml_dtypes and float16
        wider = map(np.dtype, ("int16", "float32", "complex64"))
        return next(candidate for candidate in wider if np.can_cast(dtype, candidate))
    return dtype.newbyteorder("=")


class Source:
    """One array, with the comparator that can read it."""

    def __init__(self, comparator: ArrayComparator, array: Any) -> None:
        self.comparator = comparator
        self.array = array
        self.meta = comparator.meta(array)

    @cached_property
    def entries(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """The positions and values of a sparse array; None for a dense one."""
        return self.comparator.sparse_entries(self.array)

    @cached_property
    def indexable(self) -> Any:
        """The array in a form that takes basic indexing, if it is dense."""
        if self.comparator.sliceable or self.entries is not None:
            return self.array
        return np.asarray(self.comparator.to_numpy(self.array))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the values, which a comparator's metadata need not state."""
        return tuple(self.indexable.shape)

    @property
    def dtype(self) -> str:
        """The name of the dtype before any widening."""
        return dtype_name(self.meta.get("dtype") or self.indexable.dtype)

    @property
    def block_size(self) -> int:
        """Elements to read at a time: fewer if they are wide, as strings can be."""
        itemsize = getattr(getattr(self.indexable, "dtype", None), "itemsize", 1)
        return max(1, min(BLOCK, _BLOCK_BYTES // max(1, itemsize)))

    def read(self, start: int, index: Index) -> NDArray[Any]:
        """Return one span as a flat array on the host."""
        if self.entries is not None:
            return self._scatter(start, span_shape(self.shape, index), *self.entries)
        part = self.indexable[index] if index else self.indexable
        block = self.comparator.to_numpy(part) if self.comparator.sliceable else part
        return computable(np.asarray(block)).reshape(-1)

    def read_on_device(self, start: int, index: Index) -> Any:
        """Return one span as a flat array where it lives."""
        return self.comparator.widen(self.array[index] if index else self.array).reshape(-1)

    @staticmethod
    def _scatter(
        start: int, shape: tuple[int, ...], positions: NDArray[Any], values: NDArray[Any]
    ) -> NDArray[Any]:
        block = np.zeros(math.prod(shape), values.dtype)
        low, high = np.searchsorted(positions, [start, start + block.size])
        block[positions[low:high] - start] = values[low:high]
        return computable(block)


def span_shape(shape: tuple[int, ...], index: Index) -> tuple[int, ...]:
    """Give the shape of ``array[index]`` for an index from `spans`."""
    return (index[-1].stop - index[-1].start, *shape[len(index) :]) if index else shape
