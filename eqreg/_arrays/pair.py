"""Sets two arrays side by side, of one library or of two. Ragged rows count as one array."""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from eqreg._arrays.blocks import Mask, Shape, Source, Unfilled, spans
from eqreg._arrays.outcome import Outcome, allowances_for, passes
from eqreg._arrays.reader import BLOCK, Backend, Reader, Scan, shared_backend
from eqreg._arrays.reference import reference_scan
from eqreg._arrays.tallying import Grid
from eqreg._arrays.tolerance import Tolerance, dtype_name
from eqreg._model import context
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array, Scalar
from eqreg._model.meta import meta_difference
from eqreg._model.options import Options
from eqreg._model.tally import Cell, Tally, unravel


class ArrayPair:
    """Two arrays under the options in force.

    Those that are not `alike`, such as a tensor and an ndarray, meet on the metadata of both.

    Attributes:
        misfit: How their metadata differ, if they do. They cannot be scanned then.
        backend: What scans them in place of the reference, if anything does.
    """

    misfit: Difference | None = None

    def __init__(
        self,
        left: Reader,
        a: Array,
        right: Reader,
        b: Array,
        options: Options,
        *,
        alike: bool = True,
        backend: Backend | None = None,
    ) -> None:
        self._left, self._right, self.a, self.b, self.options = left, right, a, b, options
        self.backend = backend or (shared_backend(left, a, b) if left is right else None)
        if self.backend and a.dtype == b.dtype and a.shape == b.shape and not options.check_device:
            # Building metadata would cost more than a device needs for a small pair.
            self.shape: Shape = tuple(a.shape)
            self.dtypes = (name := dtype_name(a.dtype)), name
        elif misfit := self._meta_difference(alike):
            self.misfit = misfit
            return
        else:
            x, y = self.sources
            self.shape, self.dtypes = x.shape, (x.dtype, y.dtype)
        self.tolerance = Tolerance.between(*self.dtypes, options)
        self.allowances = allowances_for(self.dtypes, options)
        self.mask = None if options.where is None else Mask(options, self.shape)

    @cached_property
    def sources(self) -> tuple[Source, Source]:
        """Both arrays, ready to be read in blocks."""
        return Source(self._left, self.a), Source(self._right, self.b)

    @property
    def reader(self) -> Reader | None:
        """The comparator of both, if they have the same."""
        return self._left if self._left is self._right else None

    @property
    def is_scalar(self) -> bool:
        """Whether they are NumPy's numbers, and not arrays."""
        return isinstance(self.a, np.generic)

    def forget_sources(self) -> None:
        """Let go of whatever was made to read the arrays."""
        vars(self).pop("sources", None)

    def equal(self) -> bool:
        """Give the verdict, reading no more than it takes."""
        return not self.misfit and passes(self.tally(self.scan(locate=False)), self.allowances)

    def explain(self) -> Difference:
        """Describe arrays that differ."""
        return self.misfit or self.outcome(self.tally(self.scan(locate=True))).describe()

    def scan(self, *, locate: bool, measure: bool = False, grid: Grid | None = None) -> Scan:
        """Ask for these parts of a `Scan`, and for whatever else the verdict needs."""
        measure = measure or grid is not None or "rel_l2" in self.allowances
        locate = locate or measure or bool(self.allowances)
        return Scan(self.a, self.b, self.tolerance, self.options.where, locate, measure, grid)

    def tally(self, scan: Scan, *, is_row: bool = False) -> Tally:
        """Make a scan now. That of a row is added to others, so it counts even if it passes."""
        return self.without_fills(scan, self._whole_tally(scan), is_row=is_row)

    def without_fills(self, scan: Scan, tally: Tally, *, is_row: bool = False) -> Tally:
        """Scan again if NaNs or fills that both sides share have gone into an allowance."""
        if not (self.allowances and self.tolerance.spacing and (tally.mismatches or is_row)):
            return tally
        if all(source.entries is not None for source in self.sources):
            return tally
        is_finite = scan.measure and tally.finite + tally.nonfinite == tally.count
        if (is_finite and tally.square_a < Unfilled.HIGHEST**2) or not self._may_hold_fills():
            return tally
        mask = Unfilled(*self.sources, self.mask, equal_nan=self.tolerance.equal_nan)
        return self._by_reference(scan, mask, None)

    def _may_hold_fills(self) -> bool:
        """Look through the left array where it lives, which costs far less than a scan."""
        left, backend = self.sources[0], self.backend
        blocks, xp = left.blocks(), np
        if backend and backend.namespace:
            parts = spans(self.shape, left.block_size)
            blocks = (left.read_on_device(index, backend) for _, index in parts)
            xp = backend.namespace
        return not all(xp.isfinite(x).all() and x.real.min() > Unfilled.HIGHEST for x in blocks)

    def tally_in_blocks(self, scan: Scan) -> Tally:
        """Make a scan by the reference."""
        return self._by_reference(scan, self.mask, self.backend)

    def _whole_tally(self, scan: Scan) -> Tally:
        return (self.backend and self.backend.scan([scan])[0]) or self.tally_in_blocks(scan)

    def _by_reference(self, scan: Scan, mask: Mask | None, backend: Backend | None) -> Tally:
        tally = reference_scan(scan, *self.sources, mask, backend)
        if scan.measure or self.allowances or (scan.locate and tally.mismatches):
            missing = self._count_missing()
            tally.count -= missing
            tally.finite -= missing * scan.measure
        return tally

    def outcome(self, tally: Tally) -> Outcome:
        """Set a tally of these arrays beside their rules."""
        index_of = partial(unravel, shape=self.shape)
        return Outcome(tally, self.shape, self.dtypes, self.tolerance, self.allowances, index_of)

    def _count_missing(self) -> int:
        flags, mask = self._left.missing(self.a), self.mask
        if flags is None:
            flags = self._right.missing(self.b)
        if flags is None:
            return 0
        return sum(
            int(np.count_nonzero(flags[index] & (mask.part(start, index) if mask else True)))
            for start, index in spans(self.shape, BLOCK)
        )

    def _meta_difference(self, alike: bool) -> Difference | None:
        a, b = self.sources
        if found := meta_difference(a.meta, b.meta, self.options, alike=alike):
            return found
        if a.shape != b.shape:
            return meta_difference({"shape": a.shape}, {"shape": b.shape}, self.options, alike=True)
        if alike and self._left.column(self.a) is None:  # Any flags were among the metadata.
            return None
        flags = self._left.missing(self.a), self._right.missing(self.b)
        if same_flags(*flags):
            return None
        ours, theirs = (np.zeros(a.shape, bool) if each is None else each for each in flags)
        return meta_difference({"missing": ours}, {"missing": theirs}, self.options, alike=True)


def same_flags(a: Array | None, b: Array | None) -> bool:
    """Tell whether two arrays lack values at the same positions. None stands for nowhere."""
    if a is None or b is None:
        return not any(flags is not None and flags.any() for flags in (a, b))
    return bool(np.array_equal(a, b))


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
        mask_reader, _ = context.current().reading(mask)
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
