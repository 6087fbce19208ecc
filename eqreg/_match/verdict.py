"""Puts the findings together: what is explained, what is left over, and the text that says so."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from eqreg._match.nests import Nest
from eqreg._match.search import Finding, Search
from eqreg._match.siblings import Family, family_of, numbers_of
from eqreg._model.text import listing, plural, printable
from eqreg._recipes.algebra import Recipe, Reshape, Slice, Take, Unary
from eqreg._recipes.arrays import Array, Values
from eqreg._report.as_text import Line
from eqreg._report.groups import gather

_MAX_ENTRIES = 10
_MAX_NAMES = 3
_GENERIC = ("weight", "bias", "kernel")
_WORD = re.compile(r"[a-z]+")
_SYMBOL = re.compile(r"\{.*?\}|\*")


class Verdict:
    """The outcome of a search, by the names of the arrays.

    Attributes:
        recipes: Each that is proved. For an ambiguous array, the one whose names are most alike.
        unexplained: With what is known of each: its nearest recipe, or why it cannot be read.
        unused: With how much of each was used.
        ambiguous: With what else the values allow.
        odd: With each one's recipe, and that of its siblings.
        inexact: The explained arrays that needed the tolerance.
    """

    def __init__(
        self, source: Nest, target: Nest, search: Search, on_array: Callable[[str, int, int], None]
    ) -> None:
        self._source, self._target = source, target
        findings: dict[str, Finding] = {}
        for name, array in target.arrays.items():
            on_array(name, len(findings), len(target.arrays))
            findings[name] = search.explain(array)
        self._families = [
            Family({name: target.arrays[name] for name in names}, findings, search)
            for names in gather(findings, family_of)
        ]
        namer = _Namer()
        self.recipes = {
            name: namer.likeliest(found.recipe, found.twins, name)
            for name, found in findings.items()
            if found.recipe
        }
        self.ambiguous = {
            name: self._doubt(name, found) for name, found in findings.items() if found.is_ambiguous
        }
        self.unexplained = target.unreadable | {
            name: _miss(found, target.arrays[name])
            for name, found in findings.items()
            if not (found.recipe or found.is_ambiguous)
        }
        self.odd = {
            name: _oddity(self.recipes[name], expected)
            for family in self._families
            for name, expected in family.odd.items()
        }
        self.inexact = {
            name
            for name, found in findings.items()
            if found.recipe and search.error(found.recipe, target.arrays[name])
        }
        self.unused = source.unreadable | dict(self._unused(findings.values()))

    def _doubt(self, name: str, found: Finding) -> str:
        if not found.recipe:
            return "it is constant, as are several arrays that it could be made of"
        reasons = [f"or {rival}" for rival in found.rivals[:1]]
        reasons += [f"{listing(x[:_MAX_NAMES], len(x))} are equal" for x in found.twins[:1]]
        reasons = reasons or ["but the values are too few or too alike to rule out others"]
        return "\n".join([f"may be {self.recipes[name]}", *reasons])

    def _unused(self, findings: Iterable[Finding]) -> Iterator[tuple[str, str]]:
        """Find what no recipe reads. What an ambiguous array may have come from is not named."""
        findings = [each for each in findings if each.is_ambiguous]
        twins = {id(names): names for found in findings for names in found.twins}
        excused = {name for names in twins.values() for name in names}
        excused |= {name for found in findings for rival in found.rivals for name in rival.names}
        reads: dict[str, set[Recipe]] = defaultdict(set)
        for recipe in self.recipes.values():
            for read in _reads(recipe):
                reads[read.names[0]].add(read)
        for name, array in self._source.arrays.items():
            if name in excused or Take(name) in reads[name]:
                continue
            if not reads[name]:
                yield name, _described(array)
            elif (used := _count_used(array, reads[name])) < array.size:
                yield name, f"{array.size - used:,} of its {array.size:,} values"

    def lines(self) -> list[Line]:
        """Write a line for each rule, and then what is wrong, which a long list must not bury."""
        problems = {
            "odd": self.odd,
            "ambiguous": self.ambiguous,
            "unexplained": self.unexplained,
            "unused": self.unused,
        }
        total = len(self._target.paths)
        explained = total - len(self.unexplained) - len(self.ambiguous)
        counts = ", ".join(f"{len(each):,} {kind}" for kind, each in problems.items() if each)
        headline = (
            f"{explained:,} of {plural(total, 'array')} explained{f'; {counts}' * bool(counts)}"
        )
        sections = [[Line(text=headline)], list(self._rules())]
        sections += [[Line(text=f"{kind}:"), *_entries(x)] for kind, x in problems.items() if x]
        if others := self._target.others:
            names = listing(others[:_MAX_NAMES], len(others))
            sections.append([Line(text=f"not checked: {names}")])
        lines = [line for section in sections if section for line in (Line(), *section)][1:]
        return [Line(*map(printable, line)) for line in lines]

    def _rules(self) -> Iterator[Line]:
        for family in self._families:
            for rule in family.rules:
                if members := [name for name in rule.members if name not in family.odd]:
                    name, recipe = replace(rule, members=members).written()
                    if len(members) == 1:
                        name, recipe = members[0], self.recipes[members[0]]
                    yield Line(
                        name, f" = {recipe.rewritten(self._abbreviated)}{self._remark(members)}"
                    )

    def _remark(self, names: list[str]) -> str:
        inexact = len(self.inexact.intersection(names))
        remarks = [f"{len(names):,} times"] * (len(names) > 1)
        if inexact:
            remarks.append(f"{inexact:,} " * (inexact < len(names)) + "within the tolerance")
        return f"    ({', '.join(remarks)})" if remarks else ""

    def _abbreviated(self, step: Recipe) -> Recipe:
        """Drop the start of a name in a rule, as far as it has no number and the rest is unique."""
        if not (isinstance(step, Take) and "*" in step.name):
            return step
        keys, starred = step.name.split("."), family_of(_SYMBOL.sub("0", step.name)).split(".")
        numbered = [n for n, (a, b) in enumerate(zip(keys, starred, strict=False)) if a != b]
        for start in reversed(range(min(numbered, default=len(keys)))):
            is_generic = "*" in keys[start] or keys[start] in _GENERIC
            if self._endings[".".join(starred[start:])] == 1 and not is_generic:
                return Take(".".join(keys[start:]))
        return step

    @cached_property
    def _endings(self) -> Counter[str]:
        """How many families of the source have each ending."""
        families = [name.split(".") for name in set(map(family_of, self._source.paths))]
        return Counter(".".join(keys[n:]) for keys in families for n in range(len(keys)))


class _Namer:
    """Picks among twins by their names. That decides nothing, but makes `apply` worth a try."""

    def __init__(self) -> None:
        self._by_numbers: dict[str, dict[tuple[int, ...], list[str]]] = {}

    def likeliest(self, recipe: Recipe, twins: Sequence[Sequence[str]], target: str) -> Recipe:
        """Read, of each set of twins, the one with the target's numbers and most of its words."""
        words, chosen = set(_WORD.findall(target.lower())), dict[Recipe, Recipe]()
        for names in twins:
            if names[0] not in self._by_numbers:
                groups = gather(names, numbers_of)
                self._by_numbers[names[0]] = {numbers_of(each[0]): each for each in groups}
            alike = self._by_numbers[names[0]].get(numbers_of(target), names[:1])
            best = min(alike, key=lambda name: len(words ^ set(_WORD.findall(name.lower()))))
            chosen[Take(names[0])] = Take(best)
        return recipe.rewritten(lambda step: chosen.get(step, step)) if chosen else recipe


