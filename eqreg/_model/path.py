"""Where a value sits inside a nest."""

from __future__ import annotations

import pickle
import pkgutil
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from eqreg._model.text import safe_repr

ROOT = "<root>"


class Path(tuple[Hashable, ...]):
    """The keys that lead to a value. Its text pastes back as a pattern.

    >>> print(Path(("steps", 3, "time/total")))
    steps[3]['time/total']
    """

    __eqreg_name__ = "eqreg.Path"
    __slots__ = ()

    def __str__(self) -> str:
        return join_steps(map(format_step, self))

    def __repr__(self) -> str:
        return f"Path({tuple(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return public(Path), (tuple(map(_portable, self)),)


def format_step(key: object) -> str:
    """Write one key as an accessor: ``.name`` or ``[key]``."""
    if type(key) is not str:
        return f"[{safe_repr(key)}]"
    if key.isidentifier() and key.isprintable():
        return f".{key}"
    # A bare star would paste back as a wildcard.
    return f"[{key!r}]".replace("*", r"\x2a")


def join_steps(steps: Iterable[str]) -> str:
    """Join accessors into the text of a path."""
    return "".join(steps).removeprefix(".") or ROOT


def _portable(key: Hashable) -> Hashable:
    """Keep a report picklable when a key, such as a lambda, is not."""
    if type(key) not in (str, int):
        try:
            pickle.dumps(key)
        except Exception:
            return safe_repr(key)
    return key


class _PublicClass:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *arguments: object) -> object:
        return pkgutil.resolve_name(self.name)(*arguments)

    def __reduce__(self) -> tuple[object, ...]:
        return pkgutil.resolve_name, (self.name,)


def public(cls: type) -> Callable[..., object]:
    """Give what a ``__reduce__`` should call for a class, so that pickles name no private module.

    Setting ``__module__`` would do that too, but would hide the class's source from `inspect`.
    """
    name = vars(cls).get("__eqreg_name__", "")
    return _PublicClass(name.replace(".", ":")) if name.startswith("eqreg.") else cls
