"""The registry that users and plugins add to."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._registry.claims import Claim, Target
from eqreg._registry.core import CORE_CLAIMS
from eqreg._registry.plugins import Plugin, discover
from eqreg._registry.rules import Rules


class Registry:
    """Maps classes to comparators: the core's, the installed plugins' and your own.

    It is thread-safe. It pickles as your registrations plus the names of its plugins, which
    the receiving process must have too.
    """

    __module__ = "eqreg"

    _claims: tuple[Claim, ...]
    _wanted: tuple[str, ...] | None  # The plugins to use; None for all that are installed.
    _found: list[Plugin] | None
    _cache: tuple[int, Rules] | None
    _lock: threading.Lock

    def __init__(self, *, plugins: bool = True) -> None:
        self.__setstate__(((), None if plugins else ()))
        self._plugins()

    def register(self, targets: Target | Sequence[Target], comparator: Comparator | str) -> None:
        """Compare `targets` with `comparator`.

        Args:
            targets: A class, a public dotted name, a predicate on classes, or a list of these.
                Classes listed together are interchangeable.
            comparator: An instance, or ``"module:Class"`` to import on first use.
        """
        claim = Claim.checked(targets, comparator)
        with self._lock:
            self._claims += (claim,)
            self._cache = None

    def copy(self) -> Registry:
        """Return a registry with the same comparators, which changes independently."""
        twin = _deferred(self._claims, self._wanted)
        twin._found = self._plugins()
        return twin

    def __getstate__(self) -> tuple[Any, ...]:
        return self._claims, tuple(plugin.name for plugin in self._plugins() if plugin.working)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._claims, self._wanted = state
        self._found = self._cache = None
        self._lock = threading.Lock()

    def _rules(self) -> Rules:
        """Return a snapshot that later registrations leave alone."""
        cache = self._cache
        # Any import may give a dotted name its meaning.
        if cache is None or cache[0] != len(sys.modules):
            plugins = self._plugins()
            self._check_wanted(plugins)
            own = self._claims
            claims = [*CORE_CLAIMS, *(claim for each in plugins for claim in each.claims), *own]
            cache = (len(sys.modules), Rules(claims))
            with self._lock:
                if own is self._claims and plugins is self._found:
                    self._cache = cache
        return cache[1]

    def _plugins(self) -> list[Plugin]:
        """Discover plugins on first need.

        No lock is held meanwhile: a plugin's import may wait for a thread that waits for it.
        """
        if self._found is not None:
            return self._found
        if self._wanted == ():
            return self._adopt([])
        if getattr(_discovery, "running", False):
            return []
        _discovery.running = True
        try:
            found = discover(lambda: Registry(plugins=False))
        finally:
            _discovery.running = False
        return self._adopt(found)

    def _adopt(self, found: list[Plugin]) -> list[Plugin]:
        kept = [each for each in found if self._wanted is None or each.name in self._wanted]
        with self._lock:
            if self._found is not None:
                return self._found
            self._found = kept
        for plugin in kept:
            if plugin.failure:
                warnings.warn(
                    f"the eqreg plugin {plugin.name} is left out: {plugin.failure}",
                    RuntimeWarning,
                    stacklevel=1,
                )
        return kept

    def _check_wanted(self, plugins: list[Plugin]) -> None:
        lacking = set(self._wanted or ()) - {plugin.name for plugin in plugins if plugin.working}
        if lacking:
            raise ComparisonError(
                f"this process lacks plugins that the registry was made with: "
                f"{', '.join(sorted(lacking))}. Install the same plugins in every process"
            )


def _deferred(claims: tuple[Claim, ...], wanted: tuple[str, ...] | None) -> Registry:
    """Make a registry that looks for plugins only when it is first used."""
    registry = Registry.__new__(Registry)
    registry.__setstate__((claims, wanted))
    return registry


_discovery = threading.local()  # A plugin may call eqreg while it is being imported.

default_registry = _deferred((), None)
register = default_registry.register