def _described(array: Array) -> str:
    return f"{array.dtype}, shape {array.shape}"


def _oddity(recipe: Recipe, expected: Recipe | None) -> str:
    if expected is None:
        return f"is {recipe}\nthe layers that it joins are out of order, or not all made alike"
    return f"is {recipe}\nits siblings suggest {expected}"


def _miss(found: Finding, array: Array) -> str:
    if not found.nearest:
        return _described(array)
    recipe, difference = found.nearest
    return f"is nearly {recipe}\n{difference.message}"


def _reads(recipe: Recipe) -> Iterator[Recipe]:
    """Give the steps that select values: the last slice of each array, or else the array."""
    if isinstance(recipe, (Take, Slice)):
        yield recipe
    else:
        for operand in recipe.operands:
            yield from _reads(operand)


def _count_used(array: Array, reads: Iterable[Recipe]) -> int:
    """Mark the values that slices reach. A reshape below a slice only splits axes, so is a view."""
    is_used = np.zeros(array.shape, bool)

    def reached(step: Recipe) -> Values:
        if not isinstance(step, Unary):
            return is_used
        flags = reached(step.operand)
        return step.on(flags) if isinstance(step, (Slice, Reshape)) else flags

    for read in reads:
        reached(read)[...] = True
    return int(np.count_nonzero(is_used))


def _entries(notes: Mapping[str, str]) -> Iterator[Line]:
    """Show the first of each family with its note, and name a few of the others."""
    families = gather(notes, family_of)
    for first, *others in families[:_MAX_ENTRIES]:
        head, *rest = notes[first].split("\n")
        yield Line(f"  {first}", f"    {head}")
        if others:
            rest.append(f"also {listing(others[:_MAX_NAMES], len(others))}")
        yield from (Line(text=f"      {line}") for line in rest)
    if hidden := sum(map(len, families[_MAX_ENTRIES:])):
        yield Line(text=f"  ... and {hidden:,} more")
