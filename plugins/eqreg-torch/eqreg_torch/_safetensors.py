"""Reads safetensors files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open


def load_safetensors(
    path: Path, *, mmap: bool, note_skipped: Callable[[str], None]
) -> dict[str, torch.Tensor]:
    """Read every tensor, under each name that ``safetensors.torch.save_model`` recorded for it."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        notes = file.metadata() or {}
    if not mmap:
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    notes.pop("format", None)  # The name of the library that wrote the file.
    ties = {
        name: tensors[kept]
        for name, kept in notes.items()
        if kept in tensors and name not in tensors
    }
    for name in sorted(notes.keys() - ties.keys()):
        note_skipped(f"the header's note {name!r}")
    return tensors | dict(sorted(ties.items()))
