"""The steps that recipes are made of. Each can build its values, and writes itself as code."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eqreg._recipes.arrays import Arrays, Box, Shape, Values, cast


@dataclass(frozen=True)
class Recipe:
    """A way to make an array of the arrays of a source. Equal recipes take the same steps."""

    def build(self, sources: Arrays) -> Values:
        """Make the values.

        Raises:
            LookupError: If `sources` lacks an array, or a slice lies outside one.
            ValueError: If a step does not fit the shape that it is given.
        """
        raise NotImplementedError

    @property
    def operands(self) -> tuple[Recipe, ...]:
        """The recipes whose values this step works on."""
        return ()

    def with_operands(self, change: Callable[[Recipe], Recipe]) -> Recipe:
        """Give the same step, on what `change` makes of each operand."""
        return self

    def steps(self) -> Iterator[Recipe]:
        """Give this step and all below it, the operands first."""
        for operand in self.operands:
            yield from operand.steps()
        yield self

    def rewritten(self, change: Callable[[Recipe], Recipe]) -> Recipe:
        """Put what `change` makes of each step in its place, in the order of `steps`."""
        return change(self.with_operands(lambda operand: operand.rewritten(change)))

    @property
    def names(self) -> list[str]:
        """The names of the arrays that it reads, in order and with repeats."""
        return [step.name for step in self.steps() if isinstance(step, Take)]

    def dtypes(self, sources: Arrays) -> set[str]:
        """Give the dtype of the result, or those of its parts if it joins unlike ones."""
        return {dtype for operand in self.operands for dtype in operand.dtypes(sources)}

    def cast_to(self, dtype: str, sources: Arrays) -> Recipe:
        """End with a cast, if one is needed to reach this dtype."""
        return self if self.dtypes(sources) <= {dtype} else Cast(self, dtype)

    def __repr__(self) -> str:
        return f"<Recipe: {self}>"


DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True, repr=False)
class Take(Recipe):
    """One array of the source, as it is."""

    name: str

    def build(self, sources: Arrays) -> Values:
        return sources[self.name].read()

    def dtypes(self, sources: Arrays) -> set[str]:
        return {sources[self.name].dtype}

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Fill(Recipe):
    """One value throughout."""

    shape: Shape
    value: float

    def build(self, sources: Arrays) -> Values:
        # A number of Python's would widen the float32 that it is joined to.
        exact = (each for each in (np.bool_, np.float32) if each(self.value).item() == self.value)
        return np.full(self.shape, self.value, next(exact, None))

    def __str__(self) -> str:
        return f"full({self.shape}, {self.value})" if self.value else f"zeros({_list(self.shape)})"


@dataclass(frozen=True, repr=False)
class Unary(Recipe):
    """A step on one operand."""

    operand: Recipe

    def on(self, values: Values) -> Values:
        """Take the step."""
        raise NotImplementedError

    def build(self, sources: Arrays) -> Values:
        return self.on(self.operand.build(sources))

    @property
    def operands(self) -> tuple[Recipe, ...]:
        return (self.operand,)

    def with_operands(self, change: Callable[[Recipe], Recipe]) -> Recipe:
        return replace(self, operand=change(self.operand))

    def _then(self, accessor: str) -> str:
        is_sum = isinstance(self.operand, Arithmetic)
        return f"({self.operand}){accessor}" if is_sum else f"{self.operand}{accessor}"


class Span(NamedTuple):
    """A slice with all its numbers. Before Python 3.12, a `slice` cannot be hashed."""

    start: int
    stop: int
    step: int = 1

    def __str__(self) -> str:
        return f"{self.start}:{self.stop}" + f":{self.step}" * (self.step != 1)


@dataclass(frozen=True, repr=False)
class Slice(Unary):
    """A part. For each leading axis, `index` has a position, a span, or None for all of it."""

    index: tuple[int | Span | None, ...]

    def build(self, sources: Arrays) -> Values:
        if not isinstance(self.operand, Take):
            return super().build(sources)
        # Reading all of a stack for each of its members would take quadratic time.
        source = sources[self.operand.name]
        return self._squeezed(source.read(self._box(source.shape)))

    def on(self, values: Values) -> Values:
        return self._squeezed(values[self._box(values.shape)])

    def _box(self, shape: Shape) -> Box:
        spans = [
            Span(0, length) if each is None else Span(each, each + 1) if type(each) is int else each
            for each, length in zip(self.index, shape[: len(self.index)], strict=True)
        ]
        box = tuple(slice(*span) for span in spans)  # type: ignore[misc]
        if any(x.start < 0 or x.stop > length for x, length in zip(box, shape, strict=False)):
            raise IndexError(f"{self} lies outside the shape {shape}")
        return box

    def _squeezed(self, values: Values) -> Values:
        return values.squeeze(tuple(n for n, each in enumerate(self.index) if type(each) is int))

    def __str__(self) -> str:
        return self._then(f"[{_list([':' if each is None else each for each in self.index])}]")


@dataclass(frozen=True, repr=False)
class Reshape(Unary):
    """The same values in row-major order, in another shape."""

    shape: Shape

    def on(self, values: Values) -> Values:
        return values.reshape(self.shape)

    def __str__(self) -> str:
        return self._then(f".reshape({_list(self.shape) or '()'})")


@dataclass(frozen=True, repr=False)
class Transpose(Unary):
    """The axes in another order."""

    axes: tuple[int, ...]

    def on(self, values: Values) -> Values:
        return values.transpose(self.axes)

    def __str__(self) -> str:
        return self._then(".T" if self.axes == (1, 0) else f".transpose({_list(self.axes)})")


@dataclass(frozen=True, repr=False)
class Flip(Unary):
    """Some axes in reverse, as the kernel of a transposed convolution has them."""

    axes: tuple[int, ...]

    def on(self, values: Values) -> Values:
        return np.flip(values, self.axes)

    def __str__(self) -> str:
        return self._then(f".flip({_list(self.axes)})")


@dataclass(frozen=True, repr=False)
class Expand(Unary):
    """Axes of length one, repeated."""

    shape: Shape

    def on(self, values: Values) -> Values:
        return np.broadcast_to(values, self.shape)

    def __str__(self) -> str:
        return self._then(f".expand({_list(self.shape)})")


@dataclass(frozen=True, repr=False)
class Rotary(Unary):
    """Moves each head between the two layouts of rotary embeddings.

    In one, the two rows that rotate together are neighbours, a pair. In the other, they lie in
    the two halves of the head.
    """

    heads: int
    to_halves: bool
    axis: int

    def on(self, values: Values) -> Values:
        shape, axis = values.shape, self.axis
        head = (-1, 2) if self.to_halves else (2, -1)
        split = values.reshape(*shape[:axis], self.heads, *head, *shape[axis + 1 :])
        return split.swapaxes(axis + 1, axis + 2).reshape(shape)

    def __str__(self) -> str:
        name = "rotary_halves" if self.to_halves else "rotary_pairs"
        return f"{name}({self.operand}, heads={self.heads}{_axis(self.axis)})"


@dataclass(frozen=True, repr=False)
class Pad(Unary):
    """One value before and after, along one axis."""

    axis: int
    before: int
    after: int
    value: float

    def on(self, values: Values) -> Values:
        widths = [(0, 0)] * values.ndim
        widths[self.axis] = self.before, self.after
        wide = np.result_type(values, Fill((), self.value).build({}))
        return np.pad(values.astype(wide, copy=False), widths, constant_values=self.value)

    def __str__(self) -> str:
        width = f"({self.before}, {self.after})" if self.before else self.after
        name = ("rows", "columns")[self.axis] if self.axis < 2 else f"axis={self.axis}, by"
        return f"pad({self.operand}, {name}={width}{f', value={self.value}' * bool(self.value)})"


@dataclass(frozen=True, repr=False)
class Elementwise(Unary):
    """A step that leaves each value in its place, and rounds it to `dtype`."""

    dtype: str

    def dtypes(self, sources: Arrays) -> set[str]:
        return {self.dtype}


@dataclass(frozen=True, repr=False)
class Cast(Elementwise):
    """The values in another dtype."""

    def on(self, values: Values) -> Values:
        return cast(values, self.dtype)

    def __str__(self) -> str:
        return self._then(f".to({self.dtype})")


_OPERATORS = {"+": operator.add, "*": operator.mul, "/": operator.truediv}


@dataclass(frozen=True, repr=False)
class Arithmetic(Elementwise):
    """A constant offset or scale."""

    symbol: str
    constant: float

    def on(self, values: Values) -> Values:
        with np.errstate(all="ignore"):
            return cast(np.asarray(_OPERATORS[self.symbol](values, self.constant)), self.dtype)

    def __str__(self) -> str:
        if self.symbol == "+" and self.constant < 0:
            return f"{self.operand} - {constant_text(-self.constant)}"
        return f"{self.operand} {self.symbol} {constant_text(self.constant)}"


@dataclass(frozen=True, repr=False)
class Join(Recipe):
    """Several operands, one after another along an axis. With `groups`, they take turns."""

    parts: tuple[Recipe, ...]
    axis: int
    groups: int = 1

    def build(self, sources: Arrays) -> Values:
        axis = self.axis
        parts = [part.build(sources) for part in self.parts]
        split = [x.reshape(*x.shape[:axis], self.groups, -1, *x.shape[axis + 1 :]) for x in parts]
        joined = np.concatenate(split, axis + 1)
        return joined.reshape(*joined.shape[:axis], -1, *joined.shape[axis + 2 :])

    @property
    def operands(self) -> tuple[Recipe, ...]:
        return self.parts

    def with_operands(self, change: Callable[[Recipe], Recipe]) -> Recipe:
        return replace(self, parts=tuple(map(change, self.parts)))

    def __str__(self) -> str:
        if self.groups == 1:
            return f"cat({_operands(self.parts)}{_axis(self.axis)})"
        return f"interleave({_operands(self.parts)}, groups={self.groups}{_axis(self.axis)})"


@dataclass(frozen=True, repr=False)
class Stack(Join):
    """Several operands along a new axis."""

    def build(self, sources: Arrays) -> Values:
        return np.stack([part.build(sources) for part in self.parts], self.axis)

    def __str__(self) -> str:
        return f"stack({_operands(self.parts)}{_axis(self.axis)})"


def constant_text(constant: float) -> str:
    """Write a constant, as a square root if it is that of a whole number."""
    if constant == int(constant):
        return str(int(constant))
    square = round(constant * constant)
    return f"sqrt({square})" if math.sqrt(square) == constant else repr(constant)


def _axis(axis: int) -> str:
    return f", axis={axis}" if axis else ""


def _list(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def _operands(parts: Sequence[Recipe]) -> str:
    """List operands. Three or more that only count upwards, as experts do, become a loop."""
    texts = [str(part) for part in parts]
    words = [DIGITS.split(text) for text in texts]
    if len(parts) < 3 or len(set(map(len, words))) > 1:
        return _list(texts)
    columns = list(zip(*words, strict=True))
    varying = {column for column in columns if len(set(column)) > 1}
    if varying != {tuple(map(str, range(len(parts))))}:
        return _list(texts)
    name = "n" if any("{e}" in text for text in texts) else "e"
    body = "".join(f"{{{name}}}" if column in varying else column[0] for column in columns)
    return f"{body} for {name} in range({len(parts)})"
