"""The function that writes a snapshot. It imports the format when it is first called."""

from __future__ import annotations

import os
from pathlib import Path

from eqreg._engine.call import Call
from eqreg._engine.keywords import Patterns
from eqreg._model.text import preview
from eqreg._registry.registry import Registry


def save(
    value: object,
    path: str | os.PathLike[str],
    /,
    *,
    ignore: Patterns = (),
    registry: Registry | None = None,
) -> None:
    """Write a snapshot of a value, which `load` reads without pickle and without its classes.

    It replaces only a snapshot, and only once the whole of the new one is written.

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
        FileExistsError: If the path holds a file of another kind.
        ValueError: If the path does not end with ``.eqreg``.
    """
    from eqreg._snapshots.writer import write_snapshot

    if not isinstance(path, (str, os.PathLike)):  # NumPy's save takes the path first.
        raise TypeError(f"save takes the value and then the path, which cannot be {preview(path)}")
    with Call({"ignore": ignore, "registry": registry}) as call:
        write_snapshot(value, Path(path), call)
