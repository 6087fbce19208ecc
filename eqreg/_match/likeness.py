"""Proposes the whole arrays that look like a target, for what no hash can find.

That is an offset that was rounded, the noise of quantizing, or a broken corner.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from eqreg._match.index import is_small
from eqreg._recipes.algebra import Recipe, Rotary
from eqreg._recipes.arrays import Array, Arrays, Box, Shape, Values, can_cast, tiles
from eqreg._recipes.proof import within
from eqreg._recipes.whole import arrangements
from eqreg._report.groups import gather

_PATCH = 256
_MIN_TELLING = 8
"""Fewer values than this often correlate by chance."""

_ALIKE = 0.9
_MAX_PROPOSED = 3
_MAX_HEAD = 1024

_Place = Callable[[Shape], Box]


class Likeness:
    """Compares a small patch of a target with that of each array of its size."""

    def __init__(self, sources: Arrays, *, is_tolerant: bool) -> None:
        self._sources, self._is_tolerant = sources, is_tolerant
        groups = gather(sources.values(), lambda array: array.size)
        self._by_size = {group[0].size: group for group in groups}
        self._patches: dict[tuple[Shape, _Place], _Patches] = {}

    def of(self, target: Array) -> list[Recipe]:
        """Give the few likeliest recipes, which only move values."""
        found = self._at(_middle, target)
        if not found and self._is_tolerant and len(target.shape) == 2:
            found = [x for each in self._at(_first_row, target) for x in self._rotary(each, target)]
        return [x for x in found if can_cast(self._sources[x.names[0]].corners, target.corners)]

    def _at(self, place: _Place, target: Array) -> list[Recipe]:
        if not target.size:
            return []
        patches = self._patches_of(target.shape, place)
        if not patches.recipes:
            return []
        own = _flat(target.read(place(target.shape)))
        scores = patches.scores(own)
        best = sorted(np.flatnonzero(scores > _ALIKE), key=lambda n: -scores[n])[:_MAX_PROPOSED]
        if self._is_tolerant or len(own) < _MIN_TELLING:
            with np.errstate(all="ignore"):
                apart = patches.rows - own if self._is_tolerant else _centred(patches.rows - own)
                gaps, near = np.linalg.norm(apart, axis=1), np.linalg.norm(own) / 2
            best += [n for n in np.argsort(gaps)[:_MAX_PROPOSED] if gaps[n] <= near]
        return [patches.recipes[n] for n in dict.fromkeys(best)]

    def _patches_of(self, shape: Shape, place: _Place) -> _Patches:
        """Give each way to put a whole array in a shape, and the patch that it then has."""
        if (shape, place) not in self._patches:
            box, patches = place(shape), {}
            for source in self._by_size.get(math.prod(shape), ()):
                for recipe in arrangements(source, shape):
                    if part := within(recipe, box):
                        patches[recipe] = _flat(part.build(self._sources))
                    elif is_small(source):
                        patches[recipe] = _flat(recipe.build(self._sources)[box])
            self._patches[shape, place] = _Patches(patches)
        return self._patches[shape, place]

    def _rotary(self, whole: Recipe, target: Array) -> Iterator[Recipe]:
        """Try each rotary permutation, which keeps the first row, on a few columns.

        Codes of four bits are too coarse to trace the rows by their order.
        """
        rows, columns = target.shape
        box = slice(0, rows), slice(0, min(columns, _MIN_TELLING))
        sizes = [size for size in range(4, min(rows, _MAX_HEAD) + 1, 2) if not rows % size]
        if not (sizes and (part := within(whole, box))):
            return
        # For a head of four rows, the two permutations are one.
        ways = [(size, x) for size in sizes for x in ((False, True) if size > 4 else (False,))]
        recipes = [Rotary(whole, rows // size, to_halves, 0) for size, to_halves in ways]
        strip = part.build(self._sources)
        scores = _Patches({x: _flat(x.on(strip)) for x in recipes}).scores(_flat(target.read(box)))
        if scores.max() > _ALIKE:
            yield recipes[scores.argmax()]


class _Patches:
    """Some recipes, and a row of the values that each has in one place."""

    def __init__(self, patches: Mapping[Recipe, Values]) -> None:
        self.recipes, self.rows = list(patches), np.array(list(patches.values()))
        self._directions = _direction(self.rows) if patches else self.rows

    def scores(self, own: Values) -> Values:
        """Give each row's correlation, or as high a score if most of its values are the same."""
        correlation = np.abs(np.einsum("ij,j->i", self._directions, _direction(own)))
        some = slice(0, None, len(own) // 16 | 1)
        same = ((self.rows[:, some] == own[some]) & (own[some] != 0)).mean(axis=1)
        return np.asarray(np.fmax(correlation * (len(own) >= _MIN_TELLING), same + _ALIKE - 0.5))


def _direction(values: Values) -> Values:
    with np.errstate(all="ignore"):
        centred = _centred(values)
        return np.asarray(centred / np.linalg.norm(centred, axis=-1, keepdims=True), np.float32)


def _centred(values: Values) -> Values:
    return np.asarray(values - values.mean(axis=-1, keepdims=True))


def _middle(shape: Shape) -> Box:
    sides = [each.stop for each in next(tiles(shape, _PATCH))]
    starts = [(length - side) // 2 for length, side in zip(shape, sides, strict=True)]
    return tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))


def _first_row(shape: Shape) -> Box:
    return slice(0, 1), slice(0, min(shape[1], _PATCH))


def _flat(values: Values) -> Values:
    return values.real.astype(float).reshape(-1)
