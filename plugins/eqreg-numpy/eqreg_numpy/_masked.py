"""Masked arrays: the mask is data, and what lies under it is not."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import Node, Options
from eqreg_numpy._arrays import Scalars

# Not _optinfo, in which a subclass may keep a unit.
_READ_OR_STORAGE = frozenset(
    {"_mask", "_baseclass", "_basedict", "_fill_value", "_hardmask", "_sharedmask", "_isfield"}
)


class Cell(enum.Enum):
    """Takes the place of a hidden item in an array of objects."""

    __eqreg_name__ = "eqreg_numpy.Cell"

    MASKED = "masked"


class MaskedArrays(Scalars):
    """The mask is metadata, so that no pattern meant for a user's own ``mask`` key can skip it."""

    sliceable = True

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return np.where(_mask(array), np.zeros((), array.dtype), np.asarray(array))

    def reads(self, registered: type, /) -> Collection[str]:
        return _READ_OR_STORAGE

    def meta(self, array: Any, /) -> Mapping[str, Any]:
        return {**super().meta(array), "mask": _mask(array), **_about_subclass(array)}

    def missing(self, array: Any, /) -> NDArray[np.bool_]:
        return _mask(array)

    def unpack(self, array: Any, options: Options, /) -> object:
        data, names = np.asarray(array), array.dtype.names
        if names is None and not data.dtype.hasobject:
            return array
        meta = {**super().meta(array), **_about_subclass(array)}
        if names is not None:
            mask = np.asarray(np.ma.getmaskarray(array))
            fields = {name: np.ma.MaskedArray(data[name], mask[name]) for name in names}
            return Node(fields, meta=meta, attrs=True)
        cells = np.where(_mask(array), np.array(Cell.MASKED), data.astype(object))
        return (
            Node(list(cells), meta=meta, rows=True)
            if cells.ndim
            else Node({(): cells[()]}, meta=meta)
        )


def _mask(array: Any) -> NDArray[np.bool_]:
    return np.broadcast_to(np.ma.getmask(array), array.shape)


def _about_subclass(array: Any) -> dict[str, Any]:
    """Give the class that was masked and its attributes, such as a unit, unless it is plain."""
    if array.baseclass in (np.ndarray, np.memmap):
        return {}
    return {"type": array.baseclass.__qualname__, "attributes": array._optinfo}
