"""One view of a column, whichever library holds it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_CATEGORICAL = ("category[", "ordered category[", "dictionary<", "pyarrow.dictionary<")
_BLOCK_ROWS = 1 << 14
_BLOCK_BYTES = 1 << 21


class Lists(NamedTuple):
    """A column of lists: how long each is, and all their items end to end."""

    lengths: NDArray[np.integer[Any]]
    items: Column


@dataclass(frozen=True, eq=False, repr=False)
class Column(ABC):
    """A library's one-dimensional `data`. A subclass for each library says how to read it.

    Attributes:
        data: Takes `len` and slices.
        dtype: A name that says all that is data about the type, and nothing that is storage.
            The name of a number ends in NumPy's, which picks the default tolerance.
        meta: What else is compared before the values, such as the name of a series.
        exact: The values are labels, which no tolerance may loosen.
        freq: The frequency of an index of times.
    """

    data: Any
    dtype: str
    meta: Mapping[str, object] = field(default_factory=dict)
    exact: bool = False
    freq: str | None = None

    @property
    @abstractmethod
    def is_flat(self) -> bool:
        """Whether the values are numbers or times, which `to_numpy` can give."""

    @property
    @abstractmethod
    def is_aware(self) -> bool:
        """Whether the values are times with a zone, which `to_numpy` gives in UTC."""

    @property
    def is_categorical(self) -> bool:
        """Whether the values are drawn from a list of categories, and so are no measurements."""
        return self.dtype.startswith(_CATEGORICAL)

    @property
    def is_list(self) -> bool:
        """Whether `parts` gives lists, which it can do for a whole column."""
        return False

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly how much memory the values take once they are decoded."""

    @abstractmethod
    def nulls(self) -> NDArray[np.bool_] | None:
        """Mark the nulls of a flat or a decoded column, or give None if there are none."""

    @abstractmethod
    def to_numpy(self) -> NDArray[Any]:
        """Give the values of a flat column, with zeros for nulls."""

    @abstractmethod
    def parts(self) -> Lists | dict[str, Column] | list[object]:
        """Open a decoded column that is not flat and has no nulls: lists, fields or objects."""

    @abstractmethod
    def decoded(self) -> Column:
        """Give a block with its dictionary codes, runs and chunks resolved into plain values."""

    @abstractmethod
    def same_text(self, other: Column, /) -> bool:
        """Tell whether two decoded columns surely hold the same strings. False proves nothing."""

    @cached_property
    def ragged(self) -> Lists | None:
        """The lists of a column that holds lists of numbers and no null."""
        lists = self.parts() if self.is_list and not self.exact and self.nulls() is None else None
        if not (isinstance(lists, Lists) and lists.items.is_flat and lists.items.nulls() is None):
            return None
        return lists if lists.items.between(0, 0).to_numpy().dtype.kind not in "Mm" else None

    def take(self, rows: Rows, /) -> Column:
        """Gather rows."""
        return replace(self, data=self.data.take(rows))

    def without(self, nulls: NDArray[np.bool_], /) -> Column:
        """Drop the rows that `nulls` marks."""
        return self.take(np.flatnonzero(~nulls))

    def with_meta(self, **meta: object) -> Column:
        """Add to what is compared before the values."""
        return replace(self, meta={**self.meta, **meta})

    def between(self, start: int, stop: int, /) -> Column:
        """Give a run of rows, without a copy."""
        return replace(self, data=self.data[start:stop])

    @property
    def block_rows(self) -> int:
        """How many rows to decode at a time: fewer if they are large."""
        return max(1, min(_BLOCK_ROWS, _BLOCK_BYTES * len(self) // max(1, self.nbytes)))

    def blocks(self, rows: int, /) -> Iterator[Column]:
        """Cut the column into runs of `rows` rows."""
        return (self.between(start, start + rows) for start in range(0, len(self), rows))

    @property
    def shape(self) -> tuple[int]:
        """The shape, as an array has it."""
        return (len(self),)

    @property
    def ndim(self) -> int:
        """The rank, as an array has it."""
        return 1

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int | tuple[slice]) -> Any:
        """Read a row or a block of a flat column, as eqreg asks of a sliceable array."""
        if isinstance(index, tuple):
            return self.between(index[0].start, index[0].stop).to_numpy()
        return self.between(index, index + 1).to_numpy()[0]

    def __repr__(self) -> str:
        return f"<column of {len(self):,} {self.dtype}>"
