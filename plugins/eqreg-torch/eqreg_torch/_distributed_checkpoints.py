"""Reads ``torch.distributed.checkpoint`` folders a tensor at a time, with no process group."""

from __future__ import annotations

import io
import math
import pickle
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eqreg_torch._pickled import load_pickled

_PACKAGE = "torch.distributed.checkpoint"
_RECORDS = {
    f"{_PACKAGE}.filesystem._StorageInfo",
    f"{_PACKAGE}.metadata.BytesStorageMetadata",
    f"{_PACKAGE}.metadata.ChunkStorageMetadata",
    f"{_PACKAGE}.metadata.Metadata",
    f"{_PACKAGE}.metadata.MetadataIndex",
    f"{_PACKAGE}.metadata.StorageMeta",
    f"{_PACKAGE}.metadata.TensorProperties",
    f"{_PACKAGE}.metadata.TensorStorageMetadata",
    f"{_PACKAGE}.metadata._MEM_FORMAT_ENCODING",
    "torch.serialization._get_layout",
    *(f"pathlib{home}.{kind}Path" for home in ("", "._local") for kind in ("Posix", "Windows")),
}


class _Record:
    """Holds the fields of one of the metadata's objects, and runs none of its class's code."""

    def __init__(self, *_: object) -> None:
        self.state: Any = {}

    def __setstate__(self, state: object) -> None:
        self.state = state


class _MetadataUnpickler(pickle.Unpickler):
    allow_pickle = False

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in _RECORDS:
            return _Record
        if module == "torch" and (name == "Size" or isinstance(vars(torch).get(name), torch.dtype)):
            return vars(torch)[name]
        if not self.allow_pickle:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return super().find_class(module, name)


def list_data_files(metadata: Path) -> list[Path] | None:
    """List the files that the ranks wrote, if `metadata` is a distributed checkpoint's."""
    if _PACKAGE.encode() not in metadata.read_bytes():
        return None
    try:
        return sorted({piece.file for piece in _Checkpoint(metadata, False).pieces.values()})
    except pickle.UnpicklingError:  # Reading will say so, unless the user allows pickle.
        return sorted(metadata.parent.glob("*.distcp"))


def load_distributed(metadata: Path, *, allow_pickle: bool, check_device: bool) -> object:
    """Give the nest that was saved, with a function that reads each value in its place."""
    if check_device:
        raise ValueError("devices cannot be checked, since it does not record them")
    checkpoint = _Checkpoint(metadata, allow_pickle)
    for piece in checkpoint.pieces.values():
        piece.check()
    root: dict[Any, Any] = {}
    for name in checkpoint.entries:
        *parents, last = checkpoint.paths.get(name, (name,))
        level = root
        for key in parents:
            level = level.setdefault(key, {})
        if last in level:
            raise ValueError(f"{name} has the place of another entry")
        level[last] = partial(checkpoint.read, name)
    return _restore_lists(root)


def _restore_lists(level: object) -> object:
    """Saving turns every key of a dict into text, so only a list leaves numbers behind."""
    if not isinstance(level, dict):
        return level
    items = {key: _restore_lists(child) for key, child in level.items()}
    if items and items.keys() == set(range(len(items))):
        return [items[index] for index in range(len(items))]
    return items


class _Piece:
    """A span of a rank's file, which holds what one call of ``torch.save`` wrote."""

    def __init__(self, folder: Path, stored: dict[str, Any]) -> None:
        name = stored["relative_path"]
        if Path(name).name != name:
            raise ValueError(f"{name!r} is not a file beside the metadata")
        self.file: Path = folder / name
        self._start, self._length = stored["offset"], stored["length"]
        self._transforms = stored.get("transform_descriptors")

    def check(self) -> None:
        if self._transforms:
            raise ValueError(f"it needs the extension {self._transforms[0]}, which eqreg lacks")
        if self.file.stat().st_size < self._start + self._length:
            raise ValueError(f"{self.file} is cut short")

    def read(self, allow_pickle: bool) -> object:
        with self.file.open("rb") as stream:
            stream.seek(self._start)
            data = io.BytesIO(stream.read(self._length))
        try:
            return load_pickled(data, allow_pickle=allow_pickle)
        except Exception as error:
            error.filename = self.file  # type: ignore[attr-defined]
            raise


class _Checkpoint:
    """The metadata: each entry by its flat name, its path in the nest, and its pieces."""

    def __init__(self, metadata: Path, allow_pickle: bool) -> None:
        with metadata.open("rb") as stream:
            unpickler = _MetadataUnpickler(stream)
            unpickler.allow_pickle = self._allow_pickle = allow_pickle
            fields = unpickler.load().state
        self.entries: dict[str, _Record] = fields["state_dict_metadata"]
        self.paths: dict[str, tuple[str | int, ...]] = fields.get("planner_data") or {}
        self.pieces = {
            (index.state["fqn"], index.state.get("offset")): _Piece(metadata.parent, stored.state)
            for index, stored in fields["storage_data"].items()
        }

    def read(self, name: str) -> object:
        entry = getattr(self.entries[name], "state", None)
        if not entry:  # It is no tensor, so it was pickled whole.
            return self.pieces[name, None].read(self._allow_pickle)
        shape, properties = entry["size"], entry["properties"].state
        dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
        boxes = [(chunk.state["offsets"], chunk.state["sizes"]) for chunk in entry["chunks"]]
        boxes = [(start, size) for start, size in boxes if math.prod(size)]
        if not _cover_once(boxes, shape):
            raise ValueError(f"the shards of {name} leave a gap or overlap")
        whole = torch.empty(shape, dtype=dtype, device="cpu")
        for start, size in boxes:
            part = self.pieces[name, start].read(self._allow_pickle)
            if not isinstance(part, torch.Tensor) or (part.shape, part.dtype) != (size, dtype):
                raise ValueError(f"a shard of {name} is not what the metadata declares")
            if size == shape:
                return part
            whole[tuple(map(slice, start, np.add(start, size)))] = part.detach()
        return whole


def _cover_once(boxes: list[tuple[torch.Size, torch.Size]], shape: torch.Size) -> bool:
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
