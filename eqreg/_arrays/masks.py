"""Reads a `where` mask beside the blocks of the arrays that it covers."""

from __future__ import annotations

import math

import numpy as np

from eqreg._arrays.blocks import PLAIN, Index, Shape, Source, span_shape, spans
from eqreg._arrays.reader import Reader
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array, Namespace
from eqreg._model.options import Options
from eqreg._model.tally import unravel


class Mask:
    """An array of flags over the leading axes of arrays of a given shape."""

    def __init__(self, options: Options, shape: Shape) -> None:
        mask = options.where
        reader = context.current().comparator_of(mask)
        if isinstance(reader.unpack(mask, options), Node):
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
        if self._source.comparator.device_namespace(mask, mask) is xp:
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
