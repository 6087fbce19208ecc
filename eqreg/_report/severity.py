"""How bad a difference is, read from its details."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from eqreg._model.difference import Difference


class Severity(NamedTuple):
    """How many NaNs and infinities have no twin, the largest finite gap, and how many differ."""

    nonfinite: float = 0
    gap: float = 0
    values: float = 0


def severity(difference: Difference) -> Severity:
    """Measure a difference. One that is not between numbers measures zero."""
    details = difference.details
    gap = _number(largest_cell(difference) or details, "gap")
    return Severity(_number(details, "nonfinite"), gap, _number(details, "count"))


def largest_cell(difference: Difference) -> Mapping[str, object]:
    """Give the details of an array's largest finite gap; nothing for any other difference."""
    cell = difference.details.get("largest")
    return cell if isinstance(cell, Mapping) and {"gap", "left", "right"} <= cell.keys() else {}


def _number(details: Mapping[str, object], key: str) -> float:
    """Read a number. Details hold text in place of a gap that is too large for JSON."""
    value = details.get(key, 0)
    if isinstance(value, (int, float)):
        return value
    return math.inf if key == "gap" else 0
