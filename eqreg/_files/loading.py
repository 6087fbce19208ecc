"""Runs a file's loader."""

from __future__ import annotations

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from eqreg._files.formats import Formats, Source
from eqreg._files.trouble import LFS_POINTER, explaining, is_lfs_pointer
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._registry.registry import Registry, default_registry

StrPath = str | os.PathLike[str]
_Guard = Callable[[], AbstractContextManager[None]]
_STANDARD_INPUT = "-"


class Documents(list[object]):
    """The documents of a file that has several, which differ from one document that is a list."""

    __eqreg_name__ = "eqreg.Documents"


def load(
    path: StrPath,
    /,
    *,
    allow_pickle: bool = False,
    format: str | None = None,  # noqa: A002
    mmap: bool = False,
    registry: Registry | None = None,
) -> object:
    """Read a file or a folder with the loader for its format.

    The value owns its memory, so the file may then be changed or deleted.

    Args:
        path: Its suffix, or for a folder the files in it, decide the format.
        allow_pickle: Allow files that need full pickle, which can run code from the file.
        format: The suffix to go by, such as ``"jsonl"``, in place of the file's own.
        mmap: Leave arrays in the file, which must then stay as it is while they are in use.
        registry: The formats to use, in place of the default ones.

    Raises:
        OSError: If the path cannot be opened.
        ValueError: If its format is unknown, or its content damaged or refused.
    """
    with Reader(registry, allow_pickle=allow_pickle, may_stream=False, mmap=mmap) as reader:
        [opened] = reader.open([path], format)
        source = reader.formats.main_source(opened) if isinstance(opened, Path) else opened
        return _read_whole(reader.read(source))


class Reader(ExitStack):
    """Reads the files of one call. It holds the copies of pipes until it is closed."""

    def __init__(
        self,
        registry: Registry | None = None,
        *,
        allow_pickle: bool,
        check_device: bool = False,
        may_stream: bool = True,
        mmap: bool = True,
    ) -> None:
        super().__init__()
        self.formats = Formats(registry or default_registry)
        self.skipped: dict[str, None] = {}
        """The names of what was left out, in order and without repeats."""
        self._allow_pickle = allow_pickle
        self._mmap = mmap
        self._copies: set[Path] = set()
        self._offered = {
            "allow_pickle": allow_pickle,
            "check_device": check_device,
            "may_stream": may_stream,
        }

    def open(self, paths: list[StrPath], format: str | None) -> list[Source | Path]:  # noqa: A002
        """Give the source of each file, and each folder as it is.

        `format` is for the files whose names tell nothing or, if there are none, for all files.
        """
        names = [os.fspath(path) for path in paths]
        # A pipe that is named twice can still be read only once.
        found = {name: self._open(name) for name in dict.fromkeys(names)}
        if format is not None:
            files = [each for each in found.values() if isinstance(each, Source)]
            if not files:
                raise ValueError("a format is for files; the files in a folder go by their names")
            for source in [each for each in files if not each.is_known] or files:
                found[source.name] = self.formats.named(format, source.file, source.name)
        return [found[name] for name in names]

    def _open(self, name: str) -> Source | Path:
        if not name:  # An unset variable in a script must not mean the working folder.
            raise ValueError("the name of a file is empty")
        path = Path(name)
        if path.is_dir():
            return path
        if not path.is_file():  # A pipe can be neither mapped nor read twice.
            import shutil
            import tempfile

            pipe = (
                sys.stdin.buffer if name == _STANDARD_INPUT else self.enter_context(path.open("rb"))
            )
            path = Path(self.enter_context(tempfile.TemporaryDirectory()), "pipe")
            with explaining(path, name), path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
            self._copies.add(path)
        return self.formats.of_file(path, name)

    def notes(self, source: Source) -> dict[str, object]:
        """Give what a file says beside its value, such as the notes in a safetensors header."""
        if not (source.loader and source.loader.notes):
            return {}
        with explaining(source.file, source.name):
            return dict(pkgutil.resolve_name(source.loader.notes)(source.file))

    def read(self, source: Source, *, skips_notes: bool = True) -> object:
        """Give a file's value, of which large parts may be read only on demand.

        Its notes are named as left out, unless the caller will compare them.
        """
        if source.obstacle:
            raise source.obstacle
        if not source.loader:
            raise self.formats.unknown_file(source.name)
        for part in source.parts:
            part.stat()  # The libraries word a missing file each in their own way.
        offered = {
            **self._offered,
            # The copy of a pipe is deleted soon, which Windows forbids while it is mapped.
            "mmap": self._mmap and source.file not in self._copies,
            "note_skipped": lambda what: self.skipped.setdefault(f"{source.name}: {what}"),
        }
        guard = partial(explaining, source.file, source.name, allow_pickle=self._allow_pickle)
        with guard():
            if source.file.is_file() and is_lfs_pointer(source.file):  # It is valid YAML.
                raise ValueError(LFS_POINTER)
            read = source.loader.read
            function = read if callable(read) else pkgutil.resolve_name(read)
            taken = inspect.signature(function).parameters.keys() & offered.keys()
            value = function(source.file, **{name: offered[name] for name in taken})
        for note in self.notes(source) if skips_notes else ():
            self.skipped.setdefault(f"{source.name}: the note {note!r}")
        if isinstance(value, LazyList):
            return LazyList(len(value), partial(_guarded_items, value, guard))
        return _on_demand(value, guard) if source.loader.lazy else value


def _guarded_items(items: LazyList, guard: _Guard) -> Iterator[object]:
    with guard():
        yield from items


def _on_demand(nest: object, guard: _Guard) -> object:
    """Turn a lazy loader's nest of functions into containers that call them."""
    if isinstance(nest, dict):
        return LazyDict({key: partial(_on_demand, item, guard) for key, item in nest.items()})
    if isinstance(nest, list):
        return LazyList(len(nest), lambda: (_on_demand(item, guard) for item in nest))
    with guard():
        return nest() if callable(nest) else nest


def _read_whole(value: object) -> object:
    """Replace the containers that read on demand by plain ones."""
    if isinstance(value, LazyDict):
        return {key: _read_whole(item) for key, item in value.items()}
    return list(map(_read_whole, value)) if isinstance(value, LazyList) else value
