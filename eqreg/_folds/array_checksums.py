"""Adds the sums of arrays to their checksums: at once on the host, and in batches on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from eqreg._arrays.holdings import Holdings
from eqreg._arrays.reader import ChecksumBackend

if TYPE_CHECKING:
    from eqreg._arrays.blocks import Source


class ArrayChecksums:
    """Completes the entries of arrays in `digests`. All are complete after `settle`."""

    def __init__(self, digests: dict[str, bytes]) -> None:
        self._digests = digests
        self._queues: dict[ChecksumBackend, dict[str, Source]] = {}
        self._holdings = _no_holdings()

    def add(self, path: str, header: bytes, source: Source) -> None:
        """Make the entry of an array, which starts out as the digest of its header."""
        self._digests[path] = header
        backend = source.comparator.checksum_backend(source.array)
        if backend is None:
            self._finish(path, source, None)
            return
        if self._holdings.is_heavy():
            self.settle()
        self._queues.setdefault(backend, {})[path] = source
        self._holdings.add(source.array)

    def settle(self) -> None:
        """Sum the arrays that are waiting."""
        queues, self._queues, self._holdings = self._queues, {}, _no_holdings()
        for backend, sources in queues.items():
            sums = backend({path: source.array for path, source in sources.items()})
            for path, source in sources.items():
                self._finish(path, source, sums.get(path))

    def _finish(self, path: str, source: Source, sums: tuple[int, int] | None) -> None:
        if sums is None:
            from eqreg._arrays.sums import word_sums

            sums = word_sums(source)
        header = divmod(int.from_bytes(self._digests[path], "big"), 1 << 64)
        lanes = ((start + added) % (1 << 64) for start, added in zip(header, sums, strict=True))
        self._digests[path] = b"".join(lane.to_bytes(8, "big") for lane in lanes)


def _no_holdings() -> Holdings:
    return Holdings(references=2)  # A source has its array also as `indexable`.
