"""Remembers the files that a loaded HDF5 file names, to refuse them once they have changed.

A loaded file is a copy in memory, but HDF5 still reads the files that it names from the disk.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from eqreg import ComparisonError

_FINE_TICK, _COARSE_TICK = 0.02, 2.0  # Seconds in which a file system's clock may stand still.


class ChangedError(ComparisonError):
    """A file is not as it was when the one that names it was loaded."""


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int


class _Named(NamedTuple):
    stamp: _Stamp | None
    names: Iterable[Path]  # The files that it names in turn.


# By the name of each copy, since its members outlive the object that `load` gave.
_copies: dict[bytes, Mapping[Path, _Named]] = {}


def remember(copy: Any, named: Iterable[Path], names_in: Callable[[Path], Iterable[Path]]) -> None:
    """Stamp the files that a copy names, and those that they name."""
    files: dict[Path, _Named] = {}
    pending = list(named)
    while pending:
        if (path := pending.pop()) not in files:
            files[path] = _Named(_settled_stamp(path), set(names_in(path)))
            pending += files[path].names
    if files:
        for closed in _copies.keys() - set(_open_files()):
            _copies.pop(closed, None)
        _copies[h5py.h5f.get_name(copy.id)] = files


def require_unchanged(owner: Any, path: Path) -> None:
    """Refuse a file that a member of a copy names, if it or one that it names has changed."""
    if (files := _copies.get(h5py.h5f.get_name(owner.id))) is None:
        return
    pending, seen = [path.absolute()], set()
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            stamp, names = files.get(path, _Named(None, ()))
            if _stamp(path) != stamp:
                raise ChangedError(f"its values are in {path}, which has changed since loading")
            pending += names


def _open_files() -> Iterator[bytes]:
    kinds = h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_GROUP | h5py.h5f.OBJ_DATASET
    return map(h5py.h5f.get_name, h5py.h5f.get_obj_ids(types=kinds))


def _stamp(path: Path) -> _Stamp | None:
    if not path.is_file():
        return None
    status = path.stat()
    return _Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def _settled_stamp(path: Path) -> _Stamp | None:
    """Wait out the tick in which a file was written, as another write in it would not show."""
    if stamp := _stamp(path):
        tick = _FINE_TICK if stamp.modified_ns % 10**9 else _COARSE_TICK
        if abs(age := time.time() - stamp.modified_ns / 1e9) < tick:
            time.sleep(tick - age)
    return stamp
