"""What every walk shares: following stand-ins, the forms of nodes, and the limits on both."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from eqreg._model.comparator import Comparator, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._registry.rules import Rules

MAX_DEPTH = 200_000
MAX_STAND_INS = 1000


class Resolved(NamedTuple):
    """What a value comes down to: a `node`, or else a `leaf` for `comparator` to read."""

    labels: list[str]
    extras: dict[str, Any]
    comparator: Comparator
    leaf: Any
    node: Node | None


def resolve(value: object, rules: Rules, options: Options) -> Resolved:
    """Follow stand-ins, gathering the name and the extra attributes of each class on the way."""
    labels = []
    extras: dict[str, Any] = {}
    for _ in range(MAX_STAND_INS):
        rule = rules[type(value)]
        labels.append(rule.label)
        if rule.extras:
            extras = rule.extras(value) | extras
        opened = rule.comparator.unpack(value, options)
        if opened is value or isinstance(opened, Node):
            node = None if opened is value else opened
            return Resolved(labels, extras, rule.comparator, value, node)  # type: ignore[arg-type]
        value = opened
    raise endless_stand_ins()


def form(node: Node) -> str:
    """Tell whether a node's children are keyed, members of a set, or in sequence."""
    children = node.children
    if isinstance(children, (list, tuple)):
        return "sequence"
    if isinstance(children, (dict, Mapping)):
        return "keyed"
    return "set" if isinstance(children, Set) else "sequence"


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
