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
    whole = Take(source.name)
    long = [axis for axis, length in enumerate(source.shape) if length != 1]
    short = [axis for axis, length in enumerate(source.shape) if length == 1]
    wanted = [length for length in shape if length != 1]
    yield whole if source.shape == shape else Reshape(whole, shape)
    for order in permutations(long) if len(long) <= _MAX_AXES else ():
        if list(order) == long or [source.shape[axis] for axis in order] != wanted:
            continue
        if len(shape) == len(source.shape):
            longs, shorts = iter(order), iter(short)
            yield Transpose(whole, tuple(next(shorts if n == 1 else longs) for n in shape))
        else:
            yield Reshape(Transpose(whole, (*order, *short)), shape)
