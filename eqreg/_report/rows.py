"""The rows of `Stats`, and the pictures that the worst of them keep. All are plain data."""

from __future__ import annotations

from dataclasses import dataclass, field

from eqreg._model.path import Path


@dataclass(frozen=True)
class Map:
    """Where two arrays differ: the largest gap in each block of them.

    Their `shape` is seen as a table, with the axes before `split` down and the others across.
    For ragged arrays it is that of the packed rows. A block is `down` by `across` values.
    A NaN or an infinity with no twin is an infinite gap.
    """

    gaps: tuple[tuple[float, ...], ...]
    split: int
    down: int
    across: int
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Thumbnails:
    """Two images and their difference, as rows of 8-bit pixels.

    `left` and `right` are RGB, on one scale. `difference` has one byte for each pixel: the
    largest gap in its block, from 0 for none to 255 for the largest. `index` is that of the
    image in a batch, and is empty for a lone one.
    """

    width: int
    height: int
    left: bytes
    right: bytes
    difference: bytes
    index: tuple[int, ...]


@dataclass(frozen=True)
class Row:
    """How far apart two arrays, or two floats, are. docs/statistics.md defines each field."""

    path: Path
    count: int
    mismatches: int
    nonfinite: int
    max_abs: float
    max_index: tuple[int, ...] | None
    mean_abs: float
    bias: float
    rel_l2: float
    cosine: float
    max_ulps: int | None
    atol_needed: float
    shape: tuple[int | None, ...]
    dtypes: tuple[str, str]
    passed: bool
    map: Map | None = field(default=None, repr=False, compare=False)
    thumbnails: Thumbnails | None = field(default=None, repr=False, compare=False)


MEASURES = (
    "count", "mismatches", "nonfinite", "max_abs", "mean_abs", "bias", "rel_l2", "cosine",
    "max_ulps", "atol_needed",
)  # fmt: skip


def badness(row: Row, measure: str = "rel_l2") -> tuple[bool, float]:
    """Give a key by which the worst row is the greatest."""
    value = getattr(row, measure) or 0
    return row.nonfinite > 0, -value if measure == "cosine" else abs(value)
