"""Proves a recipe by rebuilding the array. Where it can, it goes tile by tile, within the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from eqreg._recipes.algebra import (
    Cast,
    Elementwise,
    Fill,
    Join,
    Pad,
    Recipe,
    Slice,
    Span,
    Stack,
    Take,
    Transpose,
    Unary,
)
from eqreg._recipes.arrays import Array, Arrays, Box, Shape, Values, same_values, tiles

_Read = Callable[[Box], Values]
_NEAR_CAST = ("bfloat16", "float16")


def rebuilds(recipe: Recipe, target: Array, sources: Arrays) -> bool:
    """Tell whether a recipe gives exactly the values of the target. It raises as `build` does."""
    return shape_of(recipe, sources) == target.shape and _gives(recipe, target.read, sources)


def _gives(recipe: Recipe, read: _Read, sources: Arrays) -> bool:
    recipe = _joined_last(recipe, sources)
    if isinstance(recipe, Join) and recipe.groups == 1:
        start, is_stack = 0, isinstance(recipe, Stack)
        for part in recipe.parts:
            if not _gives(part, partial(_read_part, read, recipe.axis, start, is_stack), sources):
                return False
            start += 1 if is_stack else shape_of(part, sources)[recipe.axis]
        return True
    same: Callable[[Values, Values], bool] = same_values
    if isinstance(recipe, Cast) and (*recipe.operand.dtypes(sources), recipe.dtype) == _NEAR_CAST:
        same = partial(_same_once_cast, recipe)
        recipe = recipe.operand
    make = _maker(recipe, sources)
    return all(same(make(box), read(box)) for box in tiles(shape_of(recipe, sources)))


def _same_once_cast(step: Cast, values: Values, wanted: Values) -> bool:
    """Cast only the values that differ. From bfloat16 to float16, those are the tiniest."""
    changed = np.flatnonzero(values != wanted)
    return same_values(step.on(values.flat[changed]), wanted.flat[changed])


def _maker(recipe: Recipe, sources: Arrays) -> _Read:
    """Give a function that builds one box of the result. It builds the whole only if it must."""
    if isinstance(recipe, Elementwise):
        make = _maker(recipe.operand, sources)
        return lambda box: recipe.on(make(box))
    whole = cache(partial(recipe.build, sources))
    return lambda box: x.build(sources) if (x := within(recipe, box)) else np.asarray(whole()[box])


def _read_part(read: _Read, axis: int, start: int, is_stack: bool, box: Box) -> Values:
    if is_stack:
        return read((*box[:axis], slice(start, start + 1), *box[axis:])).squeeze(axis)
    moved = slice(box[axis].start + start, box[axis].stop + start)
    return read((*box[:axis], moved, *box[axis + 1 :]))


def _joined_last(recipe: Recipe, sources: Arrays) -> Recipe:
    """Write padding as a join, and cast the parts of a join in place of the whole."""
    if isinstance(recipe, Pad):
        shape, axis = shape_of(recipe.operand, sources), recipe.axis
        before, after = (
            Fill((*shape[:axis], width, *shape[axis + 1 :]), recipe.value)
            for width in (recipe.before, recipe.after)
        )
        return Join((before, recipe.operand, after), axis)
    if isinstance(recipe, Elementwise):
        inner = _joined_last(recipe.operand, sources)
        if isinstance(inner, Join):
            return inner.with_operands(lambda part: replace(recipe, operand=part))
    return recipe


def within(recipe: Recipe, box: Box) -> Recipe | None:
    """Give the recipe for one box of the result, if that need not build the whole."""
    match recipe:
        case Take():
            return Slice(recipe, tuple(Span(each.start, each.stop) for each in box))
        case Slice(Take() as whole, index):
            sides = iter(box)
            index += (None,) * (len(box) - sum(type(each) is not int for each in index))
            return Slice(whole, tuple(x if type(x) is int else _cut(x, next(sides)) for x in index))
        case Transpose(operand, axes):
            part = within(operand, tuple(box[axes.index(n)] for n in range(len(axes))))
        case Elementwise(operand):
            part = within(operand, box)
        case _:
            return None
    return part and replace(recipe, operand=part)


def _cut(span: object, side: slice) -> Span:
    start, _, step = span if isinstance(span, Span) else Span(0, 0)
    return Span(start + side.start * step, start + (side.stop - 1) * step + 1, step)


def shape_of(recipe: Recipe, sources: Arrays) -> Shape:
    """Give the shape of the result without reading a value. It raises as `build` does."""
    shapes = [shape_of(operand, sources) for operand in recipe.operands]
    match recipe:
        case Take(name):
            return sources[name].shape
        case Fill(shape):
            return shape
        case Elementwise():
            return shapes[0]
        case Pad():
            return shape_of(_joined_last(recipe, sources), sources)
        case Stack(_, axis) if len(set(shapes)) == 1:
            return (*shapes[0][:axis], len(shapes), *shapes[0][axis:])
        case Join(_, axis) if not isinstance(recipe, Stack):
            others = {(each[:axis], each[axis + 1 :]) for each in shapes}
            if len(others) == 1:
                before, after = others.pop()
                return (*before, sum(each[axis] for each in shapes), *after)
        case Unary():  # These only make views, which cost nothing for an array of one value.
            return recipe.on(np.broadcast_to(False, shapes[0])).shape
    raise ValueError(f"the shapes {shapes} cannot be joined")
