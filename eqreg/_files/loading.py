"""Decides which loader reads a file or a folder, and runs it."""

from __future__ import annotations

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eqreg._comparators.objects import needs_plugin
from eqreg._files.archives import unpack
from eqreg._files.trouble import LFS_POINTER, UnreadableError, explaining, is_lfs_pointer
from eqreg._model.comparator import LazyDict, LazyList
from eqreg._model.loader import Loader
from eqreg._registry.core import PLUGIN_OF_FORMAT
from eqreg._registry.registry import Registry, default_registry

CORE_FORMATS = {
    suffix: Loader(reference, self_contained=True)
    for reference, suffixes in {
        "eqreg._files.core_formats:load_json": ".json .json.gz",
        "eqreg._files.core_formats:load_json_lines": ".jsonl .jsonl.gz .ndjson .ndjson.gz",
        "eqreg._files.core_formats:load_yaml": ".yaml .yml",
        "eqreg._files.core_formats:load_toml": ".toml",
        "eqreg._files.core_formats:load_pickle": ".pkl .pickle",
        "eqreg._files.delimited:load_delimited": ".csv .tsv",
        "eqreg._files.folders:load_zip": ".zip",
        "eqreg._snapshots.reader:read_snapshot": ".eqreg",
    }.items()
    for suffix in suffixes.split()
}
SETTINGS_FORMATS = [CORE_FORMATS[suffix] for suffix in (".json", ".yaml", ".toml")]
"""In a folder these hold settings, which a tolerance that is meant for weights must not reach."""
DELIMITED, ZIP = CORE_FORMATS[".csv"], CORE_FORMATS[".zip"]


class Source(NamedTuple):
    """A file and the way to read it. Of no known format, it has neither loader nor obstacle."""

    file: Path
    name: str
    """What messages call it. For a pipe, `file` is a temporary copy."""
    loader: Loader | None = None
    parts: tuple[Path, ...] = ()
    """The other files that the loader reads."""
    obstacle: Exception | None = None
    """What to raise if it has to be read."""

    @property
    def is_known(self) -> bool:
        """Whether it has a format, even one that cannot be read here."""
        return bool(self.loader or self.obstacle)


def parts_of(sources: Iterable[Source]) -> set[Path]:
    """Give the files that are read as a part of some other file."""
    return {part for each in sources for part in each.parts if part != each.file}


class Formats:
    """The formats of the core, the plugins and the user, by their ``.suffix`` or ``/file``."""

    def __init__(self, registry: Registry) -> None:
        self._loaders = {key: {"": loader} for key, loader in CORE_FORMATS.items()}
        for plugin in registry._plugins:
            for key, loader in plugin.loaders.items():
                self._loaders.setdefault(key, {}).pop("", None)
                self._loaders[key][plugin.name] = loader
        self._loaders |= {key: {"": loader} for key, loader in registry._formats.items()}
        keys = dict.fromkeys([*self._loaders, *PLUGIN_OF_FORMAT])
        self._suffixes = sorted((key for key in keys if key[0] == "."), key=len, reverse=True)
        # A marker with a star is a log or a table, which yields to weights beside it.
        self._markers = sorted((key for key in keys if key[0] == "/"), key=lambda key: "*" in key)

    def of_file(self, file: Path, name: str) -> Source:
        """Go by the longest suffix that fits `name`."""
        keys = (key for key in self._suffixes if fnmatchcase(Path(name).name.lower(), f"*{key}"))
        return next(self._sources((key, file, name) for key in keys), Source(file, name))

    def of_folder(self, files: Iterable[Path], *, installed: bool = True) -> list[Source]:
        """Find the files that stand for their whole folder, such as its weights, the best first.

        One that is a part of another does not, as when an index lists ``model.safetensors``.
        """
        inside = {f"/{file.name.lower()}": file for file in sorted(files)}
        keys = [key for key in self._markers if key in self._loaders or not installed]
        inside |= {key: inside[name] for key in keys for name in _matching(inside, key)[:1]}
        found = list(
            self._sources((key, inside[key], str(inside[key])) for key in keys if key in inside)
        )
        parts = parts_of(found)
        return [each for each in found if each.file not in parts]

    def named(self, format: str, file: Path, name: str) -> Source:  # noqa: A002
        """Take the user's word for the format."""
        key = "." + format.lower().removeprefix(".")
        if key not in self._suffixes:
            raise ValueError(f"the format {format!r} is none of {self._known('.')}")
        return next(self._sources([(key, file, name)]), Source(file, name))

    def unknown_file(self, name: str) -> UnreadableError:
        """Make the error for a file whose name tells nothing."""
        remedy = "Name one with --format (format= in Python)"
        return UnreadableError.of(
            name, f"unknown format; the suffix is none of {self._known('.')}. {remedy}"
        )

    def main_source(self, folder: Path) -> Source:
        """Give what a folder holds as a whole, or say why it holds nothing of that kind."""
        for installed in (True, False):
            if found := self.of_folder(folder.iterdir(), installed=installed):
                return found[0]
        known = self._known("/") or "the formats that plugins add"
        raise UnreadableError.of(folder, f"unknown format; the folder holds none of {known}")

    def _known(self, kind: str) -> str:
        return ", ".join(
            key.lstrip("/") for key in self._loaders if key[0] == kind and "*" not in key
        )

    def _sources(self, candidates: Iterable[tuple[str, Path, str]]) -> Iterator[Source]:
        """Ask each format for its parts, and pass over one that disowns the file."""
        for key, file, name in candidates:
            loader = None
            try:
                loader = self._loader(_true_format(key, file), name)
                with explaining(file, name):
                    parts = pkgutil.resolve_name(loader.parts)(file) if loader.parts else ()
            except (OSError, ValueError) as error:
                yield Source(file, name, loader, obstacle=error)
            else:
                if parts is not None:
                    yield Source(file, name, loader, tuple(parts))

    def _loader(self, key: str, name: str) -> Loader:
        if key not in self._loaders:
            raise UnreadableError.of(name, needs_plugin(PLUGIN_OF_FORMAT[key]))
        loader, *rivals = self._loaders[key].values()
        if rivals:
            owners = " and ".join(self._loaders[key])
            raise UnreadableError.of(
                name, f"the plugins {owners} each claim {key}; name one in EQREG_DISABLE_PLUGINS"
            )
        return loader


