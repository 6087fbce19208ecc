"""Reads SciPy's sparse arrays and matrices without making them dense."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, ComparisonError

_STORAGE = """
    _shape data indices indptr coords offsets rows dtype _dict maxprint
    has_canonical_format _has_canonical_format _has_sorted_indices
"""


class SparseArrays(ArrayComparator):
    """The order of entries, duplicates, stored zeros and the size of blocks are storage."""

    def reads(self, cls: type, /) -> list[str]:
        return _STORAGE.split()

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return np.asarray(array.toarray())

    def sparse_entries(self, array: Any, /) -> tuple[NDArray[Any], NDArray[Any]]:
        if math.prod(array.shape) > np.iinfo(np.int64).max:
            raise ComparisonError(
                f"the shape {array.shape} has over 2**63 positions. Compare slices of it"
            )
        # A compressed array notes in itself what converting finds out about it.
        stored = (copy.copy(array) if array.format in ("csr", "csc") else array).tocoo()
        positions = np.ravel_multi_index(stored.coords, array.shape)
        if (positions[1:] > positions[:-1]).all():
            return positions, stored.data
        # Summed here, since sum_duplicates works in place.
        unique, slots = np.unique(positions, return_inverse=True)
        sums = np.zeros(len(unique), array.dtype)
        np.add.at(sums, slots, stored.data)
        return unique, sums

    def take(self, array: Any, rows: NDArray[np.int64], /) -> object:
        # Not every format takes an index, and only COO has more than two axes.
        return (array.tocsr() if array.ndim <= 2 else array)[rows].asformat(array.format)
