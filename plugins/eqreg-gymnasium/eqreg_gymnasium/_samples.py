"""Compares two samples as their space defines them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import eqreg

if TYPE_CHECKING:
    from gymnasium import Space
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Sample:
    """A value with the space that says how to read it.

    `batch` is the number of leading axes that stacking has added, as in a graph's nodes.
    """

    __eqreg_name__ = "eqreg_gymnasium._samples.Sample"

    space: Any
    value: Any
    batch: int = 0


def diff_samples(
    space: Space[Any], a: object, b: object, /, **options: Unpack[eqreg.OptionKeywords]
) -> eqreg.Diff:
    """Compare two samples of a space: ``3`` matches ``np.int64(3)``, and a list an array.

    A value that does not have the space's form is a difference of kind ``form``, even if both
    sides have it. Bounds are not checked.
    """
    from gymnasium import Space

    if not isinstance(space, Space):
        raise TypeError(f"diff_samples takes a Space first, not a {type(space).__name__}")
    return eqreg.diff(Sample(space, a), Sample(space, b), **options)
