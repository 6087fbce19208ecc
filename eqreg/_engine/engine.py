"""Starts walks from a call's keywords."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from eqreg._engine.findings import Findings
from eqreg._engine.scope import Plan, Scope
from eqreg._engine.walk import Walk
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.options import Options
from eqreg._model.settings import parse_keywords
from eqreg._model.text import preview
from eqreg._registry.registry import Registry, default_registry
from eqreg._registry.rules import Rules


class Engine:
    """A registry's rules with the default options. It holds nothing from any walk."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.defaults = Options(self)

    def start(self, keywords: Mapping[str, Any]) -> tuple[Scope | None, Plan | None]:
        """Check the keywords. Give the root's scope, unless it is ignored, and any patterns."""
        scalars, directives = parse_keywords(keywords)
        options = Options(self, **scalars)
        if not directives:
            return Scope(options), None
        plan = Plan(directives)
        return plan.root(options), plan

    def first_difference(
        self, a: object, b: object, /, *, equal_nan: bool = True
    ) -> Difference | None:
        """Compare two values exactly, as keys and metadata are."""
        findings = Findings(1)
        Walk(self.rules, findings).run(
            a, b, Scope(self.defaults if equal_nan else Options(self, equal_nan=False))
        )
        return next(iter(findings.differences), None)

    def comparator_of(self, value: object, /) -> Comparator:
        """Look a value up."""
        return self.rules[type(value)].comparator


_engine_over = lru_cache(maxsize=16)(Engine)


def engine_for(registry: object) -> Engine:
    """Return the engine for a registry as it stands now, or for the default one."""
    if registry is None:
        registry = default_registry
    elif not isinstance(registry, Registry):
        raise TypeError(f"registry must be an eqreg.Registry, not {preview(registry)}")
    return _engine_over(registry._rules())
