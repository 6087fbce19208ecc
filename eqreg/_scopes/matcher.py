"""Follows the patterns of `ignore`, `only` and `at` down a nest, one key at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from types import NoneType
from typing import NamedTuple

from eqreg._model.options import Settings, is_stricter
from eqreg._model.path import Pattern, Step, any_depth, any_key
from eqreg._scopes.dotted import DottedKeys, Progress


class Directive(NamedTuple):
    """What to do where a pattern matches: change settings or, with None, skip."""

    pattern: Pattern
    changes: Settings | None
    selects: bool = False
    """It is a pattern of `only`."""


class Pending:
    """The patterns that have matched so far, and need further keys. False if there are none.

    Those that have matched by wildcards alone are the same at all places of one depth. They are
    kept apart, in `common`, so that a thousand of ``**.name`` cost a place no more than one does.

    Attributes:
        whatever_the_key: Where the patterns that are not in `common` stand after any key.
        may_select: One is a pattern of `only`.
        naming_a_row: The text of one whose next step is an index, if there is any.
        may_select_rows: The text of a pattern of `only` with nothing but indices left, if any.
        may_enter_a_row: The next step of one is a wildcard for one key.
        may_end_at_a_row: One could match an item of a sequence.
    """

    def __init__(
        self, progress: Sequence[Progress], directives: Sequence[Directive], common: Pending | None
    ) -> None:
        self.common = common
        self._own = [(each, directives[each[0]]) for each in progress]
        self.whatever_the_key: list[Progress] = []
        self.may_select: bool = bool(common and common.may_select)
        self.naming_a_row: str | None = common.naming_a_row if common else None
        self.may_select_rows: str | None = common.may_select_rows if common else None
        self.may_enter_a_row: bool = bool(common and common.may_enter_a_row)
        self.may_end_at_a_row: bool = bool(common and common.may_end_at_a_row)
        # Literal keys are looked up, so that a thousand of them cost no more than one.
        self._by_name: dict[str | int, list[Progress]] = defaultdict(list)
        self._to_try: list[tuple[Step, Progress]] = []
        for (number, done), directive in self._own:
            self._index(directive.pattern.steps[done], number, done)
            self._note(directive, directive.pattern.steps[done:])

    def __bool__(self) -> bool:
        return bool(self._own or self.common)

    @property
    def progress(self) -> list[Progress]:
        """How far each pattern has come."""
        return [*(self.common.progress if self.common else ()), *(each for each, _ in self._own)]

    @cached_property
    def directives(self) -> list[Directive]:
        """What each pattern stands for."""
        return [each for each, _ in self.remaining()]

    def remaining(self) -> Iterator[tuple[Directive, Sequence[Step]]]:
        """Give each pattern with the steps that it has still to match."""
        if self.common:
            yield from self.common.remaining()
        for (_, done), each in self._own:
            yield each, each.pattern.steps[done:]

    def advance(self, *keys: object, splits: bool) -> tuple[Progress, ...]:
        """Move past these keys the patterns that single out one: whole, or by its parts."""
        found = [*self.common.advance(*keys, splits=splits)] if self.common else []
        for key in keys if self._own else ():
            if isinstance(key, str):
                found += self._by_name.get(str.__str__(key), ())
                if splits and "." in key:
                    found += self._dotted.advance(str.__str__(key))
            elif type(key) is int:
                found += self._by_name.get(key, ())
            if self._to_try:
                found += [after for step, after in self._to_try if step(key)]
        return tuple(found)

    @cached_property
    def _dotted(self) -> DottedKeys:
        return DottedKeys((progress, each.pattern) for progress, each in self._own)

    def _index(self, step: Step, number: int, done: int) -> None:
        if step is any_depth or step is any_key:
            self.whatever_the_key.append((number, done + (step is any_key)))
        elif step.name is not None:
            self._by_name[step.name].append((number, done + 1))
        elif step.index is not None:
            self._by_name[step.index].append((number, done + 1))
        else:
            self._to_try.append((step, (number, done + 1)))

    def _note(self, directive: Directive, rest: Sequence[Step]) -> None:
        only_rows = all(step is any_key or step.is_index for step in rest)
        self.may_select |= directive.selects
        self.may_enter_a_row |= rest[0] is any_key
        self.may_end_at_a_row |= only_rows and len(rest) == 1
        if rest[0].is_index:
            self.naming_a_row = self.naming_a_row or directive.pattern.text
        if only_rows and directive.selects:
            self.may_select_rows = self.may_select_rows or directive.pattern.text


class Arrival(NamedTuple):
    """What the patterns say of one place.

    Attributes:
        pending: Those that go on.
        changes: What those that end here change, or None if the place is ignored.
        selects: One of those is a pattern of `only`.
        named: The changes of those that have no wildcard.
    """

    pending: Pending
    changes: Settings | None
    selects: bool = False
    named: frozenset[str] = frozenset()


class PatternMatcher:
    """The patterns of one call, and which of them have matched."""

    def __init__(self, directives: Sequence[Directive]) -> None:
        self._directives = directives
        self._matched: set[int] = set()
        self._selected: set[int] = set()
        self._passed_over: set[int] = set()
        self._pending: dict[tuple[tuple[Progress, ...], Pending | None], Pending] = {}
        self._common_below: dict[Pending | None, tuple[Pending, set[int]]] = {}
        self.nothing_pending = self._shared((), self._shared((), None))

    def arrive(self, parent: Pending | None, advanced: Iterable[Progress] = ()) -> Arrival:
        """Settle the patterns at a child whose key has `advanced` some, or else at the root."""
        common, ended = self._below(parent.common if parent is not None else None)
        waiting, by_name = self._settle([*(parent.whatever_the_key if parent else ()), *advanced])
        ended = ended | by_name
        self._matched |= ended
        changes: Settings = {}
        for number in sorted(ended, key=lambda n: (self._directives[n].pattern.precision, n)):
            if (own := self._directives[number].changes) is None:
                return Arrival(self.nothing_pending, None)
            changes |= own
        self._selected |= ended
        here = [self._directives[number] for number in ended]
        named = frozenset(name for x in here if x.pattern.is_literal for name in x.changes or ())
        return Arrival(self._shared(waiting, common), changes, any(x.selects for x in here), named)

    def _below(self, common: Pending | None) -> tuple[Pending, set[int]]:
        """Give the patterns that wildcards alone take one level down, and those that end there."""
        if common not in self._common_below:
            start = ((number, 0) for number in range(len(self._directives)))
            waiting, ended = self._settle(start if common is None else common.whatever_the_key)
            self._common_below[common] = self._shared(waiting, None), ended
        return self._common_below[common]

    def _settle(self, progress: Iterable[Progress]) -> tuple[tuple[Progress, ...], set[int]]:
        """Tell the patterns that wait for a key from those that have ended."""
        waiting, ended = set(), set()
        for number, start in progress:
            steps = self._directives[number].pattern.steps
            for done in range(start, len(steps)):
                waiting.add((number, done))
                if steps[done] is not any_depth:  # It may also take no key at all.
                    break
            else:
                ended.add(number)
        return tuple(sorted(waiting)), ended

    def _shared(self, waiting: tuple[Progress, ...], common: Pending | None) -> Pending:
        if (waiting, common) not in self._pending:
            self._pending[waiting, common] = Pending(waiting, self._directives, common)
        return self._pending[waiting, common]

    def pass_over(self, progress: Iterable[Progress]) -> None:
        """Note the patterns that lead by name into a place that is skipped."""
        for number, done in progress:
            last = self._directives[number].pattern.steps[done - 1]
            if done and last not in (any_depth, any_key):
                self._passed_over.add(number)

    def excuse(self, pending: Pending) -> None:
        """Note that patterns were under way in a part that went unvisited, and may match there."""
        self._matched.update(number for number, _ in pending.progress)

    def unmatched(self) -> list[str]:
        """Name the patterns that have matched nothing."""
        numbered = enumerate(self._directives)
        return [each.pattern.text for number, each in numbered if number not in self._matched]

    def idle_tightenings(self, top_level: Settings) -> list[str]:
        """Name the patterns of `at` that would have made a place stricter, and matched none."""
        used = self._matched | self._passed_over
        idle = [x for number, x in enumerate(self._directives) if x.changes and number not in used]
        # Many patterns share few changes, and each of those is tried once.
        overrides: dict[object, tuple[Settings, list[Pattern]]] = {}
        for pattern, changes, _ in (self._directives[n] for n in (self._matched if idle else ())):
            if changes:
                overrides.setdefault(identity_of(changes), (changes, []))[1].append(pattern)
        return [
            pattern.text
            for pattern, changes, _ in idle
            if is_stricter(changes or {}, top_level)
            or any(
                is_stricter(changes or {}, around) and any(_may_hold(x, pattern) for x in outer)
                for around, outer in overrides.values()
            )
        ]

    def unselected(self) -> list[str]:
        """Name the patterns of `only` that have reached no place that is compared."""
        return [
            each.pattern.text
            for number, each in enumerate(self._directives)
            if each.selects and number not in self._selected
        ]


def identity_of(settings: Settings) -> Hashable:
    """Give a key for some settings, in which a mask or a function goes by identity."""
    plain = (bool, int, float, NoneType)
    return frozenset(
        (name, x if isinstance(x, plain) else (id(x),)) for name, x in settings.items()
    )


def _may_hold(outer: Pattern, inner: Pattern) -> bool:
    """Tell whether a place that one pattern matches could lie in one that the other does."""
    for ours, theirs in zip(outer.steps, inner.steps, strict=False):
        key = theirs.index if theirs.is_index else theirs.name
        if any_depth in (ours, theirs):
            break
        if key is not None and not ours(key):
            return False
    return True
