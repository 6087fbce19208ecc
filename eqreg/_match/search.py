"""Proposes recipes for one array, the cheapest first, and keeps only what rebuilding it proves."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from eqreg._match.constants import Fitter
from eqreg._match.index import BY_ORDER, BY_VALUES, Index
from eqreg._match.joins import described
from eqreg._match.likeness import Likeness
from eqreg._match.traces import EXACT_WINDOWS, ORDER_WINDOWS, Trace, line_traces, value_traces
from eqreg._model.difference import Difference
from eqreg._recipes.algebra import Recipe, Slice
from eqreg._recipes.arrays import Array, Arrays, Values, tiles
from eqreg._recipes.proof import rebuilds
from eqreg._recipes.whole import arrangements

Comparer = Callable[[Values, Array], Difference | None]
"""Compares rebuilt values with a target, under the caller's tolerance."""

_MAX_RIVALS = 4
_MIN_TELLING = 4
"""A slice of fewer values than this may lie in an array by chance."""

_AS_NEAR = 1.5
"""Under a tolerance, a recipe fits as well as the best if its error is within this factor."""


@dataclass(frozen=True)
class Finding:
    """What the values say of one array.

    Attributes:
        recipe: One that is proved, if any is.
        is_ambiguous: The values allow others as well.
        rivals: The others that were proved too.
        twins: For each array of `recipe` that has twins, the names of them all.
        nearest: With no recipe, the one that came closest, and the values that break it.
    """

    recipe: Recipe | None = None
    is_ambiguous: bool = False
    rivals: Sequence[Recipe] = ()
    twins: Sequence[Sequence[str]] = ()
    nearest: tuple[Recipe, Difference] | None = None

    @property
    def decided(self) -> Recipe | None:
        """The recipe, if it is the only one."""
        return None if self.is_ambiguous else self.recipe


