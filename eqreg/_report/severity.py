"""How bad a difference is, read from its details."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from eqreg._model.difference import Difference

# How a number that is not finite is written, alone or as part of a complex one or a Decimal.
_NOT_FINITE = re.compile(r"(?:Decimal\(')?[-+(.\de]*s?(nan|inf)[-+.\w]*'?\)?", re.IGNORECASE)


class Severity(NamedTuple):
    """The counts of NaNs and infinities with no twin, the largest finite gap, and the count."""

    nans: int = 0
    infinities: int = 0
    gap: float = 0
    values: int = 0


def severity(difference: Difference) -> Severity:
    """Measure a difference. One that is not between numbers measures zero."""
    details = difference.details
    if difference.kind != "value":
        return Severity()
    if "count" in details:
        return Severity(
            int(_number(details, "nan")),
            int(_number(details, "inf")),
            _number(largest_cell(difference), "gap"),
            int(_number(details, "count")),
        )
    found = (_NOT_FINITE.fullmatch(str(details.get(side))) for side in ("left", "right"))
    words = {match[1].lower() for match in found if match}
    return Severity("nan" in words, words == {"inf"}, _number(details, "gap"))


def largest_cell(difference: Difference) -> Mapping[str, object]:
    """Give the details of an array's largest finite gap; nothing for any other difference."""
    cell = difference.details.get("largest")
    return cell if isinstance(cell, Mapping) and "gap" in cell else {}


def _number(details: Mapping[str, object], key: str) -> float:
    """Read a number. Details hold text in place of one that is too large for JSON."""
    value = details.get(key, 0)
    if isinstance(value, (int, float)):
        return value
    return math.inf if key == "gap" else 0
