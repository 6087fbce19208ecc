"""Finds values in the source: whole arrays, their lines, and runs of a few values in small ones.

A *line* is a row, a column, or the like along any other axis. Nearly every conversion moves the
lines of one axis whole, so a hash of a few values in each tells where it went.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from eqreg._recipes.arrays import Array, Values, can_cast, cast, same_values, tiles
from eqreg._recipes.whole import signature
from eqreg._report.groups import gather

BLANK = 0
"""The key of a line that holds one value throughout, and so could have come from anywhere."""

_WIDEST = 512
_FEW_LINES = 1 << 12
_SMALL = 1 << 14
_MAX_SMALL_VALUES = 1 << 20
_MULTIPLIERS = np.random.default_rng(0).integers(0, 1 << 63, 2 * _WIDEST, np.uint64) * 2 + 1


def value_keys(lines: Values) -> Values:
    """Hash each row, so that equal numbers hash alike in any dtype."""
    bits = _bits(lines)
    keys = (bits ^ (bits >> 32)) @ _MULTIPLIERS[: bits.shape[1]] | 1
    is_blank = (bits == bits[:, :1]).all(axis=1) if lines.shape[1] > 1 else lines[:, 0] == 0
    return np.where(is_blank, BLANK, keys)


def order_keys(lines: Values) -> Values:
    """Say in 64 bits which values of each row exceed which others.

    A positive scale and an offset keep every bit, and rounding changes a few at most.
    """
    columns, width = np.ascontiguousarray(lines.real.T), lines.shape[1]
    keys = np.zeros(len(lines), np.uint64)
    for shift in range(1, 5):
        exceeds = columns > np.roll(columns, shift, axis=0)
        keys <<= 16
        keys |= (exceeds * (1 << np.arange(width, dtype=np.uint16))[:, None]).sum(0, np.uint16)
    return keys


def _bits(values: Values) -> Values:
    if values.dtype.kind == "c":
        values = np.concatenate([values.real, values.imag], axis=-1)
    wide = np.add(values, 0.0, dtype=np.float64, order="C")  # This makes -0.0 into 0.0.
    wide[np.isnan(wide)] = np.nan
    return wide.view(np.uint64)


class Probe(NamedTuple):
    """A way to key lines: by `width` values that are spread along each.

    Keys that differ in up to `slack` bits may still be those of one line.
    """

    keys: Callable[[Values], Values]
    width: int
    slack: int = 0

    def read(self, array: Array, axis: int, dtype: str) -> Values:
        """Give the values that the keys are made of, as one row for each line."""
        width = min(self.width, array.shape[axis])
        step = array.shape[axis] // width
        values = array.read((*[slice(None)] * axis, slice(0, width * step, step)))
        return np.moveaxis(values if self.slack else cast(values, dtype), axis, -1).reshape(
            -1, width
        )


BY_VALUES = Probe(value_keys, 16)
BY_MORE_VALUES = Probe(value_keys, _WIDEST)
BY_ORDER = Probe(order_keys, 16, slack=10)
BY_ONE_VALUE = Probe(value_keys, 1)


def line_axes(array: Array) -> list[int]:
    """Give the axes whose lines are few enough to index, the longest first."""
    axes = sorted(range(len(array.shape)), key=lambda axis: (-array.shape[axis], -axis))
    return [
        axis
        for rank, axis in enumerate(axes)
        if (length := array.shape[axis]) > 1
        and array.size
        and (rank == 0 or (rank == 1 and length >= 8) or array.size <= length * _FEW_LINES)
    ]


def is_small(array: Array) -> bool:
    """Tell whether to trace an array value by value, as a bias must be, which is one line."""
    is_vector = array.size in array.shape
    return 0 < array.size <= (_MAX_SMALL_VALUES // 2 if is_vector else _SMALL)


def windows_of(values: Values, width: int, step: int) -> Values:
    """Give a row for each position of a flat array, with the values from there on, `step` apart."""
    span = (width - 1) * step + 1
    if len(values) < span:
        return np.zeros((0, width), values.dtype)
    return np.lib.stride_tricks.sliding_window_view(values, span)[:, ::step]


def window_keys(values: Values, probe: Probe, step: int) -> Values:
    """Key each position of a flat array by its window. The last few have none."""
    keys, windows = np.full(len(values), BLANK, np.uint64), windows_of(values, probe.width, step)
    keys[: len(windows)] = probe.keys(windows)
    return keys


class Lines(NamedTuple):
    """All lines of an array along one axis. With no axis, each value counts as a line."""

    array: Array
    axis: int | None


class Table:
    """The keys of many `Lines`. Each line has a number, and they are numbered in one run."""

    def __init__(self, entries: Iterable[tuple[Lines, Values]]) -> None:
        keyed = dict(entries)
        self.groups = list(keyed)
        self.starts = np.array([0, *accumulate(map(len, keyed.values()))])
        self.keys = np.concatenate([np.zeros(0, np.uint64), *keyed.values()])
        self._order = np.argsort(self.keys, kind="stable")
        self._sorted = self.keys[self._order]

    def find(self, keys: Values, turns: Values | int = 0) -> tuple[Values, Values]:
        """Give the number of a line that has each key, or -1, and count the lines that have it.

        Where several do, `turns` says which.
        """
        first = np.searchsorted(self._sorted, keys)
        counts = np.where(keys == BLANK, 0, np.searchsorted(self._sorted, keys, "right") - first)
        numbers, found = np.full(len(keys), -1), counts > 0
        numbers[found] = self._order[(first + turns % np.maximum(counts, 1))[found]]
        return numbers, counts

    def group_of(self, numbers: Values) -> Values:
        """Give the position in `groups` for each line. It is out of range if the number is."""
        return np.asarray(np.searchsorted(self.starts, numbers, "right") - 1)

    def offsets(self, numbers: Values) -> Values:
        """Give the row-major position in its array at which each line begins."""
        inner, length = self._strides[:, group := self.group_of(numbers)]
        outer, within = np.divmod(numbers - self.starts[group], inner)
        return np.asarray(outer * inner * length + within)

    @cached_property
    def _strides(self) -> Values:
        pairs = [
            (1, 1) if axis is None else (math.prod(array.shape[axis + 1 :]), array.shape[axis])
            for array, axis in self.groups
        ]
        return np.array(pairs).T


class Index:
    """The source as it would be in one dtype. Each table is made when it is first needed.

    Arrays that are then equal, as norms of all ones are, are *twins*. Only the first is indexed.

    Attributes:
        twins: For each array that is indexed, the names of all that equal it, with its own.
    """

    def __init__(self, sources: Iterable[Array], like: Array) -> None:
        self.dtype = like.dtype
        self.twins: dict[str, list[str]] = {}
        self._arrays: list[Array] = []
        self._by_signature: dict[Hashable, list[Array]] = defaultdict(list)
        self._by_sum: dict[Hashable, list[Array]] = defaultdict(list)
        for array in sources:
            if can_cast(array.corners, like.corners):
                self._by_signature[self._signature(array)].append(array)
        for key, alike in self._by_signature.items():
            for array in alike:
                self._add(array, self._by_sum[key, self._sum(array)] if len(alike) > 1 else [])
        self._tables: dict[Hashable, Table] = {}

    def _add(self, array: Array, alike: list[Array]) -> None:
        twin = next((each for each in alike if self._are_twins(each, array)), array)
        self.twins.setdefault(twin.name, []).append(array.name)
        if twin is array:
            alike.append(array)
            self._arrays.append(array)

    def wholes(self, target: Array) -> list[Array]:
        """Give the arrays that may have just the values of the target, in some order of axes."""
        alike = self._by_signature.get(key := self._signature(target), [])
        return self._by_sum.get((key, self._sum(target)), []) if len(alike) > 1 else alike

    def lines(self, length: int, probe: Probe) -> Table:
        """Give the table of all lines of one length."""
        entries = (
            (Lines(array, axis), probe.keys(probe.read(array, axis, self.dtype)))
            for array, axis in self._lines_by_length.get(length, ())
        )
        return self._table((length, probe), entries)

    def windows(self, probe: Probe, step: int) -> Table:
        """Give the table of each position in the small arrays. All these number them alike."""
        entries = (
            (Lines(array, None), window_keys(self._values(array).reshape(-1), probe, step))
            for array in self._small_arrays
        )
        return self._table((probe, step), entries)

    def _table(self, key: Hashable, entries: Iterable[tuple[Lines, Values]]) -> Table:
        if key not in self._tables:
            self._tables[key] = Table(entries)
        return self._tables[key]

    @cached_property
    def _lines_by_length(self) -> dict[int, list[tuple[Array, int]]]:
        found = defaultdict(list)
        for array in self._arrays:
            for axis in line_axes(array):
                found[array.shape[axis]].append((array, axis))
        return found

    @cached_property
    def _small_arrays(self) -> list[Array]:
        """As many as fit, with an equal share for each size. Siblings then explain the others."""
        groups = gather(filter(is_small, self._arrays), lambda array: array.size)
        shares = {x: x.size * rank for group in groups for rank, x in enumerate(group, 1)}
        small = sorted(shares, key=shares.__getitem__)
        totals = accumulate(array.size for array in small)
        return [x for x, total in zip(small, totals, strict=True) if total <= _MAX_SMALL_VALUES]

    def _values(self, array: Array, box: tuple[slice, ...] = ()) -> Values:
        return cast(array.read(box), self.dtype)

    def _signature(self, array: Array) -> Hashable:
        return signature(array.size, cast(array.corners, self.dtype))

    def _sum(self, array: Array) -> int:
        """Add up the bits of all values, which tells apart arrays that have the same corners."""
        parts = (self._values(array, box).real.reshape(-1) for box in tiles(array.shape))
        with np.errstate(all="ignore"):
            singles = (np.nan_to_num(part.astype(np.float32)) + 0 for part in parts)
            return sum(int(each.view(np.uint32).sum(dtype=np.uint64)) for each in singles)

    def _are_twins(self, a: Array, b: Array) -> bool:
        return a.shape == b.shape and all(
            same_values(self._values(a, box), self._values(b, box)) for box in tiles(a.shape)
        )
