"""Writes a regular walk through one array as slices, a reshape and a transpose.

A walk is regular if nested loops make it, each with a count and a stride. Slicing, transposing,
reshaping and the rotary permutation all are, and a shuffle is not.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eqreg._match.traces import Trace
from eqreg._recipes.algebra import Expand, Flip, Recipe, Reshape, Rotary, Slice, Span, Take
from eqreg._recipes.arrays import Shape, Values
from eqreg._recipes.whole import arranged

_MAX_LOOPS = 8


class _Loop(NamedTuple):
    """One of the nested loops, with its stride among the row-major positions of the source."""

    size: int
    stride: int


class _AxisLoop(NamedTuple):
    """A loop that stays on one axis of the source. `place` numbers the loops from the outermost."""

    place: int
    size: int
    step: int


class _IrregularError(Exception):
    """The walk has no such form."""


def strided(trace: Trace) -> Recipe | None:
    """Give the recipe for a trace that lies in one array, if it is regular."""
    source, axis = trace.sources[trace.groups.flat[0]]
    along = _Loop(trace.length, 0 if axis is None else math.prod(source.shape[axis + 1 :]))
    whole = Take(source.name)
    for recipe, shape in ((whole, source.shape), (Reshape(whole, (source.size,)), (source.size,))):
        try:
            return _walked(recipe, shape, *_loops(trace, along), trace.shape)
        except _IrregularError:
            continue
    return None


def _loops(trace: Trace, along: _Loop) -> tuple[int, list[_Loop]]:
    """Find the first position and the loops, by peeling off the innermost again and again."""
    offsets, loops = trace.offsets.reshape(-1), list[_Loop]()
    for axis in reversed(range(trace.groups.ndim)):
        length = trace.groups.shape[axis]
        if axis == trace.axis:
            _prepend(along, loops)
        while length > 1:
            loop, offsets = _innermost(offsets, length)
            _prepend(loop, loops)
            length //= loop.size
    if np.isnan(offsets[0]) or len(loops) > _MAX_LOOPS:
        raise _IrregularError
    return int(offsets[0]), loops


def _prepend(loop: _Loop, loops: list[_Loop]) -> None:
    if loops and loop.stride == loops[0].size * loops[0].stride:
        loops[0] = _Loop(loop.size * loops[0].size, loops[0].stride)
    else:
        loops.insert(0, loop)


def _innermost(offsets: Values, length: int) -> tuple[_Loop, Values]:
    """Find the longest loop that all known offsets agree with, and where each run of it starts."""
    known = np.flatnonzero(~np.isnan(offsets))
    small = [n for n in range(1, math.isqrt(length) + 1) if length % n == 0]
    for size in sorted({*small, *(length // n for n in small)} - {1}, reverse=True):
        together = np.flatnonzero(np.diff(known // size) == 0)
        if not len(together):
            continue
        first, second = known[together[0] : together[0] + 2]
        stride = (offsets[second] - offsets[first]) / (second - first)
        starts = offsets.reshape(-1, size) - stride * np.arange(size)
        least = np.fmin.reduce(starts, axis=1)
        if stride.is_integer() and not (starts > least[:, None]).any():
            return _Loop(size, int(stride)), least
    raise _IrregularError


def _walked(recipe: Recipe, shape: Shape, start: int, loops: list[_Loop], result: Shape) -> Recipe:
    """Slice the array, give each loop an axis of its own, and put those in the loops' order."""
    start += sum((size - 1) * stride for size, stride in loops if stride < 0)
    if not 0 <= start < math.prod(shape):
        raise _IrregularError
    by_axis: list[list[_AxisLoop]] = [[] for _ in shape]
    placed = [each for loop in loops for each in _on_axes(loop, shape)]
    for place, (axis, size, step) in enumerate(placed):
        if step < 0 and size != shape[axis]:  # It is blocks that changed places, and no flip.
            raise _IrregularError
        if step:
            by_axis[axis].append(_AxisLoop(place, size, abs(step)))
    origins = map(int, np.unravel_index(start, shape)) if shape else ()
    plans = [_Plan(*each) for each in zip(shape, origins, by_axis, strict=True)]
    recipe = _sliced(recipe, [plan.first_slice for plan in plans])
    plans = [plan for plan in plans if plan.lengths]
    for axis, plan in enumerate(plans):
        recipe = Rotary(recipe, *plan.rotary, axis) if plan.rotary else recipe
    if any(len(plan.lengths) > 1 for plan in plans):
        recipe = Reshape(recipe, tuple(length for plan in plans for length in plan.lengths))
    recipe = _sliced(recipe, [each for plan in plans for each in plan.second_slice])
    axes = [loop for plan in plans for loop in plan.loops]
    if flips := [n for n, loop in enumerate(axes) if loop.size > 1 and placed[loop.place][2] < 0]:
        recipe = Flip(recipe, tuple(flips))
    order = sorted((n for n, loop in enumerate(axes) if loop.size > 1), key=axes.__getitem__)
    sizes = tuple(loop.size for loop in axes)
    if all(step for *_, step in placed):
        return arranged(recipe, sizes, order, result)
    once = tuple(size if step else 1 for _, size, step in placed)
    repeated = tuple(size for _, size, _ in placed)
    recipe = Expand(arranged(recipe, sizes, order, once), repeated)
    return arranged(recipe, repeated, [], result)


