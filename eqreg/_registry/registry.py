"""The registry that users and plugins add to."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence

from eqreg._model.comparator import Comparator
from eqreg._model.loader import Loader
from eqreg._registry.core import CORE_REGISTRATIONS
from eqreg._registry.plugins import Plugin, PluginSet, checked_format, discover
from eqreg._registry.registration import Registration, Target
from eqreg._registry.rules import Rules

_State = tuple[tuple[Registration, ...], Mapping[str, Loader], PluginSet]


class Registry:
    """Maps classes to comparators, and files to loaders: the core's, the plugins' and your own.

    It is thread-safe. It pickles as your registrations plus the names of its plugins, which
    the receiving process must have too.
    """

    _registrations: tuple[Registration, ...]
    _formats: Mapping[str, Loader]
    _plugins: PluginSet
    _cache: Rules | None
    _lock: threading.Lock

    def __init__(self, *, plugins: bool = True) -> None:
        self.__setstate__(((), {}, PluginSet(_discover, None if plugins else ())))
        self._plugins.load()

    def register(self, targets: Target | Sequence[Target], comparator: Comparator | str) -> None:
        """Compare `targets` with `comparator`.

        Args:
            targets: A class, a public dotted name, a predicate on classes, or a list of these.
                Classes listed together are interchangeable.
            comparator: An instance, or ``"module:Class"`` to import on first use.
        """
        registration = Registration.checked(targets, comparator)
        with self._lock:
            self._registrations = (*self._registrations, registration)
            self._cache = None

    def register_format(self, suffix: str, loader: Callable[..., object] | Loader | str) -> None:
        """Read the files that end with `suffix` by `loader`, in place of any other.

        Args:
            suffix: Such as ``".csv"``, in any letter case.
            loader: A function from a `pathlib.Path` to the file's value, its name as
                ``"module:function"``, or a `Loader` that says more.
        """
        key, checked = checked_format(suffix, loader)
        with self._lock:
            self._formats = {**self._formats, key: checked}

    def copy(self) -> Registry:
        """Return a registry with the same comparators and formats, which changes independently."""
        return _restored(self.__getstate__())

    def __getstate__(self) -> _State:
        return self._registrations, self._formats, self._plugins

    def __setstate__(self, state: _State) -> None:
        self._registrations, self._formats, self._plugins = state
        self._cache = None
        self._lock = threading.Lock()

    def _rules(self) -> Rules:
        """Return a snapshot that later registrations leave alone."""
        rules = self._cache
        if rules is None or rules.is_stale():
            plugins = self._plugins.load()
            self._plugins.check_complete()
            own = self._registrations
            theirs = [each for plugin in plugins or () for each in plugin.registrations]
            rules = Rules([*CORE_REGISTRATIONS, *theirs, *own])
            with self._lock:
                if own is self._registrations and plugins is not None:
                    self._cache = rules
        return rules


def _discover() -> list[Plugin]:
    return discover(lambda: Registry(plugins=False))


def _restored(state: _State) -> Registry:
    """Make a registry without looking for plugins yet."""
    registry = Registry.__new__(Registry)
    registry.__setstate__(state)
    return registry


default_registry = _restored(((), {}, PluginSet(_discover)))
register = default_registry.register
