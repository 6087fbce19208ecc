"""Follows each line of a target back to the source. A trace is evidence, and proves nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eqreg._match.index import (
    BLANK,
    BY_MORE_VALUES,
    BY_ONE_VALUE,
    BY_ORDER,
    BY_VALUES,
    Index,
    Lines,
    Probe,
    Table,
    is_small,
    line_axes,
    value_keys,
    window_keys,
    windows_of,
)
from eqreg._recipes.arrays import Array, Shape, Values

FILLED = -1
"""The group of a line that is padding."""

_Window = tuple[Probe, int, int]
"""How to key a few values, and how far apart they lie in the target and in the source."""

_LONG, _SHORT = Probe(value_keys, 8), Probe(value_keys, 4)
EXACT_WINDOWS: list[_Window] = [
    *((probe, *steps) for probe in (_LONG, _SHORT) for steps in ((1, 1), (1, 2), (2, 1))),
    (BY_ONE_VALUE, 1, 1),
]
"""The most telling come first. A step of 2 follows a rotary permutation."""

ORDER_WINDOWS: list[_Window] = [(BY_ORDER, 1, 1)]

_GLANCE = 64
_MANY_FOUND, _FEW_FOUND = 1 / 4, 1 / 100
"""The share of lines to find by value, and by order, which codes of four bits keep in few."""


@dataclass(frozen=True)
class Trace:
    """Where each line of a target, or of a part of one, came from.

    The three arrays have the target's shape, except that the axis along the lines has length 1.

    Attributes:
        sources: What `groups` points into.
        groups: For each line, its place in `sources`, or `FILLED`.
        offsets: The row-major position in that array at which it begins, or NaN if unknown.
        firsts: Its first value.
        axis: The axis along the lines, or None if each value was traced alone.
        length: The length of a line.
        is_guess: Equal lines were told apart only by their order.
    """

    sources: Sequence[Lines]
    groups: Values
    offsets: Values
    firsts: Values
    axis: int | None
    length: int
    is_guess: bool = False

    @property
    def shape(self) -> Shape:
        """The shape of what was traced."""
        return tuple(self.length if n == self.axis else x for n, x in enumerate(self.groups.shape))

    def take(self, positions: Values | int, axis: int) -> Trace:
        """Give the trace of some positions along an axis. A single one drops the axis."""
        arrays = (self.groups, self.offsets, self.firsts)
        groups, offsets, firsts = (np.asarray(each.take(positions, axis)) for each in arrays)
        own = self.axis
        if own is not None and isinstance(positions, int) and axis < own:
            own -= 1
        return replace(self, groups=groups, offsets=offsets, firsts=firsts, axis=own)


def line_traces(target: Array, index: Index, probe: Probe) -> Iterator[Trace]:
    """Trace the lines along each axis in turn."""
    for axis in line_axes(target):
        length = target.shape[axis]
        if not (table := index.lines(length, probe)).groups:
            continue
        values = probe.read(target, axis, target.dtype)
        keys = probe.keys(values)
        numbers, counts = table.find(keys)
        numbers[counts > 1] = -1
        if probe.slack:
            _drop_strays(numbers, table)
        shape = tuple(1 if n == axis else x for n, x in enumerate(target.shape))
        firsts = values[:, 0].reshape(shape)
        empty = Trace(table.groups, firsts, firsts, firsts, axis, length)
        yield from _completed(empty, numbers, keys, table, probe.slack)
        if probe is BY_VALUES and length > probe.width and _collide(keys, counts):
            probe = BY_MORE_VALUES  # Masks and sparse weights have too few bits in a short key.
            yield from line_traces(target, index, probe)
            return
        if not probe.slack and (counts > 1).any():
            yield from _in_turns(empty, keys, table)


def value_traces(target: Array, index: Index, windows: list[_Window]) -> Iterator[Trace]:
    """Trace a small array value by value. A rounded value is too common to tell alone."""
    if not is_small(target) or not (table := index.windows(BY_ONE_VALUE, 1)).groups:
        return
    values = target.read().reshape(-1)
    windows = [each for each in windows if _is_promising(values, each, index)]
    if not windows:
        return
    keys, firsts = window_keys(values, BY_ONE_VALUE, 1), values.reshape(target.shape)
    empty = Trace(table.groups, firsts, firsts, firsts, None, 1)
    is_repeated = np.r_[False, values[1:] == values[:-1]]
    is_blank = (keys == BLANK) | is_repeated | np.roll(is_repeated, -1)
    for probe, step, source_step in windows:
        found, counts = index.windows(probe, source_step).find(window_keys(values, probe, step))
        starts, numbers = np.flatnonzero(counts == 1), np.full(len(values), -1)
        for n in reversed(range(probe.width)):  # A value's own window has the last word.
            numbers[starts + n * step] = found[starts] + n * source_step
        yield from _completed(empty, numbers, keys, table, is_blank=is_blank)
        if probe is BY_ONE_VALUE:
            yield from _in_turns(empty, keys, table)


def _is_promising(values: Values, window: _Window, index: Index) -> bool:
    """Look up a few windows first, so that an array that is not there costs little."""
    probe, step, source_step = window
    windows = windows_of(values, probe.width, step)
    keys = probe.keys(windows[:: len(windows) // _GLANCE | 1])
    counts = index.windows(probe, source_step).find(keys[keys != BLANK])[1]
    return bool(len(counts) and (counts > 0).mean() > 0.05)


def _collide(keys: Values, counts: Values) -> bool:
    return bool(((counts > 1) | (keys == BLANK)).mean() > 0.5)


def _drop_strays(numbers: Values, table: Table) -> None:
    """Forget the arrays in which just a line or two of many were found, as happens by chance."""
    groups = table.group_of(numbers)
    votes = np.bincount(groups[numbers >= 0], minlength=len(table.groups))
    numbers[(votes < np.minimum(3, np.diff(table.starts) / 2))[groups]] = -1


def _in_turns(empty: Trace, keys: Values, table: Table) -> Iterator[Trace]:
    """Guess that equal lines have kept their order."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    numbers, counts = table.find(keys, turns)
    if (counts > 1).any() and (counts[keys != BLANK] > 0).all():
        yield from _completed(replace(empty, is_guess=True), numbers, keys, table)


