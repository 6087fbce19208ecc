"""The fast path for long sequences of plain data, such as a column of chats.

Built-in values that pickle to the same bytes have the same classes and contents, and pickling
runs in C. So this can only confirm: whatever it does not, the walk compares item by item.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from itertools import chain, count, islice
from typing import NoReturn

from eqreg._walk.state import Pairs

MIN_LENGTH = 32
"""Below it, setting up costs more than it saves."""

_FIRST_BATCH = 16
_LARGEST_BATCH = 256
_BYTES_PER_ITEM = 1 << 14  # With no memo, this is what bounds the cost of a shared subgraph.


def unconfirmed(a: Iterable[object], b: Iterable[object]) -> Pairs:
    """Pair the items of two sequences, from the first batch that is not surely equal."""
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
