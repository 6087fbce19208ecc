"""Pairs the rows of two sides, given their keys or a test of whether two rows match."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import repeat

Partners = dict[int, int]
"""For each left row that has one, its right row."""


def match_keys(left: Sequence[Hashable], right: Sequence[Hashable]) -> Partners:
    """Pair the rows that have one key, in order of occurrence."""
    rows_of: dict[Hashable, int] = dict(zip(right, range(len(right)), strict=True))
    if len(rows_of) == len(right):  # No key repeats, which spares a list for each.
        found = list(map(rows_of.pop, left, repeat(None)))
        return {row: other for row, other in enumerate(found) if other is not None}
    waiting = defaultdict(list)
    for row in reversed(range(len(right))):
        waiting[right[row]].append(row)
    return {row: rows.pop() for row, key in enumerate(left) if (rows := waiting.get(key))}


def match_most(counts: tuple[int, int], matches: Callable[[int, int], bool]) -> Partners:
    """Pair as many rows as can be, asking about each pair at most once.

    Under a tolerance a row may match several, and taking the first can leave a later row with
    none. So a row that finds no free partner looks for a chain of rows that can each move on.
    """
    matches = cache(matches)
    partners: Partners = {}
    owners: dict[int, int] = {}
    free = dict.fromkeys(range(counts[1]))
    dead_ends: set[int] = set()  # Right rows from which no chain leads to a free one.
    for start in range(counts[0]):
        reached_from: dict[int, int] = {}
        unreached = owners.keys() - dead_ends
        rows = deque([start])
        end = None
        while rows and end is None:
            row = rows.popleft()
            end = next((other for other in free if matches(row, other)), None)
            found = [other for other in unreached if matches(row, other)] if end is None else [end]
            reached_from |= dict.fromkeys(found, row)
            unreached.difference_update(found)
            rows.extend(owners[other] for other in found if other in owners)
        if end is None:
            dead_ends.update(reached_from)
        else:
            del free[end]
        while end is not None:
            row = owners[end] = reached_from[end]
            freed = partners.get(row)
            partners[row], end = end, freed
    return dict(sorted(partners.items()))
