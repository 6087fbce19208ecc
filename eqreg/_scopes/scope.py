"""What holds at one place of a walk: its options, and the patterns that are under way."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from types import MappingProxyType, NoneType
from typing import NamedTuple

from eqreg._model.errors import ComparisonError
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.pattern import Pattern
from eqreg._model.settings import OPTIONS, Reach, Settings
from eqreg._model.text import class_name
from eqreg._scopes.alignment import Alignment, Rearranged
from eqreg._scopes.matcher import PatternMatcher, Pending, Progress

COMPARATORS_SEE = frozenset(field.name for field in fields(Options))
REARRANGING = frozenset(name for name, each in OPTIONS.items() if each.reach is Reach.PLACE)
"""The options that act on all of one place at once, and are not inherited."""

_MAX_KEYS_REMEMBERED = 10_000


class Alias(NamedTuple):
    """Two keys that pair but are written differently, as ``1`` and ``np.int64(1)`` are."""

    left: Hashable
    right: Hashable


class Notes(NamedTuple):
    """What the engine knows of a place beside its options. The places below inherit it.

    Attributes:
        by_dtype: Tolerances that are not stated are picked by dtype, as in `assert_close`.
        is_observed: An observer must hear of every leaf.
        is_selected: False on the way to what `only` selects, where nothing counts as different.
        alignment: How rows are paired, down to the columns that have them.
        rearranged: The nearest place above that was converted or aligned.
    """

    by_dtype: bool = False
    is_observed: bool = False
    is_selected: bool = True
    alignment: Alignment | None = None
    rearranged: Rearranged | None = None


class Scope:
    """A place where the same options hold all the way down.

    Attributes:
        settings: The options as they were given, also those that comparators do not see.
        is_uniform: `child` gives this scope for every key, so a verdict on the whole will do.
        is_routine: Nothing but patterns is in play, so the fast paths apply.
        rearranges: `convert`, `align_by` or `unordered` holds at this very place.
    """

    notes = Notes()
    rearranges = False
    settings: Mapping[str, object] = MappingProxyType({})

    def __init__(self, options: Options = DEFAULTS) -> None:
        self.options = options
        self.is_uniform = self.is_routine = self.is_selected = True
        self.renames: Sequence[tuple[re.Pattern[str], str]] = ()

    def child(self, key: object) -> Scope | None:
        """Return the scope under `key`, or None if that place is skipped."""
        return self

    def renamed(self, key: Hashable) -> Hashable:
        """Apply each rule of `rename` to the result of the one before."""
        if not isinstance(key, str):
            return key
        text = original = str.__str__(key)
        for regex, replacement in self.renames:
            text = regex.sub(replacement, text)
        return key if text == original else text  # An enum member that stays keeps its class.

    def converted(self, value: object) -> object:
        """Apply `convert`, if it holds at this place."""
        convert = self.settings.get("convert")
        result = convert(value) if callable(convert) else value
        if result is None and value is not None:
            raise ComparisonError(
                f"convert gave None for a {class_name(type(value))}, so it has probably worked in "
                "place. Have it return a new value, as sorted does and list.sort does not"
            )
        return result

    def ignores(self, key: object) -> bool:
        """Tell whether patterns skip the place under `key`."""
        return self.child(key) is None


UNPATTERNED = Scope()
"""The default options, and no patterns."""


class PatternScope(Scope):
    """A place in a call that has patterns, or options that change how values are paired."""

    def __init__(self, scopes: Scopes, settings: Settings, notes: Notes, pending: Pending) -> None:
        super().__init__(options_from(settings, notes.by_dtype))
        self.scopes, self.settings, self.notes, self.pending = scopes, settings, notes, pending
        self.renames = settings.get("rename", ())
        self.rearranges = any(map(settings.get, REARRANGING))
        self.is_selected = notes.is_selected
        self.is_routine = notes.is_selected and not (
            notes.is_observed or notes.alignment or needs_patterns(settings)
        )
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
        return self.scopes.shared({**self.settings, **changes}, self.notes, self.pending)

    def noting(
        self, alignment: Alignment | None, rearranged: Rearranged | None = None
    ) -> PatternScope:
        """Return the scope of the same place with its rows paired in another way."""
        place = rearranged or self.notes.rearranged
        notes = self.notes._replace(alignment=alignment, rearranged=place)
        return self.scopes.shared(dict(self.settings), notes, self.pending)

    def forget_children(self) -> None:
        """Drop the links to other scopes, which may lead back to this one."""
        self._by_key.clear()
        self._by_progress.clear()

    def _after(self, advanced: tuple[Progress, ...]) -> Scope | None:
        if advanced not in self._by_progress:
            inherited = {k: v for k, v in self.settings.items() if k not in REARRANGING}
            progress = [*self.pending.whatever_the_key, *advanced]
            self._by_progress[advanced] = self.scopes.enter(progress, inherited, self.notes)
        return self._by_progress[advanced]


class Scopes:
    """Makes the scopes of one call. Places in one state share a scope, so that cycles end."""

    def __init__(self, matcher: PatternMatcher, has_mask_paths: bool) -> None:
        self.matcher, self.has_mask_paths = matcher, has_mask_paths
        self.masks: dict[object, object] = {}
        """The masks that have been looked up by their paths."""
        self._made: dict[object, PatternScope] = {}

    def enter(
        self, progress: Iterable[Progress], settings: Settings, notes: Notes
    ) -> PatternScope | None:
        """Apply the patterns that end at a place. Give None if it is skipped."""
        pending, changes, selects = self.matcher.arrive(progress)
        if changes is None or not (selects or notes.is_selected or pending.may_select):
            return None
        if notes.rearranged and notes.rearranged.moves_rows:
            refuse_mask(changes.get("where"))
        notes = notes._replace(is_selected=True) if selects else notes
        return self.shared(settings | changes, notes, pending)

    def shared(self, settings: Settings, notes: Notes, pending: Pending) -> PatternScope:
        """Return the one scope with this state."""
        given = frozenset((name, _identity(value)) for name, value in settings.items())
        if (state := (given, notes, pending)) not in self._made:
            self._made[state] = PatternScope(self, settings, notes, pending)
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


def options_from(settings: Settings, by_dtype: bool) -> Options:
    """Pick out what comparators see."""
    seen = {name: value for name, value in settings.items() if name in COMPARATORS_SEE}
    if isinstance(seen.get("where"), Pattern):
        del seen["where"]  # The walk looks the mask up when it comes to an array.
    if by_dtype and seen.get("ulps") is None and seen.get("rel_l2") is None:
        seen = {"rtol": None, "atol": None} | seen
    return Options(**seen)


def needs_patterns(settings: Settings) -> bool:
    """Tell whether settings ask for more than one plain `Scope` can give."""
    for_the_engine = (value for name, value in settings.items() if name not in COMPARATORS_SEE)
    return any(for_the_engine) or isinstance(settings.get("where"), Pattern)


def is_mask(where: object) -> bool:
    """Tell a mask from the path of one, and from no mask."""
    return not isinstance(where, (Pattern, NoneType))


def refuse_mask(where: object) -> None:
    """Raise for a mask that is given as an array, where rows are paired anew."""
    if is_mask(where):
        raise ComparisonError(
            "align_by and unordered move rows, so a mask that is given as an array would not fit "
            "both sides. Give where as the path of a mask that they both hold"
        )


def _identity(value: object) -> object:
    return value if isinstance(value, (bool, int, float, NoneType)) else (id(value),)
