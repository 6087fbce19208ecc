"""A dict and a list that read each item when it is asked for, and keep none."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import overload


class LazyDict(Mapping[Hashable, object]):
    """Compares and hashes as a dict. Each of its `readers` gives the value of one key."""

    def __init__(self, readers: Mapping[Hashable, Callable[[], object]]) -> None:
        self.readers = readers

    def __getitem__(self, key: Hashable) -> object:
        return self.readers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self.readers

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


class LazyList(Sequence[object]):
    """Compares and hashes as a list. Iterate over it: an index reads all the items before it."""

    def __init__(self, length: int, read_items: Callable[[], Iterator[object]]) -> None:
        self._length = length
        self._read_items = read_items

    @overload
    def __getitem__(self, index: int) -> object: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[object]: ...
    def __getitem__(self, index: int | slice) -> object:
        if isinstance(index, slice):
            return list(self)[index]
        return next(islice(self, range(self._length)[index], None))

    def __iter__(self) -> Iterator[object]:
        return self._read_items()

    def __len__(self) -> int:
        return self._length
