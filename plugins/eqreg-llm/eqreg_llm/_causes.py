"""Decides whether the gaps are more than noise, and names their causes.

Each bound is on the size of an effect, so that more tokens never turn noise into a finding.
Standard errors only hold a finding back while there are few. The docs have the measurements.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from eqreg_llm._metrics import Estimate, correlation, lean, temperature_ratio
from eqreg_llm._moves import Shift, find_shifts, find_swaps
from eqreg_llm._rows import Floats, Indices
from eqreg_llm._tokens import SPARE_DOUBT, Tokens

_FAR_MORE = 4
"""How many times the median level a row or a position must have to stand out."""
_STRETCH = 128
"""A long row is also judged in parts of so many positions, since it dilutes a local fault."""
_WHOLE_LEAN = 0.92
_SHOWN = 6


@dataclass(frozen=True)
class Finding:
    """One cause of a mismatch.

    Attributes:
        kind: What the evidence looks like.
        rows: The rows that show it, in order.
        message: A sentence with the evidence, and what usually lies behind it.
    """

    kind: Literal["shift", "swap", "tilt", "rows", "level", "nonfinite"]
    rows: tuple[int, ...]
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Noise(NamedTuple):
    """The most that noise explains. The defaults are for bfloat16.

    Attributes:
        level: The level of the whole batch.
        error: The error of one token.
        correlation: The size of the gaps' correlation with the log-probability.
        lean: The size of their lean.
    """

    level: float = 0.2
    error: float = 4.0
    correlation: float = 0.3
    lean: float = 0.4

    @classmethod
    def of(cls, trusted: Tokens) -> Noise:
        """Allow half as much again as a trusted pair shows, and at least float32's rounding."""
        usual, among = cls(), trusted.unpadded
        level = max(1.5 * trusted.level(among), 1e-3)
        return cls(
            level,
            max(level * usual.error / usual.level, 2 * float(trusted.error.max())),
            max(usual.correlation, abs(correlation(trusted, among).value) + 0.15),
            max(usual.lean, abs(lean(trusted, among).value) + 0.15),
        )


def find_causes(tokens: Tokens, noise: Noise) -> list[Finding]:
    """Try the causes from the most specific on. Each takes its rows away from the next."""
    row, position, found = tokens.places.row, tokens.places.position, list(_nonfinite(tokens))

    def rest() -> Indices:
        taken = [each for finding in found if finding.kind != "nonfinite" for each in finding.rows]
        return tokens.unpadded[~np.isin(row[tokens.unpadded], taken)]

    high = np.flatnonzero(tokens.levels_by(row, rest()) > noise.level)
    suspects = np.union1d(high, row[tokens.error > noise.error / 2]).tolist()
    partners = find_swaps(tokens, suspects, noise.level)
    found += _swapped(partners)
    found += _shifted(find_shifts(tokens, sorted({*suspects} - {*partners}), noise.level))
    found += _outlying_rows(tokens, rest(), noise)
    if len(among := rest()):
        at_positions, positions = _outlying_positions(tokens, among, noise)
        elsewhere = among[~np.isin(position[among], positions)]
        # Each of these brings about those after it, so only the first is a cause.
        cause = (
            _tilt(tokens, elsewhere, noise)
            or _high_level(tokens, elsewhere, noise)
            or at_positions
            or _outlying_stretches(tokens, among, noise)
            or _wild_tokens(tokens, among, noise)
        )
        found += [cause] if cause else []
    return found


def _nonfinite(tokens: Tokens) -> Iterator[Finding]:
    if count := len(tokens.nonfinite):
        rows = _distinct(tokens.nonfinite)
        yield Finding(
            "nonfinite",
            rows,
            f"{plural(count, 'token')} in {_named('row', rows)} with a NaN or an infinity that "
            "the other side lacks, as after an overflow, or a top-k or top-p cut on one side.",
        )


def _shifted(shifts: dict[int, Shift]) -> Iterator[Finding]:
    for by in sorted({shift.by for shift in shifts.values()}):
        starts = {row: shift.start for row, shift in shifts.items() if shift.by == by}
        first, last = min(starts.values()), max(starts.values())
        start = f"position {first}" if first == last else f"a position between {first} and {last}"
        yield Finding(
            "shift",
            tuple(starts),
            f"in {_named('row', list(starts))} the trainer is {plural(abs(by), 'token')} "
            f"{'late' if by > 0 else 'early'}, from {start} on. Moved back, the two match.",
        )


def _swapped(partners: dict[int, int]) -> Iterator[Finding]:
    if partners:
        pairs = _listed([f"{ours} is {theirs}" for ours, theirs in partners.items()])
        yield Finding(
            "swap",
            tuple(sorted({*partners, *partners.values()})),
            f"the trainer's rows match other rows of the engine: {pairs}.",
        )


def _outliers(levels: Floats, noise: Noise) -> tuple[tuple[int, ...], str]:
    """Give the rows or positions that stand out, and their levels in words."""
    # The lower median, so that one of two rows can stand out.
    usual = float(np.nanquantile(levels, 0.5, method="lower"))
    far = np.flatnonzero(levels > max(noise.level, _FAR_MORE * usual))
    return _distinct(far), f"up to {np.nanmax(levels):.2g}, against a median of {usual:.2g}"


