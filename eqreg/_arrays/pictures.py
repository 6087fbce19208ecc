"""Reduces two arrays to pictures that are small however large the arrays are."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from eqreg._arrays.blocks import Shape, computable
from eqreg._arrays.gaps import Gaps
from eqreg._arrays.outcome import Outcome
from eqreg._arrays.pair import ArrayPair
from eqreg._arrays.reader import BLOCK
from eqreg._arrays.tallying import Grid, maxima
from eqreg._model.foreign import Array
from eqreg._model.tally import Tally, unravel
from eqreg._report.rows import Map, Thumbnails

_MAP_SIDE = 64
_STRIP_LENGTH = 256
_THUMBNAIL_SIDE = 128
_CHANNELS = (1, 3, 4)
_IMAGE_SIDES = range(16, 4097)
_FAINTEST = 48  # The least brightness of a gap, so that none is lost beside a large one.


def grid_for(shape: Shape) -> Grid:
    """Choose the cells of a map."""
    split = _split(shape)
    height, width = max(1, math.prod(shape[:split])), max(1, math.prod(shape[split:]))
    return width, -(-height // _MAP_SIDE), -(-width // (_MAP_SIDE if split else _STRIP_LENGTH))


def map_of(shape: Shape, tally: Tally) -> Map | None:
    """Give the map that a scan with the `grid_for` this shape has made."""
    if tally.peaks is None:
        return None
    _, down, across = grid_for(shape)
    return Map(tuple(map(tuple, tally.peaks.tolist())), _split(shape), down, across, shape)


def _split(shape: Shape) -> int:
    """Find the axis before which to cut a shape, for the squarest table."""
    return min(
        range(1, len(shape)),
        key=lambda axis: math.prod(shape[:axis]) + math.prod(shape[axis:]),
        default=0,
    )


def thumbnails_of(pair: ArrayPair, outcome: Outcome) -> Thumbnails | None:
    """Shrink the worst image of a pair, if it holds images.

    Which one is worst is known only after the scan, so that one is read again, in bands.
    """
    tally = outcome.tally
    axes, worst = _image_axes(pair.shape, pair.dtypes), tally.first_nonfinite or tally.peak
    if not axes or not worst or any(source.entries for source in pair.sources):
        return None
    frame = unravel(worst[0], pair.shape)[: -len(axes)]
    height, width = (pair.shape[axes.index(axis) - len(axes)] for axis in "HW")
    step = -(-max(height, width) // _THUMBNAIL_SIDE)
    lines = step * max(1, BLOCK // (step * width))
    samples, gaps = [], []
    with np.errstate(all="ignore"):
        for top in range(0, height, lines):
            a, b, keep = _band(pair, frame, axes, slice(top, min(top + lines, height)))
            samples.append(np.array([a[::step, ::step], b[::step, ::step]], float))
            heights = reduce(np.maximum, _heights(a, b, keep).T)  # Of any channel, by column.
            gaps.append(maxima(maxima(heights, 0, step, np).T, 0, step, np))
        left, right = _colours(np.concatenate(samples, axis=1), pair.dtypes)
        difference = _greys(np.concatenate(gaps))
    return Thumbnails(
        width=difference.shape[1],
        height=difference.shape[0],
        left=left.tobytes(),
        right=right.tobytes(),
        difference=difference.tobytes(),
        index=outcome.index_of(worst[0])[: len(frame)],
    )


def _image_axes(shape: Shape, dtypes: tuple[str, str]) -> str | None:
    """Name the last axes of an array if they look like an image's height, width and channels."""
    if any(dtype.startswith(("complex", "bool")) for dtype in dtypes):
        return None
    # Without a channel axis, only the dtype tells a grey image from a matrix of weights.
    for axes in ("HWC", "CHW", "HW") if dtypes == ("uint8", "uint8") else ("HWC", "CHW"):
        sizes = dict(zip(axes, shape[-len(axes) :], strict=False))
        if (
            len(sizes) == len(axes)
            and sizes.get("C", 1) in _CHANNELS
            and all(sizes[axis] in _IMAGE_SIDES for axis in "HW")
        ):
            return axes
    return None


def _band(pair: ArrayPair, frame: tuple[int, ...], axes: str, lines: slice) -> list[Array]:
    """Read some lines of an image from both sides and the mask, with the channels last."""
    planes = [(plane,) for plane in range(pair.shape[-3])] if axes == "CHW" else [()]
    parts = []
    for plane in planes:
        corner = (*frame, *plane, lines.start, *[0] * len(pair.shape))[: len(pair.shape)]
        span = int(np.ravel_multi_index(corner, pair.shape)), (*frame, *plane, lines)
        a, b = (computable(source.part(*span)) for source in pair.sources)
        parts.append((a, b, pair.mask.part(*span) if pair.mask else np.ones(a.shape, bool)))
    return [np.dstack(side) for side in zip(*parts, strict=True)]


def _heights(a: Array, b: Array, keep: Array) -> Array:
    x, y, flags = a.reshape(-1), b.reshape(-1), keep.reshape(-1)
    gaps = Gaps(x, y, flags, np)
    lone = flags & ~gaps.usable & (x != y) & ~(np.isnan(x) & np.isnan(y))
    return np.where(lone, math.inf, gaps.heights()).reshape(a.shape)


def _colours(sides: Array, dtypes: tuple[str, str]) -> Array:
    """Put both sides on one scale, as RGB."""
    sides = sides[..., :3] if sides.shape[-1] > 1 else sides.repeat(3, -1)
    if dtypes != ("uint8", "uint8"):
        finite = sides[np.isfinite(sides)] / 2  # Halved, or the range could overflow.
        low, high = finite.min(initial=0), finite.max(initial=0)
        sides = np.nan_to_num((sides / 2 - low) / (high - low) * 255)
    return sides.clip(0, 255).round().astype(np.uint8)


def _greys(gaps: Array) -> Array:
    shares = np.nan_to_num(gaps / gaps[gaps < math.inf].max(initial=0)).clip(0, 1)
    return np.where(gaps > 0, _FAINTEST + shares * (255 - _FAINTEST), 0).astype(np.uint8)