def _on_axes(loop: _Loop, shape: Shape) -> Iterator[tuple[int, int, int]]:
    """Give the axis, the size and the step of a loop, split where it runs on into the next axis."""
    size, stride = loop
    if not stride:
        yield 0, size, 0
        return
    units = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    axis = next((n for n, unit in enumerate(units) if unit <= abs(stride) and shape[n] > 1), None)
    if axis is None or stride % units[axis]:
        raise _IrregularError
    step = stride // units[axis]
    if (size - 1) * abs(step) >= shape[axis]:
        inner, rest = divmod(shape[axis], abs(step))
        if rest or inner < 2 or size % inner:
            raise _IrregularError
        yield from _on_axes(_Loop(size // inner, stride * inner), shape)
        size = inner
    yield axis, size, step


class _Plan:
    """What is done to one axis of the source, so that each of its loops has an axis.

    Attributes:
        first_slice: What is taken of the axis.
        rotary: The arguments of a rotary permutation that follows, if one does.
        lengths: The axes that it is then split into.
        second_slice: What is taken of each of those.
        loops: The loop of each axis that is left.
    """

    first_slice: int | Span | None = None
    rotary: tuple[int, bool] | None = None

    def __init__(self, length: int, origin: int, loops: list[_AxisLoop]) -> None:
        self.loops = loops = sorted(loops, key=lambda loop: -loop.step)
        stop = origin + sum((loop.size - 1) * loop.step for loop in loops) + 1
        if stop > length:
            raise _IrregularError
        is_dense = all(a.step == b.size * b.step for a, b in pairwise(loops))
        if len(loops) > 1 and not (is_dense and loops[-1].step == 1):
            self._split_first(length, origin)
            return
        if length == 1:
            self.loops = [_AxisLoop(0, 1, 1)]
        elif not loops:
            self.first_slice = origin
        elif (span := Span(origin, stop, loops[-1].step)) != (0, length, 1):
            self.first_slice = span
        self._name_rotary()
        self.lengths = [loop.size for loop in self.loops]
        self.second_slice: list[int | Span | None] = [None] * len(self.loops)

    def _name_rotary(self) -> None:
        if len(self.loops) not in (2, 3):
            return
        *heads, outer, inner = self.loops
        places = [loop.place for loop in (*heads, inner, outer)]
        if places == [*range(places[0], places[0] + len(places))] and 2 in (outer.size, inner.size):
            self.rotary = math.prod(loop.size for loop in heads), inner.size == 2
            self.loops = [_AxisLoop(places[0], math.prod(loop.size for loop in self.loops), 1)]

    def _split_first(self, length: int, origin: int) -> None:
        """Plan for loops that leave gaps, as those that take q out of grouped q, k and v do."""
        steps = [length, *(loop.step for loop in self.loops)]
        steps += [1] * (steps[-1] != 1)
        if any(outer % inner for outer, inner in pairwise(steps)):
            raise _IrregularError
        self.lengths = [outer // inner for outer, inner in pairwise(steps)]
        starts = [int(each) for each in np.unravel_index(origin, self.lengths)]
        self.second_slice = [*starts]
        for n, loop in enumerate(self.loops):
            if starts[n] + loop.size > self.lengths[n]:
                raise _IrregularError
            is_whole = loop.size == self.lengths[n]
            self.second_slice[n] = None if is_whole else Span(starts[n], starts[n] + loop.size)


def _sliced(recipe: Recipe, index: list[int | Span | None]) -> Recipe:
    while index and index[-1] is None:
        index = index[:-1]
    return Slice(recipe, tuple(index)) if index else recipe
