"""What xarray and HDF5 share: arrays of any dtype, with attributes beside them."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, Comparator, Node, Options

_BLOCK = 1 << 12


@dataclass(frozen=True, eq=False, repr=False)
class Values:
    """An array that `source` reads on demand, and what is compared before its values."""

    source: Any
    meta: Mapping[str, object] = field(default_factory=dict)
    axes: tuple[Hashable, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the source."""
        return tuple(self.source.shape)

    @property
    def ndim(self) -> int:
        """The rank of the source."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the source."""
        dtype: np.dtype[Any] = self.source.dtype
        return dtype

    def __getitem__(self, index: Any) -> Any:
        return self.source[index]

    def __repr__(self) -> str:
        return f"<{self.dtype.name} array of shape {self.shape}>"


class Arrays(ArrayComparator):
    """Numbers, times and fixed-width text are an array. Records and objects are opened."""

    sliceable = True

    def to_numpy(self, array: Any, /) -> NDArray[Any]:
        return np.asarray(array[...] if isinstance(array, Values) else array)

    def meta(self, values: Values, /) -> Mapping[str, Any]:
        names = values.dtype.names
        record = {"dtype": f"record({', '.join(names)})"} if names else {}
        return {**super().meta(values), **record, **values.meta}

    def unpack(self, values: Values, options: Options, /) -> object:
        if names := values.dtype.names:
            fields = {name: Values(values[name]) for name in names}
            return Node(fields, meta=self.meta(values), attrs=True)
        if not values.dtype.hasobject:
            return values
        if not values.shape:
            return Node({(): values[...][()]}, meta=self.meta(values))
        return Node(_Rows(values), meta=self.meta(values), rows=True)

    def axes(self, values: Values, /) -> tuple[Hashable, ...]:
        return values.axes

    def take(self, values: Values, rows: NDArray[np.int64], /) -> Values:
        return replace(values, source=values[...][rows])


class _Rows(Sequence[object]):
    """The rows of an array of objects, read a block at a time."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def __len__(self) -> int:
        return self._values.shape[0]

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        return next(self._read(row, row + 1))

    def __iter__(self) -> Iterator[object]:
        for start in range(0, len(self), _BLOCK):
            yield from self._read(start, start + _BLOCK)

    def _read(self, start: int, stop: int) -> Iterator[object]:
        block = self._values[(slice(start, stop),)]
        return iter(block) if block.ndim == 1 else map(Values, block)


class Annotated(Comparator):
    """A value with notes beside its content, such as attributes. Empty ones take no place.

    Those named ``coords`` say where the values were measured, so no tolerance reaches them.
    """

    def content(self, value: Any, /) -> object:
        """Give an array, or a `Node` of named members."""
        raise NotImplementedError

    def notes(self, value: Any, options: Options, /) -> dict[str, Mapping[Any, object]]:
        """Give each kind of note by the name that it has in paths."""
        raise NotImplementedError

    def unpack(self, value: Any, options: Options, /) -> object:
        content, notes = self.content(value), self.notes(value, options)
        if not isinstance(content, Node):
            parts = {"values": content} | {name: each for name, each in notes.items() if each}
            usual, exact = dict.fromkeys(notes, dict), parts.keys() & {"coords"}
            return Node(parts, attrs=True, exact=exact, defaults=usual, body="values")
        members = content.children
        if not isinstance(members, Mapping):  # It is all metadata.
            members = {}
        named = {_unused(name, members): each for name, each in notes.items()}
        if used := {name: each for name, each in named.items() if each}:
            content = replace(content, children=_Chained(members, used))
        exact = used.keys() & {_unused("coords", members)}
        return replace(content, exact=exact, defaults=dict.fromkeys(named, dict))


def attributes(attrs: Mapping[Any, object]) -> dict[Any, object]:
    """Copy attributes, such that arrays of text among them need no other plugin."""
    return {
        name: Values(item) if type(item) is np.ndarray and item.dtype.kind not in "biufc" else item
        for name, item in attrs.items()
    }


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"_{name}"
    return name


@dataclass(frozen=True, eq=False)
class _Chained(Mapping[Any, object]):
    """Members and then notes. Merging them into a dict would open every member at once."""

    members: Mapping[Any, object]
    notes: Mapping[str, object]

    def __len__(self) -> int:
        return len(self.members) + len(self.notes)

    def __iter__(self) -> Iterator[Any]:
        yield from self.members
        yield from self.notes

    def __getitem__(self, name: Any) -> object:
        return self.notes[name] if name in self.notes else self.members[name]
