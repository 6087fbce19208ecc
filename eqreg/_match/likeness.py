"""Proposes the whole arrays that look like a target, for what no hash can find.

That is an offset that was rounded, the noise of quantizing, or a broken corner.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from eqreg._match.index import is_small
from eqreg._recipes.algebra import Recipe, Rotary
from eqreg._recipes.arrays import Array, Arrays, Box, Shape, Values, can_cast, tiles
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
        self._patches: dict[tuple[Shape, _Place], tuple[list[Recipe], Values]] = {}

    def of(self, target: Array) -> list[Recipe]:
        """Give the few likeliest recipes, which only move values."""
        found = self._at(_middle, target)
        if not found and self._is_tolerant and len(target.shape) == 2:
            found = [x for each in self._at(_first_row, target) for x in self._rotary(each, target)]
        return [x for x in found if can_cast(self._sources[x.names[0]].corners, target.corners)]

    def _at(self, place: _Place, target: Array) -> list[Recipe]:
        if not target.size:
            return []
        recipes, patches = self._patches_of(target.shape, place)
        if not recipes:
            return []
        own = _flat(target.read(place(target.shape)))
        scores = _scores(own, patches)
        best = [n for n in np.argsort(-scores)[:_MAX_PROPOSED] if scores[n] > _ALIKE]
        if self._is_tolerant or len(own) < _MIN_TELLING:
            with np.errstate(all="ignore"):
                apart = patches - own if self._is_tolerant else _centred(patches - own)
                gaps, near = np.linalg.norm(apart, axis=1), np.linalg.norm(own) / 2
            best += [n for n in np.argsort(gaps)[:_MAX_PROPOSED] if gaps[n] <= near]
        return [recipes[n] for n in dict.fromkeys(best)]

    def _patches_of(self, shape: Shape, place: _Place) -> tuple[list[Recipe], Values]:
        """Give each way to put a whole array in a shape, and the patch that it then has."""
        if (shape, place) not in self._patches:
            box, patches = place(shape), {}
            for source in self._by_size.get(math.prod(shape), ()):
                for recipe in arrangements(source, shape):
                    if part := recipe.within(box):
                        patches[recipe] = _flat(part.build(self._sources))
                    elif is_small(source):
                        patches[recipe] = _flat(recipe.build(self._sources)[box])
            self._patches[shape, place] = list(patches), np.array(list(patches.values()))
        return self._patches[shape, place]

    def _rotary(self, whole: Recipe, target: Array) -> Iterator[Recipe]:
        """Try each rotary permutation, which keeps the first row, on a few columns.

        Codes of four bits are too coarse to trace the rows by their order.
        """
        rows, columns = target.shape
        box = slice(0, rows), slice(0, min(columns, _MIN_TELLING))
        sizes = [size for size in range(4, min(rows, _MAX_HEAD) + 1, 2) if not rows % size]
        if not (sizes and (part := whole.within(box))):
            return
        # For a head of four rows, the two permutations are one.
        ways = [(size, x) for size in sizes for x in ((False, True) if size > 4 else (False,))]
        recipes = [Rotary(whole, rows // size, to_halves, 0) for size, to_halves in ways]
        strip = part.build(self._sources)
        scores = _scores(_flat(target.read(box)), np.array([_flat(x.on(strip)) for x in recipes]))
        if scores.max() > _ALIKE:
            yield recipes[scores.argmax()]


def _scores(own: Values, patches: Values) -> Values:
    """Give each patch's correlation, or as high a score if most of its values are the same."""
    with np.errstate(all="ignore"):
        ours, theirs = _centred(own), _centred(patches)
        spreads = np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours)
        correlation = np.abs(np.einsum("ij,j->i", theirs, ours)) / spreads
    same = ((patches == own) & (own != 0)).mean(axis=1)
    return np.asarray(np.fmax(correlation * (len(own) >= _MIN_TELLING), same + _ALIKE - 0.5))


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
