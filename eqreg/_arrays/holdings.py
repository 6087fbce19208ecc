"""Tells how much memory a queue of arrays keeps from being freed."""

from __future__ import annotations

import sys
from itertools import compress

from eqreg._model.foreign import Array

_BUDGET = 16 << 20


class Holdings:
    """The arrays of a queue, which holds this many `references` to each, apart from ours.

    A model's weights stay alive anyway, so gigabytes of them may wait for one launch. What a
    comparator or `convert` makes would not. Only the count of references tells the two apart.
    """

    def __init__(self, references: int) -> None:
        self._references = references
        self._arrays: list[Array] = []
        self._sizes: list[int] = []
        self._unchecked = 0

    def add(self, array: Array) -> None:
        """Note an array that has joined the queue."""
        self._arrays.append(array)
        self._sizes.append(size := getattr(array, "nbytes", _BUDGET))
        self._unchecked += size

    def is_heavy(self) -> bool:
        """Tell whether the queue should be emptied before anything else joins it."""
        if self._unchecked < _BUDGET:
            return False
        self._unchecked = 0
        if not hasattr(sys, "getrefcount"):
            return True
        # What the count adds by itself varies among versions of Python, so it is measured.
        (alone,) = map(sys.getrefcount, [object()])
        is_ours = (alone + self._references).__ge__
        only_ours = map(is_ours, map(sys.getrefcount, self._arrays))
        return sum(compress(self._sizes, only_ours)) >= _BUDGET
