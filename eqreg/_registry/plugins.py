"""Finds plugins and runs their hooks. This is the one file that knows pluggy."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import pluggy

from eqreg._comparators.objects import Refusal
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.loader import Loader
from eqreg._registry.registration import Rank, Registration, check_reference

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "eqreg"

hookimpl = pluggy.HookimplMarker(_GROUP)
_hookspec = pluggy.HookspecMarker(_GROUP)


class _Hooks:
    @_hookspec
    def eqreg_register(self, registry: object) -> None:
        """Register comparators, by name where that saves an import."""

    @_hookspec
    def eqreg_loaders(self) -> Mapping[str, str | Loader] | None:
        """Map file suffixes to ``module:function``, or to a `Loader` that says more."""


class _Collector(Protocol):
    _registrations: tuple[Registration, ...]
    _formats: Mapping[str, Loader]


class Plugin(NamedTuple):
    """What one entry point gave, or why it gave nothing."""

    name: str
    version: str
    registrations: Sequence[Registration] = ()
    loaders: Mapping[str, Loader] = {}
    failure: str = ""
    disabled: bool = False

    @property
    def working(self) -> bool:
        """Whether its registrations are in force."""
        return not (self.failure or self.disabled)


def discover(new_registry: Callable[[], _Collector]) -> list[Plugin]:
    """Load each installed plugin alone, in order of name."""
    from importlib.metadata import entry_points

    disabled = set(map(_short, re.split(r"[,\s]+", os.environ.get("EQREG_DISABLE_PLUGINS", ""))))
    found = sorted(entry_points(group=_GROUP), key=lambda entry: (entry.name, entry.value))
    names = [entry.name for entry in found]
    plugins = []
    for entry in found:
        name = entry.name if names.count(entry.name) == 1 else f"{entry.name} ({entry.value})"
        plugin = Plugin(name, entry.dist.version if entry.dist else "")
        if _short(entry.name) in disabled:
            plugins.append(plugin._replace(disabled=True))
        else:
            plugins.append(_load(plugin, entry, new_registry()))
    return plugins


def _short(name: str) -> str:
    return re.sub(r"^eqreg[-_]", "", name.lower())


def _load(plugin: Plugin, entry: EntryPoint, scratch: _Collector) -> Plugin:
    try:
        loaders = _run_hooks(entry.load(), scratch)
    except (Exception, SystemExit) as error:
        # Nothing it registered takes effect, but what it asked for must not be guessed at.
        failure = describe(error)
        refusal = Refusal(f"it needs the plugin {plugin.name}, which failed with {failure}", error)
        registrations = [
            Registration(registration.targets, refusal, Rank.BROKEN)
            for registration in scratch._registrations
        ]
        return plugin._replace(registrations=registrations, failure=failure)
    registrations = [
        replace(registration, rank=Rank.PLUGIN, plugin=plugin.name)
        for registration in scratch._registrations
    ]
    return plugin._replace(registrations=registrations, loaders=loaders)


def _run_hooks(module: object, registry: _Collector) -> dict[str, Loader]:
    # A manager for each plugin: in a shared one, a hook that raises skips all the others.
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(_Hooks)
    manager.register(module)
    manager.check_pending()
    hooks = {hook.name for hook in manager.get_hookcallers(module) or ()}
    unmarked = [
        name
        for name in ("eqreg_register", "eqreg_loaders")
        if hasattr(module, name) and name not in hooks
    ]
    if unmarked or not hooks:
        raise TypeError(f"{unmarked[0] if unmarked else 'a hook'} must be marked @eqreg.hookimpl")
    manager.hook.eqreg_register(registry=registry)
    declared = (item for each in manager.hook.eqreg_loaders() for item in each.items())
    return {**registry._formats, **dict(checked_format(*item) for item in declared)}


def checked_format(key: str, loader: Loader | str | Callable[..., object]) -> tuple[str, Loader]:
    """Validate a format now, so that a mistake does not surface when some file is read."""
    if not (isinstance(key, str) and key.startswith((".", "/"))):
        raise ValueError(f"the format {key!r} is neither a '.suffix' nor a '/file' in a folder")
    loader = loader if isinstance(loader, Loader) else Loader(loader)
    for reference in loader.references if loader.read else [loader.read]:
        check_reference(reference)
    return key.lower(), loader


_discovery = threading.local()  # A plugin may call eqreg while it is being imported.


class PluginSet:
    """Plugins that are discovered on first need. It pickles as the names of those that work.

    Args:
        discover: Loads every installed plugin.
        wanted: The names of those to use; None for all.
    """

    def __init__(
        self, discover: Callable[[], list[Plugin]], wanted: Sequence[str] | None = None
    ) -> None:
        self._discover, self._wanted = discover, wanted
        self._found: list[Plugin] | None = None if wanted is None or wanted else []
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self.load() or ())

    def __reduce__(self) -> tuple[object, ...]:
        return PluginSet, (self._discover, [plugin.name for plugin in self if plugin.working])

    def load(self) -> list[Plugin] | None:
        """Give the plugins, or None if this thread is in the middle of importing one.

        No lock is held meanwhile: a plugin's import may wait for a thread that waits for it.
        """
        if self._found is None and not getattr(_discovery, "running", False):
            _discovery.running = True
            try:
                found = self._discover()
            finally:
                _discovery.running = False
            self._adopt(found)
        return self._found

    def check_complete(self) -> None:
        """Raise if the set came from a process with plugins that this one lacks."""
        if lacking := set(self._wanted or ()) - {each.name for each in self if each.working}:
            raise ComparisonError(
                f"this process lacks plugins that the registry was made with: "
                f"{', '.join(sorted(lacking))}. Install the same plugins in every process"
            )

    def _adopt(self, found: list[Plugin]) -> None:
        kept = [each for each in found if self._wanted is None or each.name in self._wanted]
        with self._lock:
            if self._found is not None:
                return
            self._found = kept
        for plugin in kept:
            if plugin.failure:
                message = f"the eqreg plugin {plugin.name} is left out: {plugin.failure}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
