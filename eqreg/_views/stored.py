"""A stored view: what a snapshot or an outline holds of a value whose class is not at hand."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.attributes import Attributes, State
from eqreg._comparators.scalars import Member
from eqreg._model.comparator import Comparator, Keyed, Kind, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._model.secrets import Secret
from eqreg._model.text import preview, same_class
from eqreg._registry.rules import Rule, Rules


class Values(NamedTuple):
    """A stored array: the answers of its `ArrayComparator`.

    Attributes:
        data: The values or, with `positions`, those that a sparse array stores.
    """

    data: Array
    shape: tuple[int, ...]
    meta: Keyed
    positions: Array | None = None
    missing: Array | None = None
    column: Collection[str] | None = None


class Leaf(NamedTuple):
    """A stored leaf, as the value of a standard class that is compared in its place."""

    value: object


@dataclass(frozen=True)
class Constant:
    """A function that gives a stored value, such as a default. Unlike a lambda, it pickles."""

    value: object

    def __call__(self) -> object:
        return self.value


class Unsaved(NamedTuple):
    """Takes the place of what was not stored."""

    reason: str


@dataclass
class Contents:
    """All that is known of one stored value.

    Attributes:
        label: The name of its class.
        body: A `Node`, `Values`, a `Leaf`, `Unsaved`, or the simpler value that stood in for it.
        attributes: Those beside the body, or None if its class can have none.
        private: The attributes that only `check_private` compares.
        private_children: What `check_private` adds to the node's children.
        private_meta: What it adds to the node's metadata.
        repeated: The attributes that are among the node's children too.
        exact: The attributes that no tolerance reaches.
        key: The plain value that it equals as a key, if there is one.
        shown: Its ``repr``, if that was stored.
        axes: The names of its axes, if it is an array that has them.
        kin: See `View.kin`.
        digest: The fingerprint of an array of secret text, whose rows are stored in its place.
        is_converted: Its body is what `convert` made of the value, which is not converted again.
        lacks_private: It had parts that only `check_private` compares, which were not stored.
    """

    label: str
    body: object = None
    attributes: State | None = None
    private: State = field(default_factory=dict)
    private_children: Keyed = field(default_factory=dict)
    private_meta: Keyed = field(default_factory=dict)
    repeated: Collection[str] = ()
    exact: Collection[str] = ()
    key: object = ABSENT
    shown: str | None = None
    axes: tuple[Hashable, ...] = ()
    kin: str | None = None
    digest: bytes | None = None
    is_iterable: bool = False
    is_shaped: bool = False
    is_ragged: bool = False
    is_converted: bool = False
    lacks_private: bool = False

    def reading(self, stored: object, rules: Rules) -> tuple[Rule, object]:
        """Give the rule of the stored value, and what to hand to that rule's comparator."""
        body, comparator, subject = self.body, _CONTAINERS, stored
        if isinstance(body, Unsaved):
            raise ComparisonError(f"the snapshot lacks this value, which was {body.reason}")
        if isinstance(body, Leaf):
            subject, comparator = body.value, rules[type(body.value)].comparator
        elif isinstance(body, Values) or self.is_ragged:
            comparator = _ARRAYS
        is_shaped = self.is_shaped or comparator is _ARRAYS
        rule = Rule(
            comparator,
            None,
            self.label,
            is_iterable=self.is_iterable,
            is_shaped=is_shaped,
            is_stored=True,
        )
        return rule, subject

    def attributes_under(self, options: Options) -> Attributes | None:
        """Give the attributes. A private one also serves if the other side counts it."""
        if options.check_private and self.lacks_private:
            raise ComparisonError(
                f"the snapshot lacks the private state of this {self.label}. "
                "Save it with check_private=True"
            )
        if options.check_private and self.private:
            return Attributes((self.attributes or {}) | self.private, {}, self.repeated, self.exact)
        if self.attributes is None:
            return None
        return Attributes(self.attributes, self.private, self.repeated, self.exact)


