"""A whole folder as one value, for its fingerprint and checksums."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from xxhash import xxh3_128

from eqreg._files.folders import TOP, Folder
from eqreg._files.formats import Source
from eqreg._files.loading import Reader
from eqreg._files.trouble import UnreadableError, one_line
from eqreg._model.lazy import LazyDict

_BLOCK = 1 << 20


def folder_value(path: Path, reader: Reader) -> object:
    """Give a folder's weights, and each other file under its name, at the paths of a report.

    Weights that are alone are the value. Those that cannot take further keys lie under ``"."``.
    """
    folder = Folder(path, reader.formats)
    if not folder.entries:
        raise UnreadableError.of(path, "it holds no file")
    files: dict[Hashable, Callable[[], object]] = {
        name: partial(_file_value, source, reader) for name, source in folder.entries.items()
    }
    if not folder.weights[TOP]:
        return LazyDict(files)
    name = folder.weights[TOP][0]
    del files[name]
    weights = reader.read(folder.entries[name])
    if not files:
        return weights
    if isinstance(weights, (dict, LazyDict)) and not weights.keys() & {TOP, *files}:
        return LazyDict({key: partial(weights.__getitem__, key) for key in weights} | files)
    return LazyDict({TOP: lambda: weights, **files})


def _file_value(source: Source, reader: Reader) -> object:
    """Go by the bytes of a file that has no format, or that only pickle could read."""
    try:
        if source.is_known:
            try:
                return reader.read(source)
            except UnreadableError as error:
                is_whole = source.loader and source.loader.self_contained and not source.parts
                if not (is_whole and isinstance(error.__cause__, pickle.UnpicklingError)):
                    raise
        return _digest(source.file)
    except OSError as error:  # The engine would take it for a fault of the value.
        raise UnreadableError(one_line(error)) from error


def _digest(file: Path) -> bytes:
    hasher = xxh3_128()
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            hasher.update(block)
    return hasher.digest()
