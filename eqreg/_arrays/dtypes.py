"""What a dtype's name says about it. Names are all that the libraries have in common."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Spacing(NamedTuple):
    """Where a float format's values lie.

    There are ``2 ** mantissa_bits`` from one power of two to the next, and as many between zero
    and ``2 ** min_exponent``.
    """

    mantissa_bits: int
    min_exponent: int


_SPACINGS = {
    "bfloat16": Spacing(7, -126),
    **dict.fromkeys(["float16", "complex32"], Spacing(10, -14)),
    **dict.fromkeys(["float32", "complex64"], Spacing(23, -126)),
    **dict.fromkeys(["float64", "complex128"], Spacing(52, -1022)),
    "float8_e4m3b11fnuz": Spacing(3, -10),
    "float8_e8m0fnu": Spacing(0, -127),
}
_LONG = ("float96", "float128", "complex192", "complex256")
_SMALL = re.compile(r"float\d_e(\d)m(\d)(?:fn)?(uz)?")


@lru_cache(maxsize=256, typed=True)
def dtype_name(dtype: object) -> str:
    """Name a dtype the same way in every library, without byte order or string width."""
    widthless = {"U": "str", "S": "bytes"}.get(getattr(dtype, "kind", ""))
    return widthless or str(getattr(dtype, "name", dtype)).rpartition(".")[2]


@lru_cache(maxsize=256)
def spacing_of(dtype: str) -> Spacing | None:
    """Give the spacing of a float or complex dtype; None for any other."""
    if dtype in _LONG:  # Its format depends on the machine.
        import numpy as np

        limits = np.finfo(np.longdouble)
        return Spacing(limits.nmant, limits.minexp)
    if dtype not in _SPACINGS and (small := _SMALL.fullmatch(dtype)):
        exponent_bits, mantissa_bits, no_negative_zero = small.groups()
        bias = 2 ** (int(exponent_bits) - 1) - (not no_negative_zero)
        return Spacing(int(mantissa_bits), 1 - bias)
    return _SPACINGS.get(dtype)


def coarser_spacing(left: str, right: str) -> Spacing | None:
    """Give the spacing of the dtype with fewer digits, if both are floats."""
    ours, theirs = spacing_of(left), spacing_of(right)
    if ours is None or theirs is None:
        return None
    return min(ours, theirs, key=lambda each: (each.mantissa_bits, -each.min_exponent))


def holds_numbers(dtype: str) -> bool:
    """Tell a dtype of numbers or booleans from one of text, times or raw bytes."""
    return dtype.startswith(("bool", "int", "uint", "float", "bfloat", "complex"))
