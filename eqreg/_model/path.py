"""Where a value sits inside a nest, and the patterns that name such places."""

from __future__ import annotations

import ast
import pickle
import pkgutil
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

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


_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BARE = re.compile(r"[^.\[\]]+")
_BRACKET_TOKEN = re.compile(rf"{_QUOTED}|[\[\]]")
_SLICE = re.compile(r"-?\d*:[-\d:]*")


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a pattern. Call it to ask whether it matches a key.

    Attributes:
        name: The one string that it matches, if that is all.
        index: The one integer that it matches, if that is all.
        matches_part: Tests a part of a dotted key. A step that is quoted takes only whole keys.
        part: The one such part that it matches, if that is all.
    """

    matches: Callable[[object], bool]
    name: str | None = None
    index: int | None = None
    matches_part: Callable[[str], bool] | None = None
    part: str | None = None

    @property
    def is_index(self) -> bool:
        """Whether it matches one integer."""
        return self.index is not None

    def __call__(self, key: object) -> bool:
        return self.matches(key)


any_key = Step(lambda key: True, matches_part=lambda part: True)
"""The step ``*``."""

any_depth = Step(lambda key: True)
"""The step ``**``, which a matcher may take any number of times."""


class Pattern(NamedTuple):
    """A parsed pattern. `precision` ranks patterns that match the same value."""

    text: str
    steps: tuple[Step, ...]
    precision: int
    is_open: bool = False
    """It ends in ``**``, which also takes the rest of a dotted key."""

    @property
    def is_literal(self) -> bool:
        """Whether it names one place, with no wildcard."""
        return self.precision == 2 * len(self.steps)


def parse_pattern(source: object) -> Pattern:
    """Parse the text of a pattern, or take a tuple as exact keys."""
    if isinstance(source, str):
        return _parse_text(source)
    if isinstance(source, tuple):
        return Pattern(str(Path(source)), tuple(map(_exact, source)), 2 * len(source))
    raise TypeError(f"a pattern is a str or a Path, not {safe_repr(source)}")


@lru_cache(maxsize=64)
def _parse_text(text: str) -> Pattern:
    try:
        parsed = [] if text in ("", ROOT) else _split(text)
    except (ValueError, SyntaxError) as error:
        raise ValueError(
            f"cannot read the pattern {text!r}: {error.args[0]}. "
            "Patterns look like obs.image, steps[*].info or model['encoder.*.bias']"
        ) from None
    # A match covers its subtree already; matching again at each level would beat deeper patterns.
    is_open = False
    while parsed and parsed[-1][0] is any_depth:
        is_open = bool(parsed.pop())
    steps = tuple(step for step, _ in parsed)
    return Pattern(text, steps, sum(rank for _, rank in parsed), is_open)


def _split(text: str) -> list[tuple[Step, int]]:
    steps = []
    at = 0
    while at < len(text):
        if text[at] == "[":
            end = _closing_bracket(text, at)
            steps.append(_bracketed(text[at + 1 : end].strip()))
            at = end + 1
            continue
        if steps and text[at] != ".":
            raise ValueError(f"expected '.' or '[' at position {at}")
        name = _BARE.match(text, at + 1 if steps else at)
        if not name:
            raise ValueError(f"expected a key at position {at}")
        steps.append(_bare(name[0]))
        at = name.end()
    return steps


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_TOKEN.finditer(text, start):
        depth += {"[": 1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    raise ValueError(f"the '[' at position {start} is never closed")


def _bare(name: str) -> tuple[Step, int]:
    if name in ("*", "**"):
        return (any_key if name == "*" else any_depth), 0
    step, rank = _glob(name.split("*"))
    return replace(step, matches_part=step.matches, part=step.name), rank


def _bracketed(source: str) -> tuple[Step, int]:
    if source in ("*", "**"):
        return _bare(source)
    if not source or _SLICE.fullmatch(source):
        raise ValueError(f"[{source}] is not one key")
    if re.fullmatch(_QUOTED, source):
        quote = source[0]
        return _glob([ast.literal_eval(quote + part + quote) for part in source[1:-1].split("*")])
    try:
        spellings = {source, repr(ast.literal_eval(source))}
    except (ValueError, TypeError, SyntaxError):
        spellings = {source}  # A key with no literal, such as an enum member, goes by its repr.
    step = Step(lambda key: safe_repr(key) in spellings)
    if digits := next((each for each in spellings if each.removeprefix("-").isdecimal()), None):
        part = str(int(digits))
        step = replace(step, index=int(part), matches_part=part.__eq__, part=part)
    return step, 2


def _glob(parts: list[str]) -> tuple[Step, int]:
    """Match the strings that have these parts, with anything between them."""
    if len(parts) == 1:
        return Step(lambda key: isinstance(key, str) and str.__eq__(key, parts[0]), parts[0]), 2
    first, *middle, last = parts

    def matches(key: object) -> bool:
        if not (isinstance(key, str) and key.startswith(first)):
            return False
        # The earliest place for each part is never wrong. A regex would try them all.
        at = len(first)
        for part in middle:
            if (found := key.find(part, at)) < 0:
                return False
            at = found + len(part)
        return key.endswith(last, at)

    return Step(matches), 1


def _exact(wanted: object) -> Step:
    def matches(key: object) -> bool:
        return key is wanted or (type(key) is type(wanted) and bool(key == wanted))

    return Step(matches, *(wanted if type(wanted) is cls else None for cls in (str, int)))  # type: ignore[arg-type]
