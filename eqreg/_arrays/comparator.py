"""The base class for array types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from eqreg._arrays.scan import Backend
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array
from eqreg._model.options import Options

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from eqreg._arrays.pair import ArrayPair


class ArrayComparator(Comparator):
    """Teaches eqreg an array type. Tolerances, masks, statistics and fingerprints come with it.

    Only `to_numpy` is required. The rest bound memory and keep work on an accelerator.
    """

    sliceable: ClassVar[bool] = False
    """Set it if `to_numpy` copies and the array takes NumPy's basic indexing.

    `to_numpy` then gets one small block at a time.
    """

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        """Return the values as a NumPy array, without loss. The dtype may be wider."""
        raise NotImplementedError(f"{type(self).__name__} must define to_numpy")

    def meta(self, array: Any, /) -> Mapping[str, Any]:
        """Return what is compared before the values: by default shape, dtype and device."""
        if not (hasattr(array, "shape") and hasattr(array, "dtype")):
            array = self.to_numpy(array)
        return {
            "shape": tuple(array.shape),
            "dtype": dtype_name(array.dtype),
            "device": str(getattr(array, "device", "cpu")),
        }

    def take(self, array: Any, rows: Any, /) -> object:
        """Index the array's first axis. Override it if the array takes no list of indices."""
        return array[rows]

    def sparse_entries(self, array: Any, /) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """For sparse storage, return ascending row-major positions and the value at each."""
        return None

    def device_namespace(self, a: Any, b: Any, /) -> ModuleType | None:
        """For a sliceable pair on one accelerator, return the module that computes there."""
        return None

    def widen(self, block: Any, /) -> Any:
        """Return a block in a dtype that `device_namespace` can compute with, without loss."""
        return block

    def backend(self, a: Array, b: Array, /) -> Backend | None:
        """Return a function that scans such pairs faster than blocks of NumPy would.

        If `equal` gives no verdict on them, the walk queues the pairs that have equal backends.
        """
        return None

    def is_ragged(self, array: Array, /) -> bool:
        """Tell whether `unpack` gives rows that are one array for allowances and statistics."""
        return False

    def packed(self, array: Array, /) -> tuple[Array, Sequence[int], int] | None:
        """For ragged rows that lie back to back, give their buffer, their lengths and its axis."""
        return None

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        """Compare metadata, then values. Arrays that `unpack` opens are left to the walk."""
        if self.unpack(a, options) is not a or self.unpack(b, options) is not b:
            return None
        return pair_arrays(self, a, self, b, options).equal()

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        """Count the values that differ, and show the first and the furthest apart."""
        return pair_arrays(self, a, self, b, options).explain()


def pair_arrays(
    left: ArrayComparator, a: Any, right: ArrayComparator, b: Any, options: Options
) -> ArrayPair:
    """Set two arrays side by side. This is where NumPy is first imported."""
    from eqreg._arrays.pair import ArrayPair

    return ArrayPair(left, a, right, b, options)


@lru_cache(maxsize=256, typed=True)
def dtype_name(dtype: Any) -> str:
    """Name a dtype the same way in every library, without byte order or string width."""
    widthless = {"U": "str", "S": "bytes"}.get(getattr(dtype, "kind", ""))
    return widthless or str(getattr(dtype, "name", dtype)).rpartition(".")[2]
