"""h5py's groups and datasets. Chunks, compression and which links lead to a member are storage."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import h5py
import numpy as np
from numpy.typing import NDArray

from eqreg import ComparisonError, Node, Options
from eqreg_science._values import Annotated, Values

_SLAB_BYTES = 1 << 24

# h5py makes a new object at each look-up, and eqreg knows a cycle by the identity of objects.
_open_groups: WeakValueDictionary[tuple[object, int], Any] = WeakValueDictionary()


class _Stored(Annotated):
    """Anything in a file, which may have attributes."""

    def reads(self, cls: type, /) -> tuple[str, ...]:
        caches = ("_cache_props", "_readonly", "_local", "_dcpl", "_dxpl", "_filters")
        return ("_id", "_libver", *caches)

    def notes(self, stored: Any, options: Options, /) -> dict[str, Mapping[Any, object]]:
        if not stored.id.valid:
            raise ComparisonError("its HDF5 file is closed. Compare it while the file is open")
        return {"attrs": {name: _attribute(stored, name) for name in stored.attrs}}


class Groups(_Stored):
    """A file or a group is its members and attributes."""

    def content(self, group: Any, /) -> Node:
        return Node(_Members(group))


class Datasets(_Stored):
    """A dataset is its shape, dtype, values and attributes."""

    def content(self, dataset: Any, /) -> object:
        if dataset.shape is None:
            return Node((), meta={"shape": None, "dtype": dataset.dtype})
        if dataset.is_virtual:
            _require_sources(dataset)
        return Values(_Reader(dataset), _meaning(dataset.dtype))


class Datatypes(_Stored):
    """A named datatype."""

    def content(self, datatype: Any, /) -> Node:
        return Node({}, meta={"dtype": datatype.dtype, **_meaning(datatype.dtype)})


class _Members(Mapping[str, object]):
    """The members of a group, each opened when it is asked for."""

    def __init__(self, group: Any) -> None:
        self._group = group

    def __len__(self) -> int:
        return len(self._group)

    def __iter__(self) -> Iterator[str]:
        yield from self._group

    def __contains__(self, name: object) -> bool:
        return name in self._group

    def __getitem__(self, name: str) -> object:
        member = self._group.get(name)
        if member is None:
            link = self._group.get(name, getlink=True)
            raise ComparisonError(f"{link} leads to nothing. Skip it with ignore=", [name])
        if not isinstance(member, h5py.Group):
            return member
        place = member.id.fileno, h5py.h5o.get_info(member.id).addr
        known = _open_groups.get(place)
        if known is None or not known.id.valid:
            known = _open_groups[place] = member
        return known


class _Reader:
    """Reads a dataset, or one field of its records, with a slab of rows kept ahead.

    HDF5 unpacks a whole chunk to give any part of it, so small reads would do that many times.
    """

    def __init__(self, dataset: Any, fields: tuple[str, ...] = ()) -> None:
        self._dataset, self._fields = dataset, fields
        dtype = dataset.dtype
        self.shape: tuple[int, ...] = (*dataset.shape, *dtype.shape)
        for name in fields:
            dtype = dtype.base[name]
            self.shape += dtype.shape
        self.dtype = dtype.base
        self._rows, self._slab = range(0), np.empty(0)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return _Reader(self._dataset, (*self._fields, index))
        if index is Ellipsis or not self._dataset.shape:
            return self._read(Ellipsis)[index]
        first, *rest = index if isinstance(index, tuple) else (index,)
        start, stop, _ = (first if isinstance(first, slice) else slice(first, first + 1)).indices(
            self.shape[0]
        )
        if not (start in self._rows and stop <= self._rows.stop):
            ahead = self._rows_ahead()
            if not ahead:
                axes = self._dataset.ndim - 1
                kept = [slice(None)] * sum(
                    isinstance(each, slice) for each in (first, *rest[:axes])
                )
                return self._read((first, *rest[:axes]))[(*kept, *rest[axes:])]
            self._rows = range(start, max(stop, (start // ahead + 1) * ahead))
            self._slab = self._read(slice(start, self._rows.stop))
        rows = self._slab[start - self._rows.start : stop - self._rows.start]
        return rows[(slice(None) if isinstance(first, slice) else 0, *rest)]

    def _rows_ahead(self) -> int:
        """Give the height of a chunk, or as many rows of it as fit in a slab."""
        dataset = self._dataset
        row_bytes = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
        return int(min((dataset.chunks or (0,))[0], _SLAB_BYTES // max(1, row_bytes)))

    def _read(self, index: object) -> Any:
        block = self._dataset[index]
        for name in self._fields:
            block = block[name]
        return _dereferenced(np.asarray(block, self.dtype), self._dataset)


def _require_sources(dataset: Any) -> None:
    """Refuse a virtual dataset that lacks a file, since HDF5 would read the fill value for it."""
    here = Path(dataset.file.filename).parent
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(here))
    folders = [str(here), *prefixes.split(os.pathsep)]
    for name in sorted({source.file_name for source in dataset.virtual_sources()}):
        places = (Path(folder, each) for folder in folders for each in (name, Path(name).name))
        is_pattern = "%" in name
        if not (is_pattern or any(place.exists() for place in places)):
            raise ComparisonError(
                f"its values are in {name}, which is missing. Skip it with ignore="
            )


def _meaning(dtype: np.dtype[Any]) -> dict[str, object]:
    """Give what h5py notes beside a dtype: the names of an enum, or what its objects are."""
    if dtype.base.names:
        fields = {name: _meaning(dtype.base[name]) for name in dtype.base.names}
        return {f"{name}.{key}": item for name in fields for key, item in fields[name].items()}
    if enum := h5py.check_enum_dtype(dtype.base):
        return {"enum": enum}
    if dtype.base.kind != "O" or h5py.check_string_dtype(dtype.base):
        return {}
    items = h5py.check_vlen_dtype(dtype.base)
    if items is None:
        return {"dtype": "reference"}
    return {"dtype": f"sequence of {items.name}", **_meaning(items)}


def _attribute(owner: Any, name: str) -> object:
    item, dtype = owner.attrs[name], owner.attrs.get_id(name).dtype
    if not isinstance(item, (h5py.Empty, h5py.Reference)) and (meaning := _meaning(dtype)):
        return Values(_dereferenced(np.asarray(item), owner), meaning)
    return _portable(item, owner)


def _portable(item: Any, owner: Any) -> object:
    """Give an attribute, or an item of an array of objects, in a form that any file shares."""
    if isinstance(item, h5py.Empty):
        return {"empty": str(item.dtype)}
    if isinstance(item, h5py.Reference):
        return _target(item, owner)
    if isinstance(item, (np.ndarray, np.void)) and item.dtype.kind not in "biufc":
        return Values(_dereferenced(np.asarray(item), owner))
    return item


def _dereferenced(block: NDArray[Any], owner: Any) -> NDArray[Any]:
    """Replace references, which are addresses in one file, by what they name."""
    if not block.dtype.hasobject or h5py.check_string_dtype(block.dtype):
        return block
    block = block.copy()
    for name in block.dtype.names or ():
        block[name] = _dereferenced(block[name], owner)
    if block.dtype.names is None:
        for index, item in np.ndenumerate(block):
            block[index] = _portable(item, owner)
    return block


def _target(reference: Any, owner: Any) -> dict[str, object]:
    if not reference:
        return {"reference": None}
    member = owner.file[reference]
    target = member.name or member  # One that no link leads to is known only by its content.
    if not isinstance(reference, h5py.RegionReference):
        return {"reference": target}
    return {"reference": target, "region": h5py.h5r.get_region(reference, member.id).encode()}
