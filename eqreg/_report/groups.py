"""Gathers paths that differ only in numbers, such as the steps of a rollout or layers."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from eqreg._model.path import Path, format_step, join_steps
from eqreg._model.text import shorten

T = TypeVar("T")

_MAX_PATH = 100
_DIGITS = re.compile(r"([0-9]+(?:\.[0-9]+(?![0-9.]))?)")
# Digits around a dot are a fraction, as in temp0.95, unless they are steps of a dotted name, as
# in layer1.0.weight and blocks.0.1. A fraction is matched first, so that it yields no index.
_INDEX = re.compile(
    r"(?<![.\d])\d+\.\d+(?![.\d])|(?<=[^./\d])0\.\d+|(?<![^./_#])(\d+)(?![^./_#])", re.ASCII
)


def gather(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Split items by a key, keeping their order."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def without_numbers(path: Path) -> Hashable:
    """Give what the paths of one group have in common."""
    return tuple(map(_without_numbers, path))


def numbers_in(path: Path) -> list[float]:
    """Give a key that orders a group by its numbers. As text, layer 10 would precede layer 2."""
    numbers: list[float] = []
    for key in path:
        if type(key) is int:
            numbers.append(key)
        elif type(key) is str:
            numbers += map(float, _split(key)[1::2])
    return numbers


def as_counted(name: object) -> tuple[list[object], str]:
    """Give a key that sorts names as people count: ``checkpoint-4`` before ``checkpoint-10``."""
    pieces = _DIGITS.split(str(name))
    return [float(piece) if n % 2 else piece for n, piece in enumerate(pieces)], str(name)


def merged_steps(paths: Sequence[Path]) -> tuple[str, ...]:
    """Write the steps of a group's paths, with a star for each number that varies."""
    return tuple(map(_merged_step, zip(*paths, strict=True)))


def name_of(steps: Iterable[str]) -> str:
    """Join steps into a path that is short enough for a report."""
    return shorten(join_steps(steps), _MAX_PATH)


def place_of(path: Path) -> str:
    """Write a path, short enough for a report."""
    return shorten(str(path), _MAX_PATH)


def _without_numbers(key: object) -> Hashable:
    if type(key) is str:
        return tuple(_split(key)[::2])
    return int if type(key) is int else format_step(key)


def _merged_step(keys: Sequence[object]) -> str:
    first = keys[0]
    if type(first) not in (int, str) or keys.count(first) == len(keys):
        return format_step(first)
    if not isinstance(first, str):
        return "[*]"
    pieces = zip(*(_split(str(key)) for key in keys), strict=True)
    return f"[{''.join(each[0] if len(set(each)) == 1 else '*' for each in pieces)!r}]"


def _split(key: str) -> list[str]:
    """Cut a key into text and indices, in turns. It starts and ends with text."""
    pieces: list[str] = []
    end = 0
    for found in _INDEX.finditer(key):
        if found[1]:
            pieces += key[end : found.start()], found[1]
            end = found.end()
    return [*pieces, key[end:]]
