"""Cuts a trace into parts that are each regular, and writes how they are joined."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from eqreg._match.strides import strided
from eqreg._match.traces import FILLED, Trace
from eqreg._recipes.algebra import Fill, Join, Pad, Recipe, Slice, Stack
from eqreg._recipes.arrays import Values

_MAX_RUNS = 4
"""The parts that one array may be cut into. With enough of them, any shuffle would be a recipe."""

_Describe = Callable[[Trace], Recipe | None]


def described(trace: Trace) -> Recipe | None:
    """Give the recipe that moves the lines as a trace says, or None if that is irregular."""
    groups = trace.groups
    for axis, length in enumerate(groups.shape):
        slabs = np.moveaxis(groups, axis, 0).reshape(length, -1)
        if (slabs != slabs[0]).any():
            weights = np.random.default_rng(0).integers(1, 1 << 31, slabs.shape[1])
            return _joined(trace, axis, slabs @ weights, described)
    if groups.flat[0] == FILLED:
        return Fill(trace.shape, trace.firsts.flat[0].item())
    return strided(trace) or next(filter(None, _rearranged(trace)), None)


def _joined(trace: Trace, axis: int, labels: Values, describe: _Describe) -> Recipe | None:
    """Join the runs of equal labels along an axis: in turns, as a stack, or one after another."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    lengths = np.diff(starts, append=len(labels))
    kinds = len(np.unique(labels[starts]))
    runs = np.stack([labels[starts], lengths], axis=1)
    if len(runs) > kinds and not len(runs) % kinds and (runs[kinds:] == runs[:-kinds]).all():
        turns = [np.flatnonzero(labels == label) for label in runs[:kinds, 0]]
        parts = _all(describe(trace.take(each, axis)) for each in turns)
        return Join(parts, axis, len(runs) // kinds) if parts else None
    arrays = len(np.unique(trace.groups))
    if len(runs) > kinds and (len(runs) > _MAX_RUNS * arrays or lengths.min() == 1):
        return None
    if len(runs) == len(labels) and FILLED not in trace.groups:
        parts = _all(describe(trace.take(n, axis)) for n in range(len(labels)))
        return _unless_scattered(Stack(parts, axis), trace, lengths) if parts else None
    spans = np.split(np.arange(len(labels)), starts[1:])
    parts = _all(describe(trace.take(span, axis)) for span in spans)
    return _unless_scattered(Join(parts, axis), trace, lengths) if parts else None


def _all(recipes: Iterator[Recipe | None]) -> tuple[Recipe, ...] | None:
    found = []
    for recipe in recipes:
        if recipe is None:
            return None
        found.append(recipe)
    return tuple(found)


def _unless_scattered(join: Join, trace: Trace, lengths: Values) -> Recipe | None:
    """Refuse single values that were picked out of arrays, where they may well lie by chance."""
    if trace.axis is None and trace.groups.size == lengths.sum():
        singles = (part for part, length in zip(join.parts, lengths, strict=True) if length == 1)
        if any(isinstance(step, Slice) for part in singles for step in part.steps()):
            return None
    return _padded(join)


def _padded(join: Join) -> Recipe:
    """Write a constant at either end as padding."""
    first, last = (
        each if isinstance(each, Fill) else None for each in (join.parts[0], join.parts[-1])
    )
    values = {each.value for each in (first, last) if each}
    inner = join.parts[bool(first) : len(join.parts) - bool(last)]
    if len(values) != 1 or not inner:
        return join
    before, after = (each.shape[join.axis] if each else 0 for each in (first, last))
    operand = inner[0] if len(inner) == 1 else Join(inner, join.axis)
    return Pad(operand, join.axis, before, after, values.pop())


def _rearranged(trace: Trace) -> Iterator[Recipe | None]:
    """Try to read a trace in one array as a few regular parts of it, in another order.

    Each way to cut it has a shortest part, below which a shuffle could pass for it.
    """
    for axis, length in enumerate(trace.offsets.shape):
        offsets = np.fmin.reduce(np.moveaxis(trace.offsets, axis, 0).reshape(length, -1), axis=1)
        steps = np.diff(offsets)
        if (forward := steps[steps > 0]).size:
            # Parts may end where the walk jumps, where it goes back, or where it stands still.
            chains = _chains(offsets, forward.min())
            rewinds = np.r_[0, np.cumsum(steps < 0)]
            repeats = np.r_[0, steps == 0]
            # A permuted start before a plain end, as when only q and k of a fusion are rotary.
            ends = np.arange(length) > np.flatnonzero(np.r_[True, steps != forward.min()])[-1]
            for labels, shortest in ((chains, 2), (rewinds, 4), (repeats, 1), (ends * 1, 8)):
                sizes = np.bincount(labels)
                if 1 < len(sizes) <= _MAX_RUNS and sizes.min() >= shortest:
                    yield _joined(trace, axis, labels, strided)


def _chains(offsets: Values, step: float) -> Values:
    """Label the runs of consecutive lines. One that resumes an earlier run takes its label."""
    steps = np.diff(offsets)
    starts = np.flatnonzero(np.r_[True, (steps != step) & ~np.isnan(steps)])
    labels, resuming = np.zeros(len(offsets), int), dict[float, int]()
    for start, stop in zip(starts, [*starts[1:], len(offsets)], strict=True):
        label = resuming.pop(offsets[start], None)
        labels[start:stop] = label = len(resuming) if label is None else label
        resuming[offsets[stop - 1] + step] = label
        if len(resuming) > _MAX_RUNS:
            break
    return labels
