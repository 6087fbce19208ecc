"""Resolves a class to the rule that compares it, once per class."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from types import NoneType
from typing import NamedTuple

from eqreg._arrays.comparator import ArrayComparator, has_own_equal
from eqreg._comparators import containers
from eqreg._comparators.arrays import NumericScalars
from eqreg._comparators.attributes import (
    Extras,
    State,
    also_items,
    cached_properties,
    has_attributes,
    state_beside_items,
    without,
)
from eqreg._comparators.objects import Refusal
from eqreg._comparators.records import fields, hidden_fields, is_record, storage_names
from eqreg._comparators.scalars import Builtin
from eqreg._comparators.unregistered import beside_standard_items, reading_of
from eqreg._model.comparator import Comparator
from eqreg._model.errors import describe
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.text import class_name, same_class
from eqreg._registry.registration import Match, Rank, Registration, target_name

_SCALARS = (str, int, float, bool, bytes, NoneType)
_CONTAINERS = (dict, list, tuple)
_OUR_IMPORTS = {"numpy", "xxhash", *sys.stdlib_module_names}
_MAX_CLASSES = 4096


class Rule(NamedTuple):
    """How to compare the instances of one class."""

    comparator: Comparator
    family: object
    """Equal for classes that are interchangeable."""
    label: str
    """The family's name, which is the same in every process."""
    extras: Extras | None = None
    """Reads the attributes that the comparator does not know of."""
    consults_eq: bool = False
    """The class's own ``__eq__`` may see more than the comparator and the extras."""
    is_iterable: bool = False
    is_shaped: bool = False
    """Its instances have a shape and a dtype, as a series has though it unpacks to an array."""
    hidden: frozenset[Hashable] = frozenset()
    """The fields whose text is secret."""
    is_stored: bool = False
    """It is the rule of a stored value, of whose class only the label is known."""

    def meets(self, other: Rule) -> bool:
        """Tell whether two classes are interchangeable."""
        if self.is_stored or other.is_stored:
            return same_class(self.label, other.label)
        return self.family == other.family


