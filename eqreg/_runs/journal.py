"""Writes a journal: a file for each rank, with a line of JSON for each record."""

from __future__ import annotations

import json
import operator
import os
import pathlib
import sys
import threading
from contextlib import suppress
from typing import IO

from eqreg._registry.registry import Registry

VERSION = 1
SUFFIX = ".journal"
HEADER = b'{"eqreg_journal":'
"""How the line begins that each opening of a file appends, after a line end of its own."""


class Journal:
    """Keeps enough of each step of a run for `first_divergence` to find where another parts.

    Small values are kept whole, and of a large array about a kilobyte: its checksum, its norm and
    a sketch. A journal that is opened again is not written over. Its new records void the old
    ones from their first step on, as a run that resumes from a checkpoint needs.

    Args:
        folder: It is made if need be, and all ranks share it.
        rank: By default that of ``torch.distributed``, or else of the variable ``RANK``.
        registry: The comparators that read the values, in place of the default ones.

    Raises:
        OSError: If the rank's file cannot be written, is open elsewhere, or is no journal.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        rank: int | None = None,
        registry: Registry | None = None,
    ) -> None:
        own, ranks = _place_in_job()
        if rank is not None and rank != own:
            own, ranks = operator.index(rank), None
        if own is not None and own < 0:
            raise ValueError(f"rank must not be negative, not {own}")
        if not os.fspath(folder):
            raise ValueError("the name of the journal's folder is empty")
        self._registry, self._lock = registry, threading.Lock()
        self._path = pathlib.Path(folder, f"rank-{own or 0}{SUFFIX}")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("a+b", buffering=0)
        try:
            _claim(self._file, self._path)
            # The line end closes whatever record a killed run has left unfinished.
            self._append({"eqreg_journal": VERSION, "rank": own, "ranks": ranks}, before="\n")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the file. All that was logged has been written already."""
        self._file.close()

    def log(self, step: int, /, **values: object) -> None:
        """Record values by name. A step may have many records, which may repeat a name.

        Raises:
            ComparisonError: If a value is opaque, such as a lock. Nothing is then recorded.
            OSError: If the record cannot be written. The journal is then closed.
        """
        from eqreg._runs.records import encode

        number = operator.index(step)
        if self._file.closed:
            raise ValueError(f"the journal {self._path} is closed")
        if values:
            self._append({"step": number, "values": encode(values, self._registry)})

    def _append(self, record: object, before: str = "") -> None:
        rest = memoryview(f"{before}{json.dumps(record, separators=(',', ':'))}\n".encode())
        with self._lock:
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException as error:
                self.close()  # A further record would run on from the half of this one.
                if isinstance(error, OSError):
                    error.filename = str(self._path)
                raise


def journal_files(path: pathlib.Path) -> list[pathlib.Path]:
    """List the files of the journal at a path, which may be one rank's file, or no journal."""
    if path.suffix == SUFFIX and path.is_file():
        return [path]
    return sorted(path.glob(f"rank-*{SUFFIX}"))


def _place_in_job() -> tuple[int | None, int | None]:
    """Give this process's rank, and how many ranks there are."""
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    rank, ranks = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    if not rank.isdecimal():
        return None, 1
    return int(rank), int(ranks) if ranks.isdecimal() else None


def _claim(file: IO[bytes], path: pathlib.Path) -> None:
    """Refuse a file of another kind, and one that another writer would mix its records into."""
    file.seek(0)
    if not (b"\n" + HEADER).startswith(file.read(1 + len(HEADER))):
        raise FileExistsError(f"{path} is not a journal, and was left as it is")
    with suppress(ImportError):
        import fcntl

        try:
            # Unlike flock, this lock is not inherited by the workers of a data loader.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise FileExistsError(
                f"another process is writing {path}. Give each its own rank= or folder"
            ) from None
        except OSError:  # Some network file systems have no locks.
            return
