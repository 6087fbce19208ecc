"""Tracks which options are in force, and which patterns are under way, at each place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.pattern import any_depth
from eqreg._model.settings import Directive

Progress = tuple[int, int]
"""The number of a directive, and how many steps of its pattern have matched."""

_scalars = attrgetter(
    *(field.name for field in fields(Options) if field.name not in ("_engine", "where"))
)


class Scope:
    """The state of a walk at one place. Places with the same state share one, and its memo."""

    __slots__ = ("kept", "options", "seen", "steers")

    def __init__(self, options: Options) -> None:
        self.options = options
        self.steers = False
        """Whether `child` can give anything but this scope."""
        self.seen: dict[object, Any] = {}
        """The containers that were visited, by identity."""
        self.kept: list[object] = []
        """Keeps them alive, since temporaries reuse ids."""

    def child(self, key: object) -> Scope | None:
        """Return the scope under `key`, or None if that place is skipped."""
        return self


def pair_id(a: object, b: object) -> int:
    """Identify a pair by a number: a tuple for each would set off full garbage collections."""
    return id(a) << 64 | id(b)


class PlannedScope(Scope):
    """A scope in a call that has patterns, some of which may be `waiting` for further keys."""

    __slots__ = ("_after", "_plan", "_waiting")

    def __init__(self, options: Options, plan: Plan, waiting: tuple[Progress, ...]) -> None:
        super().__init__(options)
        self.steers = bool(waiting)
        self._plan, self._waiting = plan, waiting
        self._after: dict[tuple[Progress, ...], Scope | None] = {}

    def child(self, key: object) -> Scope | None:
        advanced = self._plan.advance(self._waiting, key)
        if advanced not in self._after:
            self._after[advanced] = self._plan.enter(advanced, self.options)
        return self._after[advanced]

    def masked(self, mask: object) -> Scope:
        """Return this scope with another `where`."""
        return self._plan.shared(self._waiting, replace(self.options, where=mask))


class RowScope(Scope):
    """The scope of an array that is walked by rows: each row gets its row of the mask."""

    __slots__ = ("_mask_rows", "_whole")

    def __init__(self, whole: PlannedScope, lengths: tuple[int, int]) -> None:
        super().__init__(whole.options)
        self.steers = True
        self._whole = whole
        mask = whole.options.where
        opened = whole.options._engine.comparator_of(mask).unpack(mask, whole.options)
        self._mask_rows: Any = opened.children if isinstance(opened, Node) else mask
        if not mask.ndim or len(self._mask_rows) not in lengths:
            raise ComparisonError(
                f"the where mask must have one row for each of the {lengths[0]:,} here"
            )

    def child(self, key: object) -> Scope | None:
        row = self._mask_rows[key] if isinstance(key, int) and key < len(self._mask_rows) else None
        if row is not None and not row.ndim:
            if not row:
                return None
            row = None
        return self._whole.masked(row).child(key)


class Plan:
    """The `ignore` and `at` patterns of one call."""

    def __init__(self, directives: Sequence[Directive]) -> None:
        self._directives = directives
        self._steps = [directive.pattern.steps for directive in directives]
        self._matched: set[int] = set()
        self._scopes: dict[object, Scope] = {}

    def root(self, options: Options) -> Scope | None:
        """Return the scope of the whole value, or None if all of it is skipped."""
        return self.enter([(number, 0) for number in range(len(self._steps))], options)

    def unmatched(self) -> list[str]:
        """Name the patterns that have matched nothing so far."""
        return [
            each.pattern.text
            for number, each in enumerate(self._directives)
            if number not in self._matched
        ]

    def advance(self, waiting: Iterable[Progress], key: object) -> tuple[Progress, ...]:
        """Move past `key` the patterns that match it, and drop the others."""
        return tuple(
            [
                (number, done if step is any_depth else done + 1)
                for number, done in waiting
                if (step := self._steps[number][done])(key)
            ]
        )

    def enter(self, progress: Iterable[Progress], options: Options) -> Scope | None:
        """Apply the patterns that end here, the most precise one last."""
        waiting, ended = set(), set()
        for number, start in progress:
            for done in range(start, len(self._steps[number])):
                waiting.add((number, done))
                if self._steps[number][done] is not any_depth:
                    break
            else:
                ended.add(number)
        self._matched |= ended
        for number in sorted(
            ended, key=lambda each: (self._directives[each].pattern.precision, each)
        ):
            changes = self._directives[number].changes
            if changes is None:
                return None
            options = replace(options, **changes)
        return self.shared(tuple(sorted(waiting)), options)

    def shared(self, waiting: tuple[Progress, ...], options: Options) -> Scope:
        """Return the one scope with this state, so that a cycle comes back to its memo."""
        state = (waiting, _scalars(options), id(options.where))
        if state not in self._scopes:
            self._scopes[state] = PlannedScope(options, self, waiting)
        return self._scopes[state]
