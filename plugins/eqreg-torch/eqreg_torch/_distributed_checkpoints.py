"""Reads ``torch.distributed.checkpoint`` folders a tensor at a time, with no process group."""

from __future__ import annotations

import io
import json
import math
import pickle
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import eqreg
from eqreg_torch._pickled import load_pickled

# The metadata's classes have moved between releases, but never out of this package.
_PACKAGE = "torch.distributed"
_OTHER_RECORDS = {
    "torch.serialization._get_layout",
    "builtins.getattr",  # Early releases of Python 3.11 pickle an enum member with it.
}
_KNOWN_FIELDS = {"state_dict_metadata", "planner_data", "storage_data", "storage_meta", "version"}
_FILE_OF_A_RANK = re.compile(r"__(\d+)(\.metadata|_\d+\.distcp)")
_MAX_EMPTY_ITEMS = 1_000_000


def list_data_files(metadata: Path) -> list[Path] | None:
    """List the files that the ranks wrote, if `metadata` is a distributed checkpoint's."""
    if _PACKAGE.encode() not in metadata.read_bytes():
        return None
    try:
        data = {piece.file for piece in _Checkpoint(metadata, allow_pickle=False).pieces}
    except pickle.UnpicklingError:  # Reading will say so, unless the user allows pickle.
        data = set(metadata.parent.glob("*.distcp"))
    return sorted(data.union(_metadata_files(metadata)[1:]))


def load_distributed(
    metadata: Path, *, allow_pickle: bool, check_device: bool, note_skipped: Callable[[str], None]
) -> object:
    """Give the nest that was saved, with a function that reads each value in its place."""
    if check_device:
        raise ValueError("devices cannot be checked, since it does not record them")
    checkpoint = _Checkpoint(metadata, allow_pickle=allow_pickle)
    for piece in checkpoint.pieces:
        piece.check()
    for field in sorted(checkpoint.unknown_fields):
        note_skipped(f"the field {field!r}")
    root: dict[Any, Any] = {}
    for name in checkpoint.entries:
        *parents, last = checkpoint.paths.get(name, (name,))
        level = root
        for key in parents:
            level = level.setdefault(key, {}) if isinstance(level, dict) else level
        if not isinstance(level, dict) or last in level:
            raise ValueError(f"{name} has the place of another entry")
        level[last] = partial(checkpoint.read, name)
    return _restore_lists(root)


def _restore_lists(level: object) -> object:
    """Saving turns every key of a dict into text, so only a list leaves numbers behind.

    An empty dict leaves nothing, and so a gap in the numbers.
    """
    if not isinstance(level, dict):
        return level
    items = {key: _restore_lists(child) for key, child in level.items()}
    if not (items and all(type(key) is int and key >= 0 for key in items)):
        return items
    if max(items) - len(items) > _MAX_EMPTY_ITEMS:
        raise ValueError(f"it declares a list with over {_MAX_EMPTY_ITEMS:,} empty items")
    return [items.get(index, {}) for index in range(max(items) + 1)]


def _metadata_files(first: Path) -> list[Path]:
    """A save without collectives leaves metadata for each rank, in place of one ``.metadata``."""
    if not _FILE_OF_A_RANK.fullmatch(first.name):
        return [first]
    names = filter(None, (_FILE_OF_A_RANK.fullmatch(file.name) for file in first.parent.iterdir()))
    ranks = {int(name[1]) for name in names}
    # If a rank left no metadata, one of these is missing, and opening it says so.
    return [first.with_name(f"__{rank}.metadata") for rank in range(len(ranks))]


class _Record:
    """Holds the fields of one of the metadata's objects, and runs none of its class's code."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _MetadataUnpickler(pickle.Unpickler):
    allow_pickle = False

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith((_PACKAGE, "pathlib")) or f"{module}.{name}" in _OTHER_RECORDS:
            return _Record
        if module == "torch" and (name == "Size" or isinstance(vars(torch).get(name), torch.dtype)):
            return vars(torch)[name]
        if not self.allow_pickle:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return super().find_class(module, name)


def _read_metadata(file: Path, allow_pickle: bool) -> dict[str, Any]:
    with file.open("rb") as stream:
        unpickler = _MetadataUnpickler(stream)
        unpickler.allow_pickle = allow_pickle
        return _fields(unpickler.load())


def _fields(record: object) -> dict[str, Any]:
    """Give the fields of a record, or of a framework's own class that full pickle has built."""
    fields: dict[str, Any] = record.state if isinstance(record, _Record) else vars(record)
    return fields or {}


