"""Checks the keywords of a call, before anything is compared."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from eqreg._model.path import Path
from eqreg._model.pattern import Pattern, parse_pattern
from eqreg._model.text import preview

_TOLERANCES = ("rtol", "atol")
_SWITCHES = ("equal_nan", "check_types", "check_dtype", "check_device", "check_key_order")


class Directive(NamedTuple):
    """What to do where a pattern matches: change options or, with None, skip."""

    pattern: Pattern
    changes: dict[str, Any] | None


def parse_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], list[Directive]]:
    """Split keywords into the options at the root and the directives for subtrees."""
    scalars = dict(keywords)
    directives = _parse_ignore(scalars.pop("ignore", ())) + _parse_at(scalars.pop("at", {}))
    if "where" in scalars:
        raise TypeError("where belongs to a path: at={'log_probs': {'where': mask}}")
    return _check_all(scalars, others=("ignore", "at", "registry")), directives


def _parse_ignore(ignore: object) -> list[Directive]:
    sources = [ignore] if isinstance(ignore, (str, Path)) else ignore
    if not isinstance(sources, Collection):
        raise TypeError(f"ignore takes a pattern or a list of them, not {preview(ignore)}")
    directives = [Directive(parse_pattern(source), None) for source in sources]
    if any(directive.pattern.text == "" for directive in directives):
        raise ValueError("an empty pattern in ignore would skip everything")
    return directives


def _parse_at(at: object) -> list[Directive]:
    if not isinstance(at, Mapping) or not all(isinstance(each, Mapping) for each in at.values()):
        raise TypeError(
            f"at maps patterns to options, as in {{'obs': {{'atol': 1}}}}, not {preview(at)}"
        )
    return [
        Directive(parse_pattern(source), _check_all(changes, others=("where",)))
        for source, changes in at.items()
    ]


def _check_all(values: Mapping[str, Any], others: tuple[str, ...]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        if name in _TOLERANCES:
            checked[name] = _check_tolerance(name, value)
        elif name in _SWITCHES:
            if not isinstance(value, bool):
                raise TypeError(f"{name} must be True or False, not {preview(value)}")
            checked[name] = value
        elif name == "where":
            checked[name] = _check_mask(value)
        else:
            known = ", ".join(_TOLERANCES + _SWITCHES + others)
            raise TypeError(f"unknown option {name!r}; the options here are {known}")
    return checked


def _check_tolerance(name: str, value: object) -> Any:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number or None, not {preview(value)}")
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    if not 0 <= number <= sys.float_info.max:
        raise ValueError(f"{name} must be finite and not negative, not {preview(number)}")
    return number


def _check_mask(mask: Any) -> Any:
    if isinstance(mask, (list, tuple)):
        import numpy as np

        mask = np.asarray(mask, dtype=None if mask else bool)
    if mask is not None and not str(getattr(mask, "dtype", "")).endswith("bool"):
        raise TypeError(f"where takes a boolean array, such as mask != 0, not {preview(mask)}")
    return mask
