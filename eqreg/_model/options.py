"""The options of a comparison, as a comparator sees them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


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
