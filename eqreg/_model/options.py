"""The options: as a comparator sees them, and the table that checks keywords and makes flags."""

from __future__ import annotations

import enum
import numbers
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from eqreg._model.path import Path, Pattern, parse_pattern
from eqreg._model.text import preview


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The options in force at one place in a nest.

    It is plain data: make one to test a comparator, or use `dataclasses.replace` to pass
    changed options to another.
    """

    rtol: float | None = 0
    atol: float | None = 0
    ulps: int | None = None
    max_mismatch: float | None = None
    rel_l2: float | None = None
    equal_nan: bool = True
    check_types: bool = True
    check_dtype: bool = True
    check_device: bool = False
    check_key_order: bool = False
    check_private: bool = False
    where: Any = None


DEFAULTS = Options()


Settings = dict[str, Any]
"""Checked values by the name of their option."""

_BY_DTYPE = {"rtol": 1.3e-6, "atol": 1e-5}
"""What a tolerance of None stands for where no dtype is known: that of float32."""


class Reach(enum.Enum):
    """Where an option may be given, and how far it holds."""

    CALL = "only at the top level"
    SUBTREE = "at the top level or in `at`, for all that lies below"
    PLACE = "at the top level or in `at`, for that value alone"


class Option(NamedTuple):
    """One keyword of a comparison."""

    summary: str
    check: Callable[[str, object], object]
    """Takes the name and a value. It raises, or gives the form that the engine uses."""
    parse: Callable[[str], object] | None = None
    """Reads a value from the command line, if one word can state it."""
    reach: Reach = Reach.SUBTREE

    @property
    def is_switch(self) -> bool:
        """Whether the value is True or False."""
        return self.check is _check_switch


class Override(NamedTuple):
    """The settings for the places that a pattern of `at` matches."""

    pattern: Pattern
    settings: Settings


def check_settings(given: Mapping[str, object], *, top_level: bool = True) -> Settings:
    """Check keywords against the table, before anything is compared."""
    known = [name for name, each in OPTIONS.items() if top_level or each.reach is not Reach.CALL]
    for name in given.keys() - known:
        raise TypeError(f"unknown option {name!r}; the options here are {', '.join(known)}")
    settings = {name: OPTIONS[name].check(name, value) for name, value in given.items()}
    if settings.get("align_by") and settings.get("unordered"):
        raise ValueError("align_by and unordered both pair the items of one place; give one")
    return settings


def is_stricter(changes: Settings, around: Settings) -> bool:
    """Tell whether some of these changes would reject what the settings around them pass."""

    def slack(name: str, value: Any) -> float:
        if name in _BY_DTYPE and value is None:
            return _BY_DTYPE[name]
        if name.startswith("check_"):
            return not value
        return value is not None if name == "where" else value or 0

    return any(
        slack(name, value) < slack(name, around.get(name, getattr(DEFAULTS, name)))
        for name, value in changes.items()
        if hasattr(DEFAULTS, name)
    )


def _check_switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {preview(value)}")
    return value


def _check_amount(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number or None, not {preview(value)}")
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    if not 0 <= number <= sys.float_info.max:
        raise ValueError(f"{name} must be finite and not negative, not {preview(number)}")
    return number


def _check_count(name: str, value: object) -> float | None:
    count = _check_amount(name, value)
    if isinstance(count, float):
        raise TypeError(f"{name} must be a whole number or None, not {preview(value)}")
    return count


def _check_share(name: str, value: object) -> float | None:
    share = _check_amount(name, value)
    if share is not None and share >= 1:
        raise ValueError(f"{name} must be below 1, as 0.01 is for one percent, not {share}")
    return share


def _check_patterns(name: str, value: object) -> tuple[Pattern, ...]:
    sources = [value] if isinstance(value, (str, Path)) else value
    if not isinstance(sources, Collection):
        raise TypeError(f"{name} takes a pattern or a list of them, not {preview(value)}")
    return tuple(map(parse_pattern, sources))


def _check_ignore(name: str, value: object) -> tuple[Pattern, ...]:
    patterns = _check_patterns(name, value)
    if any(pattern.text == "" for pattern in patterns):
        raise ValueError("an empty pattern in ignore would skip everything")
    return patterns


def _check_some_patterns(name: str, value: object) -> tuple[Pattern, ...] | None:
    patterns = None if value is None else _check_patterns(name, value)
    if patterns is not None and not (patterns and all(pattern.text for pattern in patterns)):
        raise ValueError(f"{name} needs at least one pattern, and none may be empty")
    return patterns


def _check_at(name: str, value: object) -> list[Override]:
    if not isinstance(value, Mapping) or not all(isinstance(x, Mapping) for x in value.values()):
        raise TypeError(
            f"at maps patterns to options, as in {{'obs': {{'atol': 1}}}}, not {preview(value)}"
        )
    return [
        Override(parse_pattern(source), check_settings(given, top_level=False))
        for source, given in value.items()
    ]


def check_mask(name: str, mask: Any) -> object:
    """Give a boolean array, or the parsed path of one."""
    if isinstance(mask, (str, Path)):
        return parse_pattern(mask)
    if isinstance(mask, (list, tuple)):
        import numpy as np

        mask = np.asarray(mask, dtype=None if mask else bool)
    dtype = str(getattr(mask, "dtype", ""))
    if mask is None or dtype.endswith("bool"):
        return mask
    if not re.search(r"(int|float)\d+$", dtype):
        raise TypeError(
            f"where takes a boolean array, one of 0 and 1, or the path of one, not {preview(mask)}"
        )
    if not hasattr(mask, "sum"):  # It has no operators of NumPy's kind, as an HDF5 dataset.
        import numpy as np

        mask = np.asarray(mask)
    flags = mask != 0
    if ((mask != 1) & flags).sum():
        raise ValueError("where holds numbers other than 0 and 1; if you mean mask != 0, say so")
    return flags


def _check_renames(name: str, value: object) -> tuple[tuple[re.Pattern[str], str], ...]:
    if not isinstance(value, Mapping) or not all(isinstance(x, str) for x in value.values()):
        raise TypeError(f"rename maps regular expressions to their new text, not {preview(value)}")
    rules = []
    for source, replacement in value.items():
        try:
            regex = re.compile(source)
            regex.sub(replacement, "")  # This parses the replacement.
        except (re.error, IndexError) as error:
            raise ValueError(f"cannot rename {source!r} to {replacement!r}: {error}") from None
        rules.append((regex, replacement))
    return tuple(rules)


def _check_function(name: str, value: object) -> object:
    if value is not None and not callable(value):
        raise TypeError(f"{name} takes a function, not {preview(value)}")
    return value


# argparse shows the name of each of these functions when it rejects a word.


def number(text: str) -> float:
    """Read a number, and keep a whole one exact."""
    return int(text) if text.isdecimal() else float(text)


def tolerance(text: str) -> float | None:
    """Read a number, or ``auto`` for the tolerance that suits each dtype."""
    return None if text.lower() == "auto" else number(text)


def switch(text: str) -> bool:
    """Read ``true`` or ``false``."""
    return bool(["false", "true"].index(text.lower()))


def _switch(summary: str, reach: Reach = Reach.SUBTREE) -> Option:
    return Option(summary, _check_switch, switch, reach)


OPTIONS = {
    "rtol": Option("relative tolerance, or auto to pick by dtype", _check_amount, tolerance),
    "atol": Option("absolute tolerance, or auto to pick by dtype", _check_amount, tolerance),
    "ulps": Option("floats also match within this many steps of their dtype", _check_count, int),
    "max_mismatch": Option("the share of an array's values that may differ", _check_share, number),
    "rel_l2": Option("the relative L2 error that an array may have", _check_share, number),
    "equal_nan": _switch("NaN matches NaN (default: yes)"),
    "check_types": _switch("classes must match (default: yes, unless the formats differ)"),
    "check_dtype": _switch("dtypes must match (default: yes)"),
    "check_device": _switch("devices must match (default: no)"),
    "check_key_order": _switch("keys must be in the same order (default: no)"),
    "check_private": _switch("compare private and cached attributes too (default: no)"),
    "where": Option("the path of a mask that both sides hold", check_mask, str),
    "rename": Option("rewrite keys by regular expression before pairing", _check_renames),
    "align_by": Option("pair rows by the key at this path", _check_some_patterns, str, Reach.PLACE),
    "unordered": _switch("pair items by content (default: no)", Reach.PLACE),
    "convert": Option("compare what a function makes of it", _check_function, None, Reach.PLACE),
    "ignore": Option("skip these paths", _check_ignore, None, Reach.CALL),
    "only": Option("compare only these paths", _check_some_patterns, None, Reach.CALL),
    "at": Option("set options for a subtree", _check_at, None, Reach.CALL),
}


def anywhere(options: Mapping[str, object], *names: str) -> bool:
    """Tell whether one of these options is on, at the top level or in `at`."""
    at = options.get("at")
    places = [options, *(at.values() if isinstance(at, Mapping) else ())]
    return any(place.get(name) for place in places for name in names)
