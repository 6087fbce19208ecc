"""The extension protocol."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from typing import Any, ClassVar, overload

from eqreg._model.difference import ABSENT, Difference, unequal
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options

Keyed = Mapping[Any, object]
"""The children of a keyed node."""


class Kind(enum.Enum):
    """How the children of a node are told apart."""

    SEQUENCE = "by position"
    KEYED = "by key"
    SET = "by being exactly what they are"


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """The parts of a container, as `Comparator.unpack` returns them.

    Attributes:
        children: A sequence or a mapping of values to walk, or a set of exact members.
        meta: Compared first, and exactly. In a mapping, the keys ``dtype``, ``device`` and
            ``layout`` obey `check_dtype`, `check_device` and `check_types`.
        attrs: The keys are attribute names, so their order is never data.
        ordered: The order of the keys is data under any options.
        exact: The keys of the children that no tolerance reaches, unless `at` names them.
        labels: No tolerance reaches any child, as of categories, unless `at` names this node. Then
            it reaches the floats in `meta` too.
        repeated: The keys of children that are only second names for others. If both sides say
            so, they are not compared again.
        lazy: Each child is read when it is asked for, so nothing of it should be kept.
        rows: The children are the rows of an array, so a `where` mask is split among them.
        shared: All rows hold one value. Against another such node, it is compared just once.
        meets_arrays: The value is an array in all but form, as are rows that could not be
            stacked, so it meets an array of any class.
        is_vacant: It has a form and no data, as a meta tensor has, so a pass cannot rest on it.
        batch: The children are columns, and this key of `meta` holds their number of rows, or a
            shape that begins with it.
        unbatched: The keys of the children that are no columns, whatever their length.
        defaults: For each child that is left out while it has its usual value, a function that
            makes that value. It is called if only the other side has the key.
        body: The key of the child that the others only annotate. While there are no others, that
            child stands in for the value.
        wraps: The key of the child that the value is to one of another class, under
            ``check_types=False``. It may be among the `defaults`.
        decoded: For codes, such as a quantized tensor's, a function that makes the array which
            they stand for. Under ``check_dtype=False``, that is compared with any other dtype.
    """

    children: Any
    _: KW_ONLY
    meta: object = None
    attrs: bool = False
    ordered: bool = False
    exact: Collection[Hashable] = ()
    labels: bool = False
    repeated: Collection[Hashable] = ()
    lazy: bool = False
    rows: bool = False
    shared: bool = False
    meets_arrays: bool = False
    is_vacant: bool = False
    batch: str | None = None
    unbatched: Collection[Hashable] = ()
    defaults: Mapping[Any, Callable[[], object]] | None = None
    body: str | None = None
    wraps: Hashable = ABSENT
    decoded: Callable[[], object] | None = None
    kind: Kind = field(init=False)

    def __post_init__(self) -> None:
        children = self.children
        # The built-in classes come first, since asking an abstract one is slow.
        if isinstance(children, (list, tuple)):
            self.kind = Kind.SEQUENCE
        elif isinstance(children, (dict, Mapping)):
            self.kind = Kind.KEYED
        elif isinstance(children, Set):
            self.kind = Kind.SET
        elif isinstance(children, Sequence):
            self.kind = Kind.SEQUENCE
        else:
            raise TypeError(
                f"children must be a sequence or a mapping, not {type(children).__name__}"
            )
        if isinstance(self.exact, str):
            raise TypeError(f"exact takes a list of keys, such as [{self.exact!r}]")

    def unstated(self) -> dict[Hashable, object]:
        """Make the value of each key of `defaults` that is left out. The others get None."""
        defaults = (self.defaults or {}).items()
        return {key: None if key in self.children else make() for key, make in defaults}

    def wrapped(self) -> object:
        """Give the child that `wraps` names."""
        make = (self.defaults or {}).get(self.wraps)
        return make() if make and self.wraps not in self.children else self.children[self.wraps]

    @property
    def may_load(self) -> bool:
        """Whether the children may be made on demand, each perhaps in the buffer of the last."""
        return not (self.rows or isinstance(self.children, (dict, list, tuple, deque)))


class Comparator:
    """Teaches eqreg a type. It keeps no state, and overrides any subset of the methods.

    `unpack` is the one truth about a value: comparisons, hashes and snapshots all read what it
    gives. So `equal` judges leaves, and for any other value is a shortcut that must agree with it.
    """

    covers_subclasses: ClassVar[bool] = False
    """Set it if `unpack` reads all of a subclass's attributes, so the engine need not."""

    is_catch_all: ClassVar[bool] = False
    """Set it in a plugin that takes classes it does not know, to yield to a user's base class."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        """Judge two leaves. Of other values, give True if they are surely equal, or else None."""
        return None

    def unpack(self, value: Any, options: Options, /) -> object:
        """Return the value itself if it is a leaf, a `Node`, or a simpler value to stand in."""
        return value

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        """Describe two leaves that `equal` found to differ."""
        return unequal(a, b)

    def reads(self, registered: type, /) -> Collection[str] | None:
        """Name the attributes of a registered class that you read, or know to be storage.

        Every other attribute of a subclass is compared too. With None, that is all of them but
        the class's fields and those that `unpack` gives under their own names.
        """
        return None

    def attributes(self, value: Any, /) -> Mapping[str, object]:
        """Give what a value carries beside what it unpacks to, such as a scale hung on an array.

        Each has a path of its own, and `equal` must not confirm two values that have any.
        """
        return {}

    def take(self, value: Any, rows: Any, /) -> object:
        """Return the value with the rows that an int64 array lists, or None if that cannot be done.

        `align_by` and `unordered` then gather them at once, and not one by one.
        """
        return None

    def shard(self, value: Any, /) -> tuple[Sequence[int], str, Sequence[Any], str] | None:
        """If this process holds only part of an array, describe that part for a `Journal`.

        Give the shape and dtype of the whole; a ``(corner, array)`` for each box that is held,
        with the index of its first value; and a checksum, such that those of all parts add up to
        that of the whole.
        """
        return None

    def family(self, subclass: type, /) -> object:
        """Say which unlisted subclasses meet: those with equal families. By default, none do.

        Override it where a library generates a new class for each instance. Give another class,
        such as ``dict``, to have the subclass meet that one.
        """
        return subclass


class _Converter(Comparator):
    def __init__(self, convert: Callable[[Any], object], reads: Collection[str] | None) -> None:
        self._convert, self._reads = convert, reads

    def unpack(self, value: object, options: Options, /) -> object:
        simpler = self._convert(value)
        if simpler is None and value is not None:
            raise ComparisonError(
                "the function of compare_as gave None, under which all values would be equal. "
                "Have it return their parts, or () if they have none"
            )
        return simpler

    def reads(self, registered: type, /) -> Collection[str] | None:
        return self._reads


def compare_as(
    convert: Callable[[Any], object], /, *, reads: Collection[str] | None = None
) -> Comparator:
    """Make a comparator that compares ``convert(value)``. For `reads`, see `Comparator.reads`."""
    if not callable(convert):
        raise TypeError(f"compare_as takes a function, not {type(convert).__name__}")
    if isinstance(reads, str):
        raise TypeError(f"reads takes a list of names, such as [{reads!r}]")
    return _Converter(convert, reads)


class LazyDict(Mapping[Hashable, object]):
    """Compares and hashes as a dict. Each of its `readers` gives the value of one key."""

    def __init__(self, readers: Mapping[Hashable, Callable[[], object]]) -> None:
        self.readers = readers

    def __getitem__(self, key: Hashable) -> object:
        return self.readers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self.readers

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


class LazyList(Sequence[object]):
    """Compares and hashes as a list. Iterate over it: an index reads all the items before it."""

    def __init__(self, length: int, read_items: Callable[[], Iterator[object]]) -> None:
        self._length = length
        self._read_items = read_items

    @overload
    def __getitem__(self, index: int) -> object: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[object]: ...
    def __getitem__(self, index: int | slice) -> object:
        if isinstance(index, slice):
            return list(self)[index]
        return next(islice(self, range(self._length)[index], None))

    def __iter__(self) -> Iterator[object]:
        return self._read_items()

    def __len__(self) -> int:
        return self._length
