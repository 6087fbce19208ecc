"""The base of the core's own leaf comparators."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from eqreg._model.comparator import Comparator, Node


class Builtin(Comparator):
    """A comparator for the types that everything else unpacks to, so fingerprints end here."""

    def reads(self, registered: type, /) -> Collection[str]:
        return ()  # These types keep their content in C or in slots.

    def canonical(self, value: Any, /) -> bytes | Node:
        """Return a form that is the same exactly when the values are equal by default."""
        raise NotImplementedError
