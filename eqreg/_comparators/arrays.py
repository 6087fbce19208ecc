"""The arrays that the core compares with no plugin."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from contextlib import suppress

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.objects import needs_plugin
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options

_DLPACK_CPU = 1


def has_array_namespace(cls: type) -> bool:
    """Tell whether a class follows the array API standard and is not one of NumPy's."""
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(cls, (numpy.ndarray, numpy.generic)):
        return False
    return hasattr(cls, "__array_namespace__")


class NumericArrays(ArrayComparator):
    """Numeric arrays of NumPy and of any library that follows the array API standard."""

    def to_numpy(self, array: Array, /) -> Array:
        import numpy as np

        if not hasattr(array, "__dlpack__"):
            return np.asarray(array)
        if hasattr(array, "__array__"):  # It knows bfloat16, which NumPy's DLPack does not.
            with suppress(TypeError, ValueError, RuntimeError):  # Many refuse it off the CPU.
                return np.asarray(array)
        if array.__dlpack_device__()[0] == _DLPACK_CPU:
            return np.from_dlpack(array)
        return np.from_dlpack(array, device="cpu")

    def take(self, array: Array, rows: Array, /) -> object:
        library = array.__array_namespace__()
        return library.take(array, library.asarray(rows, device=array.device), axis=0)

    def unpack(self, array: Array, options: Options, /) -> object:
        dtype = array.dtype
        user_defined = getattr(dtype, "isbuiltin", 0) == 2  # bfloat16 and its kin
        if getattr(dtype, "kind", "f") not in "biufc" and not user_defined:
            raise ComparisonError(f"cannot compare the dtype {dtype}: {needs_plugin('numpy')}")
        return array


class NumericScalars(NumericArrays):
    """NumPy's numbers. Their class is their dtype, so `check_types` governs it."""

    def equal(self, a: Array, b: Array, options: Options, /) -> bool | None:
        return True if type(a) is type(b) and a.dtype.kind in "biufc" and a == b else None

    def from_numpy(self, values: Array, dtype: str, /) -> Array:
        return super().from_numpy(values, dtype)[()]

    def reads(self, registered: type, /) -> Collection[str]:
        return ()

    def meta(self, array: Array, /) -> Mapping[str, object]:
        return {"shape": ()}
