"""The arrays of one side of a conversion, by name, and the nest that is made of new ones."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from eqreg._api import diff, view
from eqreg._arrays.comparator import ArrayComparator
from eqreg._files.folders import TOP, Folder
from eqreg._files.loading import SETTINGS_FORMATS, Reader, load, read_whole
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._recipes.arrays import Array, Box, Values
from eqreg._registry.registry import Registry
from eqreg._views.view import View

_SCALARS = (str, bytes, int, float, bool)
_NOTES = "__metadata__"
_MAX_PLACES = 2_000_000
_MAX_SPARSE = 1 << 24
_KEPT_DECODED = 3
"""The stacks of a layer's experts are read in turns: gate, up and down."""

_Leaf = View | str | None
"""The view of an array, the reason why an array has none, or None for any other leaf."""


class _Coded(Array):
    """A quantized array, as the values that its codes stand for. Only the last few are kept."""

    def __init__(self, name: str, codes: View, decode: Callable[[View], View]) -> None:
        super().__init__(name, decode(codes))
        del self._source
        self._codes, self._decode = codes, decode

    def read(self, box: Box = ()) -> Values:
        return Array(self.name, self._decode(self._codes)).read(box)


def _decoded(codes: View, registry: Registry | None) -> View:
    assert codes.node is not None
    assert codes.node.decoded is not None
    return view(codes.node.decoded(), registry=registry)


def _opened(path: str | os.PathLike[str], **reading: Any) -> tuple[object, list[str]]:
    """Give the value of a file or a folder, and the names of the files that this leaves out.

    A folder with no one set of weights, such as a file for each rank, is a dict of its files.
    """
    if not (path and pathlib.Path(path).is_dir()):
        return load(path, mmap=True, **reading), []
    with Reader(may_stream=False, **reading) as reader:
        folder = Folder(pathlib.Path(path), reader.formats)
        weights = folder.weights[TOP][:1]
        files = {
            name: read_whole(reader.read(file))
            for name, file in folder.entries.items()
            if name in weights
            or (not weights and file.is_known and file.loader not in SETTINGS_FORMATS)
        }
    return files[weights[0]] if weights else files, [x for x in folder.entries if x not in files]


class Nest:
    """The arrays in a value, a file or a folder.

    An array's name is its keys, joined by dots, so a module and its state dict have the same.

    Attributes:
        arrays: Those whose numbers can be read.
        unreadable: For each of the others, such as a meta tensor, why not.
        paths: The path of each.
        readers: The comparator of each that can be read.
        others: The names of what is left out: files, and leaves such as a step count.
        sequences: The class of each list and tuple.
    """

    def __init__(
        self,
        value: object,
        side: str,
        *,
        allow_pickle: bool = False,
        registry: Registry | None = None,
        **patterns: Any,
    ) -> None:
        self.others: list[str] = []
        if isinstance(value, (str, os.PathLike)):
            value, self.others = _opened(value, allow_pickle=allow_pickle, registry=registry)
        self.arrays: dict[str, Array] = {}
        self.unreadable: dict[str, str] = {}
        self.paths: dict[str, Path] = {}
        self.readers: dict[str, ArrayComparator] = {}
        self.sequences: dict[Path, type] = {}
        self._decode = lru_cache(_KEPT_DECODED)(partial(_decoded, registry=registry))
        found = dict(self._search(value, registry))
        for path in _selected(found, patterns):
            name = ".".join(map(str, path)) or side
            if (leaf := found[path]) is None:
                self.others.append(name)
            else:
                self._add(repr(tuple(path)) if name in self.paths else name, path, leaf)

    def _add(self, name: str, path: Path, found: View | str) -> None:
        self.paths[name] = path
        if isinstance(found, str):
            self.unreadable[name] = found
            return
        try:
            plain = found if found.array else self._decode(found)
        except ComparisonError as error:
            self.unreadable[name] = str(error)
            return
        array = Array(name, plain) if plain is found else _Coded(name, found, self._decode)
        if array.is_sparse and array.size > _MAX_SPARSE:
            self.unreadable[name] = f"it is sparse, with more than {_MAX_SPARSE:,} positions"
        elif plain.reader and array.is_numeric:
            self.arrays[name], self.readers[name] = array, plain.reader
        else:
            self.unreadable[name] = "it holds no numbers"

    def _search(self, root: object, registry: Registry | None) -> Iterator[tuple[Path, _Leaf]]:
        stack: list[tuple[Path, object, tuple[object, ...]]] = [(Path(), root, ())]
        for _ in range(_MAX_PLACES):
            if not stack:
                return
            path, value, above = stack.pop()
            if type(value) in _SCALARS:
                yield path, None
                continue
            try:
                found = view(value, registry=registry)
                is_array = bool(found.array or (found.node and found.node.decoded))
                parts = {} if is_array else dict(found.parts)
            except ComparisonError as error:  # `ignore` may yet leave it out.
                yield path, str(error)
                continue
            if type(value) in (list, tuple):
                self.sequences[path] = type(value)
            above = (*above, value)
            stack += [
                (Path((*path, key)), part, above)
                for key, part in reversed(parts.items())
                if part is not None
                and not any(part is each for each in above)
                and not (type(key) is str and key == _NOTES)
            ]
            if is_array:
                yield path, found
            elif isinstance(found.comparator, ArrayComparator) and _are_scalars(parts.values()):
                yield path, "its values cannot be read"
            elif not (found.node or parts):
                yield path, None
        raise ComparisonError(f"it has more than {_MAX_PLACES:,} parts. Pass only the weights")


def _are_scalars(values: Iterable[object]) -> bool:
    return all(each is None or type(each) in _SCALARS for each in values)


def _selected(paths: Iterable[Path], patterns: Mapping[str, Any]) -> list[Path]:
    """Apply `ignore` and `only`, by comparing two nests that differ at each of the paths."""
    paths = list(paths)
    if not (paths and any(patterns.values())):
        return paths
    zeros, ones = (nested(dict.fromkeys(paths, number)) for number in (0, 1))
    kept = {each.path for each in diff(zeros, ones, limit=len(paths), **patterns)}
    return [path for path in paths if path in kept]


def nested(leaves: Mapping[Path, object], sequences: Mapping[Path, type] | None = None) -> Any:
    """Put leaves at their paths, in dicts. Where none of a sequence's items is absent, in that."""
    sequences = sequences or {}

    def make(path: Path, below: list[Path]) -> object:
        if path in leaves:
            return leaves[path]
        branches: dict[Hashable, list[Path]] = {}
        for each in below:
            branches.setdefault(each[len(path)], []).append(each)
        made = {key: make(Path((*path, key)), group) for key, group in branches.items()}
        is_sequence = path in sequences and list(made) == list(range(len(made)))
        return sequences[path](made.values()) if is_sequence else made

    return make(Path(), list(leaves))