class Stored:
    """Stands for a value of any class. It has the original's attributes and items, and no method.

    Its own names are private, so that it hides none of the original's.
    """

    _contents: Contents

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_contents":
            raise AttributeError(name)
        contents = self._contents
        body, node = contents.body, _node_of(self)
        if contents.is_converted:
            return getattr(body, name)
        children = node.children if node and node.kind is Kind.KEYED else {}
        for source in (children, contents.attributes or {}, contents.private_children):
            if name in source:
                return source[name]
        if name in contents.private:
            return contents.private[name]
        if isinstance(body, Values) and name in ("shape", "dtype", "ndim"):
            return {"shape": body.shape, "dtype": body.data.dtype, "ndim": len(body.shape)}[name]
        if isinstance(body, Leaf) and isinstance(body.value, Member) and name in ("name", "value"):
            return getattr(body.value, name)
        if node and node.kind is Kind.KEYED and name in ("keys", "values", "items", "get"):
            return getattr(children, name)
        raise AttributeError(f"the snapshot of a {contents.label} has no {name!r}")

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self._contents.key, tuple) and not isinstance(key, str):
            return self._contents.key[key]
        node = _node_of(self)
        is_part = node and node.body is not None and isinstance(key, str) and key in node.children
        return node.children[key] if node and is_part else _items(self)[key]

    @property
    def __array__(self) -> Callable[..., Array]:
        """Convert to an ndarray. What none can hold lacks this, so that its comparator reads it."""
        if self._contents.is_ragged or isinstance(self._contents.body, Values):
            raise AttributeError("__array__")
        return self._as_ndarray

    def _as_ndarray(self, dtype: Array = None, copy: bool | None = None) -> Array:
        """Keep NumPy from taking the keys of a table for its values."""
        import numpy as np

        items = _items(self)
        if isinstance(items, Mapping):
            raise TypeError(f"the snapshot of a {self._contents.label} is no array")
        return np.array(items if hasattr(items, "__array__") else list(items), dtype)

    def __iter__(self) -> Iterator[Any]:
        key = self._contents.key
        return iter(key if isinstance(key, tuple) else _items(self))

    def __len__(self) -> int:
        return len(_items(self))

    def __bool__(self) -> bool:
        node = _node_of(self)
        return not (node and self._contents.is_iterable) or len(node.children) > 0

    def __eq__(self, other: object) -> bool:
        """Find and be found as a key. For any other purpose, there is `eqreg.equal`."""
        key = self._contents.key
        if key is ABSENT:
            return self is other
        if isinstance(key, Member):
            return _is_member(other, key)
        return bool(key == (other._contents.key if isinstance(other, Stored) else other))

    def __hash__(self) -> int:
        key = self._contents.key
        return id(self) if key is ABSENT else hash(key.name if isinstance(key, Member) else key)

    def __repr__(self) -> str:
        return self._eqreg_preview()

    def _eqreg_preview(self) -> str:
        contents = self._contents
        body, name = contents.body, contents.label.rpartition(".")[2]
        if contents.shown is not None:
            return contents.shown
        if isinstance(body, Unsaved):
            return f"<{body.reason}>"
        if isinstance(body, Leaf) or contents.is_converted:
            return preview(body.value if isinstance(body, Leaf) else body)
        if isinstance(body, Values):
            return f"{name}({body.meta.get('dtype', self.dtype)}, shape {self.shape})"
        if isinstance(body, Node) and isinstance(contents.key, tuple):
            fields = (f"{key}={preview(item)}" for key, item in body.children.items())
            return f"{name}({', '.join(fields)})"
        return str(body) if isinstance(body, (int, float, str)) else f"{name}(...)"


def stored(contents: Contents) -> Stored:
    """Make the value that has these contents. A dense array with no gaps is an ndarray too."""
    body = contents.body
    made = Stored()
    if isinstance(body, Values) and body.positions is None and body.missing is None:
        made = body.data.view(_ndarray_class())
    vars(made)["_contents"] = contents
    return made


def is_unsaved(value: object) -> bool:
    """Tell what takes the place of a value that was not stored."""
    return type(value) is Stored and isinstance(value._contents.body, Unsaved)


def is_converted(value: object) -> bool:
    """Tell whether a value marks a place of a snapshot that holds the result of `convert`."""
    return type(value) is Stored and value._contents.is_converted


def kept_digest(subject: object) -> bytes | None:
    """Give the fingerprint that a snapshot kept of secret text, or of an array of it."""
    if isinstance(subject, Secret):
        return subject.digest
    return subject._contents.digest if type(subject) is Stored else None


STORED_CLASSES: set[type] = {Stored}
"""The subclass of ndarray joins when it is first needed, since it takes NumPy to make."""


@cache
def _ndarray_class() -> type:
    import numpy as np

    class StoredArray(np.ndarray):
        """A stored array of another library."""

        __getattr__, _eqreg_preview = Stored.__getattr__, Stored._eqreg_preview

        def __array_finalize__(self, source: Array) -> None:
            """Keep the stored dtype's name for rows and slices, but not for a cast."""
            contents = getattr(source, "_contents", None)
            is_part = contents and source.dtype == self.dtype
            self._contents = (
                contents if is_part else Contents("numpy.ndarray", Values(None, (), {}))
            )

        def __array_wrap__(self, result: Array, context: Any = None, scalar: bool = False) -> Array:
            """Give the result of arithmetic as the plain array that it is."""
            return result[()] if scalar else result

    STORED_CLASSES.add(StoredArray)
    return StoredArray


def _node_of(value: Stored) -> Node | None:
    body = value._contents.body
    return body if isinstance(body, Node) else None


