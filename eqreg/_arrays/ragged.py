"""Makes one array of ragged rows: by their packed buffer, or else by adding them up."""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqreg._arrays.outcome import Outcome
from eqreg._arrays.pair import ArrayPair
from eqreg._arrays.reader import Reader
from eqreg._model import context
from eqreg._model.foreign import Array, Scalar
from eqreg._model.options import Options
from eqreg._model.tally import Cell, Tally, unravel


class Packed(NamedTuple):
    """The buffers of two ragged arrays, whose rows have the same `lengths` along `axis`."""

    pair: ArrayPair
    lengths: Array
    axis: int

    def outcome(self, tally: Tally) -> Outcome:
        """Restate a tally of the buffers as one of the ragged arrays."""
        axes = [None if axis == self.axis else n for axis, n in enumerate(self.pair.shape)]
        whole = self.pair.outcome(_unboxed(tally))
        return whole._replace(shape=(len(self.lengths), *axes), index_of=self._index_of)

    def rows_to_report(self, tally: Tally) -> tuple[range, int]:
        """Give a range that holds all the rows that differ, and the worst of them."""
        start, stop = tally.box[self.axis]
        worst = tally.first_nonfinite or tally.largest or tally.first
        assert worst is not None
        return range(self._row_of(start), self._row_of(stop - 1) + 1), self._index_of(worst[0])[0]

    def _row_of(self, index: int) -> int:
        return int(np.searchsorted(self.lengths.cumsum(), index, "right"))

    def _index_of(self, position: int) -> tuple[int, ...]:
        index = list(unravel(position, self.pair.shape))
        row = self._row_of(index[self.axis])
        index[self.axis] -= int(self.lengths[:row].sum())
        return row, *index


def pack(reader: Reader, a: Array, b: Array, options: Options) -> Packed | None:
    """Pair the buffers of two ragged arrays, if their rows and those of any mask line up."""
    sides = [reader.packed(a), reader.packed(b)]
    if (mask := options.where) is not None:
        mask_reader = context.current().comparator_of(mask)
        if not (isinstance(mask_reader, Reader) and mask_reader.is_ragged(mask)):
            return None
        sides.append(mask_reader.packed(mask))
    packed = [side for side in sides if side]
    if len(packed) < len(sides):
        return None
    buffers, lengths, axes = zip(*packed, strict=True)
    if len(set(axes)) > 1 or not all(np.array_equal(lengths[0], each) for each in lengths[1:]):
        return None
    if mask is not None:
        options = replace(options, where=buffers[2])
    pair = ArrayPair(reader, buffers[0], reader, buffers[1], options)
    return None if pair.misfit else Packed(pair, np.asarray(lengths[0]), axes[0])


class RowTotal:
    """Adds up the outcomes of rows, as if the rows lay back to back."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._tally = Tally()
        self._starts = [0]
        self._rows: list[tuple[int, tuple[int, ...]]] = []
        self._last: Outcome | None = None

    def add(self, row: Scalar, shape: tuple[int, ...], outcome: Outcome) -> None:
        """Take in the next row."""
        start, tally = self._starts[-1], _unboxed(outcome.tally)
        tally.peaks = None
        for name in ("first", "largest", "first_nonfinite", "first_infinite", "peak"):
            cell: Cell | None = getattr(tally, name)
            setattr(tally, name, cell and (start + cell[0], *cell[1:]))
        self._tally.merge(tally)
        self._starts.append(start + math.prod(shape))
        self._rows.append((row, shape))
        self._last = outcome

    def outcome(self) -> Outcome | None:
        """Give the outcome of all the rows, if there were any."""
        sizes = map(set, zip(*(shape for _, shape in self._rows), strict=True))
        shape = (self._length, *(each.pop() if len(each) == 1 else None for each in sizes))
        return self._last and self._last._replace(
            tally=self._tally, shape=shape, index_of=self._index_of
        )

    def _index_of(self, position: int) -> tuple[int, ...]:
        number = bisect_right(self._starts, position) - 1
        row, shape = self._rows[number]
        return row, *unravel(position - self._starts[number], shape)


def _unboxed(tally: Tally) -> Tally:
    """Copy a tally without the indices, which mean nothing in a ragged array."""
    return replace(tally, box=(), rows=(), row_count=0)
