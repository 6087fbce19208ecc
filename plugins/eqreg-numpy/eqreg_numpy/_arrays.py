"""Arrays and scalars of every dtype."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, Node, Options

_SMALL = 1 << 15

_to_bytes = np.ndarray.tobytes  # A subclass may override its own.


class Scalars(ArrayComparator):
    """Times, raw bytes and records, as NumPy scalars or as arrays of them."""

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return np.asarray(array)  # Also drops np.matrix, whose rows stay two-dimensional.

    def reads(self, registered: type, /) -> Collection[str]:
        return ("_mmap", "filename", "offset", "mode") if registered is np.memmap else ()

    def meta(self, array: Any, /) -> Mapping[str, Any]:
        dtype = array.dtype
        if dtype.names is not None:
            return {
                "shape": array.shape,
                "dtype": f"record({', '.join(dtype.names)})",
                "device": "cpu",
            }
        if dtype.kind == "T":
            return {"shape": array.shape, "dtype": str(dtype), "device": "cpu"}
        return super().meta(array)

    def unpack(self, array: Any, options: Options, /) -> object:
        """Open records into their fields, and arrays of Python objects into their rows."""
        dtype = array.dtype
        if dtype.names is None and not dtype.hasobject:
            return array
        plain = self.to_numpy(array)
        if dtype.names is not None:
            return Node(
                {name: plain[name] for name in dtype.names}, meta=self.meta(array), attrs=True
            )
        if plain.ndim:
            return Node(_Rows(plain), meta=self.meta(array), rows=True)
        return Node({(): plain[()]}, meta=self.meta(array), wraps=())


class Arrays(Scalars):
    """``ndarray`` and its subclasses."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        """Confirm small arrays with the same bytes, and leave all others to the walk."""
        dtype = a.dtype
        if dtype.hasobject:
            return None  # Its bytes are pointers, and == on StringDType stops at a NUL.
        if (
            a.nbytes <= _SMALL
            and (dtype is b.dtype or dtype == b.dtype)
            and a.shape == b.shape
            and options.equal_nan
            and options.where is None
            and _to_bytes(a) == _to_bytes(b)
        ):
            return True
        return None


class _Rows(Sequence[Any]):
    """The items of an array along its first axis, without a list of them all."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array)