class Rules(dict[type, Rule]):
    """The rule for every class, under one fixed list of registrations.

    Attributes:
        equal_by_type: For the classes seen so far, the `equal` that can settle a pair by itself.
        array_comparators: For the same classes, their comparator if they are arrays.
        scalar_types: Classes whose instances are surely equal when ``==`` says so.
        plain_containers: Classes whose instances are their items, and nothing else.
        reads_builtins_plainly: Nobody has registered a built-in scalar or container.
        numpy_array: ``ndarray``, once it has been seen, if eqreg's own comparator reads it.
        numpy_numbers: Likewise, the classes of NumPy's numbers.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, registrations: Sequence[Registration]) -> None:
        super().__init__()
        self._registrations = registrations
        self._imported = set(sys.modules)
        self._module_names = [
            (name, each.rank) for each in registrations for name in each.modules()
        ]
        self._watched: list[tuple[str, object]] = []
        self.equal_by_type: dict[type, Callable[[object, object, Options], object]] = {}
        self.array_comparators: dict[type, ArrayComparator] = {}
        self.scalar_types = frozenset(
            cls for cls in _SCALARS if isinstance(self[cls].comparator, Builtin)
        )
        self.plain_containers: frozenset[type] = frozenset(
            cls for cls in _CONTAINERS if isinstance(self[cls].comparator, containers.Items)
        )
        self.reads_builtins_plainly = all(
            isinstance(self[cls].comparator, (Builtin, containers.Items))
            for cls in (*_SCALARS, *_CONTAINERS)
        )
        self.numpy_array: type | None = None
        self.numpy_numbers: tuple[type, ...] = ()

    def is_stale(self) -> bool:
        """Tell whether a dotted name may have gained or changed its meaning."""
        modules = sys.modules
        for name, seen in self._watched:
            if modules.get(name) is not seen:
                return True
        return len(modules) != len(self._imported) and self._has_foreign_imports()

    def _has_foreign_imports(self) -> bool:
        """Tell whether modules came or went, other than those that a comparison itself imports."""
        imported = set(sys.modules)
        changed = imported ^ self._imported
        packages = {name.partition(".")[0] for name in changed} - _OUR_IMPORTS
        is_named = any(name in changed for name, _ in self._module_names)
        if is_named or any(not name.startswith("eqreg") for name in packages):
            return True
        self._imported = imported
        return False

    def _watch(self, cls: type) -> None:
        """Have `is_stale` check, at each call, the few modules that could change a class's rule.

        Of the modules in dotted targets, these are all that a user named, and those in the class's
        own packages that are not imported yet.
        """
        packages = {str(base.__module__).partition(".")[0] for base in cls.__mro__}
        known = {name for name, _ in self._watched}
        for name, rank in self._module_names:
            module = sys.modules.get(name)
            is_missing = module is None and name.partition(".")[0] in packages
            if name not in known and (is_missing or rank is Rank.USER):
                known.add(name)
                self._watched.append((name, module))

    def __missing__(self, cls: type) -> Rule:
        if len(self) >= _MAX_CLASSES:  # Classes made on the fly must not pile up.
            self.clear()
            # A walk in another thread may be reading the old ones.
            self.equal_by_type, self.array_comparators = {}, {}
        self._watch(cls)
        rule = self._resolve(cls)
        if isinstance(rule.family, type) and rule.family is not cls:
            rule = rule._replace(family=self[rule.family].family)
        is_read_whole = not rule.extras
        rule = rule._replace(
            extras=_with_declared(rule.extras, rule.comparator),
            is_iterable=issubclass(cls, Iterable) or isinstance(rule.comparator, ArrayComparator),
            is_shaped=hasattr(cls, "shape") and hasattr(cls, "dtype"),
            hidden=hidden_fields(cls),
        )
        rule = self.setdefault(cls, rule)
        if is_read_whole and has_own_equal(rule.comparator):
            self.equal_by_type[cls] = rule.comparator.equal
            if isinstance(rule.comparator, ArrayComparator):
                self.array_comparators[cls] = rule.comparator
        if cls.__module__ == "numpy":
            self._note_if_plain(cls, rule)
        return rule

    def _note_if_plain(self, cls: type, rule: Rule) -> None:
        """Let the native path read a class of NumPy 2, the only layout that it knows."""
        numpy = sys.modules.get("numpy")
        if not (numpy and numpy.__version__.startswith("2.")) or rule.extras:
            return
        if cls is numpy.ndarray and isinstance(owner := rule.family, Registration):
            if owner.rank is Rank.CORE or (owner.rank is Rank.PLUGIN and owner.plugin == "numpy"):
                self.numpy_array = cls
        elif type(rule.comparator) is NumericScalars and cls not in self.numpy_numbers:
            numbers = "?" + numpy.typecodes["AllInteger"] + numpy.typecodes["AllFloat"]
            if any(cls is numpy.dtype(code).type for code in numbers):
                self.numpy_numbers += (cls,)

    def _resolve(self, cls: type) -> Rule:
        # In reverse, so that of two registrations that tie the later one wins.
        found = [(match, each) for each in self._registrations[::-1] if (match := each.match(cls))]
        return _most_specific(cls, found) if found else _alone(cls, *reading_of(cls))


def _most_specific(cls: type, found: list[tuple[Match, Registration]]) -> Rule:
    match, best = min(found, key=lambda each: (each[0].depth, -each[1].rank, each[0].by_predicate))
    if best.rank is not Rank.PLUGIN:
        return _registered(cls, best, match)
    rivals = {other.plugin for its, other in found if its == match and other.rank is best.rank}
    if len(rivals) > 1:
        reason = (
            f"the plugins {' and '.join(sorted(rivals))} each claim it. Register the "
            "comparator that you want, or name one plugin in EQREG_DISABLE_PLUGINS"
        )
        return _alone(cls, Refusal(reason))
    rule = _registered(cls, best, match)
    if rule.comparator.is_catch_all and any(each.rank is Rank.USER for _, each in found):
        return _most_specific(cls, [pair for pair in found if pair[1] is not best])
    return rule


def _registered(cls: type, registration: Registration, match: Match) -> Rule:
    try:
        comparator = registration.load()
    except Exception as error:
        owner = f" of the plugin {registration.plugin}" if registration.plugin else ""
        name = registration.comparator
        reason = f"the comparator {name}{owner} failed to load with {describe(error)}"
        return _alone(cls, Refusal(reason, error))
    if match.by_predicate:
        return _alone(cls, comparator)
    base = cls.__mro__[match.depth]
    if base is cls:
        label = vars(cls).get("__eqreg_name__") or target_name(registration.targets[0])
        extras = beside_standard_items(cls) if isinstance(comparator, containers.Items) else None
        return Rule(comparator, registration, label, extras)
    if comparator.covers_subclasses or base is object or not has_attributes(cls, beyond=base):
        return _alone(cls, comparator)
    return _alone(cls, comparator, _added_by(cls, base, comparator))


def _added_by(subclass: type, base: type, comparator: Comparator) -> Extras:
    """Count the attributes that a subclass adds to a registered class, private ones too."""
    read = comparator.reads(base)
    declared = [field.name for field in fields(base)] if read is None else read
    skipped = storage_names(subclass)

    def state(value: object) -> State:
        found = state_beside_items(value, beyond=base)
        if read is not None:
            return found
        opened = comparator.unpack(value, DEFAULTS)
        return without(found, also_items(getattr(opened, "children", opened), found))

    known = {*declared, *cached_properties(base)}
    return Extras(
        known,
        lambda value, name, item: name in skipped,
        state=state,
        has_settings=not is_record(subclass),
    )


def _with_declared(extras: Extras | None, comparator: Comparator) -> Extras | None:
    """Count what `Comparator.attributes` gives, beside what a subclass adds."""
    if type(comparator).attributes is Comparator.attributes:
        return extras
    if extras is None:
        return Extras(state=lambda value: dict(comparator.attributes(value)))
    return replace(extras, state=lambda x: {**extras.state(x), **comparator.attributes(x)})


def _alone(
    cls: type, comparator: Comparator, extras: Extras | None = None, consults_eq: bool = False
) -> Rule:
    """Make the rule of a class that was not listed with others."""
    return Rule(comparator, comparator.family(cls), class_name(cls), extras, consults_eq)
