"""Finds the part of a value that a pattern leads to, as a comparison would see it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from eqreg._model.path import Step, any_depth
from eqreg._model.text import listing, preview
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import resolve

_KEYS_SHOWN = 8


def parts_of(value: object, rules: Rules, scope: Scope) -> Mapping[Hashable, object]:
    """Give the children and the attributes of a value, under the keys that paths have."""
    return scope.rekeyed(resolve(value, rules, scope.options).parts)


def select(value: object, steps: Sequence[Step], rules: Rules, scope: Scope) -> object:
    """Give the one part that the steps of a pattern lead to.

    Raises:
        LookupError: If they lead to none or to several. It lists the keys where they fail.
    """
    while steps:
        step = steps[0]
        if type(value) is dict and step.name in value and not scope.renames:
            value, steps = value[step.name], steps[1:]
            continue
        parts = parts_of(value, rules, scope)
        keys = list(parts)
        found = [key for key in keys if step(key)] or [key for key in keys if step(str(key))]
        taken = 1
        while not found and taken < len(steps) and step.part and steps[taken].part:
            taken += 1
            dotted = ".".join(each.part or "" for each in steps[:taken])
            found = [key for key in keys if type(key) is str and key == dotted]
        if len(found) != 1 or step is any_depth:
            there = listing(map(preview, keys[:_KEYS_SHOWN]), len(keys)) or "none"
            raise LookupError(f"the keys where it fails are {there}")
        value, steps = parts[found[0]], steps[taken:]
    return value
