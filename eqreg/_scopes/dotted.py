"""Matches the steps of patterns against the parts of a dotted key, such as ``fc.bias``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from eqreg._model.path import Pattern, any_depth

Progress = tuple[int, int]
"""The number of a pattern, and how many of its steps have matched."""

_Parts = tuple[str, ...]


class DottedKeys:
    """The patterns that are under way, by the literal parts that they go on with."""

    def __init__(self, waiting: Iterable[tuple[Progress, Pattern]]) -> None:
        # They are looked up, so that a thousand patterns cost a key no more than one does.
        self._by_literals: dict[_Parts, list[tuple[Progress, Pattern]]] = defaultdict(list)
        self._by_start: dict[_Parts, list[tuple[Progress, Pattern]]] = defaultdict(list)
        for entry in waiting:
            (_, done), pattern = entry
            step = pattern.steps[done]
            if step is any_depth or step.matches_part is None:
                continue
            literals = tuple(takewhile(bool, (each.part or "" for each in pattern.steps[done:])))
            self._by_literals[literals].append(entry)
            for length in range(1, len(literals)):
                self._by_start[literals[:length]].append(entry)

    def advance(self, key: str) -> Iterator[Progress]:
        """Move past a key the patterns that spell its parts to the end."""
        parts = tuple(key.split("."))
        for skipped in range(len(parts)):
            rest = parts[skipped:]
            groups = [self._by_literals.get(rest[:length], ()) for length in range(len(rest) + 1)]
            for group in (*groups, self._by_start.get(rest, ())):
                for (number, done), pattern in group:
                    if not skipped or (done and pattern.steps[done - 1] is any_depth):
                        yield from ((number, after) for after in _spell(pattern, done, rest))


def _spell(pattern: Pattern, start: int, parts: Sequence[str]) -> set[int]:
    """Give each number of steps that can have matched after all of these parts."""
    steps, states = pattern.steps, {start}
    for part in parts:
        moved = set()
        for state in states:
            for done in range(state, len(steps)):
                if steps[done] is any_depth:  # It takes the part, or leaves it to the next step.
                    moved.add(done)
                    continue
                if (matches := steps[done].matches_part) and matches(part):
                    moved.add(done + 1)
                break
            else:
                moved |= {len(steps)} if pattern.is_open else set()
        states = moved
    return states
