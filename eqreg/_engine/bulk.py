"""The fast path for long sequences of plain data, such as a column of chats.

It checks a batch one level at a time, so that the loops over items run in C. It can only
confirm: whatever it does not, the walk compares item by item.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, compress, count, islice, repeat
from operator import is_
from typing import Any

from eqreg._registry.rules import Rules

MIN_LENGTH = 32
"""Below it, setting up costs more than it saves."""

_FIRST_BATCH = 16
_LARGEST_BATCH = 256
# There is no memo here, so these bound what a cycle or a shared subgraph can cost.
_MAX_LEVELS = 8
_MAX_PARTS_PER_ITEM = 256


def unconfirmed(a: Iterable[Any], b: Iterable[Any], rules: Rules) -> Iterator[tuple[int, Any, Any]]:
    """Pair the items of two sequences, from the first batch that is not surely equal."""
    left, right = iter(a), iter(b)
    start, size = 0, _FIRST_BATCH
    while True:
        xs, ys = list(islice(left, size)), list(islice(right, size))
        if not xs or not _surely_equal(xs, ys, rules):
            return zip(count(start), chain(xs, left), chain(ys, right), strict=False)
        start, size = start + size, min(2 * size, _LARGEST_BATCH)


def _surely_equal(xs: list[Any], ys: list[Any], rules: Rules) -> bool:
    """Confirm exact built-in data with keys in the same order, given that NaN equals NaN."""
    budget = len(xs) * _MAX_PARTS_PER_ITEM
    for _ in range(_MAX_LEVELS):
        classes = list(map(type, xs))
        if classes != list(map(type, ys)):
            return False
        present = set(classes)
        if present <= rules.atoms:
            return xs == ys
        below_x: list[Any] = []
        below_y: list[Any] = []
        for cls in present:
            own_x, own_y = (xs, ys) if len(present) == 1 else _only(cls, classes, xs, ys)
            if cls in rules.atoms and own_x == own_y:
                continue
            if cls not in rules.plain:
                return False
            lengths = list(map(len, own_x))
            budget -= sum(lengths)
            if budget < 0 or lengths != list(map(len, own_y)):
                return False
            below_x += _parts(cls, own_x)
            below_y += _parts(cls, own_y)
        xs, ys = below_x, below_y
    return False


def _only(
    cls: type, classes: list[type], xs: list[Any], ys: list[Any]
) -> tuple[list[Any], list[Any]]:
    chosen = list(map(is_, classes, repeat(cls)))
    return list(compress(xs, chosen)), list(compress(ys, chosen))


def _parts(cls: type, containers: list[Any]) -> Iterator[Any]:
    """Give the items of containers, and for dicts the keys and then the values."""
    if cls is dict:
        return chain.from_iterable(chain(containers, map(dict.values, containers)))
    return chain.from_iterable(containers)
