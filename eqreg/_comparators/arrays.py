"""The arrays that the core compares with no plugin."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.refusal import needs_plugin
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options

if TYPE_CHECKING:
    from numpy.typing import NDArray


def has_array_namespace(cls: type) -> bool:
    """Tell whether a class follows the array API standard and is not one of NumPy's."""
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(cls, (numpy.ndarray, numpy.generic)):
        return False
    return hasattr(cls, "__array_namespace__")


class NumericArrays(ArrayComparator):
    """Numeric arrays of NumPy and of any library that follows the array API standard."""

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        import numpy as np

        return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)

    def unpack(self, array: Any, options: Options, /) -> object:
        dtype = array.dtype
        user_defined = getattr(dtype, "isbuiltin", 0) == 2  # bfloat16 and its kin
        if getattr(dtype, "kind", "f") not in "biufc" and not user_defined:
            raise ComparisonError(f"cannot compare the dtype {dtype}: {needs_plugin('numpy')}")
        return array


class NumericScalars(NumericArrays):
    """NumPy's numbers. Their class is their dtype, so `check_types` governs it."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        if type(a) is type(b) and a.dtype.kind in "biufc" and a == b:
            return True
        return super().equal(a, b, options)

    def meta(self, array: Any, /) -> Mapping[str, Any]:
        return {"shape": ()}
