"""Short, single-line, printable renderings of users' values."""

from __future__ import annotations

import re
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from functools import partial
from itertools import islice
from numbers import Number
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, Protocol

from eqreg._model.secrets import HIDDEN, is_secret, without_credentials

_WIDTH = 60
_ITEMS = 4
_DEPTH = 2
_CONTEXT = 20
_STRIDE = 4096
_SUBMODULES = re.compile(r"\.[a-z_]\w*(?=\.)")
_QUOTED = re.compile(r"""(['"])((?:\\.|[^\\])*?)\1""")
_BRACKETS = {list: "[]", tuple: "()", deque: "[]", set: "{}", frozenset: "{}", dict: "{}"}


class Place(Protocol):
    """What a preview must know of the options at a value's place. A `Scope` has it."""

    is_selected: bool
    is_secret: bool
    has_patterns: bool

    def previewed(self, key: Hashable) -> Place | None:
        """Give the place under a key, or None if the value there is not compared as it is."""


class Sight(NamedTuple):
    """Where the value that is being described lies, which decides what may be shown of it."""

    keys: Sequence[Hashable] = ()
    place: Place | None = None

    def hides(self, value: object) -> bool:
        """Tell whether a value here is secret text."""
        return is_secret(
            value, self.keys, in_hidden_field=bool(self.place and self.place.is_secret)
        )

    def below(self, key: Hashable) -> Sight | None:
        """Give the sight of a child, or None if nothing of that may be shown."""
        inner = self.place and self.place.previewed(key)
        return None if self.place and not inner else Sight([*self.keys, key], inner)

    def masked(self, shown: str) -> str:
        """Hide the secrets in the ``repr`` of a value here, as far as they can be told in it."""
        shown = _QUOTED.sub(lambda found: HIDDEN if self.hides(found[2]) else found[0], shown)
        return without_credentials(shown)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Have `preview` and `excerpt` show values as they may be shown here."""
        token = SIGHT.set(self)
        try:
            yield
        finally:
            SIGHT.reset(token)


_OPEN = Sight()
SIGHT = ContextVar("eqreg.sight", default=_OPEN)
"""The walk sets it while a difference is described, since comparators do not know their place."""


def is_hidden(value: object) -> bool:
    """Tell whether a value of the difference that is being described is secret text."""
    return SIGHT.get().hides(value)


def printable(text: str) -> str:
    """Spell out line breaks, escape codes and other characters that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, width: int = _WIDTH) -> str:
    """Cut the middle out of text that is longer than `width`."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 3]}...{text[-tail:]}"


def safe_repr(value: object) -> str:
    """Return a printable `repr`, even if the value's own raises."""
    try:
        if _is_freed(value):
            return f"<{type(value).__name__} with freed storage>"
        return printable(repr(value))
    except Exception:
        return f"<{type(value).__name__} with no repr>"


def _is_freed(value: Any) -> bool:
    """Tell a tensor whose storage was taken away, since its `repr` would crash the process."""
    if hasattr(type(value), "untyped_storage"):
        with suppress(Exception):  # Some layouts have no storage to ask for.
            return bool(value.numel() and not value.untyped_storage().nbytes())
    return False


def class_name(cls: type) -> str:
    """Name a class without its private modules, which move between releases.

    Fingerprints hash this name, so a class may fix it with ``__eqreg_name__``.
    """
    if fixed := vars(cls).get("__eqreg_name__"):
        return str(fixed)
    package, *modules = str(cls.__module__).split(".")
    if package in ("builtins", "__main__", "__mp_main__"):
        return cls.__qualname__
    public = [module for module in modules if not module.startswith("_")]
    return ".".join([package, *public, cls.__qualname__])


def same_class(ours: str, theirs: str) -> bool:
    """Tell whether two labels name one class, which its package may have moved since a snapshot.

    They do if only their submodules differ, unless each leads to a class of its own here.
    """
    if ours == theirs:
        return True
    left, right = (_SUBMODULES.sub("", label) for label in (ours, theirs))
    if left != right or "<locals>" in ours or not ("." in ours and "." in theirs):
        return False
    x, y = _imported(ours), _imported(theirs)
    return x is None or y is None or x is y


def _imported(label: str) -> type | None:
    """Follow a label through what is imported already. A file must not cause an import."""
    package, *names = label.split(".")
    found: object = sys.modules.get(package)
    for name in names:
        found = getattr(found, "__dict__", {}).get(name)
    return found if isinstance(found, type) else None


