"""Two runs that are values, which are in memory or are read as they go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from eqreg._api import Comparison, diff, view
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._registry.registry import default_registry
from eqreg._runs.steps import Finding, Gaps, Options, Pair, Runs, gaps_between, is_set
from eqreg._runs.timelines import Columns, Stream, register_excerpts, timeline_of

_MAX_PAIRS = 1024
_MASK = "<where>"


def runs_of_values(
    a: object, b: object, key: str | None, options: Options, *, are_files: bool
) -> Runs:
    """Pair the steps of two values by their place, or by the column `key`."""
    if a is b and isinstance(a, Iterator):
        raise ValueError("both runs are the same iterator, which can be read only once")
    registry = (options.get("registry") or default_registry).copy()
    register_excerpts(registry)
    options = {**options, "registry": registry}
    viewer = partial(view, check_private=options.get("check_private", False), registry=registry)
    left, right = timeline_of(a, viewer), timeline_of(b, viewer)
    runs: Runs
    if isinstance(left, Columns) and isinstance(right, Columns):
        runs = _Tables(left, right, key, options, (a, b))
    else:
        runs = _Rows(left, right, key, options)
    runs.may_be_empty = not (key or are_files or any(isinstance(x, Iterator) for x in (a, b)))
    return runs


class _Rows(Runs):
    """Runs that are compared a step at a time."""

    def __init__(
        self, a: Stream | Columns, b: Stream | Columns, key: str | None, options: Options
    ) -> None:
        self._timelines, self._lists = (a, b), {*a.lists} & {*b.lists}
        super().__init__(a.entries(key), b.entries(key), options)

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        return Finding(pair.step, comparison.diff(*self._rows(pair)))

    def measure(self, pair: Pair, options: Options) -> Gaps:
        return gaps_between(*self._rows(pair), options)

    def _rows(self, pair: Pair) -> tuple[object, object]:
        (a, b), (left, right) = self._timelines, pair.contents
        numbering, is_first = dict.fromkeys(self._lists, left[:1]), not self.agreed
        return a.row(left, numbering, is_first), b.row(right, numbering, is_first)


class _Tables(_Rows):
    """Two runs of columns, which are compared in blocks of rows until one differs.

    A mask over the left run's rows becomes a column of both, so that each block has its part.
    """

    def __init__(
        self, a: Columns, b: Columns, key: str | None, options: Options, wholes: Sequence[object]
    ) -> None:
        self._a, self._b, self._is_numbered = a, b, key is not None
        self._wholes, self._given = wholes, options
        self._mask = _mask_over_time(options.get("where"), a, b)
        where = {} if self._mask is None else {"where": Path([_MASK])}
        super().__init__(a, b, key, {**options, **where})

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        """A block of one row decides, since a cell has no dtype and takes no mask."""
        found = comparison.diff(*self._blocks_of([pair]))
        if found and not is_set(self.options, "where", "convert"):
            cells = super().compare(pair, comparison).diff  # Their report is the shorter one.
            if len(cells) == len(found) and all(each.kind != "dtype" for each in found):
                found = cells
        return Finding(pair.step, found)

    def measure(self, pair: Pair, options: Options) -> Gaps:
        return gaps_between(*self._blocks_of([pair]), options)

    def suspects(self, comparison: Comparison) -> Iterator[Pair]:
        # An allowance is a share of what it is given, so a block could hide one bad row.
        if is_set(self.options, "rel_l2", "max_mismatch", "convert"):
            return self.pairs
        if not self._is_numbered:
            self.agreed = start = self._count_agreeing_rows(comparison)
            self.pairs = self._merge(self._a.rows_from(start), self._b.rows_from(start))
        return self._screened(comparison)

    def conclude(self) -> Finding | None:
        """Give `diff` the last word, for what no row shows, such as an attribute of an array."""
        found = None if self._is_numbered else diff(*self._wholes, **self._given)
        return Finding(0, found) if found else None

    def _count_agreeing_rows(self, comparison: Comparison) -> int:
        """Pass over rows that pair by their place, with no work for each one."""
        start, size, end = 0, 1, min(self._a.length, self._b.length)
        while size and (rows := range(start, min(start + size, end))):
            if comparison.diff(*self._blocks(rows, rows, is_first=not start)):
                end, size = rows.stop, len(rows) // 2
            else:
                start, size = rows.stop, min(2 * size, self._a.block_rows)
        return start

    def _screened(self, comparison: Comparison) -> Iterator[Pair]:
        """Compare blocks of pairs that double, and give the pairs only of one that differs."""
        pairs, size = self.pairs, 1
        while block := list(islice(pairs, size)):
            common = [pair for pair in block if pair.left and pair.right]
            # A row that is paired twice would hide itself under its own index.
            is_plain = len({pair.contents[0] for pair in common}) == len(block)
            if is_plain and not comparison.diff(*self._blocks_of(block)):
                self.note_agreement(block)
            else:
                rest = iter(block)
                self.pairs = chain(rest, pairs)
                yield from rest
            size = min(2 * size, _MAX_PAIRS, self._a.block_rows)

    def _blocks_of(self, pairs: Sequence[Pair]) -> tuple[object, object]:
        left, right = ([pair.contents[side][0] for pair in pairs] for side in (0, 1))
        return self._blocks(left, right, is_first=not self.agreed)

    def _blocks(
        self, left: Sequence[int], right: Sequence[int], *, is_first: bool
    ) -> tuple[object, object]:
        numbering = dict.fromkeys(self._lists, left)
        a, b = self._a.rows(left, numbering, is_first), self._b.rows(right, numbering, is_first)
        if self._mask is None:
            return a, b
        import numpy as np

        mask = {_MASK: self._mask[(*[slice(None)] * self._a.axis, np.array(left))]}
        return self._a.with_columns(a, mask), self._b.with_columns(b, mask)


def _mask_over_time(where: Any, a: Columns, b: Columns) -> Any:
    """Give a mask that has the time axis, as an array. For any other `where`, give None."""
    if where is None or isinstance(where, (str, Path)):
        return None
    import numpy as np

    mask = where if hasattr(where, "device") else np.asarray(where)
    if mask.ndim <= a.axis:
        return None
    if mask.shape[a.axis] not in (a.length, max(a.length, b.length)):
        raise ComparisonError(
            f"the where mask has {mask.shape[a.axis]:,} rows, and the left run {a.length:,} steps"
        )
    return mask
