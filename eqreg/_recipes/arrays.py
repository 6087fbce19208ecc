"""Arrays of any library as recipes read them, and casts to dtypes that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg._views.view import View

Values = NDArray[Any]
"""Numbers in a dtype that NumPy computes with. Floats of under 32 bits are held as float32."""

Shape = tuple[int, ...]
Box = tuple[slice, ...]

NARROW_FLOATS = {
    "bfloat16": (8, -125),
    "float16": (11, -13),
    "float8_e4m3fn": (4, -5),
    "float8_e4m3fnuz": (4, -6),
    "float8_e5m2": (3, -13),
    "float8_e5m2fnuz": (3, -14),
}
"""The significant bits of each, and the exponent that `frexp` gives its least normal number."""

_TILE = 1 << 18
_MAX_FLOAT16 = 65504
_EXPONENT = 0x7F800000


class Array:
    """One array of a nest. Its values are read on demand, and never kept."""

    def __init__(self, name: str, view: View) -> None:
        source = view.array
        assert source is not None
        self.name, self._source = name, source
        self.shape: Shape = tuple(map(int, source.shape))
        self.size = math.prod(self.shape)
        self.dtype, self.is_sparse = source.dtype, source.entries is not None

    def read(self, box: Box = ()) -> Values:
        """Give the values within a slice of each leading axis. They must not be changed."""
        values: Values = self._source.box(box)
        return values

    @cached_property
    def corners(self) -> Values:
        """The first value and the last, which stay there under any transposing and reshaping."""
        if not self.size:
            return np.zeros(0)
        box = tuple(slice(0, length, max(1, length - 1)) for length in self.shape)
        return self.read(box).reshape(-1)[[0, -1]]

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers, and not text or dates."""
        return self.corners.dtype.kind in "biufc"

    @cached_property
    def flat_axes(self) -> list[int]:
        """The axes along which no value changes, so that any order there looks the same."""
        long = [axis for axis, length in enumerate(self.shape) if length > 1 and self.size]
        return [axis for axis in long if self._is_flat(axis)]

    @property
    def is_constant(self) -> bool:
        """Whether it holds several values, and all are the same."""
        return self.size > 1 and len(self.flat_axes) == len(self.shape) - self.shape.count(1)

    def _is_flat(self, axis: int) -> bool:
        glance = tuple(slice(0, 2) for _ in self.shape)
        for box in chain([glance], tiles(self.shape)):
            values, first = self.read(box), self.read((*box[:axis], slice(0, 1), *box[axis + 1 :]))
            if not same_values(values, np.broadcast_to(first, values.shape)):
                return False
        return True


Arrays = Mapping[str, Array]


def tiles(shape: Shape, size: int = _TILE) -> Iterator[Box]:
    """Cut a shape into boxes that fit in the cache, however their axes are ordered in memory."""
    sides = [max(1, length) for length in shape]
    while math.prod(sides) > size:
        longest = sides.index(max(sides))
        sides[longest] = (sides[longest] + 1) // 2
    spans = (
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    )
    return product(*spans)


def same_values(a: Values, b: Values) -> bool:
    """Tell whether two arrays have one shape and exactly the same numbers, NaN included."""
    if a.shape != b.shape:
        return False
    if a.dtype != b.dtype and {a.dtype.kind, b.dtype.kind} & {"i", "u"}:
        with np.errstate(all="ignore"):  # NumPy would round large integers to compare them.
            if not ((a.astype(b.dtype) == b) & (b.astype(a.dtype) == a)).all():
                return False
    return all(
        (a[box] == b[box]).all() or np.array_equal(a[box], b[box], equal_nan=True)
        for box in tiles(a.shape)
    )


def can_cast(values: Values, like: Values) -> bool:
    """Tell whether a converter would cast so. None truncates floats or drops imaginary parts."""
    ranks = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    return ranks[values.dtype.kind] <= ranks[like.dtype.kind]


def cast(values: Values, dtype: str) -> Values:
    """Round as a cast to the named dtype does: to the nearest, and a tie to the even one."""
    with np.errstate(all="ignore"):
        if dtype not in NARROW_FLOATS:
            is_native = dtype in np.sctypeDict and np.dtype(dtype).isbuiltin == 1
            return values.astype(dtype, copy=False) if is_native else values
        single = values.astype(np.float32, copy=False)
        if dtype == "bfloat16":
            return _upper_halves(single)
        if dtype == "float16" and (values.dtype != np.float32 or not _fits_float16(single)):
            return values.astype(np.float16).astype(np.float32)
        return _rounded(single, *NARROW_FLOATS[dtype])


def spacing(values: Values, dtype: str) -> Values:
    """Give the distance from each value to the next larger one that a dtype of floats holds."""
    if dtype not in NARROW_FLOATS:
        return np.asarray(np.spacing(np.abs(values)))
    bits, least = NARROW_FLOATS[dtype]
    return np.asarray(np.ldexp(np.float32(1), np.maximum(np.frexp(values)[1], least) - bits))


def _fits_float16(single: Values) -> bool:
    return bool(np.maximum(-single.min(initial=0), single.max(initial=0)) <= _MAX_FLOAT16)


def _rounded(single: Values, bits: int, least: int) -> Values:
    """Round float32 to fewer bits, by adding and taking away a number that leaves no room for more.

    NumPy's own cast to float16 and back takes twice as long.
    """
    large = np.asarray(single.view(np.uint32) & _EXPONENT).view(np.float32)
    np.clip(large, 2.0 ** (least - 1), 2.0**16, out=large)
    large *= 1.5 * 2 ** (24 - bits)
    rounded = np.asarray(single + large)
    rounded -= large
    return np.asarray(np.copysign(rounded, single, out=rounded))


def _upper_halves(single: Values) -> Values:
    """Round float32 to bfloat16, which is its upper 16 bits."""
    bits = single.view(np.uint32)
    rounded = np.asarray(bits >> 16)
    rounded &= 1
    rounded += 0x7FFF
    rounded += bits
    rounded &= 0xFFFF0000
    values = rounded.view(np.float32)
    np.copyto(values, single, where=np.isnan(single))  # The carry may have made a number of one.
    return values
