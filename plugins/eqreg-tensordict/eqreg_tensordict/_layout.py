"""Reads what a saved TensorDict folder declares, without importing torch or tensordict."""

from __future__ import annotations

import json
import math
import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_META = "meta.json"
_PAYLOAD_CLASSES = (".NonTensorData'>", ".MetaData'>")
_WRAPPED = ("_tensordict", "_source")  # What a tensorclass wraps, and what a view indexes.


class Level:
    """One folder of the nest: a TensorDict, a stack, a tensorclass, a view or a payload."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.meta: dict[str, Any] = json.loads((folder / _META).read_bytes())
        self.files = sorted(folder.iterdir())
        # tensordict 0.15 percent-encodes the keys in file names, and 0.10 does not.
        self._by_name = {unquote(file.name): file for file in self.files}
        self._by_name |= {file.name: file for file in self.files}
        self.below = {file: Level(file) for file in self.files if _holds_level(file)}

    def find(self, name: str) -> Path:
        """Give the file that holds what the metadata calls `name`."""
        if name not in self._by_name:
            raise ValueError(f"{self.folder / name} is missing")
        return self._by_name[name]

    def walk(self) -> Iterator[Level]:
        """Give this level and all that lie below it, whether or not the metadata names them."""
        yield self
        for level in self.below.values():
            yield from level.walk()

    def wrapped(self) -> list[str]:
        """Name the attribute that holds the data, if this level only wraps another."""
        return [name for name in _WRAPPED if name in self._by_name and name not in self.meta]

    def entries(self) -> dict[str, dict[str, Any]]:
        """Describe a TensorDict's entries. One with a ``type`` has a folder of its own."""
        described = self.meta.items() if "shape" in self.meta and not self.wrapped() else ()
        return {key: entry for key, entry in described if isinstance(entry, dict)}

    def members(self) -> list[str]:
        """Name the members that a stack must have, since tensordict stops at the first gap."""
        count = sum(file.name.isdecimal() for file in self.files) if "stack_dim" in self.meta else 0
        return [str(index) for index in range(count)]

    def pickles(self) -> list[Path]:
        """List the files that tensordict would unpickle, whatever their suffix."""
        fields, data = self.folder / "other.pickle", self.meta.get("data")
        found = [fields] if fields.exists() else []
        # Text is a payload only for these classes. A stack takes it for the name of a pickle.
        if isinstance(data, str) and not self.meta["_type"].endswith(_PAYLOAD_CLASSES):
            found.append(self.folder / data)
        return found

    def tensor_files(self) -> list[Path]:
        """List the files of raw values."""
        return [file for file in self.files if file.name.endswith(".memmap")]

    def declared_sizes(self) -> dict[Path, int]:
        """Give the bytes that each file of a tensor must hold, and refuse one that is short."""
        sizes: dict[Path, int] = {}

        def declare(name: str, size: int) -> Path:
            if (held := (file := self.find(name)).stat().st_size) < size:
                raise ValueError(f"{file} is cut short: it has {held:,} of {size:,} bytes")
            sizes[file] = size
            return file

        for key, entry in self.entries().items():
            if entry.get("type"):
                continue
            count = math.prod(entry["shape"])
            if entry.get("is_nested"):  # Then the shape is that of a table of its rows' shapes.
                table, width = array("q"), entry["shape"][-1]
                with declare(f"{key}.shape.memmap", count * table.itemsize).open("rb") as stream:
                    table.fromfile(stream, count)
                count = sum(math.prod(table[at : at + width]) for at in range(0, count, width or 1))
            if count:
                declare(f"{key}.memmap", count * _item_size(entry["dtype"]))
        return sizes

    def surplus(self) -> dict[Path, int]:
        """Count the bytes that follow a tensor, as they do when it is saved over a larger one."""
        sizes = self.declared_sizes().items()
        return {file: extra for file, size in sizes if (extra := file.stat().st_size - size)}


def _item_size(dtype: str) -> int:
    """The name of a dtype of torch gives its bits first, unless it takes a byte."""
    bits = re.search(r"\d+", dtype)
    return math.ceil(int(bits[0]) / 8) if bits else 1


def _holds_level(folder: Path) -> bool:
    if not (folder / _META).exists():
        return False
    if folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{folder} links to a folder that holds it")
    return True


def describes_tensordict(meta: Path) -> bool:
    """Tell a TensorDict's ``meta.json`` from the many other files of that name."""
    try:
        return str(json.loads(meta.read_bytes())["_type"]).startswith("<class ")
    except (ValueError, TypeError, KeyError):
        return False


def list_parts(meta: Path) -> list[Path] | None:
    """List the files of the TensorDict that `meta` describes.

    A file with bytes after its tensor is left out, so that its folder compares all its bytes too.
    """
    if not describes_tensordict(meta):
        return None
    parts = []
    for level in Level(meta.parent).walk():
        exact = set(level.tensor_files())
        with suppress(ValueError):  # Reading will name the file that is short or missing.
            exact -= level.surplus().keys()
        parts += [level.folder / _META, *sorted(exact), *level.pickles()]
    return parts
