"""Compares the recipes of arrays whose names differ only in numbers, as those of layers do.

A *rule* is a recipe whose numbers follow those in the target's name. Where the values cannot tell,
the rule of the siblings decides. An array that breaks it is *odd*.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise, takewhile
from typing import Any, NamedTuple

from eqreg._match.search import Finding, Search
from eqreg._recipes.algebra import DIGITS, Recipe, Reshape, Slice, Span, Take, Transpose
from eqreg._recipes.arrays import Arrays
from eqreg._recipes.proof import shape_of
from eqreg._report.groups import gather

NUMBER = re.compile(r"(?<![^./_#])([0-9]{1,9})(?![^./_#])")
"""A number that stands alone in a name. The 1 of ``w1`` names a role, and not a layer."""

_MAX_RULES = 6
_LETTERS = "ijklm"


def numbers_of(name: str) -> tuple[int, ...]:
    """Give the numbers that tell an array from its siblings."""
    return tuple(map(int, NUMBER.findall(name)))


def family_of(name: str) -> str:
    """Give the name that an array shares with its siblings."""
    return NUMBER.sub("*", name)


class _Slot(NamedTuple):
    """One number in a recipe, in the name of an array or in a slice of it.

    Attributes:
        value: The number.
        part: Which of the recipe's arrays it belongs to.
        is_index: It stands alone in a name, or picks one member of a stack.
    """

    value: int
    part: int
    is_index: bool


def _renumbered(recipe: Recipe, change: Callable[[_Slot], Any]) -> Recipe:
    """Put what `change` makes of each number in its place. Text makes a recipe to be printed."""
    part = 0

    def in_name(digits: re.Match[str]) -> str:
        is_index = NUMBER.match(digits.string, digits.start()) is not None
        new = change(_Slot(int(digits[0]), part, is_index))
        return str(new).zfill(len(digits[0]) * (type(new) is int and digits[0][0] == "0"))

    def in_index(each: int | Span | None) -> Any:
        if isinstance(each, Span):
            start, stop = (change(_Slot(number, part, False)) for number in each[:2])
            return Span(start, stop, each.step)
        return None if each is None else change(_Slot(each, part, True))

    def in_step(step: Recipe) -> Recipe:
        nonlocal part
        if isinstance(step, Take):
            part += 1
            return Take(DIGITS.sub(in_name, step.name))
        if isinstance(step, Slice):
            return replace(step, index=tuple(map(in_index, step.index)))
        return step

    return recipe.rewritten(in_step)


def _slots(recipe: Recipe) -> list[_Slot]:
    found: list[_Slot] = []
    _renumbered(recipe, found.append)
    return found


class _Formula(NamedTuple):
    """A number of a recipe, as ``slope * numbers[position] + base``. With no slope, a constant."""

    position: int
    slope: int
    base: int

    def of(self, numbers: Sequence[int]) -> int:
        return self.slope * numbers[self.position] + self.base if self.slope else self.base


@dataclass
class Rule:
    """The recipe that some siblings share.

    Attributes:
        example: That of the first of them.
        formulas: One for each of its numbers.
        members: The siblings' names.
        is_shuffled: The source has the same layers, and these took another's.
    """

    example: Recipe
    formulas: tuple[_Formula, ...]
    members: list[str] = field(default_factory=list)
    is_shuffled: bool = False

    def recipe_for(self, name: str) -> Recipe | None:
        """Give the recipe for another sibling, unless a number that the rule ignores is new.

        Such a number names a role, as in ``Dense_0`` and ``Dense_1``, and no layer.
        """
        if self._role(name) not in self._roles:
            return None
        values = (formula.of(numbers_of(name)) for formula in self.formulas)
        return _renumbered(self.example, lambda _: next(values))

    def _role(self, name: str) -> tuple[int, ...]:
        used = {formula.position for formula in self.formulas if formula.slope}
        return tuple(x for position, x in enumerate(numbers_of(name)) if position not in used)

    @cached_property
    def _roles(self) -> set[tuple[int, ...]]:
        return set(map(self._role, self.members))

    def written(self) -> tuple[str, Recipe]:
        """Give the members' name and recipe, with stars where the numbers are simply the same."""
        first = numbers_of(self.members[0])
        varies = [len(set(each)) > 1 for each in zip(*map(numbers_of, self.members), strict=True)]
        slots = zip(_slots(self.example), self.formulas, strict=True)
        bound = [(slot.part, x) for slot, x in slots if x.slope and varies[x.position]]
        is_plain = (
            all((x.slope, x.base) == (1, 0) for _, x in bound)
            and all(a < b for a, b in pairwise((part, x.position) for part, x in bound))
            and len({x.position for _, x in bound}) in (0, sum(varies))
        )

        def symbol(formula: _Formula) -> Any:
            position, slope, base = formula
            if not (slope and varies[position]):
                return formula.of(first)
            letter = _LETTERS[sum(varies[:position]) % len(_LETTERS)]
            term = f"{slope}*" * (slope != 1) + letter + f"{base:+}" * bool(base)
            return "*" if is_plain else f"{{{term}}}"

        words = NUMBER.split(self.members[0])
        for position in compress(range(len(first)), varies):
            words[2 * position + 1] = symbol(_Formula(position, 1, 0))
        symbols = map(symbol, self.formulas)
        return "".join(words), _renumbered(self.example, lambda _: next(symbols))