def _matching(names: Iterable[str], key: str) -> list[str]:
    return [name for name in names if fnmatchcase(name, key)] if "*" in key else []


def _true_format(key: str, file: Path) -> str:
    """Many a ``.pkl`` is an archive of ``torch.save``, and no pickle begins as a zip does."""
    if key not in (".pkl", ".pickle"):
        return key
    with file.open("rb") as stream:
        return ".pt" if stream.read(2) == b"PK" else key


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
    lazy: bool = False,
    note_skipped: Callable[[str], object] | None = None,
    registry: Registry | None = None,
) -> object:
    """Read a file or a folder with the loader for its format.

    The value owns its memory, so the file may then be changed or deleted.

    Args:
        path: Its suffix, or for a folder the files in it, decide the format.
        allow_pickle: Allow files that need full pickle, which can run code from the file.
        format: The suffix to go by, such as ``"jsonl"``, in place of the file's own.
        mmap: Leave arrays in the file, which must then stay as it is while they are in use.
        lazy: Like `mmap`, and read rows and tensors only when they are asked for. A log whose
            last row was cut off then has a mark in its place.
        note_skipped: It is told of each thing in the file that is left out.
        registry: The formats to use, in place of the default ones.

    Raises:
        OSError: If the path cannot be opened.
        ValueError: If its format is unknown, or its content damaged or refused.
    """
    lazy = lazy and (Path(path).is_file() or Path(path).is_dir())  # A pipe's copy does not last.
    with Reader(registry, allow_pickle=allow_pickle, may_stream=lazy, mmap=mmap or lazy) as reader:
        [opened] = reader.open([path], format, unpacks=False)
        source = reader.formats.main_source(opened) if isinstance(opened, Path) else opened
        value = reader.read(source) if lazy else read_whole(reader.read(source))
    if note_skipped:
        for what in reader.skipped:
            note_skipped(what)
    return value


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

    def open(
        self,
        paths: list[StrPath],
        format: str | None,  # noqa: A002
        *,
        unpacks: bool = True,
    ) -> list[Source | Path]:
        """Give the source of each file, each folder as it is, and the folder in each zip.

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
        for name, opened in found.items():
            if unpacks and isinstance(opened, Source) and opened.loader is ZIP:
                with explaining(opened.file, name):
                    found[name] = unpack(opened.file, self.scratch())
        return [found[name] for name in names]

    def scratch(self) -> Path:
        """Make a folder that lasts until this is closed."""
        import tempfile

        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    def _open(self, name: str) -> Source | Path:
        if not name:  # An unset variable in a script must not mean the working folder.
            raise ValueError("the name of a file is empty")
        path = Path(name)
        if path.is_dir():
            return path
        if not path.is_file():  # A pipe can be neither mapped nor read twice.
            import shutil

            pipe = (
                sys.stdin.buffer if name == _STANDARD_INPUT else self.enter_context(path.open("rb"))
            )
            path = self.scratch() / "pipe"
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


def read_whole(value: object) -> object:
    """Replace the containers that read on demand by plain ones."""
    if isinstance(value, LazyDict):
        return {key: read_whole(item) for key, item in value.items()}
    return list(map(read_whole, value)) if isinstance(value, LazyList) else value
