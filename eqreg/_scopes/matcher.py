"""Follows the patterns of `ignore`, `only` and `at` down a nest, one key at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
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
    """The patterns that have matched so far, and need further keys. False if there are none."""

    def __init__(self, progress: Sequence[Progress], directives: Sequence[Directive]) -> None:
        self.progress = progress
        self.directives = [directives[number] for number, _ in progress]
        self.may_select = any(each.selects for each in self.directives)
        self.whatever_the_key: list[Progress] = []
        # Literal keys are looked up, so that a thousand of them cost no more than one.
        self._by_name: dict[str | int, list[Progress]] = defaultdict(list)
        self._to_try: list[tuple[Step, Progress]] = []
        for (number, done), directive in zip(progress, self.directives, strict=True):
            step = directive.pattern.steps[done]
            if step is any_depth or step is any_key:
                self.whatever_the_key.append((number, done + (step is any_key)))
            elif step.name is not None:
                self._by_name[step.name].append((number, done + 1))
            elif step.index is not None:
                self._by_name[step.index].append((number, done + 1))
            else:
                self._to_try.append((step, (number, done + 1)))

    def __bool__(self) -> bool:
        return bool(self.progress)

    def advance(self, *keys: object, splits: bool) -> tuple[Progress, ...]:
        """Move past these keys the patterns that single out one: whole, or by its parts."""
        found: list[Progress] = []
        for key in keys:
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
        patterns = (each.pattern for each in self.directives)
        return DottedKeys(zip(self.progress, patterns, strict=True))

    @cached_property
    def naming_a_row(self) -> str | None:
        """The text of a pattern whose next step is one index, if there is any."""
        return next(
            (each.pattern.text for each, rest in self.remaining() if rest[0].is_index), None
        )

    def remaining(self) -> Iterator[tuple[Directive, Sequence[Step]]]:
        """Give each pattern with the steps that it has still to match."""
        for (_, done), each in zip(self.progress, self.directives, strict=True):
            yield each, each.pattern.steps[done:]

    @cached_property
    def may_select_rows(self) -> str | None:
        """The text of a pattern of `only` that has nothing but indices left to match, if any."""
        for directive, rest in self.remaining():
            if directive.selects and all(step is any_key or step.is_index for step in rest):
                return directive.pattern.text
        return None

    @cached_property
    def may_enter_a_row(self) -> bool:
        """Whether the next step of a pattern is a wildcard for one key."""
        return any(rest[0] is any_key for _, rest in self.remaining())

    @cached_property
    def may_end_at_a_row(self) -> bool:
        """Whether a pattern could match an item of a sequence."""
        last_steps = (rest[0] for _, rest in self.remaining() if len(rest) == 1)
        return any(step is any_key or step.is_index for step in last_steps)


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
        self._pending: dict[tuple[Progress, ...], Pending] = {}
        self.start = [(number, 0) for number in range(len(directives))]
        self.nothing_pending = self.arrive(()).pending

    def arrive(self, progress: Iterable[Progress]) -> Arrival:
        """Settle the patterns that have come this far."""
        waiting, ended = set(), set()
        for number, start in progress:
            steps = self._directives[number].pattern.steps
            for done in range(start, len(steps)):
                waiting.add((number, done))
                if steps[done] is not any_depth:  # It may also take no key at all.
                    break
            else:
                ended.add(number)
        self._matched |= ended
        changes: Settings = {}
        for number in sorted(ended, key=lambda n: (self._directives[n].pattern.precision, n)):
            if (own := self._directives[number].changes) is None:
                return Arrival(self.nothing_pending, None)
            changes |= own
        self._selected |= ended
        state = tuple(sorted(waiting))
        if state not in self._pending:
            self._pending[state] = Pending(state, self._directives)
        here = [self._directives[number] for number in ended]
        named = frozenset(name for x in here if x.pattern.is_literal for name in x.changes or ())
        return Arrival(self._pending[state], changes, any(x.selects for x in here), named)

    def pass_over(self, progress: Iterable[Progress]) -> None:
        """Note the patterns that lead by name into a place that is skipped."""
        for number, done in progress:
            if done and self._directives[number].pattern.steps[done - 1] not in (
                any_depth,
                any_key,
            ):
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
        overrides = [self._directives[number] for number in sorted(self._matched)] if idle else []
        found = []
        for pattern, changes, _ in idle:
            around = (x.changes for x in overrides if x.changes and _may_hold(x.pattern, pattern))
            if any(is_stricter(changes or {}, each) for each in (top_level, *around)):
                found.append(pattern.text)
        return found

    def unselected(self) -> list[str]:
        """Name the patterns of `only` that have reached no place that is compared."""
        return [
            each.pattern.text
            for number, each in enumerate(self._directives)
            if each.selects and number not in self._selected
        ]


def _may_hold(outer: Pattern, inner: Pattern) -> bool:
    """Tell whether a place that one pattern matches could lie in one that the other does."""
    for ours, theirs in zip(outer.steps, inner.steps, strict=False):
        key = theirs.index if theirs.is_index else theirs.name
        if any_depth in (ours, theirs):
            break
        if key is not None and not ours(key):
            return False
    return True