def rules_of(recipes: Mapping[str, Recipe]) -> list[Rule]:
    """Sort the recipes of one family into rules, the most common first."""
    rules: list[Rule] = []
    for names in gather(recipes, lambda name: _renumbered(recipes[name], lambda _: "#")):
        numbers = [numbers_of(name) for name in names]
        slots = [_slots(recipes[name]) for name in names]
        trends = _trends(numbers, list(zip(*slots, strict=True)))
        found: dict[Hashable, Rule] = {}
        for name, own, values in zip(names, numbers, slots, strict=True):
            formulas = tuple(
                _Formula(position, slope, slot.value - (slope and slope * own[position]))
                for slot, (position, slope, _) in zip(values, trends, strict=True)
            )
            is_shuffled = any(
                x.base and y.is_shuffle for x, y in zip(formulas, trends, strict=True)
            )
            rule = found.setdefault(formulas, Rule(recipes[name], formulas, [], is_shuffled))
            rule.members.append(name)
        rules += found.values()
    return sorted(rules, key=lambda rule: -len(rule.members))


class _Trend(NamedTuple):
    position: int = 0
    slope: int = 0
    is_shuffle: bool = False


def _trends(numbers: list[tuple[int, ...]], columns: list[Sequence[_Slot]]) -> list[_Trend]:
    """Say, for each number of some like recipes, which number of the target it goes with.

    Within one array, just one number may go with each. Otherwise a line through two layers would
    excuse any mistake in one of them. The two ends of a span count as one.
    """
    trends: dict[int, _Trend] = {}
    taken: dict[tuple[int, int], _Trend] = {}
    for n in sorted(range(len(columns)), key=lambda n: not columns[n][0].is_index):
        slot, values = columns[n][0], [each.value for each in columns[n]]
        is_stop = not slot.is_index and n - 1 in trends and not columns[n - 1][0].is_index
        ends = {trends[n - 1].position} if is_stop and trends[n - 1].slope else set()
        free = [x for x in range(len(numbers[0])) if (slot.part, x) not in taken or x in ends]
        trends[n] = trend = _trend({x: [each[x] for each in numbers] for x in free}, values, slot)
        if trend.slope:
            taken[slot.part, trend.position] = trend
    return [trends[n] for n in range(len(columns))]


