"""The base class for array types."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from eqreg._arrays.reader import Reader
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array
from eqreg._model.options import Options

if TYPE_CHECKING:
    from eqreg._arrays.pair import ArrayPair


class ArrayComparator(Reader, Comparator):
    """Teaches eqreg an array type. Tolerances, masks, statistics and fingerprints come with it.

    Only `to_numpy` is required. The rest bound memory and keep work on an accelerator.

    The walk scans two leaves itself, once for both verdict and report, unless an override of
    `equal` gives a verdict on them. So one that only has a shortcut returns True or None.
    """

    def take(self, array: Array, rows: Array, /) -> object:
        """Index the array's first axis. Override it if the array takes no list of indices."""
        return array[rows]

    def equal(self, a: Array, b: Array, options: Options, /) -> bool | None:
        """Compare metadata, then values. Arrays that `unpack` opens are left to the walk."""
        if self.unpack(a, options) is not a or self.unpack(b, options) is not b:
            return None
        return pair_class()(self, a, self, b, options).equal()

    def explain(self, a: Array, b: Array, options: Options, /) -> Difference:
        """Count the values that differ, and show the first and the furthest apart."""
        return pair_class()(self, a, self, b, options).explain()


def has_own_equal(comparator: Comparator) -> bool:
    """Tell whether to ask `equal`. The walk's own scan of two arrays also serves the report."""
    return type(comparator).equal not in (Comparator.equal, ArrayComparator.equal)


@cache  # An import statement costs as much as queueing a pair.
def pair_class() -> type[ArrayPair]:
    """Give the class that sets two arrays side by side. This is where NumPy is first imported."""
    from eqreg._arrays.pair import ArrayPair

    return ArrayPair
