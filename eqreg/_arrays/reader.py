"""What eqreg asks of an array library: how to read its arrays, and to scan them on a device."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

from eqreg._arrays.tolerance import Tolerance, dtype_name
from eqreg._model.foreign import Array
from eqreg._model.tally import Tally


@dataclass(slots=True)
class Scan:
    """One pass over two arrays of one shape, whose metadata agree.

    With neither `locate` nor `measure`, only a verdict is wanted: the pass may stop early, and
    only whether `Tally.mismatches` is zero counts.

    Attributes:
        a: The left array.
        b: The right array.
        tolerance: The rule for one pair of values.
        where: None, or a mask over the leading axes. It may be another library's array.
        locate: Count the values that differ, and say where they are.
        measure: Also sum the values and their gaps, and find the largest gap.
        grid: Given as ``(width, down, across)`` if `Tally.max_ulps`, `atol_needed` and `peaks`
            are wanted too. Position ``p`` lies in the cell
            ``(p // width // down, p % width // across)`` of `peaks`.
    """

    a: Array
    b: Array
    tolerance: Tolerance
    where: Array | None = None
    locate: bool = False
    measure: bool = False
    grid: tuple[int, int, int] | None = None


BLOCK = 1 << 16
"""Values in a block: few enough for its temporaries to stay in the cache."""


class Backend:
    """One device, on which arrays are compared and summed without a copy to the host.

    Arrays whose backends are equal wait in a queue, and are handed over together. Whatever a
    backend leaves undone, eqreg reads in blocks: on the device if there is a `namespace`.
    """

    namespace: ModuleType | None = None
    """A module with torch's or NumPy's operations, which compute on the device."""

    def widen(self, block: Array, /) -> Array:
        """Return a block in a dtype that `namespace` can compute with, without loss."""
        return block

    def scan(self, scans: Sequence[Scan], /) -> Sequence[Tally | None]:
        """Make many scans at once. Answer None for each that is left undone."""
        return [None] * len(scans)

    def sums(self, arrays: Mapping[str, Array], /) -> Mapping[str, tuple[int, int]]:
        """Give the two sums in the checksum of each array, by its path. Any may be left out."""
        return {}


class Reader:
    """The half of `ArrayComparator` that a library fills in, and all that the arithmetic uses."""

    sliceable: ClassVar[bool] = False
    """Set it if `to_numpy` copies and the array takes NumPy's basic indexing.

    `to_numpy` then gets one small block at a time.
    """

    def to_numpy(self, array: Array, /) -> Array:
        """Return the values as a NumPy array, without loss. The dtype may be wider."""
        raise NotImplementedError(f"{type(self).__name__} must define to_numpy")

    def from_numpy(self, values: Array, dtype: str, /) -> Array:
        """Make an array of the named dtype, which holds these values. By default it is NumPy's."""
        import numpy as np

        return values.astype(dtype if dtype in np.sctypeDict else values.dtype)

    def meta(self, array: Array, /) -> Mapping[str, object]:
        """Return what is compared before the values: by default shape, dtype and device."""
        if not (hasattr(array, "shape") and hasattr(array, "dtype")):
            array = self.to_numpy(array)
        return {
            "shape": tuple(array.shape),
            "dtype": dtype_name(array.dtype),
            "device": str(getattr(array, "device", "cpu")),
        }

    def block_size(self, array: Array, /) -> int:
        """Say how many values of a sliceable array to read at once."""
        return BLOCK

    def sharded(self, array: Array, /) -> Array | None:
        """For an array held in pieces, give what joins any block of it without reading the rest.

        That has a shape and a dtype, and gives a NumPy array for any basic index, even ``()``.
        """
        return None

    def sparse_entries(self, array: Array, /) -> tuple[Array, Array] | None:
        """For sparse storage, return ascending row-major positions and the value at each."""
        return None

    def missing(self, array: Array, /) -> Array | None:
        """Flag, in a NumPy array of its shape, the positions that hold no value.

        `to_numpy` must give zeros there. They count for nothing in allowances and statistics.
        Unless the array is a `column`, `meta` must hold the flags too, so that they are hashed.
        """
        return None

    def column(self, array: Array, /) -> Collection[str] | None:
        """For a column of a table, whose missing values are None, name its traits.

        With ``"labels"``, no tolerance reaches it. With ``"utc"``, its times have a zone.
        """
        return None

    def axes(self, array: Array, /) -> tuple[Hashable, ...]:
        """Name the axes, if the library does. `align_by` then knows which one holds the rows."""
        return ()

    def backend_of(self, array: Array, /) -> Backend | None:
        """Give the backend of the device that holds a sliceable array.

        Answer only for dense leaves whose `meta` agrees wherever shape, dtype and device do.
        """
        return None

    def is_ragged(self, array: Array, /) -> bool:
        """Tell whether `unpack` gives rows that are one array for allowances and statistics."""
        return False

    def packed(self, array: Array, /) -> tuple[Array, Sequence[int], int] | None:
        """For ragged rows that lie back to back, give their buffer, their lengths and its axis."""
        return None


def shared_backend(reader: Reader, a: Array, b: Array) -> Backend | None:
    """Give the backend of two arrays, if they have the same."""
    backend = reader.backend_of(a)
    return backend if backend and backend == reader.backend_of(b) else None
