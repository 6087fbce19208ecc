"""Finds the scale, the offset or the extra cast that makes a recipe's values into the target's."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from eqreg._recipes.algebra import Arithmetic, Fill, Join, Pad, Recipe, constant_text
from eqreg._recipes.arrays import NARROW_FLOATS, Array, Arrays, Values, cast, spacing

_SAMPLE = 2048
_MAX_SAMPLE = 1 << 16
_KNOWN = 8
_ROUNDS = 6
_MIN_DISTINCT = 4
"""With fewer values than this, some constant would fit by chance."""


class _Pairs(NamedTuple):
    """Values of a source beside those that the target has in their places, and the two dtypes."""

    ours: Values
    theirs: Values
    source: str
    target: str

    @property
    def dtypes(self) -> list[str]:
        """Those that a converter may have computed in."""
        wider = ["float32"] * (self.source in NARROW_FLOATS)
        return list(dict.fromkeys([self.source, self.target, *wider]))

    def some(self, positions: Values) -> _Pairs:
        """Take a bounded number of finite pairs from among these positions."""
        positions = np.unique(positions[:: len(positions) // (_SAMPLE + 1) + 1])
        ours, theirs = self.ours[positions], self.theirs[positions]
        is_finite = np.isfinite(ours) & np.isfinite(theirs)
        return self._replace(ours=ours[is_finite], theirs=theirs[is_finite])

    def extended(self, other: _Pairs) -> _Pairs:
        ours, theirs = np.r_[self.ours, other.ours], np.r_[self.theirs, other.theirs]
        return self._replace(ours=ours[-_MAX_SAMPLE:], theirs=theirs[-_MAX_SAMPLE:])


class _Change(NamedTuple):
    """A cast to `dtype` and then, if there is a symbol, arithmetic in it."""

    dtype: str
    symbol: str = ""
    constant: float = 0

    def after(self, recipe: Recipe, sources: Arrays) -> Recipe:
        recipe = recipe.cast_to(self.dtype, sources)
        return Arithmetic(recipe, self.dtype, self.symbol, self.constant) if self.symbol else recipe

    def misses(self, pairs: _Pairs) -> Values:
        values = cast(pairs.ours, self.dtype)
        if self.symbol:
            values = Arithmetic(Recipe(), self.dtype, self.symbol, self.constant).on(values)
        return np.flatnonzero(cast(values, pairs.target) != pairs.theirs)


class Fitter:
    """Fits constants. It tries first those that it has found before, so that layers share one."""

    def __init__(self, sources: Arrays) -> None:
        self._sources = sources
        self._known: dict[_Change, _Pairs] = {}

    def fitted(self, recipe: Recipe, target: Array) -> Recipe:
        """Add to each part of a recipe the change, if any, that fits most of its values."""
        # With a number in place of each part, the recipe shows where that part's values go.
        parts: list[Values] = []

        def marked(part: Recipe) -> Recipe:
            parts.append(part.build(self._sources))
            return Fill(parts[-1].shape, -len(parts))

        marking = _with_parts(recipe, marked)
        wanted = target.read().reshape(-1)
        if isinstance(marking, Fill):
            pairs = iter([(parts[0].reshape(-1), wanted)])
        else:
            marks, made = (each.build(self._sources).reshape(-1) for each in (marking, recipe))
            masks = (marks == -n for n in range(1, len(parts) + 1))
            pairs = ((made[mask], wanted[mask]) for mask in masks)

        def changed(part: Recipe) -> Recipe:
            [dtype] = part.dtypes(self._sources)
            with np.errstate(all="ignore"):
                change = self._change(_Pairs(*next(pairs), dtype, target.dtype))
            return change.after(part, self._sources) if change else part

        return _with_parts(recipe, changed)

    def _change(self, pairs: _Pairs) -> _Change | None:
        """Fit a sample. Rounding leaves a range of constants, so add what the choice misses."""
        if {pairs.ours.dtype.kind, pairs.theirs.dtype.kind} & {"b", "c"}:
            return None
        sample = pairs.some(np.linspace(0, len(pairs.ours) - 1, _SAMPLE, dtype=int))
        if min(len(np.unique(each)) for each in (sample.ours, sample.theirs)) < _MIN_DISTINCT:
            return None
        best = None
        for _ in range(_ROUNDS):
            change, is_exact = self._best(sample)
            if not (change and is_exact):
                return best or change
            best, missed = change, pairs.some(change.misses(pairs))
            if not len(missed.ours):
                return self._shared(change, sample, pairs)
            sample = sample.extended(missed)
        return best

    def _shared(self, change: _Change, sample: _Pairs, pairs: _Pairs) -> _Change:
        """Prefer a constant that also fits what a nearly equal one was fitted to, and keep it."""
        for known, earlier in list(self._known.items())[-_KNOWN:]:
            is_near = math.isclose(known.constant, change.constant, rel_tol=0.01)
            if is_near and (earlier.source, earlier.target) == (pairs.source, pairs.target):
                both = earlier.extended(sample)
                common, is_exact = self._best(both)
                if common and is_exact and not len(common.misses(pairs)):
                    change, sample = common, both
                    del self._known[known]
                    break
        self._known[change] = sample
        return change

    def _best(self, sample: _Pairs) -> tuple[_Change | None, bool]:
        """Give the first change that fits all, or else the best, if it is far better than none."""
        best, fewest = None, len(_Change(sample.target).misses(sample)) / 4
        if not fewest:
            return None, True
        known = [each for each in list(self._known)[-_KNOWN:] if each.dtype in sample.dtypes]
        for change in chain(reversed(known), _changes(sample)):
            if (count := len(change.misses(sample))) < fewest:
                best, fewest = change, count
            if not fewest:
                break
        return best, not fewest


def _with_parts(recipe: Recipe, change: Callable[[Recipe], Recipe]) -> Recipe:
    """Change each largest part that reads one array and joins nothing."""
    if isinstance(recipe, (Join, Pad, Fill)):
        return recipe.with_operands(lambda operand: _with_parts(operand, change))
    return change(recipe)


def _changes(sample: _Pairs) -> Iterator[_Change]:
    """Give the likely changes, the plainest first. The order of a cast and a sum matters."""
    x, y, target = sample.ours.astype(float), sample.theirs.astype(float), sample.target
    gaps, ratios = y - x, (y / x)[x != 0]
    if sample.theirs.dtype.kind != "f":
        yield _Change(target, "+", round(np.median(gaps)))
        yield _Change(target, "*", round(np.median(ratios)))
        return
    yield from (_Change(dtype) for dtype in ("bfloat16", "float16", "float32"))
    errors = spacing(sample.theirs, target).astype(float) / 2
    offset, scale = _estimate(gaps, errors), _estimate(ratios, (errors / np.abs(x))[x != 0])
    estimates = {"+": offset, "*": scale, "/": scale and 1 / scale}
    steps = [(symbol, x) for symbol, each in estimates.items() for x in _roundings(each, target)]
    for step in sorted(steps, key=lambda step: _digits(step[1])):
        is_product = step[0] == "/" and abs(math.frexp(step[1])[0]) == 0.5  # Such as * 0.125.
        if not (is_product or step == ("*", 1)):
            yield from (_Change(dtype, *step) for dtype in sample.dtypes)


def _digits(constant: float) -> int:
    """Count the significant digits of a constant, or of its square if it is written as a root."""
    return len(re.sub("[^0-9]", "", constant_text(constant)).strip("0"))


def _estimate(centres: Values, radii: Values) -> float:
    """Give the middle of what lies in all the intervals or, if nothing does, their median."""
    low, high = (centres - radii).max(), (centres + radii).min()
    return float((low + high) / 2 if low <= high else np.median(centres))


def _roundings(estimate: float, dtype: str) -> list[float]:
    """Give the constants near an estimate that a converter might have used."""
    if not 1e-30 < abs(estimate) < 1e30:
        return []
    root = math.copysign(math.sqrt(round(estimate * estimate)), estimate)
    decimals = [float(f"{estimate:.{digits}g}") for digits in (*range(1, 10), 17)]
    stored = [cast(np.array([each]), dtype).item() for each in (root, estimate)]
    single = np.float32(estimate)
    neighbours = [float(single + n * np.spacing(single)) for n in (-1, 1)]
    found = dict.fromkeys([*decimals, root, *stored, *neighbours])
    return [each for each in found if each and math.isfinite(each)]
