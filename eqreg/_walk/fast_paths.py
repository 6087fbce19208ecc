"""Shortcuts that the walk takes before its rules. They only confirm what the rules would."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Iterable
from itertools import chain, count, islice
from typing import Any, NoReturn

from eqreg._arrays.comparator import ArrayComparator
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._walk.state import Pairs

MIN_BULK = 32
"""The length below which confirming a sequence in bulk costs more than it saves."""

_FIRST_BATCH = 16
_LARGEST_BATCH = 256
_BYTES_PER_ITEM = 1 << 14  # With no memo, this is what bounds the cost of a shared subgraph.

OpenPair = tuple[Hashable, object, object, bool]
"""A key, two values, and whether their comparator's `equal` has declined to judge them."""


def next_open_pair(pairs: Pairs, scope: Scope, rules: Rules) -> OpenPair | None:
    """Pass over the pairs that are equal as wholes. They cost a lookup, and build nothing."""
    scalars, equal_by_type, options = rules.scalar_types, rules.equal_by_type, scope.options
    for key, a, b in pairs:
        cls = type(a)
        if cls is not type(b):
            return key, a, b, False
        if cls in scalars and (a == b or (a != a and b != b and options.equal_nan)):  # noqa: PLR0124
            continue
        if a is b and options.equal_nan:
            continue
        if cls not in equal_by_type:
            return key, a, b, False
        try:
            answer = equal_by_type[cls](a, b, options)
        except Exception:  # The rules will ask again, and say where it happened.
            answer = False
        if answer is not True:
            return key, a, b, answer is None
    return None


def next_open_pair_under_patterns(pairs: Pairs, parent: Scope, rules: Rules) -> OpenPair | None:
    """Do the same for leaves and whole ragged arrays. A pattern may match inside anything else."""
    scalars, arrays, child = rules.scalar_types, rules.array_comparators, parent.child
    a: Any
    for key, a, b in pairs:
        cls = type(a)
        try:
            scope = child(key)
            if scope is None:
                continue
            if cls is not type(b) or not scope.skims:
                return key, a, b, False
            if cls in scalars and a == b:
                continue
            comparator, options, shape = arrays.get(cls), scope.array_options, scope.array_shape
            if not comparator or shape is None or (shape and a.shape[: len(shape)] != shape):
                return key, a, b, False
            may_open = not scope.is_uniform and comparator.unpack(a, options) is not a
            if may_open and not _is_whole(comparator, a, scope):
                return key, a, b, False
            answer = (a is b and options.equal_nan) or comparator.equal(a, b, options)
        except Exception:
            answer = False
        if answer is not True:
            return key, a, b, answer is None
    return None


def _is_whole(comparator: ArrayComparator, array: object, scope: Scope) -> bool:
    """Tell whether an array is ragged, with rows that no pattern can tell apart."""
    return not scope.pending.may_end_at_a_row and comparator.is_ragged(array)


def unconfirmed(a: Iterable[object], b: Iterable[object]) -> Pairs:
    """Pair the items of two sequences, from the first batch that is not surely equal.

    Built-in values that pickle to the same bytes have the same classes and contents, and pickling
    runs in C.
    """
    left, right = iter(a), iter(b)
    start, size = 0, _FIRST_BATCH
    while True:
        xs, ys = list(islice(left, size)), list(islice(right, size))
        pickled = xs and _pickled(xs)
        if not pickled or pickled != _pickled(ys):
            return zip(count(start), chain(xs, left), chain(ys, right), strict=False)
        start, size = start + size, min(2 * size, _LARGEST_BATCH)


def _pickled(items: list[object]) -> list[bytes] | None:
    sink = _Sink(len(items) * _BYTES_PER_ITEM)
    pickler = _BuiltinsOnly(sink, protocol=5)
    pickler.fast = True  # A memo would make the bytes depend on which objects are shared.
    try:
        pickler.dump(items)
    except (pickle.PicklingError, ValueError, RecursionError):
        return None
    return sink.frames


class _BuiltinsOnly(pickle.Pickler):
    def reducer_override(self, value: object) -> NoReturn:
        raise pickle.PicklingError  # Only exact built-in classes are written without asking.


class _Sink:
    def __init__(self, room: int) -> None:
        self.frames: list[bytes] = []
        self._room = room

    def write(self, frame: bytes) -> None:
        self._room -= len(frame)
        if self._room < 0:
            raise pickle.PicklingError
        self.frames.append(frame)
