"""Finds the part of a value that a pattern leads to, as a comparison would see it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from eqreg._model.pattern import Step, any_depth, parse_pattern
from eqreg._model.text import listing, preview
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import resolve

_KEYS_SHOWN = 8
_MAX_PATTERNS = 5
_MAX_KEYS_TRIED = 20_000


def parts_of(value: object, rules: Rules, scope: Scope) -> Mapping[Hashable, object]:
    """Give the children and the attributes of a value, under the keys that paths have."""
    return scope.rekeyed(resolve(value, rules, scope.options).parts)


def select(value: object, steps: Sequence[Step], rules: Rules, scope: Scope) -> object:
    """Give the one part that the steps of a pattern lead to.

    Raises:
        LookupError: If they lead to none or to several. It lists the keys where they fail.
    """
    for step in steps:
        if type(value) is dict and step.name in value and not scope.renames:
            value = value[step.name]
            continue
        parts = parts_of(value, rules, scope)
        keys = list(parts)
        found = [key for key in keys if step(key)] or [key for key in keys if step(str(key))]
        if len(found) != 1 or step is any_depth:
            there = listing(map(preview, keys[:_KEYS_SHOWN]), len(keys)) or "none"
            raise LookupError(f"the keys where it fails are {there}")
        value = parts[found[0]]
    return value


def suggest_quoting(
    patterns: Iterable[str], values: Sequence[object], rules: Rules, scope: Scope
) -> dict[str, str]:
    """Map patterns that matched nothing to a quoted form that matches in one of the values."""
    found = {}
    for text in islice(patterns, _MAX_PATTERNS):
        with suppress(Exception):  # A hint is not worth an error.
            for quoted in _quoted_forms(text):
                steps = parse_pattern(quoted).steps
                tries = (hit for value in values for hit in _search(value, steps, rules, scope))
                if any(islice(tries, _MAX_KEYS_TRIED)):
                    found[text] = quoted
                    break
    return found


def _quoted_forms(text: str) -> Iterator[str]:
    """Quote each run of steps at the end, and in the last place all that follows ``**``."""
    head, bracket, tail = text.rpartition("].")
    names = tail.split(".")
    if "[" not in tail:
        for start in range(len(names) - 1):
            before, key = ".".join(names[:start]), ".".join(names[start:]).replace("**", "*")
            prefix = f"{head}{bracket}{before}".removesuffix(".")
            yield f"{prefix}[{key!r}]"
        if names[0] == "**":
            yield f"**[{tail[1:]!r}]"


def _search(value: object, steps: Sequence[Step], rules: Rules, scope: Scope) -> Iterator[bool]:
    """Yield False for each key that is tried, and True where the steps have all matched."""
    view = resolve(value, rules, scope.options)
    parts, is_lazy = scope.rekeyed(view.parts), bool(view.node and view.node.lazy)
    if steps[0] is any_depth:
        yield from _search(value, steps[1:], rules, scope)
    rest = steps if steps[0] is any_depth else steps[1:]
    for key in parts:
        hit = steps[0](key)
        yield hit and not rest
        if hit and rest and not (steps[0] is any_depth and is_lazy):
            yield from _search(parts[key], rest, rules, scope)