class Search:
    """Explains arrays by those of one source."""

    def __init__(self, sources: Arrays, compare: Comparer, *, is_tolerant: bool) -> None:
        self.sources, self._compare, self._is_tolerant = sources, compare, is_tolerant
        self._fitter = Fitter(sources)
        self._likeness = Likeness(sources, is_tolerant=is_tolerant)
        self._indexes: dict[str, Index] = {}
        self._errors: dict[tuple[Recipe, Array], float] = {}

    def error(self, recipe: Recipe, target: Array) -> float:
        """Give the distance between what a recipe makes and the target.

        It is 0 if they are the same, and infinite unless they are within the tolerance.
        """
        if (recipe, target) not in self._errors:
            try:
                self._errors[recipe, target] = self._measure(recipe, target)
            except (LookupError, ValueError):
                return math.inf
        return self._errors[recipe, target]

    def _measure(self, recipe: Recipe, target: Array) -> float:
        if not recipe.dtypes(self.sources) <= {target.dtype}:
            return math.inf
        if rebuilds(recipe, target, self.sources):
            return 0
        # A constant array is more likely one that the converter forgot to fill than a noisy copy.
        if not self._is_tolerant or target.is_constant:
            return math.inf
        made = recipe.build(self.sources)
        return math.inf if self._compare(made, target) else _distance(made, target.read())

    def holds(self, recipe: Recipe, target: Array, rival: Recipe | None = None) -> bool:
        """Tell whether a recipe gives the target, and fits it about as well as a rival does.

        A tolerance that is meant for quantized matrices would also let one norm pass for another.
        """
        error = self.error(recipe, target)
        if error in (0, math.inf) or rival is None:
            return error < math.inf
        return error <= _AS_NEAR * self.error(rival, target)

    def explain(self, target: Array) -> Finding:
        """Find the recipe for an array, or else the one that comes nearest."""
        found = self._find(target)
        read = found.recipe.names if found.recipe else []
        if read and (target.is_constant or any(self.sources[name].flat_axes for name in read)):
            return replace(found, is_ambiguous=True)
        return found

    def _find(self, target: Array) -> Finding:
        if target.dtype not in self._indexes:
            self._indexes[target.dtype] = Index(self.sources.values(), target)
        index = self._indexes[target.dtype]
        wholes = (each for x in index.wholes(target) for each in arrangements(x, target.shape))
        if proved := self._proved((self._in_dtype(x, target) for x in wholes), target):
            return self._finding(proved, index)
        if target.is_constant:
            return Finding(is_ambiguous=self._may_come_of_constants(target))
        failed: list[Recipe] = []
        exact, by_order = (
            chain(line_traces(target, index, probe), value_traces(target, index, windows))
            for probe, windows in ((BY_VALUES, EXACT_WINDOWS), (BY_ORDER, ORDER_WINDOWS))
        )
        return (
            self._by_traces(exact, target, index, failed)
            or self._by_resemblance(target, failed)
            or self._by_traces(by_order, target, index, failed)
            or Finding(nearest=self._nearest(failed, target))
        )

    def _by_traces(
        self, traces: Iterable[Trace], target: Array, index: Index, failed: list[Recipe]
    ) -> Finding | None:
        for trace in traces:
            recipe = described(trace)
            if recipe and (proved := self._attempt(recipe, target, failed)):
                is_picked = any(isinstance(step, Slice) for step in recipe.steps())
                is_guess = trace.is_guess or (is_picked and target.size < _MIN_TELLING)
                return self._finding([proved], index, is_guess=is_guess)
        return None

    def _by_resemblance(self, target: Array, failed: list[Recipe]) -> Finding | None:
        attempts = (self._attempt(each, target, failed) for each in self._likeness.of(target))
        passed = sorted(filter(None, attempts), key=lambda each: self.error(each, target))
        proved = [each for each in passed if self.holds(each, target, rival=passed[0])]
        return Finding(proved[0], len(proved) > 1, proved[1:]) if proved else None

    def _attempt(self, moves: Recipe, target: Array, failed: list[Recipe]) -> Recipe | None:
        """Prove a recipe that only moves values, as it is or with constants. Note what fails."""
        plain = self._in_dtype(moves, target)
        if plain in failed:
            return None
        if self.holds(plain, target):
            return plain
        fitted = self._in_dtype(self._fitter.fitted(moves, target), target)
        if fitted != plain and self.holds(fitted, target):
            return fitted
        failed += dict.fromkeys([plain, fitted])
        return None

    def _in_dtype(self, recipe: Recipe, target: Array) -> Recipe:
        return recipe.cast_to(target.dtype, self.sources)

    def _proved(self, recipes: Iterable[Recipe], target: Array) -> list[Recipe]:
        proved = (recipe for recipe in recipes if not self.error(recipe, target))
        return list(islice(proved, _MAX_RIVALS))

    def _finding(self, proved: list[Recipe], index: Index, *, is_guess: bool = False) -> Finding:
        names = dict.fromkeys(name for recipe in proved for name in recipe.names)
        twins = [index.twins[name] for name in names if len(index.twins[name]) > 1]
        return Finding(proved[0], is_guess or bool(proved[1:] or twins), proved[1:], twins)

    def _nearest(self, failed: list[Recipe], target: Array) -> tuple[Recipe, Difference] | None:
        differences = ((x, self._compare(x.build(self.sources), target)) for x in failed)
        misses = [(recipe, found) for recipe, found in differences if found]
        return min(misses, key=lambda miss: miss[1].details.get("count", math.inf), default=None)

    def _may_come_of_constants(self, target: Array) -> bool:
        """Tell whether joining, cutting or offsetting constant arrays could give this one."""
        value = target.corners[0].item()
        return value in self._constants[0] or target.size in self._constants[1]

    @cached_property
    def _constants(self) -> tuple[set[object], set[int]]:
        """The values and the sizes of the constant arrays."""
        found = [each for each in self.sources.values() if each.is_constant]
        return {each.corners[0].item() for each in found}, {each.size for each in found}


def _distance(a: Values, b: Values) -> float:
    """Give the L2 distance over the finite values of two arrays that are not the same."""
    total = 0.0
    with np.errstate(all="ignore"):
        for box in tiles(a.shape):
            gaps = np.abs(np.subtract(a[box], b[box], dtype=np.result_type(a, b, np.float32)))
            total += np.square(gaps[np.isfinite(gaps)], dtype=float).sum()
    return min(max(math.sqrt(total), sys.float_info.min), sys.float_info.max)
