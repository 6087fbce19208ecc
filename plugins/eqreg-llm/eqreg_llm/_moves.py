"""Finds tokens that are right but in the wrong place: shifted in their row, or in another row.

A search through the tokens' marks only proposes a move. It counts once the tokens, compared again
in their new places, differ by no more than noise.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eqreg_llm._rows import Floats, Indices
from eqreg_llm._tokens import Tokens, level_of

_NEAR_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4)
_EVIDENCE = 2.5
"""What a move must gain. No token gives more than 1, so that one wild token proves nothing."""
_COLUMNS = 64
_ROWS_AT_ONCE = 256


class Shift(NamedTuple):
    """From the position `start` on, the trainer has each of the engine's tokens `by` later."""

    by: int
    start: int
    gain: float


def find_shifts(tokens: Tokens, suspects: Iterable[int], limit: float) -> dict[int, Shift]:
    """Give the shift of each row that has one."""
    found = {row: shift for row in suspects if (shift := _shift_of(tokens, row, limit))}
    # A short or confident row has little to show, but need only agree with another.
    certain = {shift.by for shift in found.values() if shift.gain >= _EVIDENCE}
    return {row: shift for row, shift in found.items() if shift.by in certain}


def _shift_of(tokens: Tokens, row: int, limit: float) -> Shift | None:
    own = tokens.of_row(row)
    position, (ours, theirs) = tokens.places.position[own], (each[own] for each in tokens.marks)
    shifts = np.array([*_NEAR_SHIFTS, _likeliest_shift(position, ours, theirs)])
    wanted = position + shifts[:, None]
    partner = np.searchsorted(position, wanted).clip(max=len(own) - 1)
    has_partner = position[partner] == wanted
    now, then = _capped(ours - theirs), _capped(ours[partner] - theirs)
    # The shift begins before the tokens that fit either way, and after those that fit neither.
    scores = has_partner * (now - then - (then - limit).clip(min=0)) + limit / 10
    from_here_on = scores[:, ::-1].cumsum(axis=1)[:, ::-1]
    best, start = np.unravel_index(from_here_on.argmax(), scores.shape)
    moved = start + np.flatnonzero(has_partner[best, start:])
    if then[best, moved].sum() >= now[moved].sum() / 2:  # It is not worth comparing again.
        return None
    gain = _gain(tokens, own[partner[best, moved]], own[moved], limit)
    before = own[: max(0, start - abs(shifts[best]))]  # The tokens at the break fit neither way.
    if not gain or tokens.level(before) > 2 * limit:
        return None
    return Shift(int(shifts[best]), int(position[start]) if len(before) else 0, gain)


def _likeliest_shift(position: Indices, ours: Floats, theirs: Floats) -> int:
    """Find a shift of any size, as by a prompt's length, from the peak of the cross-correlation."""
    size = 2 * (position[-1] - position[0] + 1)
    signals = np.zeros((2, size))
    signals[:, position - position[0]] = [each - each.mean() for each in (ours, theirs)]
    a, b = np.fft.rfft(signals)
    peak = 1 + np.fft.irfft(a * b.conj(), size)[1:].argmax()
    return int(peak if peak < size // 2 else peak - size)


def find_swaps(tokens: Tokens, suspects: list[int], limit: float) -> dict[int, int]:
    """For each of the trainer's rows that matches another row of the engine, give that row."""
    if len(suspects) < 2:
        return {}
    ours, theirs, present = _tables(tokens, suspects)
    found: dict[int, int] = {}
    for start in range(0, len(suspects), _ROWS_AT_ONCE):
        block, known = slice(start, start + _ROWS_AT_ONCE), len(found)
        # Over the positions that two rows share, this is 1 for equal marks and less for others.
        energy = ours[block] ** 2 @ present.T + present[block] @ (theirs**2).T
        likeness = 2 * ours[block] @ theirs.T / (energy + 1)
        for row, other in zip(suspects[block], likeness.argmax(axis=1), strict=True):
            own, others = tokens.of_row(row), tokens.of_row(suspects[other])
            positions = tokens.places.position[own], tokens.places.position[others]
            _, i, j = np.intersect1d(*positions, assume_unique=True, return_indices=True)
            if suspects[other] != row and _gain(tokens, own[i], others[j], limit) >= _EVIDENCE:
                found[row] = suspects[other]
        if len(found) == known:  # The search is quadratic, and so many rows had another cause.
            break
    return found


def _tables(tokens: Tokens, rows: list[int]) -> Floats:
    """Lay out each side's marks, and which tokens exist, at the positions that most rows have."""
    places = tokens.places
    among = np.isin(places.row, rows)
    columns = np.sort(np.argsort(-np.bincount(places.position[among]), stable=True)[:_COLUMNS])
    among &= np.isin(places.position, columns)
    cells = (
        np.searchsorted(rows, places.row[among]),
        np.searchsorted(columns, places.position[among]),
    )
    ours, theirs = (each[among] for each in tokens.marks)
    tables = np.zeros((3, len(rows), len(columns)))
    tables[:, cells[0], cells[1]] = ours - theirs.mean(), theirs - theirs.mean(), np.ones(len(ours))
    return tables


def _gain(tokens: Tokens, ours: Indices, theirs: Indices, limit: float) -> float:
    """Compare tokens in their new places. Give what that mends, or 0 if they do not then match."""
    if not len(ours):
        return 0
    error, doubt = tokens.compare(ours, theirs)
    before = tokens.error[theirs]
    if level_of(error, doubt) > 2 * limit or error.sum() > before.sum() / 4:
        return 0
    return max(0, float((_capped(before) - _capped(error)).sum()))


def _capped(gaps: Floats) -> Floats:
    return np.minimum(np.abs(gaps), 1)