def _trend(free: Mapping[int, list[int]], values: list[int], slot: _Slot) -> _Trend:
    if slot.is_index:
        if same := [position for position, own in free.items() if own == values]:
            return _Trend(same[0], 1)
        shuffled = [position for position, own in free.items() if sorted(own) == sorted(values)]
        if shuffled:
            best = max(shuffled, key=lambda x: sum(map(int.__eq__, free[x], values)))
            return _Trend(best, 1, is_shuffle=True)
    support = {_Trend(): _most(values)[1]}
    for position, own in free.items():
        steps = ((b - a, y - x) for (a, x), (b, y) in pairwise(zip(own, values, strict=True)))
        slopes = [rise // run for run, rise in steps if run and rise * run > 0 and not rise % run]
        for slope in dict.fromkeys([1, _most(slopes or [1])[0]]):
            bases = [value - slope * number for number, value in zip(own, values, strict=True)]
            support[_Trend(position, slope)] = _most(bases)[1]
    return max(support, key=support.__getitem__)


def _most(values: Iterable[int]) -> tuple[int, int]:
    return Counter(values).most_common(1)[0]


class Family:
    """The siblings in a target, and what was found for each.

    Attributes:
        rules: Those of the siblings that are decided.
        odd: For each odd one, the recipe that its siblings would have it follow, if any.
    """

    def __init__(self, targets: Arrays, findings: dict[str, Finding], search: Search) -> None:
        """Settle what the siblings can, in `findings`."""
        self._targets, self._findings, self._search = targets, findings, search
        self.rules = self._rules()
        tried: list[Recipe] = []
        while len(tried) < _MAX_RULES and len(targets) > 1:
            rule = next((each for each in self.rules if each.example not in tried), None)
            if rule is None:
                break
            tried.append(rule.example)
            if self._spread(rule):
                self.rules = self._rules()
        self.odd = dict(self._odd_ones())

    def _rules(self) -> list[Rule]:
        recipes = ((name, self._findings[name].decided) for name in self._targets)
        return rules_of({name: recipe for name, recipe in recipes if recipe})

    def _spread(self, rule: Rule) -> bool:
        """Give a rule to the siblings for which it holds. A more common one yields only whole."""
        larger = [each.members for each in self.rules if len(each.members) > len(rule.members)]
        settled = {*rule.members, *(name for names in larger for name in names)}
        adopted: dict[str, Finding] = {}
        for names in (*larger, *([name] for name in self._targets if name not in settled)):
            proved = list(takewhile(bool, (self._following(rule, name) for name in names)))
            if len(proved) == len(names):
                adopted |= zip(names, map(Finding, proved), strict=True)
        self._findings |= adopted
        return bool(adopted)

    def _following(self, rule: Rule, name: str) -> Recipe | None:
        recipe = rule.recipe_for(name)
        return recipe if recipe and self._search.holds(recipe, self._targets[name]) else None

    def _odd_ones(self) -> Iterator[tuple[str, Recipe | None]]:
        for own in self.rules:
            common = self.rules[:_MAX_RULES]
            others = [x for x in common if x is not own and len(x.members) >= len(own.members)]
            for name in own.members:
                expected = next(filter(None, (self._broken(x, name) for x in others)), None)
                if expected or own.is_shuffled:
                    yield name, expected

    def _broken(self, rule: Rule, name: str) -> Recipe | None:
        """Give the recipe that a rule has for a sibling, if that could have been followed."""
        sources, target, own = (
            self._search.sources,
            self._targets[name],
            self._findings[name].recipe,
        )
        assert own is not None
        numbered = rule.recipe_for(name)
        expected = numbered or _reading(rule.example, own.names)
        if not expected or expected == own or not all(x in sources for x in expected.names):
            return None
        ours, theirs = ([sources[x].shape for x in y.names] for y in (expected, rule.example))
        if numbered and ours == theirs:
            return expected
        # Layers of other sizes have other numbers, and one may also need a permutation of its own.
        mine, common = _gist(own), _gist(expected)
        is_permuted = {Reshape, Transpose} <= {kind for kind, _ in mine} and len(mine) > len(common)
        if mine == common or is_permuted or [*map(len, ours)] != [*map(len, theirs)]:
            return None
        try:
            fits = shape_of(expected, sources) == target.shape
        except (LookupError, ValueError):
            return None
        return expected if fits and not self._search.holds(expected, target) else None


def _reading(recipe: Recipe, names: list[str]) -> Recipe | None:
    """Give the same steps on other arrays, if their names differ only in numbers."""
    if [DIGITS.sub("#", x) for x in names] != [DIGITS.sub("#", x) for x in recipe.names]:
        return None
    others = iter(names)
    return recipe.rewritten(lambda step: Take(next(others)) if isinstance(step, Take) else step)


def _gist(recipe: Recipe) -> list[tuple[type, object]]:
    """Give the steps of a recipe, with none of the numbers that depend on sizes."""
    kept = ("name", "axes", "dtype", "symbol", "to_halves")
    return [(type(step), [getattr(step, each, None) for each in kept]) for step in recipe.steps()]