def _outlying_rows(tokens: Tokens, among: Indices, noise: Noise) -> Iterator[Finding]:
    if len(among):
        rows, levels = _outliers(tokens.levels_by(tokens.places.row, among), noise)
        if rows:
            yield Finding(
                "rows",
                rows,
                f"the level of {_named('row', rows)} is {levels}, as when padding is attended to "
                "or a prompt differs.",
            )


def _tilt(tokens: Tokens, among: Indices, noise: Noise) -> Finding | None:
    level = tokens.level(among)
    if level < noise.level / 4:  # Rounding has biases too, but they are small.
        return None

    def exceeds(figure: Estimate, bound: float) -> bool:
        return abs(figure.value) > max(bound, 3.5 * figure.standard_error)

    follows, leans = correlation(tokens, among), lean(tokens, among)
    # An engine samples what it overrates, so any large error leans that way, though never wholly.
    by_sampling = min(noise.lean + level, _WHOLE_LEAN)
    if tokens.spreads:
        if not exceeds(follows, noise.correlation + 0.3):
            return None
        message = (
            f"the engine's temperature is {temperature_ratio(tokens, among):.2f} times the "
            "trainer's."
        )
    elif _are_unrelated(tokens.trainer[among], tokens.engine[among]):
        return None
    elif exceeds(follows, noise.correlation):
        message = (
            f"the gaps follow the log-probability, with a correlation of {follows.value:.2f}, as "
            f"when the engine's temperature is {'lower' if follows.value > 0 else 'higher'}."
        )
    elif exceeds(leans, max(noise.lean, by_sampling if leans.value > 0 else 0)):
        message = (
            f"the {'engine' if leans.value > 0 else 'trainer'}'s probabilities are the higher "
            f"ones, with a lean of {leans.value:.2f}, as under a top-p cut or a lower temperature."
        )
    else:
        return None
    return Finding("tilt", _distinct(tokens.places.row[among]), message)


def _are_unrelated(a: Floats, b: Floats) -> bool:
    """Tell values of other tokens, whose gaps follow either side just because they contain it."""
    return bool(np.var(a - b) > (np.var(a) + np.var(b)) / 2)


def _high_level(tokens: Tokens, among: Indices, noise: Noise) -> Finding | None:
    error, doubt = tokens.error[among], tokens.doubt[among]
    level = tokens.level(among)
    standard_error = np.linalg.norm(error - level * doubt) / (doubt.sum() + SPARE_DOUBT)
    if level - 2 * standard_error <= noise.level:
        return None
    return Finding(
        "level",
        _distinct(tokens.places.row[among]),
        f"the level is {level:.2g}, where noise explains {noise.level:.2g}, as with stale weights, "
        "quantization, other tokens, or padding that most rows attend to.",
    )


def _outlying_positions(
    tokens: Tokens, among: Indices, noise: Noise
) -> tuple[Finding | None, tuple[int, ...]]:
    position = tokens.places.position
    # Samples of one prompt begin with the same tokens, whose one error must not count many times.
    keys = np.stack([position[among], tokens.trainer[among], tokens.engine[among]])
    order = np.lexsort(keys)
    distinct = among[order[np.diff(keys[:, order], prepend=np.inf).any(axis=0)]]
    positions, levels = _outliers(tokens.levels_by(position, distinct), noise)
    if not positions:
        return None, ()
    rows = _distinct(tokens.places.row[among[np.isin(position[among], positions)]])
    message = (
        f"the level at {_named('position', positions)} is {levels}, as when a cache or a window "
        "ends there."
    )
    return Finding("level", rows, message), positions


def _outlying_stretches(tokens: Tokens, among: Indices, noise: Noise) -> Finding | None:
    row, position = tokens.places.row, tokens.places.position
    stretch = row * (position.max() // _STRETCH + 1) + position // _STRETCH
    stretches, levels = _outliers(tokens.levels_by(stretch, among), noise)
    if not stretches:
        return None
    far = tokens.places.take(among[np.isin(stretch[among], stretches)])
    return Finding(
        "rows",
        _distinct(far.row),
        f"the level of {_named('row', _distinct(far.row))} at "
        f"{_named('position', _distinct(far.position))} is {levels}, as when a window ends or a "
        "packed sequence is wrong.",
    )


def _wild_tokens(tokens: Tokens, among: Indices, noise: Noise) -> Finding | None:
    if not len(wild := among[tokens.error[among] > noise.error]):
        return None
    worst, rows = wild[tokens.error[wild].argmax()], _distinct(tokens.places.row[wild])
    return Finding(
        "rows",
        rows,
        f"{plural(len(wild), 'token')} in {_named('row', rows)} off by more than noise: by up to "
        f"{tokens.error[worst]:.3g}, in row {tokens.places.row[worst]} at position "
        f"{tokens.places.position[worst]}, as when a token was forced or replaced.",
    )


def plural(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _distinct(numbers: Indices) -> tuple[int, ...]:
    return tuple(np.unique(numbers).tolist())


def _named(noun: str, numbers: Sequence[int]) -> str:
    """Write ascending numbers with their runs joined, as in ``rows 0-3, 7``."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    spans = (f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
    return f"{noun}{'s' * (len(numbers) > 1)} {_listed(spans)}"


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    return ", ".join(every[:_SHOWN]) + " and more" * (len(every) > _SHOWN)
