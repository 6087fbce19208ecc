"""Containers of the standard library."""

from __future__ import annotations

from array import array
from collections.abc import Collection, ItemsView, ValuesView
from typing import Any

from eqreg._comparators.scalars import Builtin
from eqreg._model.comparator import Comparator, LazyDict, LazyList, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options


class Items(Comparator):
    """A mapping, sequence or set that is nothing but its items."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        return Node(value, lazy=type(value) in (LazyDict, LazyList))

    def reads(self, registered: type, /) -> Collection[str]:
        return ()


class OtherMappings(Items):
    """Mappings that nobody registered, of which some hold several values under one key."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        keys = sum(1 for _ in value.keys())  # noqa: SIM118
        # A batch may give its rows as its length, so only the items can tell.
        if len(value) > keys and sum(1 for _ in value.items()) > keys:
            raise ComparisonError("its keys repeat. Compare a list of its items()")
        return Node(value)


class Ranges(Builtin):
    """Ranges, which are leaves, since they may be far too long to walk."""

    def equal(self, a: range, b: range, options: Options, /) -> bool:
        if a == b or not (a and b and options.atol):
            return a == b
        same_length = (a[-1] - a[0]) // a.step == (b[-1] - b[0]) // b.step  # `len` may overflow.
        return same_length and max(abs(a[0] - b[0]), abs(a[-1] - b[-1])) <= options.atol

    def canonical(self, value: range, /) -> Node:
        return Node([*value[:2], *value[-1:]])


class Views(Builtin):
    """Views of a dict, which dm-tree keeps whole. Only ``values()`` has an order."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        return self.canonical(value)

    def canonical(self, value: Any, /) -> Node:
        if isinstance(value, ValuesView):
            return Node(list(value))
        return Node(dict(value) if isinstance(value, ItemsView) else dict.fromkeys(value))


def unpack_memoryview(view: memoryview) -> Node:
    """Give the items of a memoryview; Python indexes only a one-dimensional one."""
    items = view if view.ndim == 1 else view.tolist() if view.ndim else [view.tolist()]
    return Node(items, meta={"shape": view.shape, "dtype": view.format})


def unpack_array(items: array[Any]) -> Node:
    """Give the items of an ``array.array``, whose type code is its dtype."""
    return Node(items, meta={"dtype": items.typecode})


MAPPINGS = Items()
OTHER_MAPPINGS = OtherMappings()
SEQUENCES = Items()
SETS = Items()
