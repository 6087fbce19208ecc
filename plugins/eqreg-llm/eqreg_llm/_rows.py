"""Lines up the rows of two batches, be they padded, jagged or lists, under one mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import eqreg
from eqreg import ComparisonError

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]


class Places(NamedTuple):
    """The tokens that count, in order, with one entry for each.

    Attributes:
        row: The row of the token.
        position: Its position in the mask.
        trainer: Its position in the trainer's row, which may lack the mask's padding.
        engine: The same for the engine.
    """

    row: Indices
    position: Indices
    trainer: Indices
    engine: Indices

    def take(self, tokens: NDArray[Any]) -> Places:
        """Keep the tokens that an index or flags select."""
        return Places(*(each[tokens] for each in self))


def to_numpy(value: Any, name: str) -> NDArray[Any]:
    """Read an array of any library, or a list of numbers."""
    if np.ma.is_masked(value):
        raise ComparisonError(f"{name} is a masked array. Pass its data, and its mask as where")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if not isinstance(value, (list, tuple)) and (array := eqreg.view(value).array):
        return np.asarray(array.to_numpy())
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ComparisonError(f"{name} is no array of numbers: {error}") from None


def split(batch: Any, name: str) -> Sequence[Any]:
    """Give the rows of a jagged tensor or a list, and a dense array as it is."""
    view = eqreg.view(batch)
    if view.array and view.array.shape:
        return view.value  # type: ignore[no-any-return]
    if view.node and isinstance(view.node.children, Sequence):
        return view.node.children
    raise ComparisonError(f"{name} must be an array or a list of rows, not {view.label}")


def read_rows(batch: Any, name: str) -> list[NDArray[Any]]:
    """Read a batch of shape [rows, tokens] onto the host."""
    rows = split(batch, name)
    is_dense = eqreg.view(rows).array is not None
    found = list(to_numpy(rows, name)) if is_dense else [to_numpy(row, name) for row in rows]
    for row in found:
        if np.ndim(row) != 1:
            raise ComparisonError(
                f"{name} must have the axes [rows, tokens], but a row has the shape {np.shape(row)}"
            )
    return found


def line_up(trainer: Sequence[int], engine: Sequence[int], where: object) -> Places:
    """Find the tokens that count, from the lengths of each side's rows.

    A row is as long as its mask, or has only the tokens that the mask keeps, as an engine's do.
    """
    if len(trainer) != len(engine):
        raise ComparisonError(f"trainer has {len(trainer):,} rows and engine {len(engine):,}")
    masks = [np.ones(n, bool) for n in trainer] if where is None else read_rows(where, "where")
    if len(masks) != len(trainer):
        raise ComparisonError(f"where has {len(masks):,} rows and trainer {len(trainer):,}")
    parts = []
    for row, (mask, ours, theirs) in enumerate(zip(masks, trainer, engine, strict=True)):
        kept = np.flatnonzero(mask)
        if (mask[kept] != 1).any():
            raise ComparisonError(f"where must hold only 0 and 1, but row {row} does not")
        if not {ours, theirs} <= {len(mask), len(kept)}:
            raise _unlike_lengths(row, ours, theirs, None if where is None else mask)
        own = [kept if length == len(mask) else np.arange(length) for length in (ours, theirs)]
        parts.append((np.full(len(kept), row), kept, *own))
    if not any(len(part[0]) for part in parts):
        raise ComparisonError("where keeps no token" if sum(trainer) else "there are no tokens")
    return Places(*map(np.concatenate, zip(*parts, strict=True)))


def _unlike_lengths(row: int, ours: int, theirs: int, mask: NDArray[Any] | None) -> ComparisonError:
    found = f"row {row} has {ours:,} tokens in trainer and {theirs:,} in engine"
    if mask is None:
        return ComparisonError(
            f"{found}. If one side is padded or includes the prompt, pass its mask as where"
        )
    return ComparisonError(f"{found}, but where has {len(mask):,}, and keeps {int(mask.sum()):,}")
