"""Reads a `where` mask beside the blocks of the arrays that it covers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg._arrays.blocks import Index, span_shape, unravel
from eqreg._arrays.comparator import ArrayComparator
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options


class Mask:
    """A boolean array over the leading axes of arrays of a given shape."""

    def __init__(self, options: Options, shape: tuple[int, ...]) -> None:
        self._mask = options.where
        self._reader = context.current().comparator_of(self._mask)
        self._shape = shape
        if isinstance(self._reader.unpack(self._mask, options), Node):
            raise ComparisonError(
                f"a ragged or masked where does not fit a dense array of shape {shape}"
            )
        self._axes = tuple(self._mask.shape)
        if self._axes != shape[: len(self._axes)]:
            raise ComparisonError(
                f"the where mask has shape {self._axes}, which is not the start of {shape}. "
                "Give the mask in `at` only to the arrays that it fits"
            )

    def read(self, index: Index, xp: Any, device: Any) -> Any:
        """Return the flags for one span, flat and on the device of its values."""
        own = index[: len(self._axes)]
        part = self._mask[own] if own else self._mask
        if xp is np or isinstance(part, np.ndarray):
            part = self._to_numpy(
                part
            ).copy()  # Other libraries refuse read-only or reversed views.
        flags = xp.asarray(part, device=device)
        shape = span_shape(self._shape, index)
        padded = flags.reshape((*flags.shape, *[1] * (len(shape) - flags.ndim)))
        return xp.broadcast_to(padded, shape).reshape(-1)

    def at(self, positions: NDArray[Any]) -> NDArray[Any]:
        """Return the flags at scattered row-major positions."""
        inner = math.prod(self._shape[len(self._axes) :])
        flags = self._to_numpy(self._mask)[unravel(positions // inner, self._axes)]
        return np.broadcast_to(flags, positions.shape)

    def _to_numpy(self, part: Any) -> NDArray[Any]:
        reader = self._reader
        return np.asarray(reader.to_numpy(part) if isinstance(reader, ArrayComparator) else part)
