"""Follows stand-ins until a value is a node or a leaf."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from eqreg._comparators.attributes import State, also_items, without
from eqreg._model.comparator import Comparator, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._registry.rules import Rule, Rules

MAX_DEPTH = 200_000
MAX_STAND_INS = 1000


class Link(NamedTuple):
    """A value or one of its stand-ins, with its extra attributes if its class can have any."""

    value: object
    rule: Rule
    extras: State | None


class Resolved(NamedTuple):
    """What a value comes down to: a `node`, or else a `leaf` for `comparator` to read."""

    chain: list[Link]
    """The value, and then each stand-in."""
    node: Node | None
    extras: Mapping[str, object]
    """The extra attributes of the whole chain."""

    @property
    def leaf(self) -> object:
        """The last stand-in, or the value itself."""
        return self.chain[-1].value

    @property
    def comparator(self) -> Comparator:
        """The comparator of `leaf`."""
        return self.chain[-1].rule.comparator

    @property
    def labels(self) -> list[str]:
        """The name of each class in the chain."""
        return [link.rule.label for link in self.chain]

    def new_extras(self) -> Mapping[str, object]:
        """Give the extra attributes, except the fields of a record that are its items too."""
        return without(self.extras, also_items(self.leaf, self.extras))


def resolve(value: object, rules: Rules, options: Options) -> Resolved:
    """Unpack a value, and whatever stands in for it, as far as that goes."""
    chain = []
    extras: State = {}
    for _ in range(MAX_STAND_INS):
        rule = rules[type(value)]
        reader = rule.extras and rule.extras.under(options)
        own = reader.read(value, options) if reader else None
        extras = own | extras if own else extras
        chain.append(Link(value, rule, own))
        opened = rule.comparator.unpack(value, options)
        if opened is value:
            return Resolved(chain, None, extras)
        if isinstance(opened, Node):
            return Resolved(chain, opened, extras)
        value = opened
    raise endless_stand_ins()


def endless_stand_ins() -> ComparisonError:
    """Make the error for a comparator that never gets to a leaf or a node."""
    return ComparisonError(
        f"still no leaf after {MAX_STAND_INS:,} stand-ins. "
        "Have the comparator return a Node, or a value of a simpler class"
    )


def too_deep() -> ComparisonError:
    """Make the error for a nest past the depth limit."""
    return ComparisonError(
        f"the nest is more than {MAX_DEPTH:,} levels deep. If it has no end, look for "
        "a comparator or a sequence that keeps making new containers"
    )
