"""What holds at one place of a nest: its options, and the patterns that are under way."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from eqreg._model.comparator import Keyed, LazyDict
from eqreg._model.errors import ComparisonError
from eqreg._model.options import DEFAULTS, OPTIONS, Options, Reach, Settings
from eqreg._model.path import Pattern
from eqreg._model.text import class_name, preview
from eqreg._scopes.dotted import Progress
from eqreg._scopes.matcher import Directive, PatternMatcher, Pending, identity_of
from eqreg._views.stored import is_converted

COMPARATORS_SEE = frozenset(field.name for field in fields(Options))
REARRANGING = frozenset(name for name, each in OPTIONS.items() if each.reach is Reach.PLACE)
"""The options that act on all of one place at once, and are not inherited."""

_EXACT = {"rtol": 0, "atol": 0, "ulps": None, "max_mismatch": None, "rel_l2": None}
_MAX_KEYS_REMEMBERED = 10_000


class Alias(NamedTuple):
    """Two keys that pair but are written differently, as ``1`` and ``np.int64(1)`` are."""

    left: Hashable
    right: Hashable


class Notes(NamedTuple):
    """What is known of a place beside its options. All but `stated` and `is_guessed` are inherited.

    Attributes:
        by_dtype: Tolerances that are not stated are picked by dtype, as in `assert_close`.
        is_observed: An observer or a judge must hear of every leaf.
        is_selected: False on the way to what `only` selects, where nothing counts as different.
        is_exact: It lies in a part that no tolerance reaches, and `at` has given it none.
        was_tolerant: A tolerance holds around that part.
        is_secret: It lies in a field whose text must not be shown or stored.
        keeps_booleans: Though classes are not checked, a boolean meets no number.
        is_sealed: The values must be opened by a transform that the call was given.
        stated: The tolerances that a pattern of `at` gives at this very place.
        is_guessed: A pattern with a wildcard asks to rearrange it, which it may not allow.
        has_wildcards: The right side may hold objects that match by their own ``==``.
        rows: How the rows of the columns here and below are still to be paired.
        origin: The nearest place above whose values were converted or aligned.
    """

    by_dtype: bool = False
    is_observed: bool = False
    is_selected: bool = True
    is_exact: bool = False
    was_tolerant: bool = False
    is_secret: bool = False
    keeps_booleans: bool = False
    is_sealed: bool = False
    stated: frozenset[str] = frozenset()
    is_guessed: bool = False
    has_wildcards: bool = False
    rows: Any = None
    origin: Any = None


class Scope:
    """The state of a place. Places in one state share a scope, so that cycles end.

    Attributes:
        settings: The options as they were given, also those that comparators do not see.
        options: What comparators see.
        is_tolerant: Two floats may match that are not the same.
        is_rearranged: An option holds that acts on this place alone.
        is_transformed: Values may have to be transformed before they are compared here.
        is_uniform: The same options hold all the way down, so a verdict on a whole will do.
        is_steady: `child` gives this very scope.
        skims: The fast paths apply, since no transform changes a scalar, a list beside one of its
            length, or a dict with stable keys.
        stable_keys: If keys may be rewritten, those that are known to stay as they are.
        array_shape: The axes that arrays must begin with for a fast path to confirm them under
            `array_options`. None until a transform has found that out.
    """

    def __init__(self, scopes: Scopes, settings: Settings, notes: Notes, pending: Pending) -> None:
        self.scopes, self.settings, self.notes, self.pending = scopes, settings, notes, pending
        self.options = self.array_options = _options_from(settings, notes.by_dtype)
        self.is_selected, self.is_secret = notes.is_selected, notes.is_secret
        self.has_patterns, self._names_rows = bool(pending), bool(pending.naming_a_row)
        self.renames: Sequence[tuple[re.Pattern[str], str]] = settings.get("rename", ())
        self.stable_keys: set[Hashable] | None = set() if self.renames else None
        self.array_shape: tuple[int, ...] | None = ()
        if is_masked := settings.get("where") is not None:
            self.array_options, self.array_shape = replace(self.options, where=None), None
        if not self.is_selected and pending.may_select_rows:
            self.array_shape = None  # Each array must be refused.
        self.is_rearranged = any(map(settings.get, REARRANGING))
        is_reshaped = self.is_rearranged or notes.rows or notes.is_sealed
        is_changed = is_reshaped or is_masked or self.renames or notes.has_wildcards
        self.is_transformed = bool(is_changed) or not self.is_selected
        self.is_tolerant = is_tolerant({name: getattr(self.options, name) for name in _EXACT})
        self.skims = not (is_reshaped or notes.is_observed)
        self.is_uniform = not (self.is_transformed or notes.is_observed or pending)
        self.is_steady = self.is_uniform and not notes.stated
        self._by_key: dict[str | int, Scope | None] = {}
        self._by_progress: dict[tuple[Progress, ...], Scope | None] = {}

    def child(self, key: object) -> Scope | None:
        """Return the scope under `key`, or None if that place is skipped."""
        if not self.has_patterns:
            key = 0  # Then every key leads to the same scope.
        elif type(key) is int:
            key = key if self._names_rows else 0
        elif type(key) is not str:
            return self._after(self._advance(*(key if type(key) is Alias else [key])))
        try:
            return self._by_key[key]
        except KeyError:
            scope = self._after(self._advance(key))
        if len(self._by_key) < _MAX_KEYS_REMEMBERED:
            self._by_key[key] = scope
        return scope

    def previewed(self, key: Hashable) -> Scope | None:
        """Do what `child` does for a key as it is stored, but skip a place that is converted."""
        inner = self.child(self.renamed(key))
        return None if inner and inner.settings.get("convert") else inner

    def below(self, exact: Collection[Hashable], hidden: Collection[Hashable]) -> Scope:
        """Give the scope of a node whose children under these keys are exact, or secret."""
        secret = set(map(self.renamed, hidden))

        def child(key: object) -> Scope | None:
            inner, keys = self.child(key), key if type(key) is Alias else [key]
            if inner and any(each in exact for each in keys):
                inner = inner.exact()
            return inner.noting(is_secret=True) if inner and not secret.isdisjoint(keys) else inner

        return Adjusted(self, child) if exact or hidden else self

    def but(self, **changes: object) -> Scope:
        """Return the scope of the same place with other settings."""
        return self.scopes.shared(self.settings | changes, self.notes, self.pending)

    def noting(self, **changes: Any) -> Scope:
        """Return the scope of the same place with other notes."""
        return self.scopes.shared(self.settings, self.notes._replace(**changes), self.pending)

    def exact(self) -> Scope:
        """Return the scope of the same place with no tolerance, but for what `at` gives it here."""
        stated = self.notes.stated
        settings = self.settings | {name: x for name, x in _EXACT.items() if name not in stated}
        was_tolerant = self.is_tolerant or self.notes.was_tolerant
        notes = self.notes._replace(is_exact=not stated, was_tolerant=was_tolerant)
        return self.scopes.shared(settings, notes, self.pending)

    def renamed(self, key: Hashable) -> Hashable:
        """Apply each rule of `rename` to the result of the one before."""
        if self.stable_keys is None or key in self.stable_keys:
            return key
        text = original = str.__str__(key) if isinstance(key, str) else None
        for regex, replacement in self.renames:
            text = None if text is None else regex.sub(replacement, text)
        if text != original:
            return text
        if type(key) in (str, int) and len(self.stable_keys) < _MAX_KEYS_REMEMBERED:
            self.stable_keys.add(key)
        return key  # An enum member that stays keeps its class.

    def rekeyed(self, children: Keyed) -> Keyed:
        """Give a mapping under the keys that `rename` makes, without fetching its values yet."""
        if not self.renames:
            return children
        sources: dict[Hashable, Hashable] = {}
        for key in children.keys():  # noqa: SIM118  (a TensorDict iterates over its rows)
            name = self.renamed(key)
            if sources.setdefault(name, key) is not key:
                raise ComparisonError(
                    f"the keys {preview(sources[name])} and {preview(key)} would both become "
                    f"{preview(name)}. Make the rules of rename more precise"
                )
        if all(name is key for name, key in sources.items()):
            return children
        if isinstance(children, dict):
            return {name: children[key] for name, key in sources.items()}
        return LazyDict({name: partial(children.__getitem__, key) for name, key in sources.items()})

    def converted(self, value: object) -> object:
        """Apply `convert`, if it holds at this place."""
        convert = self.settings.get("convert")
        if convert and is_converted(value):
            return value._contents.body  # type: ignore[attr-defined]
        result = convert(value) if convert else value
        if result is None and value is not None:
            raise ComparisonError(
                f"convert gave None for a {class_name(type(value))}, so it has probably worked in "
                "place. Have it return a new value, as sorted does and list.sort does not"
            )
        return result

    def forget_children(self) -> None:
        """Drop the links to other scopes, which may lead back to this one."""
        self._by_key.clear()
        self._by_progress.clear()

    def _advance(self, *keys: object) -> tuple[Progress, ...]:
        return self.pending.advance(*keys, splits=not self.notes.is_sealed)  # Not names of files.

    def _after(self, advanced: tuple[Progress, ...]) -> Scope | None:
        if advanced not in self._by_progress:
            inherited = {k: v for k, v in self.settings.items() if k not in REARRANGING}
            inner = self.scopes.enter(self.pending, advanced, inherited, self.notes)
            self._by_progress[advanced] = inner
        return self._by_progress[advanced]


class Adjusted(Scope):
    """A scope whose children get their scopes from a function, as the rows under a mask do."""

    def __init__(self, whole: Scope, child: Callable[[object], Scope | None]) -> None:
        vars(self).update(vars(whole))
        self.is_uniform = self.is_steady = False
        self._child = child
        self._last: tuple[object, Scope | None] = object(), None

    def child(self, key: object) -> Scope | None:
        if key is not self._last[0]:  # The walk asks twice, and each answer may be a new scope.
            self._last = key, self._child(key)
        return self._last[1]


class Scopes:
    """Makes the scopes of one call."""

    def __init__(self, directives: Sequence[Directive] = (), where: object = None) -> None:
        self.matcher = PatternMatcher(directives)
        given = (where, *((each.changes or {}).get("where") for each in directives))
        self._given_masks = {id(mask) for mask in given if mask is not None}
        self.has_masks = bool(self._given_masks)
        self.masks: dict[object, object] = {}
        """The masks that have been looked up by their paths."""
        self._made: dict[object, Scope] = {}

    def was_given(self, mask: object) -> bool:
        """Tell a mask among the call's options from one that was looked up, or is a part."""
        return id(mask) in self._given_masks

    def forget_masks(self) -> None:
        """Have masks looked up anew, for a walk over other values."""
        self.masks.clear()
        for scope in self._made.values():
            if scope.settings.get("where") is not None:
                scope.array_shape = None

    def root(self, settings: Settings, notes: Notes) -> Scope | None:
        """Give the scope of the whole value, or None if all of it is ignored."""
        return self.enter(None, (), settings, notes)

    def enter(
        self, parent: Pending | None, advanced: Sequence[Progress], settings: Settings, notes: Notes
    ) -> Scope | None:
        """Apply the patterns that end at a place. Give None if it is skipped."""
        pending, changes, selects, named = self.matcher.arrive(parent, advanced)
        if changes is None or not (selects or notes.is_selected or pending.may_select):
            self.matcher.pass_over([*(parent.whatever_the_key if parent else ()), *advanced])
            return None
        stated = frozenset(changes.keys() & _EXACT.keys())
        notes = notes._replace(
            is_selected=selects or notes.is_selected,
            is_exact=notes.is_exact and not stated,
            stated=stated,
            is_guessed=bool(changes.keys() & REARRANGING - named),
        )
        return self.shared(settings | changes, notes, pending)

    def shared(self, settings: Settings, notes: Notes, pending: Pending) -> Scope:
        """Return the one scope with this state."""
        if (state := (identity_of(settings), notes, pending)) not in self._made:
            self._made.setdefault(state, Scope(self, settings, notes, pending))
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

    @contextmanager
    def leaving_no_values(self) -> Iterator[None]:
        """Drop afterwards the new scopes that hold a part of the values: a mask or an origin."""
        size = len(self._made)
        try:
            yield
        finally:
            for state, scope in list(islice(reversed(self._made.items()), len(self._made) - size)):
                where = scope.options.where
                if scope.notes.origin or not (where is None or self.was_given(where)):
                    self._made.pop(state).forget_children()

    def _drop(self, scopes_kept: int, masks_kept: int) -> None:
        while len(self._made) > scopes_kept:
            self._made.popitem()[1].forget_children()
        while len(self.masks) > masks_kept:
            self.masks.popitem()


@lru_cache(maxsize=64)
def plain_scope(options: Options = DEFAULTS) -> Scope:
    """Give the scope in which these options, which have no mask, hold everywhere."""
    scopes = Scopes()
    settings = {name: getattr(options, name) for name in COMPARATORS_SEE}
    return scopes.shared(settings, Notes(), scopes.matcher.nothing_pending)


def is_tolerant(settings: Settings) -> bool:
    """Tell whether these settings have a tolerance or an allowance."""
    return any(settings.get(name, usual) not in (0, usual) for name, usual in _EXACT.items())


def _options_from(settings: Settings, by_dtype: bool) -> Options:
    seen = {name: value for name, value in settings.items() if name in COMPARATORS_SEE}
    if isinstance(seen.get("where"), Pattern):
        del seen["where"]  # It is looked up when the walk comes to an array.
    if by_dtype and seen.get("ulps") is None and seen.get("rel_l2") is None:
        seen = {"rtol": None, "atol": None} | seen
    return Options(**seen)


UNPATTERNED = plain_scope()
"""The default options, and no patterns."""
