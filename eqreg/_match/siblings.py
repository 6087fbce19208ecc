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
from itertools import pairwise, repeat, takewhile
from typing import Any, NamedTuple

from eqreg._match.search import Finding, Search
from eqreg._recipes.algebra import DIGITS, Join, Recipe, Reshape, Slice, Span, Take, Transpose
from eqreg._recipes.arrays import Arrays
from eqreg._recipes.proof import shape_of
from eqreg._report.groups import gather

_MAX_RULES = 6
_MAX_DIGITS = 9
_LETTERS = "ijklm"


def _is_index(digits: re.Match[str]) -> bool:
    """Tell whether some digits in a name number a layer, as in ``blk.2.out`` or ``h2/attn``.

    Those that end a word name a role, as in ``blk.2.w1``, unless they come first and more follows.
    """
    before, after = digits.string[: digits.start()], digits.string[digits.end() :]
    if len(digits[0]) > _MAX_DIGITS or after[:1].isalpha():
        return False
    return not before[-1:].isalpha() or bool(after and not DIGITS.search(before))


def numbers_of(name: str) -> tuple[int, ...]:
    """Give the numbers that tell an array from its siblings."""
    return tuple(int(each[0]) for each in DIGITS.finditer(name) if _is_index(each))


def _with_numbers(name: str, numbers: Iterator[object]) -> str:
    return DIGITS.sub(lambda each: str(next(numbers)) if _is_index(each) else each[0], name)


def family_of(name: str) -> str:
    """Give the name that an array shares with its siblings."""
    return _with_numbers(name, repeat("*"))


class _Slot(NamedTuple):
    """One number in a recipe, in the name of an array or in a slice of it.

    Attributes:
        value: The number.
        part: Which of the recipe's arrays it belongs to.
        is_index: It numbers a layer in a name, or picks one member of a stack.
    """

    value: int
    part: int
    is_index: bool


