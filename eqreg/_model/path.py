"""Where a value sits inside a nest."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Iterable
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
        return Path, (tuple(map(_portable, self)),)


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
