"""Runs walks and folds with one registry's rules, and is their comparators' context."""

from __future__ import annotations

from functools import lru_cache

from eqreg._folds.fold import Fold, Result
from eqreg._model import context
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.text import preview
from eqreg._registry.registry import Registry, default_registry
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._walk.findings import Findings
from eqreg._walk.observer import Observer
from eqreg._walk.walk import Walk


class Engine:
    """A registry's rules at one moment. It holds nothing from any walk."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def walk(
        self,
        a: object,
        b: object,
        scope: Scope,
        findings: Findings,
        observer: Observer | None = None,
    ) -> None:
        """Compare two values into `findings`."""
        token = context.RUNNING.set(self)
        try:
            Walk(self.rules, findings, observer).run(a, b, scope)
        finally:
            context.RUNNING.reset(token)

    def fold(self, fold: Fold[Result], value: object, scope: Scope) -> Result:
        """Run a fold over one value."""
        token = context.RUNNING.set(self)
        try:
            return fold.run(value, scope)
        finally:
            context.RUNNING.reset(token)

    def first_difference(
        self, a: object, b: object, options: Options = DEFAULTS, /
    ) -> Difference | None:
        findings = Findings(1)
        self.walk(a, b, Scope(options), findings)
        return next(iter(findings.differences), None)

    def comparator_of(self, value: object, /) -> Comparator:
        return self.rules[type(value)].comparator


_engine_over = lru_cache(maxsize=16)(Engine)


def engine_for(registry: object = None) -> Engine:
    """Return the engine for a registry as it stands now, or for the default one."""
    if registry is None:
        registry = default_registry
    elif not isinstance(registry, Registry):
        raise TypeError(f"registry must be an eqreg.Registry, not {preview(registry)}")
    return _engine_over(registry._rules())


context.set_default(engine_for)