def listing(shown: Iterable[object], total: int) -> str:
    """Join a few items and count the others: ``17, 18, 40 and 5 more``."""
    items = [str(item) for item in shown]
    rest = total - len(items)
    return ", ".join(items) + (f" and {rest:,} more" if rest else "")


def plural(count: int, noun: str) -> str:
    """Count a noun: ``1 place``, ``2 places``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def preview(value: object) -> str:
    """Show the start of a value, at a cost that does not depend on its size."""
    try:
        return shorten(_sketch(value, _DEPTH, SIGHT.get()))
    except Exception:
        return f"<{type(value).__name__}>"


def parting(a: Any, b: Any) -> int:
    """Find the first index at which two strings differ."""
    end = min(len(a), len(b))
    start = 0
    while start < end and a[start : start + _STRIDE] == b[start : start + _STRIDE]:
        start += _STRIDE
    return next((index for index in range(start, end) if a[index] != b[index]), end)


def excerpt(text: Any, index: int) -> str:
    """Show a string around an index, or all of it if it is short."""
    if is_hidden(text):
        return HIDDEN
    if len(text) <= 2 * _CONTEXT:
        return safe_repr(text)
    start, stop = max(0, index - _CONTEXT), index + _CONTEXT
    return "..." * (start > 0) + safe_repr(text[start:stop]) + "..." * (stop < len(text))


def _sketch(value: Any, depth: int, sight: Sight) -> str:
    if sight.hides(value):
        return HIDDEN
    stands_for_another = hasattr(type(value), "_eqreg_preview")
    # The repr of a container or a record is exponential on shared subgraphs.
    for base, brackets in _BRACKETS.items():
        if isinstance(value, base) and not stands_for_another:
            return _sketch_items(value, brackets, depth, sight)
    place = sight.place
    if place and not place.is_selected:
        return "..."
    if isinstance(value, (str, bytes, bytearray)):
        return safe_repr(value if len(value) <= 2 * _WIDTH else _ends(value))
    if stands_for_another:
        return sight.masked(printable(value._eqreg_preview()))
    if isinstance(value, (type, range, Enum, Number)):
        return safe_repr(value)
    name, is_array = type(value).__name__, hasattr(value, "ndim") and hasattr(value, "dtype")
    if is_array and value.ndim:
        return f"{name}({value.dtype}, shape {tuple(value.shape)})"
    if _has_items(value) or (_is_bag_of_fields(value, place) and not is_array):
        return f"{name}(...)"
    return sight.masked(safe_repr(value))


def _ends(text: Any) -> Any:
    return text[:_WIDTH] + text[-_WIDTH:]


def _has_items(value: Any) -> bool:
    """Tell a container, such as a table, whose ``repr`` would show items that nobody has judged."""
    with suppress(Exception):
        return isinstance(value, (Mapping, Sequence)) or len(value) > 0
    return False


def _is_bag_of_fields(value: object, place: Place | None) -> bool:
    """Tell a value whose ``repr`` may be long, or may show what is secret or not compared."""
    markers = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__", "__fields_set__")
    if isinstance(value, SimpleNamespace) or any(hasattr(type(value), m) for m in markers):
        return True
    state = getattr(value, "__dict__", {})
    if any(is_secret(item, [name], in_hidden_field=False) for name, item in state.items()):
        return True
    if not (place and (place.is_secret or place.has_patterns)):
        return False
    has_state = bool(state or getattr(value, "__slots__", ()))
    return has_state or isinstance(value, (partial, MethodType, BaseException))


def _sketch_items(value: Any, brackets: str, depth: int, sight: Sight) -> str:
    def sketch(key: Hashable, item: object) -> str:
        inner = sight.below(key)
        return _sketch(item, depth - 1, inner) if inner else "..."

    count = _ITEMS if depth else 0
    if isinstance(value, dict):
        pairs = islice(value.items(), count)
        items = [f"{_sketch(key, depth - 1, _OPEN)}: {sketch(key, item)}" for key, item in pairs]
    else:
        keys = getattr(value, "_fields", range(count))
        items = list(map(sketch, keys, islice(value, count)))
    if len(value) > count:
        items.append("...")
    comma = "," if isinstance(value, tuple) and len(value) == 1 and depth else ""
    return f"{brackets[0]}{', '.join(items)}{comma}{brackets[1]}"
