"""Reads a saved TensorDict folder, and checks what tensordict itself would let pass."""

from __future__ import annotations

import inspect
import math
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensordict
import torch
from tensordict import TensorDict

from eqreg_tensordict._layout import Level, describes_tensordict


def load_folder(
    meta: Path, *, allow_pickle: bool, mmap: bool, note_skipped: Callable[[str], None]
) -> object:
    """Read or map the TensorDict whose top ``meta.json`` is `meta`."""
    if not describes_tensordict(meta):
        raise ValueError("it does not describe a saved TensorDict")
    top = Level(meta.parent)
    for level in top.walk():
        if not allow_pickle and (pickles := level.pickles()):
            raise pickle.UnpicklingError(f"{pickles[0]} is a pickle")
        _check_files(level)
        for file, count in level.surplus().items():
            name = file.relative_to(meta.parent).as_posix()
            note_skipped(f"{count:,} bytes after the tensor in {name}")
    takes_policy = "allow_pickle" in inspect.signature(TensorDict.load_memmap).parameters
    policy: dict[str, Any] = {"allow_pickle": allow_pickle} if takes_policy else {}
    value = TensorDict.load_memmap(meta.parent, **policy)
    _check_loaded(top, value)
    return value if mmap else value.clone()


def _check_files(level: Level) -> None:
    """Hold the entries and the files to each other.

    tensordict skips an entry without a file and a file without an entry, and it pads a short
    file on disk with zeros.
    """
    used = set(map(level.find, level.wrapped() + level.members()))
    used |= {level.find(key) for key, entry in level.entries().items() if entry.get("type")}
    used |= level.declared_sizes().keys()
    for file in [*level.tensor_files(), *level.below]:
        if file not in used and file.stat().st_size:
            raise ValueError(
                f"{file} is not among the entries, so it would go unread. It is left from an "
                "earlier save, or its key is one that the metadata overwrites, such as 'shape'"
            )


def _check_loaded(level: Level, value: Any) -> None:
    """Refuse a value that lacks an entry. One without elements needs no file, and is put back."""
    for name in level.wrapped():
        _check_loaded(level.below[level.find(name)], getattr(value, name))
    for name in level.members():
        _check_loaded(level.below[level.find(name)], value.tensordicts[int(name)])
    for key, entry in level.entries().items():
        if (child := value.get(key, None)) is None:
            if entry.get("type") or entry.get("is_nested") or math.prod(entry["shape"]):
                raise ValueError(
                    f"tensordict {tensordict.__version__} drops the entry {key!r} of "
                    f"{level.folder}; read it with the release that saved it"
                )
            value.unlock_().set(key, torch.empty(entry["shape"], dtype=_dtype(entry)))
        elif entry.get("type"):
            _check_loaded(level.below[level.find(key)], child)


def _dtype(entry: dict[str, Any]) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, entry["dtype"].removeprefix("torch."))
    return dtype
