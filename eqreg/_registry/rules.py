"""Resolves a class to the rule that compares it, once per class."""

from __future__ import annotations

from collections import UserDict, UserList
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

from eqreg._comparators import containers, objects, records
from eqreg._comparators.attributes import (
    AttributeReader,
    attribute_reader,
    keeps_state_in_c,
    public_reader,
)
from eqreg._comparators.builtin import Builtin
from eqreg._comparators.refusal import Refusal
from eqreg._model.comparator import Comparator
from eqreg._model.errors import describe
from eqreg._model.options import Options
from eqreg._model.text import class_name
from eqreg._registry.claims import Claim, Match, Rank, target_name

_ATOMS = (str, int, float, bool, bytes, NoneType)
_PLAIN = (dict, list, tuple)
_MAX_CLASSES = 4096


class Rule(NamedTuple):
    """How to compare the instances of one class."""

    comparator: Comparator
    family: object
    """Equal for classes that are interchangeable."""
    label: str
    """The family's name, which is the same in every process."""
    extras: AttributeReader | None = None
    """Reads the attributes that the comparator does not know of."""


class Rules(dict[type, Rule]):
    """The rule for every class, under one fixed list of claims."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, claims: Sequence[Claim]) -> None:
        super().__init__()
        self._claims = claims
        self.judges: dict[type, Callable[[Any, Any, Options], object]] = {}
        """For the classes seen so far, the `equal` that can settle a pair by itself."""
        self.atoms = frozenset(cls for cls in _ATOMS if isinstance(self[cls].comparator, Builtin))
        """Classes whose instances are surely equal when ``==`` says so."""
        self.plain = frozenset(
            cls for cls in _PLAIN if isinstance(self[cls].comparator, containers.Items)
        )
        """Classes whose instances are their items, and nothing else."""

    def __missing__(self, cls: type) -> Rule:
        if len(self) >= _MAX_CLASSES:  # Classes made on the fly must not pile up.
            self.clear()
            self.judges = {}  # A walk in another thread may be reading the old one.
        rule = self.setdefault(cls, self._resolve(cls))
        if not rule.extras and type(rule.comparator).equal is not Comparator.equal:
            self.judges[cls] = rule.comparator.equal
        return rule

    def _resolve(self, cls: type) -> Rule:
        # In reverse, so that of two claims that tie the later one wins.
        found = [(match, claim) for claim in self._claims[::-1] if (match := claim.match(cls))]
        if not found:
            return _unregistered(cls)
        match, claim = min(
            found, key=lambda each: (each[0].depth, -each[1].rank, each[0].by_predicate)
        )
        rivals = {other.plugin for its, other in found if its == match and other.rank is claim.rank}
        if len(rivals) > 1 and claim.rank is Rank.PLUGIN:
            reason = (
                f"the plugins {' and '.join(sorted(rivals))} each claim it. Register the "
                "comparator that you want, or name one plugin in EQREG_DISABLE_PLUGINS"
            )
            return _alone(cls, Refusal(reason))
        return _registered(cls, claim, match)


def _registered(cls: type, claim: Claim, match: Match) -> Rule:
    try:
        comparator = claim.load()
    except Exception as error:
        owner = f" of the plugin {claim.plugin}" if claim.plugin else ""
        reason = f"the comparator {claim.comparator}{owner} failed to load with {describe(error)}"
        return _alone(cls, Refusal(reason, error))
    if match.by_predicate:
        return _alone(cls, comparator)
    base = cls.__mro__[match.depth]
    if base is cls:
        return Rule(comparator, claim, target_name(claim.targets[0]))
    covered = comparator.covers_subclasses or base is object
    return _alone(cls, comparator, None if covered else attribute_reader(cls, beyond=base))


def _unregistered(cls: type) -> Rule:
    """Apply the general rules, in their order."""
    is_record = records.is_record(cls)
    if issubclass(cls, (Mapping, Sequence)):
        items = containers.MAPPINGS if issubclass(cls, Mapping) else containers.SEQUENCES
        if issubclass(cls, (UserDict, UserList)) and not is_record:
            return _alone(cls, items, public_reader(cls, besides=["data"]))
        return _alone(cls, items, records.read_fields if is_record else None)
    if is_record:
        return _alone(cls, records.RECORDS, public_reader(cls, besides=records.field_names(cls)))
    if cls.__eq__ is not object.__eq__:
        return _alone(cls, objects.OWN_EQUALITY)
    if not keeps_state_in_c(cls) and (read := attribute_reader(cls)):
        return _alone(cls, objects.Attributes(read))
    return _alone(cls, objects.IDENTITY)


def _alone(cls: type, comparator: Comparator, extras: AttributeReader | None = None) -> Rule:
    return Rule(comparator, comparator.family(cls), class_name(cls), extras)
