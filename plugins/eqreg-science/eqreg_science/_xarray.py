"""xarray's variables, arrays, datasets and trees. Encodings are storage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from eqreg import Comparator, Node, Options
from eqreg_science._values import Annotated, Values, attributes

_TREES = getattr(xr, "DataTree", ())
_STORAGE = """
    _attrs _cache _children _close _coord_names _coord_variables _coords _data _data_variables
    _dims _encoding _indexes _name _node_coord_variables _node_dims _node_indexes _parent
    _variable _variables
"""


class _Labelled(Annotated):
    """Has attributes and, unless it is a variable, coordinates."""

    def reads(self, cls: type, /) -> list[str]:
        return _STORAGE.split()

    def notes(self, value: Any, options: Options, /) -> dict[str, Mapping[Any, object]]:
        # Asking for attributes creates them. A tree's own coordinates lack the inherited ones.
        value = value.to_dataset() if isinstance(value, _TREES) else value.copy(deep=False)
        return {
            "coords": dict(value.coords.variables) if hasattr(value, "coords") else {},
            "attrs": attributes(value.attrs),
            "encoding": attributes(value.encoding) if options.check_private else {},
        }


class Variables(_Labelled):
    """A variable is its dimensions, values and attributes."""

    def content(self, variable: Any, /) -> object:
        return _values(variable, {})


class DataArrays(Variables):
    """A data array is a variable with a name and coordinates."""

    def content(self, array: Any, /) -> object:
        return _values(array.variable, {"name": array.name})


class Datasets(_Labelled):
    """A dataset is its variables, coordinates and attributes."""

    def content(self, dataset: Any, /) -> Node:
        return Node(dict(dataset.data_vars.variables))


class Trees(_Labelled):
    """A tree is a dataset with a name and children. Its parent is not part of it."""

    def content(self, tree: Any, /) -> Node:
        members = {**tree.to_dataset().data_vars.variables, **tree.children}
        return Node(members, meta={"name": tree.name})


class Coordinates(Comparator):
    """Coordinates are their variables."""

    covers_subclasses = True

    def unpack(self, coordinates: Any, options: Options, /) -> Node:
        return Node(dict(coordinates.variables), exact=list(coordinates))


def _values(variable: Any, meta: Mapping[str, object]) -> object:
    meta = {"dims": variable.dims, **meta}
    variable = variable.copy(deep=False)  # One that reads from a file keeps what it has read.
    data = variable.values if variable.chunks else variable.data
    if type(data) in (np.ndarray, np.memmap):
        return Values(data, meta, variable.dims)
    # Turning a duck array into NumPy's would drop its unit, or make a sparse one dense.
    return Node({"data": data}, meta=meta, attrs=True)
