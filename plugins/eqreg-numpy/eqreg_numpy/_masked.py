"""Masked arrays: the mask is data, and what lies under it is not."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, Comparator, Node, Options


class Visible:
    """A masked array's values with zeros under the mask, filled one block at a time."""

    def __init__(self, data: NDArray[Any], mask: NDArray[Any]) -> None:
        self.data, self.mask = data, mask
        self.shape, self.dtype = data.shape, data.dtype

    def __getitem__(self, index: Any) -> Visible:
        return Visible(self.data[index], self.mask[index])

    def filled(self) -> NDArray[Any]:
        """Copy the values, in their own class, and blank the hidden ones."""
        values = self.data.copy()
        np.asarray(values)[self.mask] = np.zeros((), self.dtype)
        return values


class VisibleValues(ArrayComparator):
    """Reads `Visible`."""

    sliceable = True

    def to_numpy(self, array: Visible, /) -> NDArray[Any]:
        return array.filled()


class MaskedArrays(Comparator):
    """``numpy.ma.MaskedArray``."""

    def unpack(self, array: Any, options: Options, /) -> object:
        if not options.check_types and array.dtype.names is None and not np.ma.is_masked(array):
            return array.data  # To meet a plain array.
        return _open(array)

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        return _open(a), _open(b)


def _open(array: Any) -> Node:
    data, names = np.asanyarray(array.data), array.dtype.names
    if names is not None:
        mask = np.asarray(np.ma.getmaskarray(array))
        fields = {name: np.ma.MaskedArray(data[name], mask[name]) for name in names}
        return Node(
            fields, meta={"shape": array.shape, "dtype": f"record({', '.join(names)})"}, attrs=True
        )
    mask = np.broadcast_to(np.ma.getmask(array), array.shape)
    visible = Visible(data, mask)
    plain = type(data) in (np.ndarray, np.memmap)
    in_blocks = plain and not data.dtype.hasobject
    children = {"mask": mask, "data": visible if in_blocks else visible.filled()}
    if not plain:  # The attributes of the masked subclass, such as a unit, are kept only here.
        children |= array._optinfo
    return Node(children, meta={"shape": array.shape}, attrs=True)
