"""dtypes as values."""

from __future__ import annotations

from typing import Any

import numpy as np

from eqreg import Comparator, Node, Options


class Dtypes(Comparator):
    """A dtype is all that it says: unlike in an array, byte order and width count."""

    covers_subclasses = True

    def unpack(self, dtype: np.dtype[Any], options: Options, /) -> Node:
        return Node((), meta={"spelling": str(dtype), "metadata": dict(dtype.metadata or {})})
