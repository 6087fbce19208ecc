"""The recipes that only rename, transpose or reshape one whole array. They need no index."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import permutations

from eqreg._recipes.algebra import Recipe, Reshape, Take, Transpose
from eqreg._recipes.arrays import Array, Shape, Values

_MAX_AXES = 5


def signature(size: int, corners: Values) -> Hashable:
    """Give what an array has in common with each of its `arrangements`."""
    # Unlike a NaN, its text equals itself. Adding zero drops the sign of a negative zero.
    return size, repr((corners.astype(complex) + 0).tolist())


def arrangements(source: Array, shape: Shape) -> Iterator[Recipe]:
    """Give each way to put all of an array in a shape. No two order the values alike."""
    long = [axis for axis, length in enumerate(source.shape) if length != 1]
    wanted = [length for length in shape if length != 1]
    yield arranged(Take(source.name), source.shape, long, shape)
    for order in map(list, permutations(long) if len(long) <= _MAX_AXES else ()):
        if order != long and wanted in ([source.shape[axis] for axis in order], [source.size]):
            yield arranged(Take(source.name), source.shape, order, shape)


def arranged(recipe: Recipe, before: Shape, order: list[int], after: Shape) -> Recipe:
    """Put the axes whose length is not 1 in an order, and then reshape. Take no needless step."""
    if order != sorted(order):
        longs, shorts = iter(order), (axis for axis in range(len(before)) if axis not in order)
        if len(after) == len(before) and len(after) - after.count(1) == len(order):
            axes = tuple(next(shorts if length == 1 else longs) for length in after)
        else:
            axes = (*longs, *shorts)
        recipe, before = Transpose(recipe, axes), tuple(before[axis] for axis in axes)
    if before == after:
        return recipe
    return Reshape(recipe.operand if isinstance(recipe, Reshape) else recipe, after)
