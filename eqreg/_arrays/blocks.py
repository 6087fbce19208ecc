"""Reads an array, and a mask beside it, in row-major parts, so that memory stays bounded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from eqreg._arrays.reader import Backend, Reader
from eqreg._arrays.tolerance import coarser_spacing, dtype_name
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array, Namespace
from eqreg._model.options import Options
from eqreg._model.tally import unravel

Shape = tuple[int, ...]
Index = tuple[int | slice, ...]

_WIDEST_NUMBER = 16


def spans(shape: Shape, size: int, skip: int = 0) -> Iterator[tuple[int, Index]]:
    """Cut a shape into runs of at most `size` values; give each one's position and index.

    Runs that end before the position `skip` may be left out.
    """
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
            if (outer * shape[axis] + stop) * inner > skip:
                yield (outer * shape[axis] + start) * inner, (*prefix, slice(start, stop))


def span_shape(shape: Shape, index: Index) -> Shape:
    """Give the shape of ``array[index]`` for an index from `spans`."""
    if index and isinstance(last := index[-1], slice):
        return (last.stop - last.start, *shape[len(index) :])
    return shape


def computable(block: Array) -> Array:
    """Return the values in native byte order and in a dtype with fast, complete arithmetic."""
    return block.astype(_computable_dtype(block.dtype), copy=False)


@lru_cache(maxsize=256)
def _computable_dtype(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    if dtype.hasobject or dtype.names is not None:
        raise ComparisonError(f"to_numpy gave the dtype {dtype}; unpack such arrays into a Node")
    if dtype.isbuiltin == 2 or dtype.char == "e":  # ml_dtypes and float16
        wider = map(np.dtype, ("int16", "float32", "complex64"))
        return next(candidate for candidate in wider if np.can_cast(dtype, candidate))
    return dtype.newbyteorder("=")


class Source:
    """One array, with the comparator that can read it."""

    def __init__(self, comparator: Reader, array: Array) -> None:
        self.comparator = comparator
        self.array = array
        self.meta = comparator.meta(array)

    @cached_property
    def entries(self) -> tuple[Array, Array] | None:
        """The positions and values of a sparse array; None for a dense one."""
        return self.comparator.sparse_entries(self.array)

    @cached_property
    def indexable(self) -> Array:
        """The array in a form that takes basic indexing, if it is dense."""
        if self.comparator.sliceable or self.entries is not None:
            return self.array
        pieces = self.comparator.sharded(self.array)
        return _plain(self.comparator.to_numpy(self.array)) if pieces is None else pieces

    @property
    def in_memory(self) -> bool:
        """Whether the values are one NumPy array, whose parts are views and cost nothing."""
        return type(self.indexable) is np.ndarray and not self.comparator.sliceable

    @property
    def shape(self) -> Shape:
        """The shape of the values, which a comparator's metadata need not state."""
        return tuple(self.indexable.shape)

    @property
    def dtype(self) -> str:
        """The name of the dtype before any widening."""
        return dtype_name(self.meta.get("dtype") or self.indexable.dtype)

    @property
    def block_size(self) -> int:
        """Values to read at a time."""
        return self.fitting(self.comparator.block_size(self.array))

    def fitting(self, count: int) -> int:
        """Lower a count of values if they are wider than any number, as strings can be."""
        itemsize = getattr(getattr(self.indexable, "dtype", None), "itemsize", 1)
        return max(1, count * _WIDEST_NUMBER // max(_WIDEST_NUMBER, itemsize))

    def part(self, start: int, index: Index) -> Array:
        """Return one span as a NumPy array of the span's shape."""
        if self.entries is not None:
            return _scatter(start, span_shape(self.shape, index), *self.entries)
        if not self.comparator.sliceable:
            return self.indexable if self.in_memory and not index else self.indexable[index]
        part = self.array[index] if index else self.array
        return _plain(self.comparator.to_numpy(part)).reshape(span_shape(self.shape, index))

    def read(self, start: int, index: Index) -> Array:
        """Return one span as a flat NumPy array, ready for arithmetic."""
        return computable(self.part(start, index)).reshape(-1)

    def blocks(self) -> Iterator[Array]:
        """Give all values in row-major order, as flat NumPy arrays of a bounded size."""
        return (self.read(*span) for span in spans(self.shape, self.block_size))

    def to_numpy(self) -> Array:
        """Give all values as one NumPy array, without loss. It may be the original's memory."""
        return self.part(0, ())

    def box(self, slices: tuple[slice, ...] = ()) -> Array:
        """Give the values within ascending slices of the leading axes, ready for arithmetic."""
        if slices and self.comparator.sliceable and self.entries is None:
            return computable(_plain(self.comparator.to_numpy(self.array[slices])))
        return computable(self.to_numpy()[(*slices, ...)])

    def read_on_device(self, index: Index, backend: Backend) -> Array:
        """Return one span as a flat array where it lives."""
        return backend.widen(self.array[index] if index else self.array).reshape(-1)


def _plain(values: Array) -> Array:
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        raise ComparisonError(
            "to_numpy gave a masked array, whose mask would be lost. Have unpack return it instead"
        )
    return np.asarray(values)


def _scatter(start: int, shape: Shape, positions: Array, values: Array) -> Array:
    block = np.zeros(math.prod(shape), values.dtype)
    low, high = np.searchsorted(positions, [start, start + block.size])
    block[positions[low:high] - start] = values[low:high]
    return block.reshape(shape)


class _Plain(Reader):
    def to_numpy(self, array: Array, /) -> Array:
        return np.asarray(array)


PLAIN = _Plain()
"""Reads whatever NumPy itself can convert, such as a Python number."""


class Mask:
    """An array of flags over the leading axes of arrays of a given shape."""

    def __init__(self, options: Options, shape: Shape) -> None:
        mask = options.where
        reader, opened = context.current().reading(mask)
        if isinstance(opened, Node):
            raise ComparisonError(
                f"a ragged or masked where does not fit a dense array of shape {shape}"
            )
        self._source = Source(reader if isinstance(reader, Reader) else PLAIN, mask)
        self._shape = shape
        self._axes = tuple(self._source.array.shape)
        if self._axes != shape[: len(self._axes)]:
            raise ComparisonError(
                f"the where mask has shape {self._axes}, which is not the start of {shape}. "
                "Give the mask in `at` only to the arrays that it fits"
            )
        self._inner = math.prod(shape[len(self._axes) :])

    def part(self, start: int, index: Index) -> Array:
        """Return the flags for one span, as a NumPy array of the span's shape."""
        return self._spread(self._on_host(start, index), index, np)

    def part_on_device(self, start: int, index: Index, xp: Namespace, device: object) -> Array:
        """Return the flags for one span, flat and on the device of its values."""
        mask, own = self._source.array, index[: len(self._axes)]
        backend = self._source.comparator.backend_of(mask)
        if backend and backend.namespace is xp:
            flags = mask[own] if own else mask
        else:  # Other libraries refuse NumPy's read-only or reversed views.
            flags = self._on_host(start, index).copy()
        return self._spread(xp.asarray(flags, device=device) != 0, index, xp).reshape(-1)

    def at(self, positions: Array) -> Array:
        """Return the flags at scattered row-major positions."""
        flags = self._on_host(0, ())[unravel(positions // self._inner, self._axes)]
        return np.broadcast_to(flags, positions.shape)

    def count(self) -> int:
        """Count the positions that are kept."""
        source = self._source
        parts = (source.part(*span) for span in spans(self._axes, source.block_size))
        return sum(int(np.count_nonzero(part)) for part in parts) * self._inner

    def _on_host(self, start: int, index: Index) -> Array:
        own = index[: len(self._axes)]
        if own and isinstance(last := own[-1], int):  # A span's index ends in a slice.
            own = (*own[:-1], slice(last, last + 1))
        return self._source.part(start // self._inner, own) != 0

    def _spread(self, flags: Array, index: Index, xp: Namespace) -> Array:
        shape = span_shape(self._shape, index)
        return xp.broadcast_to(
            flags.reshape((*flags.shape, *[1] * (len(shape) - flags.ndim))), shape
        )


_SMALL_FILLS = (-1e4, -65504.0)  # That of BERT, and the lowest float16.
_LARGE_FILL = -1e9  # Whatever is lower counts too.
_MARGIN = 0.01  # A fill may have been rounded, or added to a score.


class Unfilled(Mask):
    """Hides, beside what a mask does, the NaNs, infinities and fills that two arrays share.

    A fill stands for minus infinity, as in masked logits, and would drown all else in a norm.
    """

    HIGHEST = (1 - _MARGIN) * max(_SMALL_FILLS)
    """No value above it is a fill."""

    def __init__(self, a: Source, b: Source, mask: Mask | None, *, equal_nan: bool) -> None:
        self._sides, self._mask, self._equal_nan = (a, b), mask, equal_nan
        spacing = coarser_spacing(a.dtype, b.dtype)
        self._rounding = 2.0**-spacing.mantissa_bits if spacing and a.dtype != b.dtype else 0

    def part(self, start: int, index: Index) -> Array:
        x, y = (computable(side.part(start, index)) for side in self._sides)
        with np.errstate(all="ignore"):
            is_fill = x.real <= (1 - _MARGIN) * _LARGE_FILL
            for fill in _SMALL_FILLS:
                is_fill |= abs(x / fill - 1) < _MARGIN
            shared = is_fill & np.isfinite(x) & (abs(x - y) <= self._rounding * abs(x))
        shared |= np.isinf(x) & (x == y)
        if self._equal_nan:
            shared |= np.isnan(x.real) & np.isnan(y.real) & (x.imag == y.imag)
        return ~shared & (self._mask.part(start, index) if self._mask else True)
