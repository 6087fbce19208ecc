"""Stand-ins for the values of a snapshot whose classes are not there to be had.

Each saved class becomes a class of its own, which has the original's label and meets it by that.
"""

from __future__ import annotations

import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar, NoReturn, cast

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.attributes import Extras, State
from eqreg._model.comparator import Comparator, Keyed, Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._model.text import preview


@dataclass
class Contents:
    """What a snapshot holds of one value.

    Attributes:
        body: A `Node`, or the simpler value that stood in, or an array's metadata.
        extras: The attributes beside it.
        private_extras: Those that only `check_private` compares.
        private_children: What `check_private` adds to the node's children.
        private_meta: What it adds to the node's metadata.
        has_one_payload: All rows of the node are one value, which is compared just once.
        is_array: The value is an array, though it was compared as another one.
    """

    body: object = None
    extras: State = field(default_factory=dict)
    private_extras: State = field(default_factory=dict)
    private_children: Keyed = field(default_factory=dict)
    private_meta: Keyed = field(default_factory=dict)
    has_one_payload: bool = False
    is_array: bool = False


class _Values(Comparator):
    """Unpacks a stand-in to what its original unpacked to."""

    def unpack(self, value: Saved, options: Options, /) -> object:
        saved = value._saved
        if not (options.check_private and isinstance(node := saved.body, Node)):
            return saved.body
        children, meta = node.children, cast("Keyed | None", node.meta)
        return Node(
            {**children, **saved.private_children} if saved.private_children else children,
            meta={**(meta or {}), **saved.private_meta} if saved.private_meta else meta,
            attrs=node.attrs,
            rows=node.rows,
        )


class _Arrays(ArrayComparator):
    """Reads saved values under the metadata of the original, such as the dtype bfloat16."""

    def to_numpy(self, array: Array, /) -> Array:
        import numpy as np

        return np.asarray(array)

    def meta(self, array: Array, /) -> Mapping[str, object]:
        meta = cast("Keyed | None", _contents(array).body) or super().meta(array)
        return {**meta, "shape": array.shape} if "shape" in meta else meta

    def sparse_entries(self, array: Array, /) -> tuple[Array, Array] | None:
        return getattr(array, "__dict__", {}).get("_entries")

    def missing(self, array: Array, /) -> Array | None:
        return self.meta(array).get("mask")  # As a masked array has it.


class _Rows(_Values):
    """Gathers rows for `align_by` and `unordered`, as the original's comparator would."""

    def take(self, value: Array, rows: Array, /) -> object:
        node = value._saved.body
        meta = node.meta and dict(node.meta)
        if meta and meta.get("shape"):
            meta["shape"] = (len(rows), *meta["shape"][1:])
        taken = type(value)()
        children = [node.children[row] for row in rows]
        taken._saved = replace(value._saved, body=Node(children, meta=meta, rows=True))
        return taken


class _RaggedArrays(_Rows, _Arrays):
    """Keeps ragged rows one array for allowances and statistics."""

    def is_ragged(self, array: Array, /) -> bool:
        return isinstance(array, SavedRagged)

    def unpack(self, value: Array, options: Options, /) -> object:
        return super().unpack(value, options) if self.is_ragged(value) else value  # A buffer.

    def meta(self, array: Array, /) -> Mapping[str, object]:
        node = _contents(array).body
        return cast("Keyed", node.meta or {}) if isinstance(node, Node) else super().meta(array)

    def packed(self, array: Array, /) -> tuple[Array, list[int], int] | None:
        """Join rows that may be a mask. Joining others would cost memory and gain nothing."""
        import numpy as np

        rows = list(array)
        if not rows or not all(_may_be_flags(row) for row in rows):
            return None
        return np.concatenate(list(map(np.asarray, rows))), list(map(len, rows)), 0


def _may_be_flags(row: Array) -> bool:
    return getattr(row, "ndim", None) == 1 and row.dtype.kind in "biu"


class Saved:
    """Shows the saved attributes of a value as its own."""

    _comparator: ClassVar[Comparator | None] = None
    """None for a subclass of a standard leaf, which keeps the comparator of that."""

    _saved = Contents()

    def __getattr__(self, name: str) -> object:
        saved = self._saved
        is_keyed = isinstance(saved.body, Node) and saved.body.kind is Kind.KEYED
        children = cast("Node", saved.body).children if is_keyed else {}
        for source in (children, saved.extras, saved.private_children, saved.private_extras):
            if name in source and not name.startswith("__"):
                return source[name]
        raise AttributeError(f"the snapshot of a {type(self).__name__} has no {name!r}")


