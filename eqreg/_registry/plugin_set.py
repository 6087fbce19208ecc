"""The plugins that one registry uses."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence

from eqreg._model.errors import ComparisonError
from eqreg._registry.plugins import Plugin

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
