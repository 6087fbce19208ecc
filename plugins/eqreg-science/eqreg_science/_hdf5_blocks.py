"""Reads an HDF5 dataset in blocks, and says in which file and why if that fails."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from eqreg import ComparisonError
from eqreg_science._hdf5_links import sources, with_own_storage

_SLAB_BYTES = 1 << 24
_PACKED_SLAB_BYTES = 1 << 28


@contextmanager
def reading(owner: Any, *path: Hashable) -> Iterator[None]:
    """Turn trouble with one part of a file into an error that names the file and the cause."""
    try:
        yield
    except (ComparisonError, OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        message = f"{owner.file.filename}: {_cause(error)}. Skip it with ignore="
        raise ComparisonError(message, path) from error


def _cause(error: Exception) -> str:
    if isinstance(error, ComparisonError):
        return str(error.args[0])
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    if isinstance(error, (TypeError, ValueError)):  # As for integers of 128 bits.
        return f"h5py cannot represent it ({error})"
    return f"HDF5 cannot read it ({error})"


class Slabs:
    """Reads ahead to the end of a row of chunks, since HDF5 unpacks a whole chunk for any part.

    A slab is a run along one axis, under one index of each axis before it.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = with_own_storage(dataset)
        self._lacking = {
            name for each in (dataset, *sources(dataset)) for name in _lacking_filters(each)
        }
        self._axis, self._height = _slab_shape(dataset)
        self._under: tuple[int, ...] | None = None
        self._rows, self._slab = range(0), np.empty(0)

    def read(self, index: Sequence[int | slice]) -> NDArray[Any]:
        """Read at some integers, of which the last may be a slice instead."""
        if not self._height or len(index) <= self._axis:
            return self._read(tuple(index))
        under, (run, *rest) = tuple(index[: self._axis]), index[self._axis :]
        if not isinstance(run, slice):
            return self._run(under, run, run + 1)[(0, *rest, ...)]
        return self._run(under, *run.indices(self._dataset.shape[self._axis])[:2])

    def _run(self, under: tuple[Any, ...], start: int, stop: int) -> NDArray[Any]:
        kept = under == self._under and start in self._rows
        if kept and stop <= self._rows.stop:
            return self._slab[start - self._rows.start : stop - self._rows.start]
        # The end of the old slab is copied, so that its chunks need not be unpacked again.
        head = self._slab[start - self._rows.start :].copy() if kept else None
        rows = range(self._rows.stop if kept else start, -(-stop // self._height) * self._height)
        self._under, self._slab = None, np.empty(0)
        self._slab = self._read((*under, slice(rows.start, rows.stop)))
        self._under, self._rows = under, rows
        tail = self._slab[: stop - rows.start]
        return tail if head is None else np.concatenate([head, tail], dtype=tail.dtype)

    def _read(self, index: tuple[Any, ...]) -> NDArray[Any]:
        try:
            block: NDArray[Any] = self._dataset[(*index, ...)]
        except OSError as error:
            if not self._lacking:
                raise
            raise ComparisonError(
                f"it needs the HDF5 filter {', '.join(sorted(self._lacking))}, which is not "
                "installed. The package hdf5plugin has the common ones"
            ) from error
        return block


def _slab_shape(dataset: Any) -> tuple[int, int]:
    """Give the first axis along which a slab can span a chunk's rows, and how many it spans."""
    chunks, itemsize = dataset.chunks or (), dataset.dtype.itemsize
    budget = _SLAB_BYTES
    if chunks and dataset.id.get_create_plist().get_nfilters():
        budget = max(_PACKED_SLAB_BYTES, math.prod(chunks) * itemsize)
    for axis, height in enumerate(chunks):
        row_bytes = max(1, math.prod(dataset.shape[axis + 1 :]) * itemsize)
        if (rows := min(height, budget // row_bytes)) > 1:
            return axis, int(rows)
    return 0, 0


def _lacking_filters(dataset: Any) -> list[str]:
    """Name the filters that HDF5 lacks even with hdf5plugin, whose import registers its own."""
    creation = dataset.id.get_create_plist()
    filters = [creation.get_filter(number) for number in range(creation.get_nfilters())]
    if not all(h5py.h5z.filter_avail(code) for code, *_ in filters):
        with suppress(ImportError):
            import hdf5plugin  # noqa: F401
    return [
        f"{code} {name.decode(errors='replace').partition(';')[0]}".strip()
        for code, _, _, name in filters
        if not h5py.h5z.filter_avail(code)
    ]