def _completed(
    empty: Trace,
    numbers: Values,
    keys: Values,
    table: Table,
    slack: int = 0,
    is_blank: Values | None = None,
) -> Iterator[Trace]:
    """Make traces of the lines that were found, if they are many, and assign the others.

    A line that was not found may continue the run before it, or lead into the one after it.
    Failing that, it is taken for a broken line of its neighbour's array, and then for padding.
    """
    is_blank = keys == BLANK if is_blank is None else is_blank
    is_found = numbers >= 0
    if is_found.sum() < max(1, (~is_blank).sum() * (_FEW_FOUND if slack else _MANY_FOUND)):
        return
    places, found = np.arange(len(numbers)), np.flatnonzero(is_found)
    after = np.searchsorted(found, places)
    neighbours = found[np.clip([after - 1, after], 0, len(found) - 1)]
    groups = np.where(is_found, table.group_of(numbers), table.group_of(numbers[neighbours[0]]))
    numbers, taken = numbers.copy(), numbers[found]
    continuations = [(numbers[each] + places - each, each) for each in neighbours]
    for continued, neighbour in continuations:
        group = table.group_of(numbers[neighbour])
        is_free = (numbers < 0) & (table.group_of(continued) == group) & ~np.isin(continued, taken)
        theirs = table.keys[np.where(is_free, continued, 0)]
        fits = is_free & (np.bitwise_count(theirs ^ keys) <= slack)
        groups[is_free], numbers[fits] = group[is_free], continued[fits]
    offsets = np.where(numbers < 0, np.nan, table.offsets(np.maximum(numbers, 0)))
    shape = empty.firsts.shape
    trace = replace(empty, groups=groups.reshape(shape), offsets=offsets.reshape(shape))
    yield trace
    if (is_padding := is_blank & (numbers < 0)).any():
        yield replace(trace, groups=np.where(is_padding, FILLED, groups).reshape(shape))
