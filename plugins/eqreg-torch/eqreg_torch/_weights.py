"""Reads files of named weights: safetensors, and the shards that a Hugging Face index lists.

Listing the shards imports no torch, so that identical folders compare without it.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

_INDEX = re.compile(r"(.*)(\.safetensors|\.bin)(\..+)?\.index(\..+)?\.json", re.IGNORECASE)
_WRITER = "format"  # The note that names the library which wrote a file.
_TOTALS = ("total_size", "total_parameters")  # An index's sums over its shards.


def load_safetensors(path: Path, *, mmap: bool) -> dict[str, object]:
    """Read every tensor, under each name that the header records for it."""
    tensors = _read_tensors(path, mmap)
    return tensors | {name: tensors[kept] for name, kept in _ties(*_read_header(path)).items()}


def safetensors_notes(path: Path) -> dict[str, object]:
    """Give the header's notes, except those that only say how the tensors are stored."""
    return _without_ties(*_read_header(path))


def _read_tensors(path: Path, mmap: bool) -> dict[str, object]:
    tensors: dict[str, object] = {}
    with safetensors.safe_open(path, "pt") as file:
        for name in file.keys():  # noqa: SIM118
            try:
                tensor = file.get_tensor(name)
            # The header was sound, so this is a dtype that the library or torch does not have.
            except (safetensors.SafetensorError, AttributeError) as error:
                reader = f"safetensors {safetensors.__version__}"
                raise ValueError(f"{reader} cannot give {name} to this torch ({error})") from error
            tensors[name] = tensor if mmap else tensor.clone()
    return tensors


def _read_header(path: Path) -> tuple[Collection[str], dict[str, object]]:
    """Give the names of the tensors, and the notes."""
    with safetensors.safe_open(path, "pt") as file:
        notes = file.metadata() or {}
        return file.keys(), {name: note for name, note in notes.items() if name != _WRITER}


def _ties(names: Collection[str], notes: Mapping[str, object]) -> dict[str, str]:
    """Find the notes in which ``save_model`` gives a dropped name the tensor that it kept.

    Nothing marks them, and ``{"init_from": "embed"}`` has the same form. So a tie must be named
    like a parameter, or else lie in a module of the file and sort after the name that was kept,
    since ``save_model`` keeps the first.
    """
    stored = set(names)
    modules = {name[:at] for name in stored for at, letter in enumerate(name) if letter == "."}
    parameters = _named_like_parameters(notes, stored)
    return {
        name: kept
        for name, kept in sorted(notes.items())
        if isinstance(kept, str) and kept in stored and name not in stored
        if name in parameters or (name.rpartition(".")[0] in modules and kept < name)
    }


def _without_ties(names: Collection[str], notes: Mapping[str, object]) -> dict[str, object]:
    """Drop the ties that are named like parameters. Any other may be a note, so it is compared."""
    storage = _named_like_parameters(_ties(names, notes), names)
    return {name: notes[name] for name in sorted(notes.keys() - storage)}


def _named_like_parameters(notes: Iterable[str], names: Collection[str]) -> set[str]:
    endings = {"weight", "bias", *(name.rpartition(".")[2] for name in names)}
    return {name for name in notes if name.rpartition(".")[2] in endings}


def unsharded_path(index: Path) -> Path:
    """Name the one file that would hold the same weights, with any variant such as ``fp16``."""
    return index.with_name(_INDEX.sub(r"\1\3\4\2", index.name))


def list_shards(index: Path) -> list[Path]:
    """List the files that an index names."""
    names = dict.fromkeys(_read_index(index)["weight_map"].values())
    for name in names:
        if Path(name).name != name or name.lower().endswith(".json"):
            raise ValueError(f"the shard {name!r} is not a weights file beside the index")
    return [index.parent / name for name in names]


def load_sharded(
    index: Path, *, allow_pickle: bool, check_device: bool, mmap: bool
) -> dict[str, object]:
    """Merge the shards that an index names."""
    from eqreg_torch._pickled import load_pickled

    tensors: dict[str, object] = {}
    for file in list_shards(index):
        with _blaming(file):
            shard = (
                _read_tensors(file, mmap)
                if _is_safetensors(file)
                else load_pickled(
                    file, allow_pickle=allow_pickle, check_device=check_device, mmap=mmap
                )
            )
        if not isinstance(shard, dict):
            raise ValueError(f"the shard {file.name} holds no named tensors")
        if repeated := shard.keys() & tensors.keys():
            raise ValueError(f"{min(repeated)} is in more than one shard")
        tensors |= shard
    tensors |= {name: tensors[kept] for name, kept in _ties(*_read_headers(index)).items()}
    homes = _read_index(index)["weight_map"]
    if lost := homes.keys() - tensors.keys():
        raise ValueError(f"{min(lost)} is missing from the shard {homes[min(lost)]}")
    return tensors


def sharded_notes(index: Path) -> dict[str, object]:
    """Give the notes of an index and its shards, as one file of all the weights would have them."""
    return _without_ties(*_read_headers(index))


def _read_headers(index: Path) -> tuple[Collection[str], dict[str, object]]:
    """Merge the headers. A note on which the files disagree is a dict by their names."""
    fields = _read_index(index)
    del fields["weight_map"]
    metadata = fields.pop("metadata", None) or {}
    names: list[str] = []
    found: dict[str, dict[str, object]] = defaultdict(dict)
    for name, note in metadata.items():
        if name not in (_WRITER, *_TOTALS):
            found[name]["index"] = note
    for name, note in fields.items():
        found[name]["beside the index's metadata"] = note
    for file in filter(_is_safetensors, list_shards(index)):
        with _blaming(file):
            stored, notes = _read_header(file)
        names += stored
        for name, note in notes.items():
            found[name][file.name] = note
    return names, {name: _agreed(by_file) for name, by_file in found.items()}


def _agreed(by_file: dict[str, object]) -> object:
    first, *others = by_file.values()
    return first if all(repr(note) == repr(first) for note in others) else by_file


def _read_index(index: Path) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(index.read_bytes())
    return fields


def _is_safetensors(shard: Path) -> bool:
    return shard.suffix.lower() == ".safetensors"


@contextmanager
def _blaming(shard: Path) -> Iterator[None]:
    """Have an error name the shard, and not its index."""
    try:
        yield
    except Exception as error:
        error.filename = getattr(error, "filename", None) or shard  # type: ignore[attr-defined]
        raise