class _Piece(NamedTuple):
    """A span of a rank's file, which holds a box of a tensor or a whole value of another kind."""

    file: Path
    start: int
    length: int
    extensions: list[str] | None

    @classmethod
    def of(cls, folder: Path, stored: dict[str, Any]) -> _Piece:
        if not stored.keys() >= {"relative_path", "offset", "length"}:
            raise ValueError("it was saved by a storage writer that lays its files out differently")
        name = stored["relative_path"]
        if Path(name).name != name:
            raise ValueError(f"{name!r} is not a file beside the metadata")
        extensions = stored.get("transform_descriptors")
        return cls(folder / name, stored["offset"], stored["length"], extensions)

    def check(self) -> None:
        if self.extensions:
            raise ValueError(f"it needs the extension {self.extensions[0]}, which eqreg lacks")
        if self.file.stat().st_size < self.start + self.length:
            raise ValueError(f"{self.file} is cut short")


class _Box(NamedTuple):
    """Where a shard lies in its tensor."""

    start: torch.Size
    size: torch.Size


class _Entry(NamedTuple):
    """What one file of metadata says of one name. Only a tensor has a dtype and a shape."""

    rank: int
    dtype: torch.dtype | None
    shape: torch.Size | None
    pieces: list[tuple[_Box | None, _Piece]]


class _Checkpoint:
    """The metadata: each entry by its flat name, its path in the nest, and its pieces."""

    def __init__(self, metadata: Path, *, allow_pickle: bool) -> None:
        self.entries: dict[str, list[_Entry]] = defaultdict(list)
        self.paths: dict[str, tuple[str | int, ...]] = {}
        self.pieces: list[_Piece] = []
        self.unknown_fields: set[str] = set()
        self._allow_pickle = allow_pickle
        self._header_at = cache(_safetensors_header)
        for rank, file in enumerate(_metadata_files(metadata)):
            self._add(rank, file.parent, _read_metadata(file, allow_pickle))

    def _add(self, rank: int, folder: Path, fields: dict[str, Any]) -> None:
        self.unknown_fields |= fields.keys() - _KNOWN_FIELDS
        self.paths |= fields.get("planner_data") or {}
        pieces = {
            (index.state["fqn"], index.state.get("offset")): _Piece.of(folder, _fields(stored))
            for index, stored in fields["storage_data"].items()
        }
        self.pieces += pieces.values()
        for name, record in fields["state_dict_metadata"].items():
            if not (tensor := _fields(record)):
                self.entries[name].append(_Entry(rank, None, None, [(None, pieces[name, None])]))
                continue
            properties = tensor["properties"].state
            dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
            boxes = [_Box(each.state["offsets"], each.state["sizes"]) for each in tensor["chunks"]]
            filled = [box for box in boxes if math.prod(box.size)]
            self.entries[name].append(
                _Entry(rank, dtype, tensor["size"], [(b, pieces[name, b.start]) for b in filled])
            )

    def read(self, name: str) -> object:
        """Give one value or, if ranks that saved on their own disagree on it, that of each rank."""
        entries = self.entries[name]
        if len(entries) > 1 and not self._ranks_agree(name):
            return {f"rank {entry.rank}": self._read_rank(name, entry) for entry in entries}
        pieces = entries[0].pieces
        if len(entries) > 1:  # Each rank has saved its own copy of what is replicated.
            pieces = list({box: piece for each in entries for box, piece in each.pieces}.items())
        return self._assemble(name, entries[0]._replace(pieces=pieces))

    def _ranks_agree(self, name: str) -> bool:
        """Tell whether all copies of each piece are equal, so that one can stand for the rest."""
        entries = self.entries[name]
        if len({(entry.dtype, entry.shape) for entry in entries}) > 1:
            return False
        copies = defaultdict(list)
        for box, piece in chain.from_iterable(entry.pieces for entry in entries):
            copies[box].append(partial(self._read_piece, name, entries[0].dtype, box, piece))
        for read_first, *others in (each for each in copies.values() if len(each) > 1):
            first = read_first()
            if not all(eqreg.equal(first, read()) for read in others):
                return False
        return True

    def _read_rank(self, name: str, entry: _Entry) -> object:
        if all(box is None or box.size == entry.shape for box, _ in entry.pieces):
            return self._assemble(name, entry)
        shards = {
            tuple(box.start): self._read_piece(name, entry.dtype, box, piece)
            for box, piece in entry.pieces
            if box
        }
        return {"shape": entry.shape, "shards": shards}

    def _assemble(self, name: str, entry: _Entry) -> object:
        read = partial(self._read_piece, name, entry.dtype)
        if entry.shape is None:
            return read(*entry.pieces[0])
        shards = [(box, piece) for box, piece in entry.pieces if box]
        if not _cover_once([box for box, _ in shards], entry.shape):
            raise ValueError(f"the shards of {name} leave a gap or overlap")
        if len(shards) == 1:
            return read(*shards[0])
        whole = torch.empty(entry.shape, dtype=entry.dtype, device="cpu")
        for box, piece in shards:
            whole[tuple(map(slice, box.start, np.add(*box)))] = read(box, piece).detach()
        return whole

    def _read_piece(
        self, name: str, dtype: torch.dtype | None, box: _Box | None, piece: _Piece
    ) -> Any:
        try:
            if box and dtype and (header := self._header_at(piece.file, piece.start)):
                return _read_safetensor(piece.file, header, name, dtype, box)
            with piece.file.open("rb") as stream:
                stream.seek(piece.start)
                data = io.BytesIO(stream.read(piece.length))
            value = load_pickled(data, allow_pickle=self._allow_pickle)
        except Exception as error:
            error.filename = piece.file  # type: ignore[attr-defined]
            raise
        declared = box and (box.size, dtype)
        if box and not (isinstance(value, torch.Tensor) and (value.shape, value.dtype) == declared):
            raise ValueError(f"a shard of {name} is not what the metadata declares")
        return value


