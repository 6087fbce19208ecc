"""Watches a walk."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from eqreg._model.comparator import Comparator
from eqreg._model.options import Options


class Leaves(NamedTuple):
    """Two leaves that meet, each with its comparator."""

    left: Comparator
    a: object
    right: Comparator
    b: object
    options: Options
    row_numbers: Sequence[int] | None = None
    """Where rows were moved to pair them, the number that each had on the left."""


class Observer:
    """Hears what a walk does, and changes no verdict. Override what you want to hear."""

    hears_leaves: ClassVar[bool] = False
    """Set it to have `on_leaves` called. That turns the fast paths off, since they skip leaves."""

    def on_branch(self, key: Hashable) -> None:
        """Hear that the walk turns to a child of the root."""

    def on_leaves(self, keys: Sequence[Hashable], leaves: Leaves) -> None:
        """Hear of two leaves that are not both arrays, equal or not. `keys` will change."""
