"""The extension protocol."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import Any, ClassVar

from eqreg._model.difference import Difference, unequal
from eqreg._model.options import Options

Keyed = Mapping[Any, object]
"""The children of a keyed node."""


class Kind(enum.Enum):
    """How the children of a node are told apart."""

    SEQUENCE = "by position"
    KEYED = "by key"
    SET = "by being exactly what they are"


class Node:
    """The parts of a container, as `Comparator.unpack` returns them.

    Args:
        children: A sequence or a mapping of values to walk, or a set of exact members.
        meta: Compared first, and exactly. In a mapping, the keys ``dtype``, ``device`` and
            ``layout`` obey `check_dtype`, `check_device` and `check_types`.
        attrs: The keys are attribute names, so their order is never data.
        rows: The children are the rows of an array, so a `where` mask is split among them.
    """

    __slots__ = ("attrs", "children", "kind", "meta", "rows")

    def __init__(
        self,
        children: Sequence[Any] | Mapping[Any, Any] | Set[Any],
        /,
        *,
        meta: object = None,
        attrs: bool = False,
        rows: bool = False,
    ) -> None:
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
        self.children: Any = children  # What it is follows from `kind`.
        self.meta = meta
        self.attrs = attrs
        self.rows = rows


class Comparator:
    """Teaches eqreg a type. It keeps no state, and overrides any subset of the methods.

    The one law: where `equal` gives a verdict, walking what `unpack` returns gives the same.
    """

    covers_subclasses: ClassVar[bool] = False
    """Set it if `unpack` reads all of a subclass's attributes, so the engine need not."""

    is_catch_all: ClassVar[bool] = False
    """Set it in a plugin that takes classes it does not know, to yield to a user's base class."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool | None:
        """Give a verdict on two whole values, or None to have them unpacked."""
        return None

    def unpack(self, value: Any, options: Options, /) -> object:
        """Return the value itself if it is a leaf, a `Node`, or a simpler value to stand in."""
        return value

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        """Unpack both sides. Override it where seeing both allows a cheaper or clearer form."""
        return self.unpack(a, options), self.unpack(b, options)

    def explain(self, a: Any, b: Any, options: Options, /) -> Difference:
        """Describe two leaves that `equal` found to differ."""
        return unequal(a, b)

    def reads(self, registered: type, /) -> Collection[str] | None:
        """Name the attributes of a registered class that you read, or know to be storage.

        Every other attribute of a subclass is then compared too. With None, eqreg takes them
        to be those that the registered class sets and the subclass does not.
        """
        return None

    def take(self, value: Any, rows: Any, /) -> object:
        """Return a table with the rows that an int64 array lists, or None if it is no table.

        `align_by` and `unordered` then gather whole columns.
        """
        return None

    def family(self, subclass: type, /) -> object:
        """Say which unlisted subclasses meet: those with equal families. By default, none do.

        Override it where a library generates a new class for each instance.
        """
        return subclass


class _Converter(Comparator):
    def __init__(self, convert: Callable[[Any], object], reads: Collection[str] | None) -> None:
        self._convert, self._reads = convert, reads

    def unpack(self, value: object, options: Options, /) -> object:
        return self._convert(value)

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