class SavedValue(Saved):
    """A record, or a value that was compared as a simpler one."""

    _comparator = _Values()

    def __repr__(self) -> str:
        body, name = self._saved.body, type(self).__name__
        if not isinstance(body, Node):
            return body if isinstance(body, str) else f"{name}({preview(body)})"
        if body.attrs and body.kind is Kind.KEYED:
            fields = (f"{key}={preview(item)}" for key, item in body.children.items())
            return f"{name}({', '.join(fields)})"
        return f"{name}({preview(body.children or body.meta)})"


class SavedItems(SavedValue):
    """A value that could be iterated over."""

    def __getitem__(self, key: object) -> object:
        return cast("Node", self._saved.body).children[key]

    def __contains__(self, item: object) -> bool:
        return item in cast("Node", self._saved.body).children

    def __iter__(self) -> Iterator[object]:
        yield from cast("Node", self._saved.body).children

    def __len__(self) -> int:
        return len(cast("Node", self._saved.body).children)

    # A frozen mapping can be a key, and the bases that compare by items cannot be hashed.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class SavedRows(SavedItems):
    """An array or a column that was compared row by row."""

    _comparator = _Rows()

    @property
    def dims(self) -> object:
        """The names of the axes, if the original was one of xarray's."""
        return cast("Keyed", cast("Node", self._saved.body).meta or {}).get("dims")


class SavedRagged(SavedRows):
    """A ragged array."""

    _comparator = _RaggedArrays()

    @property
    def dtype(self) -> object:
        """The name of the dtype, by which a mask is known."""
        return _RaggedArrays().meta(self).get("dtype")

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return 1 + getattr(next(iter(self), None), "ndim", 1)


class SavedArray(Saved):
    """An array of another library. A dense one is an ndarray too."""

    _comparator = _Arrays()

    def __array_finalize__(self, source: Array) -> None:
        """Keep the saved dtype's name for rows and slices, but not for a cast."""
        if isinstance(source, SavedArray) and source.dtype == self.dtype:
            self._saved = source._saved

    def __array_wrap__(self, result: Array, context: object = None, scalar: bool = False) -> Array:
        """Give the result of arithmetic as the plain array that it is."""
        return result[()] if scalar else result


class OwnKey:
    """Mixed into a leaf that is more than its text, such as a time with nanoseconds.

    Under the hash of its text, two such keys would merge. By identity, they are paired by content.
    """

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: object) -> OwnKey:
        return self  # The base class would copy only the text.


class Unsaved:
    """Takes the place of what a snapshot lacks. It equals nothing."""

    __eqreg_name__ = "unsaved"

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __repr__(self) -> str:
        return f"<{self.reason}>"


def refuse_unsaved(gap: Unsaved) -> NoReturn:
    """Say that there is nothing to compare with."""
    raise ComparisonError(f"the snapshot lacks this value, which was {gap.reason}")


def is_array(value: object) -> bool:
    """Tell whether a value, or the one it stands for, has a shape and a dtype, as a series has."""
    if isinstance(value, Saved):
        return value._saved.is_array
    return hasattr(type(value), "shape") and hasattr(type(value), "dtype")


def _contents(value: object) -> Contents:
    return getattr(value, "_saved", Saved._saved)


_EXTRAS = Extras(
    is_storage=lambda value, name, item: name in _contents(value).private_extras,
    state=lambda value: _contents(value).extras | _contents(value).private_extras,
)


@lru_cache(maxsize=4096)
def stand_in_class(label: str, *bases: type, has_extras: bool) -> type:
    """Make the class that stands for the one with this label.

    Extras are compared only between two classes that have them, so that must be as it was.
    """
    cls = types.new_class(label.rpartition(".")[2], bases)
    extras = replace(_EXTRAS, private_only=not has_extras)
    marks = {"__eqreg_name__": label, "_meets_by_label": True, "_extras": extras}
    for name, value in marks.items():
        setattr(cls, name, value)
    return cls
