"""h5py's groups and datasets. Chunks, compression and which links lead to a member are storage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import h5py
import numpy as np
from numpy.typing import NDArray

from eqreg import Comparator, ComparisonError, Node, Options
from eqreg_science._hdf5_blocks import Slabs, reading
from eqreg_science._hdf5_links import follow
from eqreg_science._values import Annotated, Values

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
        with reading(stored):
            return {"attrs": {name: _attribute(stored, name) for name in stored.attrs}}


class Groups(_Stored):
    """A file or a group is its members and attributes."""

    def content(self, group: Any, /) -> Node:
        return Node(_Members(group))


class Datasets(_Stored):
    """A dataset is its shape, dtype, values and attributes."""

    def content(self, dataset: Any, /) -> object:
        with reading(dataset):
            if dataset.shape is None:
                return Node((), meta={"shape": None, "dtype": dataset.dtype})
            return Values(_Reader(dataset, Slabs(dataset)), _meaning(dataset.dtype))


class Datatypes(_Stored):
    """A named datatype."""

    def content(self, datatype: Any, /) -> Node:
        with reading(datatype):
            return Node({}, meta={"dtype": datatype.dtype, **_meaning(datatype.dtype)})


@dataclass(frozen=True, eq=False)
class Unreadable:
    """Takes the place of an attribute, so that it is an error only if it is compared."""

    reason: str


class Unreadables(Comparator):
    """Raises the error that was put off."""

    def unpack(self, attribute: Unreadable, options: Options, /) -> NoReturn:
        raise ComparisonError(attribute.reason)


class _Members(Mapping[str, object]):
    """The members of a group, each opened when it is asked for."""

    def __init__(self, group: Any) -> None:
        self._group = group

    def __len__(self) -> int:
        with reading(self._group):
            return len(self._group)

    def __iter__(self) -> Iterator[str]:
        with reading(self._group):
            return iter(list(self._group))

    def __contains__(self, name: object) -> bool:
        return name in self._group

    def __getitem__(self, name: str) -> object:
        with reading(self._group, name):
            member = follow(self._group, name)
            if not isinstance(member, h5py.Group):
                return member
            place = member.id.fileno, h5py.h5o.get_info(member.id).addr
        known = _open_groups.get(place)
        if known is None or not known.id.valid:
            known = _open_groups[place] = member
        return known


class _Reader:
    """A dataset, or one field of its records, with the axes that its dtype adds."""

    def __init__(self, dataset: Any, slabs: Slabs, fields: tuple[str, ...] = ()) -> None:
        self._dataset, self._slabs, self._fields = dataset, slabs, fields
        dtype = dataset.dtype
        self._rank = dataset.ndim
        self.shape: tuple[int, ...] = (*dataset.shape, *dtype.shape)
        for name in fields:
            dtype = dtype.base[name]
            self.shape += dtype.shape
        self.dtype = dtype.base

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return _Reader(self._dataset, self._slabs, (*self._fields, index))
        steps = () if index is Ellipsis else index if isinstance(index, tuple) else (index,)
        with reading(self._dataset):
            block = self._slabs.read(steps[: self._rank])
            for name in self._fields:
                block = block[name]
            block = _dereferenced(np.asarray(block, self.dtype), self._dataset)
        return block if index is Ellipsis else block[steps[self._rank :]]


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
    try:
        with reading(owner):
            item, dtype = owner.attrs[name], owner.attrs.get_id(name).dtype
            if not isinstance(item, (h5py.Empty, h5py.Reference)) and (meaning := _meaning(dtype)):
                return Values(_dereferenced(np.asarray(item), owner), meaning)
            return _portable(item, owner)
    except ComparisonError as error:
        return Unreadable(error.args[0])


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
