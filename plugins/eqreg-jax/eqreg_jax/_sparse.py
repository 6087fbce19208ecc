"""Reads sparse arrays without making them dense."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.experimental import sparse
from numpy.typing import NDArray

from eqreg import ArrayComparator, ComparisonError


class SparseArrays(ArrayComparator):
    """Duplicates, stored zeros, padding and which axes are batched or dense are storage."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        flags = ("indices_sorted", "unique_indices", "_rows_sorted", "_cols_sorted")
        return ("data", "indices", "indptr", "row", "col", "shape", *flags)

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return np.asarray(array.todense())

    def meta(self, array: Any, /) -> Mapping[str, Any]:
        return {**super().meta(array.data), "shape": tuple(array.shape)}

    def sparse_entries(self, array: Any, /) -> tuple[NDArray[Any], NDArray[Any]]:
        if math.prod(array.shape) > np.iinfo(np.int64).max:
            raise ComparisonError(
                f"the shape {array.shape} has over 2**63 positions. Compare slices of it"
            )
        positions, values = _entries(*_coordinates(array), tuple(array.shape))
        unique, slots = np.unique(positions, return_inverse=True)
        sums = np.zeros(len(unique), values.dtype)
        np.add.at(sums, slots, values)
        return unique, sums

    def take(self, array: Any, rows: NDArray[np.int64], /) -> object:
        # Few of the formats take an index, so the rows are cut from the entries.
        positions, values = self.sparse_entries(array)
        shape, width = (len(rows), *array.shape[1:]), math.prod(array.shape[1:])
        starts, stops = (np.searchsorted(positions, edge * width) for edge in (rows, rows + 1))
        counts = stops - starts
        entries = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        moved = positions[entries] + np.repeat((np.arange(len(rows)) - rows) * width, counts)
        stored: Any = values[entries], np.stack(np.unravel_index(moved, shape), axis=-1)
        return sparse.BCOO(stored, shape=shape)


def _coordinates(array: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give indices and values as BCOO lays them out: batch axes, then one for the entries."""
    values = np.asarray(array.data)
    if isinstance(array, sparse.BCOO):
        return np.asarray(array.indices), values
    if isinstance(array, sparse.COO):
        return np.stack([array.row, array.col], axis=-1), values
    within, bounds = np.asarray(array.indices), np.asarray(array.indptr)
    lines = np.empty((*bounds.shape[:-1], within.shape[-1]), np.int64)
    for batch in np.ndindex(bounds.shape[:-1]):
        lines[batch] = np.searchsorted(bounds[batch], np.arange(lines.shape[-1]), "right") - 1
    axes = (within, lines) if isinstance(array, sparse.CSC) else (lines, within)
    return np.stack(np.broadcast_arrays(*axes), axis=-1), values


def _entries(
    indices: NDArray[Any], values: NDArray[Any], shape: tuple[int, ...]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give the row-major position of each stored value, and leave out the padding."""
    batched = indices.ndim - 2
    count, scattered = indices.shape[-2:]
    outer, dense = shape[: batched + scattered], shape[batched + scattered :]
    entries = (*shape[:batched], count)

    # A batch axis of length one stands for all of that axis.
    indices = np.broadcast_to(indices, (*entries, scattered)).astype(np.int64)
    values = np.broadcast_to(values, (*entries, *dense))
    indices += np.where(indices < 0, outer[batched:], 0).astype(np.int64)
    inside = ((indices >= 0) & (indices < outer[batched:])).all(axis=-1)
    axes = (*np.nonzero(inside)[:batched], *indices[inside].T)

    starts = np.zeros(inside.sum(), np.int64)
    for length, index in zip(outer, axes, strict=True):
        starts = starts * length + index
    inner = math.prod(dense)
    return (starts[:, None] * inner + np.arange(inner)).reshape(-1), values[inside].reshape(-1)
