"""Opens a plain array into rows and items, for when it meets something that is not one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eqreg._arrays.blocks import Source, spans
from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.comparator import Node
from eqreg._model.foreign import Array, Scalar
from eqreg._model.options import Options


def array_item(comparator: ArrayComparator, array: Array) -> tuple[Scalar, str] | None:
    """Give the Python value and the dtype of a 0-d array; None for any other."""
    source = Source(comparator, array)
    if source.shape:
        return None
    block = source.read(0, ())
    item = block[0].item()
    # NumPy gives a time that Python's classes cannot hold as a bare number, and NaT as None.
    lossy = block.dtype.kind in "Mm" and (item is None or isinstance(item, int))
    return None if lossy else (item, source.dtype)


def array_rows(comparator: ArrayComparator, array: Array, options: Options) -> Node:
    """Give an array as a node of its rows, or a 0-d one as a node of its one item."""
    source = Source(comparator, array)
    if not source.shape:
        item = array_item(comparator, array)
        return Node({(): item[0] if item else source.read(0, ())[0]}, meta=source.meta)
    # Python's numbers compare faster, but would lose a tolerance that is picked by dtype.
    as_python = options.check_types or None not in (options.rtol, options.atol)
    return Node(_Rows(source, as_python=as_python), meta=source.meta, rows=True)


class _Rows(Sequence[Array]):
    """Rows on demand."""

    def __init__(self, source: Source, *, as_python: bool) -> None:
        self._source = source
        self._as_python = as_python and len(source.shape) == 1

    def __len__(self) -> int:
        return self._source.shape[0]

    def __getitem__(self, index: Array) -> Array:
        return self._source.indexable[range(len(self))[index]]

    def __iter__(self) -> Iterator[Array]:
        if not self._as_python:
            yield from super().__iter__()
            return
        for start, index in spans(self._source.shape, self._source.block_size):
            block = self._source.read(start, index)
            yield from block if block.dtype.kind in "Mm" else block.tolist()
