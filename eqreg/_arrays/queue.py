"""Gathers the work for devices, so that each is waited for once for many arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from eqreg._arrays.reader import Backend

_MAX_JOBS = 1024
_MAX_BYTES = 256 << 20
"""What the queue may keep alive. A device takes longer to read so much than to be waited for."""

Run = Callable[[Backend, Sequence[Any]], Sequence[Any]]
"""Has a backend do some jobs, and gives an answer for each."""


class _Entry(NamedTuple):
    keys: list[Hashable]
    backend: Backend
    job: object
    conclude: Callable[[Any], None]


class Queue:
    """Jobs that have been put off. It is true while any is waiting.

    Args:
        keys: The path at which its owner is. Each job is concluded with this list as it was then.
        run: Does the jobs.
    """

    def __init__(self, keys: list[Hashable], run: Run) -> None:
        self._keys, self._run = keys, run
        self._entries: list[_Entry] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(
        self, backend: Backend, job: object, size: int, conclude: Callable[[Any], None]
    ) -> None:
        """Put off a job on arrays of `size` bytes. `conclude` will be given its answer."""
        self._entries.append(_Entry(self._keys.copy(), backend, job, conclude))
        self._bytes += size
        if len(self._entries) >= _MAX_JOBS or self._bytes >= _MAX_BYTES:
            self.settle()

    def settle(self) -> None:
        """Do the jobs, and conclude each in the order in which they came."""
        entries, keys, here = self._entries, self._keys, self._keys.copy()
        self._entries, self._bytes = [], 0
        batches: dict[Backend, list[_Entry]] = {}
        for entry in entries:
            batches.setdefault(entry.backend, []).append(entry)
        answers: dict[int, object] = {}
        for backend, batch in batches.items():
            keys[:] = batch[0].keys  # An error is placed by these keys.
            found = self._run(backend, [entry.job for entry in batch])
            answers |= zip(map(id, batch), found, strict=True)
        for entry in entries:
            keys[:] = entry.keys
            entry.conclude(answers[id(entry)])
        keys[:] = here


def size_of(array: object) -> int:
    """Give the bytes of an array. One that does not say is taken to fill the queue."""
    return getattr(array, "nbytes", _MAX_BYTES)
