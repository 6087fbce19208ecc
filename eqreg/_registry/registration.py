"""One registration: its targets, its comparator and who made it."""

from __future__ import annotations

import enum
import pkgutil
import re
import sys
from abc import ABCMeta
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from eqreg._model.comparator import Comparator
from eqreg._model.text import class_name, preview

Target = type | str | Callable[[type], bool]

_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")
_REFERENCE = re.compile(r"[\w.]+:[\w.]+")


class Rank(enum.IntEnum):
    """Who wins among equally specific registrations."""

    BROKEN = 0
    CORE = 1
    PLUGIN = 2
    USER = 3


class Match(NamedTuple):
    """How far up a class's MRO a registration applies. The smallest is the most specific."""

    depth: int
    by_predicate: bool


@dataclass(frozen=True, eq=False)
class Registration:
    """Targets that share a comparator. The classes among them are interchangeable."""

    targets: tuple[Target, ...]
    comparator: Comparator | str
    rank: Rank = Rank.USER
    plugin: str = ""

    @classmethod
    def checked(
        cls, targets: Target | Sequence[Target], comparator: Comparator | str
    ) -> Registration:
        """Validate a registration now, so that a mistake does not surface in some later walk."""
        listed = tuple(targets) if isinstance(targets, (list, tuple)) else (targets,)
        if not listed:
            raise ValueError("register needs at least one target")
        for target in listed:
            if isinstance(target, str) and not _DOTTED_NAME.fullmatch(target):
                raise ValueError(f"{target!r} is not a dotted name such as 'numpy.ndarray'")
            if not (isinstance(target, str) or callable(target)) or hasattr(target, "__origin__"):
                raise TypeError(
                    f"a target is a class, a dotted name or a predicate, not {preview(target)}"
                )
        if isinstance(comparator, str):
            check_reference(comparator)
        elif not isinstance(comparator, Comparator):
            raise TypeError(
                "a comparator is an instance of eqreg.Comparator, eqreg.compare_as(convert) "
                f"or 'module:Class', not {preview(comparator)}"
            )
        return cls(listed, comparator)

    def match(self, cls: type) -> Match | None:
        """Find the most specific target that applies to a class."""
        return min(filter(None, (_match(target, cls) for target in self.targets)), default=None)

    def modules(self) -> list[str]:
        """Name the modules in which the dotted names among the targets are looked up."""
        return [target.rpartition(".")[0] for target in self.targets if isinstance(target, str)]

    def load(self) -> Comparator:
        """Return the comparator, importing it if it was given by name."""
        return (
            _instantiate(self.comparator) if isinstance(self.comparator, str) else self.comparator
        )


def check_reference(reference: object) -> None:
    """Raise unless `reference` names something to import later."""
    if not (isinstance(reference, str) and _REFERENCE.fullmatch(reference)):
        raise ValueError(f"{preview(reference)} is not of the form 'module:name'")


def target_name(target: Target) -> str:
    """Name a target for people and for fingerprints."""
    if isinstance(target, str):
        return target
    if isinstance(target, type):
        return class_name(target)
    return f"<{getattr(target, '__name__', 'predicate').strip('<>_')}>"


def find_loaded(name: str, hints: Sequence[str] = ()) -> object:
    """Look a dotted name up among the modules that are imported already.

    Asking a lazy module for an attribute may import it, so it is asked only for a name in
    `hints`: the names of classes that exist.
    """
    module, _, attribute = name.rpartition(".")
    owner = sys.modules.get(module) or (find_loaded(module) if "." in module else None)
    found = getattr(owner, "__dict__", {}).get(attribute)
    return getattr(owner, attribute, None) if found is None and attribute in hints else found


def _match(target: Target, cls: type) -> Match | None:
    if isinstance(target, str) and target.partition(".")[0] not in sys.modules:
        return None
    mro = cls.__mro__
    found = (
        find_loaded(target, [base.__name__ for base in mro]) if isinstance(target, str) else target
    )
    if found in mro:
        return Match(mro.index(found), by_predicate=False)
    if isinstance(found, ABCMeta):  # A virtual base is in no MRO.
        return _match_predicate(partial(_is_virtual_subclass, found), cls)
    return None if isinstance(target, (str, type)) else _match_predicate(target, cls)


def _is_virtual_subclass(base: type, cls: type) -> bool:
    return issubclass(cls, base)


def _match_predicate(accepts: Callable[[type], bool], cls: type) -> Match | None:
    """Rank a predicate as if it named the last class that it accepts, going up the MRO."""
    accepted = 0
    with suppress(Exception):  # It is shown every class, and may trip over one that is not its own.
        while accepted < len(cls.__mro__) and accepts(cls.__mro__[accepted]):
            accepted += 1
    return Match(accepted - 1, by_predicate=True) if accepted else None


@cache
def _instantiate(reference: str) -> Comparator:
    found = pkgutil.resolve_name(reference)
    comparator = found() if isinstance(found, type) else found
    if not isinstance(comparator, Comparator):
        raise TypeError(f"{reference} is not an eqreg.Comparator")
    return comparator
