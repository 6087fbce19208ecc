"""The options of a comparison as types, for checkers and editors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypedDict

from eqreg._model.path import Path
from eqreg._registry.registry import Registry

Patterns = str | Path | Collection[str | Path]


class OptionKeywords(TypedDict, total=False):
    """The options of a comparison, for annotating ``**options: Unpack[OptionKeywords]``."""

    rtol: float | None
    """Relative tolerance for floats; None picks by dtype. Default 0."""
    atol: float | None
    """Absolute tolerance for floats and integers; None picks by dtype. Default 0."""
    ulps: int | None
    """Floats also match within this many representable steps of the coarser dtype."""
    max_mismatch: float | None
    """The share of an array's values that may be outside the tolerance."""
    rel_l2: float | None
    """The relative L2 error that an array may have."""
    equal_nan: bool
    """NaN and NaT match themselves at the same position. Default True."""
    check_types: bool
    """Off, a list meets a tuple, an int a float, and an ndarray a Tensor. Default True."""
    check_dtype: bool
    """Arrays must have the same dtype. Default True."""
    check_device: bool
    """Arrays must be on the same device. Default False."""
    check_key_order: bool
    """Mappings must have their keys in the same order. Default False."""
    check_private: bool
    """Compare all instance state of records and containers, whatever is declared. Default False."""
    where: Any
    """A boolean mask over the leading axes, or the path to one that both sides hold alike."""
    rename: Mapping[str, str]
    """Regular expressions and their replacements, applied to string keys before pairing."""
    align_by: Patterns | None
    """Pair the rows of the whole value by the key, or the keys, at these paths."""
    unordered: bool
    """Pair the items of the whole value by content. Default False."""
    convert: Callable[[Any], object] | None
    """Compare what this function makes of each whole value."""
    only: Patterns | None
    """Path patterns of the subtrees to compare."""
    ignore: Patterns
    """Path patterns to skip, even when missing on one side."""
    at: Mapping[Any, Mapping[str, Any]]
    """Options for the subtrees that patterns match."""
    registry: Registry | None
    """The comparators to use, in place of the default ones."""
