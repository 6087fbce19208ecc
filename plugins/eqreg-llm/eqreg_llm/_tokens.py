"""What is known of each token, and the measure of noise that all the causes share.

Rounding moves a logit, and the log-probability then moves by that times ``1 - p``. So a token's
*error*, which is the size of its gap, is set against its *doubt*, which is ``1 - p``. Their ratio,
the *level*, is about the same on confident text as on any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eqreg import ComparisonError
from eqreg_llm._rows import Floats, Indices, Places, line_up, read_rows

SPARE_DOUBT = 2.0
"""Is added to every sum of doubts, so that a few tokens cannot make a high level by chance."""

_ROUNDED_ZERO = 1e-3


class Spreads(NamedTuple):
    """For each token, variances over the vocabulary, weighted by probability."""

    trainer: Floats
    engine: Floats
    gap: Floats


@dataclass(frozen=True)
class Tokens:
    """The tokens that count and are finite on both sides, in order of row and position.

    Attributes:
        rows: How many rows the batch has.
        places: Where each token is.
        trainer: Its log-probability there. From logits, the token is the engine's likeliest.
        engine: The same in the engine.
        error: The size of its gap.
        doubt: One less its probability.
        marks: For each side, a number by which the token can be recognised in another place.
        compare: Gives the errors and doubts of some tokens of the trainer against as many others
            of the engine.
        nonfinite: The row of each token that was left out for a NaN or infinity on one side.
        spreads: Known only from logits.
    """

    rows: int
    places: Places
    trainer: Floats
    engine: Floats
    error: Floats
    doubt: Floats
    marks: tuple[Floats, Floats]
    compare: Callable[[Indices, Indices], tuple[Floats, Floats]]
    nonfinite: Indices
    spreads: Spreads | None = None

    @cached_property
    def _starts(self) -> Indices:
        return np.searchsorted(self.places.row, np.arange(self.rows + 1))

    @cached_property
    def unpadded(self) -> Indices:
        """The indices of all tokens but runs of one value on both sides, as is unmasked padding.

        Those would dilute the level. A batch that has nothing else is taken as it is.
        """
        is_exact = self.error == 0
        repeats = is_exact[1:] & is_exact[:-1] & (self.engine[1:] == self.engine[:-1])
        is_padding = np.zeros(len(is_exact), bool)
        is_padding[1:] = repeats
        is_padding[:-1] |= repeats
        return np.flatnonzero(~is_padding | is_padding.all())

    def level(self, among: Indices) -> float:
        """Give the level of some of the tokens."""
        return level_of(self.error[among], self.doubt[among])

    def of_row(self, row: int) -> Indices:
        """Give the indices of a row's tokens."""
        return np.arange(*self._starts[row : row + 2])

    def levels_by(self, group: Indices, among: Indices) -> Floats:
        """Give the level of each group, such as a row, from some tokens. It is NaN with none.

        Each one's largest error is left out, since among many tokens noise has a few large ones.
        """
        keys, error = group[among], self.error[among]
        errors, doubts = np.bincount(keys, error), np.bincount(keys, self.doubt[among])
        np.maximum.at(largest := np.zeros(len(errors)), keys, error)
        return np.where(np.bincount(keys), (errors - largest) / (doubts + SPARE_DOUBT), np.nan)


def level_of(error: Floats, doubt: Floats) -> float:
    """Give the level of tokens with these errors and doubts."""
    return float(error.sum() / (doubt.sum() + SPARE_DOUBT))


def read_logprobs(trainer: object, engine: object, where: object) -> Tokens:
    """Read two batches of the log-probabilities of the sampled tokens."""
    ours, theirs = read_rows(trainer, "trainer"), read_rows(engine, "engine")
    places = line_up([*map(len, ours)], [*map(len, theirs)], where)
    a = _gather(ours, places, places.trainer, "trainer")
    b = _gather(theirs, places, places.engine, "engine")
    is_finite = np.isfinite(a) & np.isfinite(b)
    has_twin = (a == b) | (np.isnan(a) & np.isnan(b))
    a, b = a[is_finite], b[is_finite]

    def compare(i: Indices, j: Indices) -> tuple[Floats, Floats]:
        return np.abs(b[j] - a[i]), 1 - (np.exp(a[i]) + np.exp(b[j])) / 2

    error, doubt = compare(every := np.arange(len(a)), every)
    nonfinite = places.row[~(is_finite | has_twin)]
    return Tokens(len(ours), places.take(is_finite), a, b, error, doubt, (a, b), compare, nonfinite)


def _gather(rows: list[Floats], places: Places, own: Indices, name: str) -> Floats:
    starts = np.cumsum([0, *map(len, rows)])
    values: Floats = np.concatenate(rows)[starts[places.row] + own].astype(np.float64)
    if len(above := np.flatnonzero((values > _ROUNDED_ZERO) & np.isfinite(values))):
        raise ComparisonError(
            f"{name} has {values[above[0]]:.3g} in row {places.row[above[0]]} at position "
            f"{places.position[above[0]]}, but no log-probability is above zero. "
            "Negate a loss, give logits to diff_logits, and leave padding out with where"
        )
    # Libraries mask with the least float, whose square would overflow.
    np.clip(values, -1e4, 0, out=values, where=np.isfinite(values))
    return values