def _renumbered(recipe: Recipe, change: Callable[[_Slot], Any]) -> Recipe:
    """Put what `change` makes of each number in its place. Text makes a recipe to be printed."""
    part = 0

    def in_name(digits: re.Match[str]) -> str:
        new = change(_Slot(int(digits[0]), part, _is_index(digits)))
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
    """

    example: Recipe
    formulas: tuple[_Formula, ...]
    members: list[str] = field(default_factory=list)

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

        own = (symbol(_Formula(position, 1, 0)) for position in range(len(first)))
        symbols = map(symbol, self.formulas)
        name = _with_numbers(self.members[0], own)
        return name, _renumbered(self.example, lambda _: next(symbols))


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
                for slot, (position, slope) in zip(values, trends, strict=True)
            )
            found.setdefault(formulas, Rule(recipes[name], formulas)).members.append(name)
        rules += found.values()
    return sorted(rules, key=lambda rule: -len(rule.members))


class _Trend(NamedTuple):
    """How a number of some recipes grows with the number at one position of the targets' names."""

    position: int = 0
    slope: int = 0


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
    same = [position for position, own in free.items() if own == values]
    if slot.is_index and same:
        return _Trend(same[0], 1)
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
        odd: For each odd one, the recipe that its siblings would have it follow, if it has any.
    """

    def __init__(self, targets: Arrays, findings: dict[str, Finding], search: Search) -> None:
        """Settle what the siblings can, in `findings`."""
        self._targets, self._findings, self._search = targets, findings, search
        self.odd: dict[str, Recipe | None] = {}
        self.rules = self._rules()
        tried: list[Recipe] = []
        while len(tried) < _MAX_RULES and len(targets) > 1:
            rule = next((each for each in self.rules if each.example not in tried), None)
            if rule is None:
                break
            tried.append(rule.example)
            if self._spread(rule):
                self.rules = self._rules()
        self.odd = dict(self._out_of_order())
        if self.odd:  # They must not outvote the others.
            self.rules = self._rules()
        self.odd |= self._rule_breakers()

    def _decided(self) -> dict[str, Recipe]:
        recipes = ((name, self._findings[name].decided) for name in self._targets)
        return {name: recipe for name, recipe in recipes if recipe and name not in self.odd}

    def _rules(self) -> list[Rule]:
        return rules_of(self._decided())

    def _spread(self, rule: Rule) -> bool:
        """Give a rule to the siblings for which it holds, and tell whether any took it.

        Those of a more common rule take it only if all of them can.
        """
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
        recipe, own = rule.recipe_for(name), self._findings[name].recipe
        return recipe if recipe and self._search.holds(recipe, self._targets[name], own) else None

    def _out_of_order(self) -> Iterator[tuple[str, Recipe]]:
        """Find the siblings that changed places, however each side numbers its layers."""
        recipes = self._decided()
        names = sorted(recipes, key=numbers_of)
        origins = {name: _origin(recipe) for name, recipe in recipes.items()}
        kinds = {
            name: (self._targets[name].shape, *map(family_of, recipe.names))
            for name, recipe in recipes.items()
        }
        for kind in gather(names, kinds.__getitem__):
            for run in _runs(kind):
                if len({origins[name] for name in run}) == len(run):
                    due = zip(run, sorted(run, key=origins.__getitem__), strict=True)
                    yield from ((name, recipes[other]) for name, other in due if name != other)

    def _rule_breakers(self) -> Iterator[tuple[str, Recipe | None]]:
        for own in self.rules:
            common = self.rules[:_MAX_RULES]
            others = [x for x in common if x is not own and len(x.members) >= len(own.members)]
            for name in own.members:
                if expected := next(filter(None, (self._broken(x, name) for x in others)), None):
                    yield name, expected
                elif len(self._targets) == 1 and _joins_unevenly(own.example, self._search.sources):
                    yield name, None

    def _broken(self, rule: Rule, name: str) -> Recipe | None:
        """Give the recipe that a rule has for a sibling, if it could have followed that."""
        sources, target = self._search.sources, self._targets[name]
        own = self._findings[name].recipe
        assert own is not None
        numbered = rule.recipe_for(name)
        expected = numbered or _reading(rule.example, own.names)
        if not expected or expected == own:
            return None
        if not all(x in sources for x in expected.names):  # A layer too many may repeat another.
            is_repeat = any(self._findings[each].recipe == own for each in rule.members)
            return numbered if is_repeat else None
        ours, theirs = ([sources[x].shape for x in y.names] for y in (expected, rule.example))
        if numbered and ours == theirs:
            return expected
        # Where sizes or roles differ, so may slices and shapes, and only the kinds of steps count.
        # A layer may also need a permutation of its own, as the first one after a flatten does.
        mine, common = _gist(own), _gist(expected)
        is_permuted = {Reshape, Transpose} <= {kind for kind, _ in mine} and len(mine) > len(common)
        if mine == common or is_permuted or [*map(len, ours)] != [*map(len, theirs)]:
            return None
        try:
            fits = shape_of(expected, sources) == target.shape
        except (LookupError, ValueError):
            return None
        return expected if fits and not self._search.holds(expected, target, own) else None


def _origin(recipe: Recipe) -> tuple[int, ...]:
    """Give the numbers of the layers, or of the members of a stack, that a recipe reads."""
    return tuple(sorted(slot.value for slot in _slots(recipe) if slot.is_index))


def _runs(names: list[str]) -> Iterator[list[str]]:
    """Give each group of siblings that differ in only one number, such as a layer's experts."""
    numbers = {name: numbers_of(name) for name in names}
    for position in range(len(numbers[names[0]])):
        others = {name: (own[:position], own[position + 1 :]) for name, own in numbers.items()}
        yield from gather(names, others.__getitem__)


def _joins_unevenly(recipe: Recipe, sources: Arrays) -> bool:
    """Tell whether a recipe joins three or more like layers out of order, or treats them unalike.

    An array that holds all layers, as those of ``jax.lax.scan`` do, has its siblings within.
    """
    for parts in (step.parts for step in recipe.steps() if isinstance(step, Join)):
        kinds = {tuple((family_of(x), sources[x].shape) for x in part.names) for part in parts}
        origins = [_origin(part) for part in parts]
        if len(kinds) == 1 and len(set(origins)) == len(parts) > 2:
            forms = {_renumbered(part, lambda _: "#") for part in parts}
            if len(forms) > 1 or origins != sorted(origins):
                return True
    return False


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
