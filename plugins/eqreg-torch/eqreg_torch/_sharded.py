"""Reads a Hugging Face checkpoint that is split into shards. Listing them imports no torch."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

_INDEX = re.compile(r"(.*)(\.safetensors|\.bin)(\..+)?\.index(\..+)?\.json", re.IGNORECASE)


def unsharded_path(index: Path) -> Path:
    """Name the one file that would hold the same weights, with any variant such as ``fp16``."""
    return index.with_name(_INDEX.sub(r"\1\3\4\2", index.name))


def list_shards(index: Path) -> list[Path]:
    """List the files that an index names."""
    names = dict.fromkeys(_read_index(index).values())
    for name in names:
        if Path(name).name != name or name.lower().endswith(".json"):
            raise ValueError(f"the shard {name!r} is not a weights file beside the index")
    return [index.parent / name for name in names]


def load_sharded(
    index: Path,
    *,
    allow_pickle: bool,
    check_device: bool,
    mmap: bool,
    note_skipped: Callable[[str], None],
) -> dict[str, object]:
    """Merge the shards that an index names."""
    from eqreg_torch._pickled import load_pickled
    from eqreg_torch._safetensors import load_safetensors

    tensors: dict[str, object] = {}
    for file in list_shards(index):
        try:
            shard = (
                load_safetensors(file, mmap=mmap, note_skipped=note_skipped)
                if file.suffix.lower() == ".safetensors"
                else load_pickled(
                    file, allow_pickle=allow_pickle, check_device=check_device, mmap=mmap
                )
            )
        except Exception as error:
            error.filename = getattr(error, "filename", None) or file  # type: ignore[attr-defined]
            raise
        if not isinstance(shard, dict):
            raise ValueError(f"the shard {file.name} holds no named tensors")
        if repeated := shard.keys() & tensors.keys():
            raise ValueError(f"{min(repeated)} is in more than one shard")
        tensors |= shard
    homes = _read_index(index)
    if lost := homes.keys() - tensors.keys():
        raise ValueError(f"{min(lost)} is missing from the shard {homes[min(lost)]}")
    return tensors


def _read_index(index: Path) -> dict[str, str]:
    homes: dict[str, str] = json.loads(index.read_bytes())["weight_map"]
    return homes
