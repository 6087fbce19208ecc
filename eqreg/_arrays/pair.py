"""Compares two arrays, of one library or of two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from eqreg._arrays.blocks import BLOCK, Source, computable, spans
from eqreg._arrays.comparator import ArrayComparator
from eqreg._arrays.identical import same_bytes
from eqreg._arrays.kernel import mismatches
from eqreg._arrays.masks import Mask
from eqreg._arrays.summary import Block, Summary
from eqreg._arrays.tolerance import Tolerance
from eqreg._model.difference import Difference
from eqreg._model.meta import meta_difference
from eqreg._model.options import Options

_DEVICE_BLOCK = 4 * BLOCK


class ArrayPair:
    """Two arrays under the options in force."""

    def __init__(
        self, left: ArrayComparator, a: Any, right: ArrayComparator, b: Any, options: Options
    ) -> None:
        self._a, self._b = Source(left, a), Source(right, b)
        self._options = options
        self._alike = left is right
        self._xp: Any = (self._alike and left.device_namespace(a, b)) or np

    def equal(self) -> bool:
        """Give the verdict, stopping at the first block that differs."""
        if self._meta_difference():
            return False
        mask = self._mask()
        if self._stored_identically():
            return True
        with np.errstate(all="ignore"):
            return all(block.bad is None for block in self._blocks(mask))

    def explain(self) -> Difference:
        """Describe arrays that differ."""
        if difference := self._meta_difference():
            return difference
        summary = Summary(
            self._a.shape, (self._a.dtype, self._b.dtype), self._tolerance(), self._xp
        )
        with np.errstate(all="ignore"):
            for block in self._blocks(self._mask()):
                summary.add(block)
        return summary.difference()

    def _meta_difference(self) -> Difference | None:
        a, b, options = self._a, self._b, self._options
        found = meta_difference(a.meta, b.meta, options, alike=self._alike)
        if found or a.shape == b.shape:
            return found
        return meta_difference({"shape": a.shape}, {"shape": b.shape}, options, alike=True)

    def _tolerance(self) -> Tolerance:
        return Tolerance.between(self._a.dtype, self._b.dtype, self._options)

    def _mask(self) -> Mask | None:
        return None if self._options.where is None else Mask(self._options, self._a.shape)

    def _stored_identically(self) -> bool:
        a, b = self._a.indexable, self._b.indexable
        if not (type(a) is np.ndarray and type(b) is np.ndarray):
            return False
        return (self._options.equal_nan or a.dtype.kind in "biu") and same_bytes(a, b)

    def _blocks(self, mask: Mask | None) -> Iterator[Block]:
        tolerance = self._tolerance()
        both_sparse = self._a.entries is not None and self._b.entries is not None
        for where, a, b, keep in self._sparse(mask) if both_sparse else self._dense(mask):
            bad = mismatches(a, b, tolerance, self._xp)
            if bad is not None and keep is not None:
                bad &= keep
                bad = bad if bad.any() else None
            yield Block(where, a, b, bad, None if both_sparse else keep)

    def _dense(self, mask: Mask | None) -> Iterator[tuple[Any, Any, Any, Any]]:
        if self._xp is np:
            size, read = min(self._a.block_size, self._b.block_size), Source.read
        else:
            size, read = _DEVICE_BLOCK, Source.read_on_device
        for start, index in spans(self._a.shape, size):
            a, b = read(self._a, start, index), read(self._b, start, index)
            yield start, a, b, mask and mask.read(index, self._xp, a.device)

    def _sparse(self, mask: Mask | None) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Visit only the positions that either side stores."""
        sides = [source.entries for source in (self._a, self._b) if source.entries]
        everywhere = np.union1d(*(positions for positions, _ in sides))
        for start in range(0, len(everywhere), BLOCK):
            wanted = everywhere[start : start + BLOCK]
            a, b = (_gather(wanted, *side) for side in sides)
            yield wanted, a, b, mask and mask.at(wanted)


def _gather(wanted: Any, positions: Any, values: Any) -> Any:
    low, high = np.searchsorted(positions, [wanted[0], wanted[-1] + 1])
    block = np.zeros(len(wanted), values.dtype)
    block[np.searchsorted(wanted, positions[low:high])] = values[low:high]
    return computable(block)
