"""Decides which loader reads a file or a folder."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from eqreg._comparators.refusal import needs_plugin
from eqreg._files.trouble import UnreadableError, explaining
from eqreg._model.loader import Loader
from eqreg._registry.core import PLUGIN_OF_FORMAT
from eqreg._registry.registry import Registry

CORE_FORMATS = {
    suffix: Loader(reference, self_contained=True)
    for reference, suffixes in {
        "eqreg._files.json_formats:load_json": ".json .json.gz",
        "eqreg._files.json_formats:load_json_lines": ".jsonl .jsonl.gz .ndjson .ndjson.gz",
        "eqreg._files.yaml_format:load_yaml": ".yaml .yml",
        "eqreg._files.toml_format:load_toml": ".toml",
        "eqreg._files.pickle_format:load_pickle": ".pkl .pickle",
        "eqreg._snapshots.reader:read_snapshot": ".eqreg",
    }.items()
    for suffix in suffixes.split()
}
SETTINGS_FORMATS = [CORE_FORMATS[suffix] for suffix in (".json", ".yaml", ".toml")]
"""In a folder these hold settings, which a tolerance that is meant for weights must not reach."""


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
        self._markers = [key for key in keys if key[0] == "/"]

    def of_file(self, file: Path, name: str) -> Source:
        """Go by the longest suffix that fits `name`."""
        keys = (key for key in self._suffixes if fnmatchcase(Path(name).name.lower(), f"*{key}"))
        return next(self._sources((key, file, name) for key in keys), Source(file, name))

    def of_folder(self, files: Iterable[Path], *, installed: bool = True) -> list[Source]:
        """Find the files that stand for their whole folder, such as its weights, the best first.

        One that is a part of another does not, as when an index lists ``model.safetensors``.
        """
        inside = {f"/{file.name.lower()}": file for file in files}
        keys = [key for key in self._markers if key in self._loaders or not installed]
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


def _true_format(key: str, file: Path) -> str:
    """Many a ``.pkl`` is an archive of ``torch.save``, and no pickle begins as a zip does."""
    if key not in (".pkl", ".pickle"):
        return key
    with file.open("rb") as stream:
        return ".pt" if stream.read(2) == b"PK" else key
