"""Compares two arrays, of one library or of two."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from eqreg._arrays.allowances import allowances_for, passes
from eqreg._arrays.blocks import Shape, Source, spans
from eqreg._arrays.dtypes import dtype_name
from eqreg._arrays.masks import Mask
from eqreg._arrays.outcome import Outcome
from eqreg._arrays.places import Grid
from eqreg._arrays.reader import BLOCK, Reader
from eqreg._arrays.reference import reference_scan
from eqreg._arrays.scan import Backend, Scan
from eqreg._arrays.tolerance import Tolerance
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array
from eqreg._model.meta import meta_difference
from eqreg._model.options import Options
from eqreg._model.tally import Tally, unravel


class ArrayPair:
    """Two arrays under the options in force.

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
        backend: Backend | None = None,
    ) -> None:
        self._left, self._right, self.a, self.b, self.options = left, right, a, b, options
        self.backend = backend or (left.backend(a, b) if left is right else None)
        if self.backend and a.dtype == b.dtype and a.shape == b.shape and not options.check_device:
            # Building metadata would cost more than a device needs for a small pair.
            self.shape: Shape = tuple(a.shape)
            self.dtypes = (name := dtype_name(a.dtype)), name
        elif misfit := self._meta_difference():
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

    def tally(self, scan: Scan) -> Tally:
        """Make a scan now, by the backend if it will."""
        return (self.backend and self.backend([scan])[0]) or self.tally_in_blocks(scan)

    def tally_in_blocks(self, scan: Scan) -> Tally:
        """Make a scan by the reference."""
        tally = reference_scan(scan, *self.sources, self.mask)
        if scan.measure or self.allowances:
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

    def _meta_difference(self) -> Difference | None:
        (a, b), options = self.sources, self.options
        # A snapshot's array has a reader of its own, and has met its original's class by label.
        is_saved = any(hasattr(type(each), "_meets_by_label") for each in (self.a, self.b))
        alike = self._left is self._right or (is_saved and options.check_types)
        found = meta_difference(a.meta, b.meta, options, alike=alike)
        if found or a.shape == b.shape:
            return found
        return meta_difference({"shape": a.shape}, {"shape": b.shape}, options, alike=True)
