"""What holds at one place of a walk: its options, and the patterns that are under way."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from types import MappingProxyType, NoneType
from typing import NamedTuple

from eqreg._engine.matcher import PatternMatcher, Pending, Progress
from eqreg._model.errors import ComparisonError
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.pattern import Pattern
from eqreg._model.settings import OPTIONS, Reach, Settings

_COMPARATORS_SEE = frozenset(field.name for field in fields(Options))
_NOT_INHERITED = frozenset(name for name, each in OPTIONS.items() if each.reach is Reach.PLACE)
_MAX_KEYS_REMEMBERED = 10_000


class Alias(NamedTuple):
    """Two keys that pair but are written differently, as ``1`` and ``np.int64(1)`` are."""

    left: Hashable
    right: Hashable


class Scope:
    """A place where the same options hold all the way down.

    Attributes:
        settings: The options as they were given, and the engine's own notes under other names.
        is_uniform: `child` gives this scope for every key, so a verdict on the whole will do.
        is_routine: Nothing but patterns is in play, so the fast paths apply.
        is_selected: False on the way to what `only` selects, where nothing counts as different.
    """

    settings: Mapping[str, object] = MappingProxyType({})
    is_uniform = is_routine = is_selected = True
    renames: Sequence[tuple[re.Pattern[str], str]] = ()

    def __init__(self, options: Options = DEFAULTS) -> None:
        self.options = options

    def child(self, key: object) -> Scope | None:
        """Return the scope under `key`, or None if that place is skipped."""
        return self

    def renamed(self, key: Hashable) -> Hashable:
        """Apply each rule of `rename` to the result of the one before."""
        if isinstance(key, str):
            for regex, replacement in self.renames:
                key = regex.sub(replacement, key)
        return key


UNPATTERNED = Scope()
"""The default options, and no patterns."""


class PatternScope(Scope):
    """A place in a call that has patterns, or options that change how values are paired."""

    def __init__(self, scopes: Scopes, settings: Settings, pending: Pending) -> None:
        super().__init__(options_from(settings))
        self.scopes, self.settings, self.pending = scopes, settings, pending
        self.renames = settings.get("rename", ())
        self.is_selected = not settings.get("unselected")
        engine_only = (value for name, value in settings.items() if _concerns_engine(name, value))
        self.is_routine = not any(engine_only)
        self.is_uniform = self.is_routine and not pending
        self._by_key: dict[str | int, Scope | None] = {}
        self._by_progress: dict[tuple[Progress, ...], Scope | None] = {}

    def child(self, key: object) -> Scope | None:
        if type(key) is int and not self.pending.naming_a_row:
            key = 0  # Then every index leads to the same scope.
        elif type(key) is not str:
            return self._after(self.pending.advance(*(key if type(key) is Alias else [key])))
        try:
            return self._by_key[key]
        except KeyError:
            scope = self._after(self.pending.advance(key))
        if len(self._by_key) < _MAX_KEYS_REMEMBERED:
            self._by_key[key] = scope
        return scope

    def but(self, **changes: object) -> PatternScope:
        """Return the scope of the same place with other settings."""
        return self.scopes.shared({**self.settings, **changes}, self.pending)

    def forget_children(self) -> None:
        """Drop the links to other scopes, which may lead back to this one."""
        self._by_key.clear()
        self._by_progress.clear()

    def _after(self, advanced: tuple[Progress, ...]) -> Scope | None:
        if advanced not in self._by_progress:
            inherited = {k: v for k, v in self.settings.items() if k not in _NOT_INHERITED}
            progress = [*self.pending.whatever_the_key, *advanced]
            self._by_progress[advanced] = self.scopes.enter(progress, inherited)
        return self._by_progress[advanced]


class Scopes:
    """Makes the scopes of one call. Places in one state share a scope, so that cycles end."""

    def __init__(self, matcher: PatternMatcher) -> None:
        self.matcher = matcher
        self.masks: dict[object, object] = {}
        """The masks that have been looked up by their paths."""
        self._made: dict[object, PatternScope] = {}

    def enter(self, progress: Iterable[Progress], settings: Settings) -> PatternScope | None:
        """Apply the patterns that end at a place. Give None if it is skipped."""
        pending, changes = self.matcher.arrive(progress)
        if changes is None:
            return None
        settings = settings | changes
        if settings.get("unselected") and not pending.may_select:
            return None
        return self.shared(settings, pending)

    def shared(self, settings: Settings, pending: Pending) -> PatternScope:
        """Return the one scope with this state."""
        state = (pending, frozenset((name, _identity(each)) for name, each in settings.items()))
        if state not in self._made:
            if settings.get("reordered") and is_mask(settings.get("where")):
                raise ComparisonError(
                    "align_by and unordered move rows, so a mask that is given as an array would "
                    "not fit both sides. Give where as the path of a mask that they both hold"
                )
            self._made[state] = PatternScope(self, settings, pending)
        return self._made[state]

    def close(self) -> None:
        """Let go of masks and values now, and not at some later garbage collection."""
        self._drop(0, 0)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Drop afterwards the scopes and masks of a trial, which no other place will share."""
        sizes = len(self._made), len(self.masks)
        try:
            yield
        finally:
            self._drop(*sizes)

    def _drop(self, scopes_kept: int, masks_kept: int) -> None:
        while len(self._made) > scopes_kept:
            self._made.popitem()[1].forget_children()
        while len(self.masks) > masks_kept:
            self.masks.popitem()


def options_from(settings: Settings) -> Options:
    """Pick out what comparators see."""
    seen = {name: value for name, value in settings.items() if name in _COMPARATORS_SEE}
    if isinstance(seen.get("where"), Pattern):
        del seen["where"]  # The walk looks the mask up when it comes to an array.
    if settings.get("by_dtype") and seen.get("ulps") is None and seen.get("rel_l2") is None:
        seen = {"rtol": None, "atol": None} | seen
    return Options(**seen)


def needs_patterns(settings: Settings) -> bool:
    """Tell whether a call needs more than one plain `Scope`."""
    return any(value for name, value in settings.items() if _concerns_engine(name, value))


def is_mask(where: object) -> bool:
    """Tell a mask from the path of one, and from no mask."""
    return not isinstance(where, (Pattern, NoneType))


def _concerns_engine(name: str, value: object) -> bool:
    if name == "where":
        return isinstance(value, Pattern)
    return name not in _COMPARATORS_SEE and name not in ("by_dtype", "reordered", "aligned_place")


def _identity(value: object) -> object:
    return value if isinstance(value, (bool, int, float, NoneType)) else (id(value),)
