"""Reads a Hugging Face checkpoint that is split into shards."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import eqreg


def load_sharded(index: Path, *, allow_pickle: bool = False) -> dict[str, Any]:
    """Merge the shards that an index names."""
    homes = json.loads(index.read_bytes())["weight_map"]
    tensors: dict[str, Any] = {}
    for name in dict.fromkeys(homes.values()):
        if Path(name).name != name or name.lower().endswith(".json"):
            raise ValueError(f"the shard {name!r} is not a weights file beside the index")
        shard = eqreg.load(index.parent / name, allow_pickle=allow_pickle)
        if not isinstance(shard, dict):
            raise ValueError(f"the shard {name} holds no named tensors")
        if repeated := shard.keys() & tensors.keys():
            raise ValueError(f"{min(repeated)} is in more than one shard")
        tensors |= shard
    if lost := homes.keys() - tensors.keys():
        raise ValueError(f"{min(lost)} is missing from the shard {homes[min(lost)]}")
    return tensors