def _items(value: Stored) -> Any:
    body = value._contents.body
    if isinstance(body, Values) and body.column is not None:
        from eqreg._arrays.blocks import Source
        from eqreg._arrays.cells import rows_of

        body = rows_of(Source(_ARRAYS, value), Options())
    if isinstance(body, Node) and body.body is not None and body.body in body.children:
        return body.children[body.body]
    if isinstance(body, Node) and (value._contents.is_iterable or body.rows):
        return body.children
    if isinstance(body, (Node, Values, Unsaved)):
        raise TypeError(f"{value!r} has no items")
    return body.value if isinstance(body, Leaf) else body


def _is_member(other: object, member: Member) -> bool:
    theirs = other._contents.key if isinstance(other, Stored) else other
    if not isinstance(theirs, (enum.Enum, Member)):
        return False
    known = Member.of(theirs)
    by_name = member.is_listed and not member.is_flag
    same = known.name == member.name if by_name else known.value == member.value
    return same and same_class(known.label, member.label)


class _Containers(Comparator):
    """Unpacks a stored value to what its original unpacked to."""

    def unpack(self, value: Stored, options: Options, /) -> object:
        contents, node = value._contents, _node_of(value)
        if not (node and options.check_private):
            return contents.body
        if contents.private_children:
            node = replace(node, children={**node.children, **contents.private_children})
        if contents.private_meta:
            node = replace(node, meta={**_meta_of(node), **contents.private_meta})
        return node


def _meta_of(node: Node) -> Keyed:
    return node.meta if isinstance(node.meta, Mapping) else {}


class _Arrays(_Containers, ArrayComparator):
    """Reads stored values under the metadata of the original, such as the dtype bfloat16."""

    def unpack(self, value: Any, options: Options, /) -> object:
        return super().unpack(value, options) if self.is_ragged(value) else value

    def to_numpy(self, array: Array, /) -> Array:
        import numpy as np

        if type(array) is not Stored:
            return np.asarray(array)
        values = _values(array)
        if values.positions is None:
            return values.data
        dense = np.zeros(values.shape, values.data.dtype)
        dense.flat[values.positions] = values.data
        return dense

    def meta(self, array: Array, /) -> Mapping[str, object]:
        if self.is_ragged(array):
            return _meta_of(array._contents.body)
        meta = _values(array).meta or super().meta(array)
        return {**meta, "shape": array.shape} if "shape" in meta else meta

    def sparse_entries(self, array: Array, /) -> tuple[Array, Array] | None:
        values = _values(array)
        return None if values.positions is None else (values.positions, values.data)

    def missing(self, array: Array, /) -> Array | None:
        return _values(array).missing

    def column(self, array: Array, /) -> Collection[str] | None:
        return _values(array).column

    def axes(self, array: Array, /) -> tuple[Hashable, ...]:
        return array._contents.axes if type(array) in STORED_CLASSES else ()

    def is_ragged(self, array: Array, /) -> bool:
        return type(array) is Stored and array._contents.is_ragged

    def packed(self, array: Array, /) -> tuple[Array, list[int], int] | None:
        """Join rows that may be a mask. Joining others would cost memory and gain nothing."""
        import numpy as np

        rows = list(array) if self.is_ragged(array) else []
        if not rows or not all(getattr(x, "ndim", 0) == 1 and x.dtype.kind in "biu" for x in rows):
            return None
        return np.concatenate(list(map(np.asarray, rows))), list(map(len, rows)), 0

    def take(self, array: Array, rows: Array, /) -> object:
        contents = array._contents
        if self.is_ragged(array):
            node, meta = contents.body, dict(self.meta(array))
            if "shape" in meta:
                meta["shape"] = (len(rows), *node.meta["shape"][1:])
            children = [node.children[row] for row in rows]
            return stored(replace(contents, body=replace(node, children=children, meta=meta)))
        values = _values(array)
        taken = values._replace(shape=(len(rows), *array.shape[1:]))
        if values.positions is not None:
            taken = taken._replace(**_sparse_rows(values, rows))
        else:
            taken = taken._replace(data=self.to_numpy(array)[rows])
        if values.missing is not None:  # A masked array has the flags among its metadata too.
            flags = values.missing[rows]
            meta = {key: flags if x is values.missing else x for key, x in values.meta.items()}
            taken = taken._replace(missing=flags, meta=meta)
        return stored(replace(contents, body=taken))


def _values(array: Array) -> Values:
    """Give what is stored of an array. The buffer that `packed` makes is a plain ndarray."""
    body = getattr(getattr(array, "_contents", None), "body", None)
    return body if isinstance(body, Values) else Values(array, (), {})


def _sparse_rows(values: Values, rows: Array) -> dict[str, Array]:
    import numpy as np

    positions = np.asarray(values.positions)
    width = int(np.prod(values.shape[1:]))
    starts, stops = (np.searchsorted(positions, edge * width) for edge in (rows, rows + 1))
    counts = stops - starts
    entries = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    shifts = np.repeat((np.arange(len(rows)) - rows) * width, counts)
    return {"positions": positions[entries] + shifts, "data": values.data[entries]}


_CONTAINERS: Comparator = _Containers()
_ARRAYS = _Arrays()
