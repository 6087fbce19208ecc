"""Reads safetensors files."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors import safe_open


def load_safetensors(path: Path) -> dict[str, torch.Tensor]:
    """Map every tensor, under each name that ``safetensors.torch.save_model`` recorded for it."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        notes = file.metadata() or {}
    ties = {
        name: tensors[kept] for name, kept in notes.items() if kept in tensors and name != "format"
    }
    return tensors | {name: tensor for name, tensor in ties.items() if name not in tensors}
