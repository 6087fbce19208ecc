"""Reads a saved TensorDict folder, after checking what tensordict itself would let pass."""

from __future__ import annotations

import json
import math
import pickle
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from tensordict import TensorDict


def load_folder(meta: Path, *, allow_pickle: bool = False) -> object:
    """Map the TensorDict whose top ``meta.json`` is `meta`."""
    empty = _check(meta.parent, (), allow_pickle)
    td = TensorDict.load_memmap(meta.parent)
    for keys, tensor in empty.items():  # tensordict 0.10 drops tensors with no elements.
        if isinstance(td, TensorDict) and td.get(keys, None) is None:
            td.unlock_().set(keys, tensor)
    return td


def _check(
    folder: Path, keys: tuple[str, ...], allow_pickle: bool
) -> dict[tuple[str, ...], torch.Tensor]:
    """Refuse pickles and missing or short files, and return the tensors that need no file.

    tensordict skips an entry whose file is missing, and pads a short file on disk with zeros.
    """
    files = {name: file for file in folder.iterdir() for name in (unquote(file.name), file.name)}
    if not allow_pickle and (
        pickled := [name for name in files if name.endswith((".pickle", ".pkl"))]
    ):
        raise pickle.UnpicklingError(f"{'/'.join((*keys, pickled[0]))} is a pickle")
    meta = json.loads((folder / "meta.json").read_bytes())
    if "_type" not in meta:
        raise ValueError("it does not describe a saved TensorDict")
    empty = {}
    entries = (
        {key: entry for key, entry in meta.items() if isinstance(entry, dict)}
        if "shape" in meta
        else {}
    )
    for key, entry in entries.items():
        if "type" in entry:
            _need(files, key, 0, folder)
        elif size := _declared_bytes(key, entry, files, folder):
            _need(files, f"{key}.memmap", size, folder)
        elif not entry.get("is_nested"):
            empty[(*keys, key)] = torch.empty(entry["shape"], dtype=_dtype(entry))
    for inner in folder.iterdir():
        if (inner / "meta.json").exists():
            found = _check(inner, (*keys, unquote(inner.name)), allow_pickle)
            empty |= found if "shape" in meta else {}
    return empty


def _declared_bytes(key: str, entry: dict[str, Any], files: dict[str, Path], folder: Path) -> int:
    count = math.prod(entry["shape"])
    if entry.get("is_nested"):  # Then the shape is that of a table of its rows' shapes.
        table = _need(files, f"{key}.shape.memmap", count * 8, folder)
        count = sum(
            map(math.prod, np.fromfile(table, np.int64, count).reshape(entry["shape"]).tolist())
        )
    return int(count * _dtype(entry).itemsize)


def _dtype(entry: dict[str, Any]) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, entry["dtype"].removeprefix("torch."))
    return dtype


def _need(files: dict[str, Path], name: str, size: int, folder: Path) -> Path:
    if name not in files:
        raise ValueError(f"{folder / name} is missing")
    if (held := files[name].stat().st_size) < size:
        raise ValueError(f"{folder / name} is cut short: it has {held:,} of {size:,} bytes")
    return files[name]
