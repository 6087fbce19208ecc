"""Collects the differences of one walk, up to its limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from eqreg._model.difference import Difference, as_data
from eqreg._model.path import Path

_LONG_PATH = 100
_MAX_KEYS_IN_LONG_PATHS = 2_000_000


class Enough(BaseException):
    """Ends a walk that has found more than it may report."""


class Findings:
    """Differences, described only if there is room for them. A limit of zero wants a verdict."""

    # Defaults on the class keep the set-up of a small comparison short.
    truncated = False
    _fallback: Sequence[Difference] = ()
    _long_keys = 0

    def __init__(self, limit: int) -> None:
        self.keys: list[Hashable] = []
        """Where the walk is. It becomes a path only when something differs."""
        self.limit = limit
        self._found: list[Difference] = []

    @property
    def differences(self) -> Sequence[Difference]:
        """What was found, in the order of the walk."""
        return self._found or self._fallback

    def add(self, describe: Callable[..., Difference], *arguments: Any) -> None:
        """Record a difference at the current place."""
        self._stop_if(len(self._found) >= self.limit or self._long_keys > _MAX_KEYS_IN_LONG_PATHS)
        self._found.append(self._placed(describe(*arguments)))
        if len(self.keys) > _LONG_PATH:  # Or memory would grow with limit times depth.
            self._long_keys += len(self.keys)

    def expect(self, describe: Callable[..., Difference], *arguments: Any) -> None:
        """Note that a container differs as a whole. It is reported if none of its parts is."""
        self._stop_if(not self.limit)
        if not self.differences:
            self._fallback = [self._placed(describe(*arguments))]

    def _stop_if(self, full: bool) -> None:
        if full:
            self.truncated = True
            raise Enough

    def _placed(self, difference: Difference) -> Difference:
        path = Path((*self.keys, *difference.path))
        return Difference(
            path, str(difference.kind), str(difference.message), as_data(difference.details)
        )