class _Header(NamedTuple):
    """The header of the safetensors data that end a rank's file."""

    tensors: dict[str, Any]
    shards: dict[str, Any]
    end: int


def _safetensors_header(file: Path, start: int) -> _Header | None:
    """Read the header at `start`, if there is one. The library reads only whole files."""
    with file.open("rb") as stream:
        stream.seek(start)
        length, brace = int.from_bytes(stream.read(8), "little"), stream.read(1)
        if brace != b"{" or length > file.stat().st_size:
            return None
        tensors = json.loads(brace + stream.read(length - 1))
        return _Header(
            tensors, json.loads(tensors["__metadata__"]["DCP_SHARDING_INFO"]), stream.tell()
        )


def _read_safetensor(
    file: Path, header: _Header, name: str, dtype: torch.dtype, box: _Box
) -> torch.Tensor:
    if tuple(header.shards[name]["saved_offsets"]) != box.start:
        raise ValueError(f"a shard of {name} is lost: safetensors keeps one of them in each file")
    start, stop = header.tensors[name]["data_offsets"]
    if stop - start != math.prod(box.size) * dtype.itemsize:
        raise ValueError(f"a shard of {name} is not what the metadata declares")
    if file.stat().st_size < header.end + stop:
        raise ValueError("it is cut short")
    data = np.fromfile(file, np.uint8, stop - start, offset=header.end + start)
    return torch.from_numpy(data).view(dtype).reshape(box.size)


def _cover_once(boxes: list[_Box], shape: torch.Size) -> bool:
    """Tell whether boxes tile a shape, by counting on the coarse grid that their edges make."""
    corners = [(start, tuple(map(sum, zip(start, size, strict=True)))) for start, size in boxes]
    edges = [
        np.unique(axis) for axis in zip([0] * len(shape), shape, *chain(*corners), strict=True)
    ]
    cells = [len(axis) - 1 for axis in edges]
    if [(axis[0], axis[-1]) for axis in edges] != [(0, length) for length in shape]:
        return False
    counts = np.zeros(cells, np.int32)
    for start, stop in corners:
        spans = zip(edges, start, stop, strict=True)
        counts[tuple(slice(*axis.searchsorted(span)) for axis, *span in spans)] += 1
    return bool((counts == 1).all())
