"""The members through which eqreg reads the arrays of one library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import ClassVar

from eqreg._arrays.dtypes import dtype_name
from eqreg._arrays.scan import Backend
from eqreg._model.foreign import Array

BLOCK = 1 << 16
"""Values in a block: few enough for its temporaries to stay in the cache."""

ChecksumBackend = Callable[[Mapping[str, Array]], Mapping[str, tuple[int, int]]]


class Reader:
    """The half of `ArrayComparator` that a library fills in, and all that the arithmetic uses."""

    sliceable: ClassVar[bool] = False
    """Set it if `to_numpy` copies and the array takes NumPy's basic indexing.

    `to_numpy` then gets one small block at a time.
    """

    def to_numpy(self, array: Array, /) -> Array:
        """Return the values as a NumPy array, without loss. The dtype may be wider."""
        raise NotImplementedError(f"{type(self).__name__} must define to_numpy")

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

    def sparse_entries(self, array: Array, /) -> tuple[Array, Array] | None:
        """For sparse storage, return ascending row-major positions and the value at each."""
        return None

    def missing(self, array: Array, /) -> Array | None:
        """Flag, in a NumPy array of its shape, the positions that hold no value.

        `meta` must compare the flags, and `to_numpy` give zeros there. They then count for
        nothing in allowances and statistics.
        """
        return None

    def device_namespace(self, a: Array, b: Array, /) -> ModuleType | None:
        """For a sliceable pair on one accelerator, return the module that computes there."""
        return None

    def widen(self, block: Array, /) -> Array:
        """Return a block in a dtype that `device_namespace` can compute with, without loss."""
        return block

    def backend(self, a: Array, b: Array, /) -> Backend | None:
        """Return a function that scans such pairs faster than blocks would.

        Answer only for dense leaves whose `meta` agrees wherever shape, dtype and device do.
        If `equal` gives no verdict, the walk queues the pairs that have equal backends.
        """
        return None

    def checksum_backend(self, array: Array, /) -> ChecksumBackend | None:
        """For an array on an accelerator, return a function that sums many such arrays there.

        It gets them by path, and gives each one's two sums, as docs/checksums.md defines them.
        One that it leaves out is read on the host.
        """
        return None

    def is_ragged(self, array: Array, /) -> bool:
        """Tell whether `unpack` gives rows that are one array for allowances and statistics."""
        return False

    def packed(self, array: Array, /) -> tuple[Array, Sequence[int], int] | None:
        """For ragged rows that lie back to back, give their buffer, their lengths and its axis."""
        return None
