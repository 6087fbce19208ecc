"""Reads the rows of two sides into fields, a column at a time.

A field must never part two rows that match. So whatever is in doubt, such as a value under a mask
or one that its comparator judges whole, gives no field or one that only suggests an order.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import chain, compress
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from eqreg._arrays.blocks import computable
from eqreg._arrays.cells import item_of
from eqreg._arrays.tolerance import holds_numbers
from eqreg._comparators.scalars import Builtin, dtype_of_number
from eqreg._folds.fingerprint import Hasher
from eqreg._model.comparator import Kind
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import DEFAULTS
from eqreg._model.secrets import Secret
from eqreg._pairing.blocking import Blocks, Field
from eqreg._pairing.measures import MAX_WIDTH, covering_tolerance, fields_of_numbers
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import View, resolve

# These bound the work on cycles and shared subgraphs. A row that exceeds them is hashed whole.
_MAX_DEPTH = 12
_MAX_PLACES = 4000
_MAX_ITEMS = 1 << 18

_KINDS: dict[type, int] = {str: 0, bytes: 1, NoneType: 2, dict: 3, list: 4, tuple: 4}
_KINDS |= dict.fromkeys([bool, int, float, complex], 5)

Dtypes = frozenset[str]
"""Those of the arrays that some numbers came from, which pick their default tolerance."""


class FieldReader:
    """Hands fields to `add`, and reads no further in rows that are no longer `is_open`."""

    def __init__(self, rules: Rules, is_open: Array, add: Callable[[Field], None]) -> None:
        self._rules, self.is_open, self._add = rules, is_open, add
        self._places = 0
        self._is_cut_short = False

    def read_columns(self, x: View, y: View, rows: Array, scope: Scope) -> None:
        """Read one column of a table, or an array, from both sides."""
        if scope.is_rearranged:
            return
        if x.reader and y.reader and not _is_masked(scope):
            if scope.is_selected and not scope.pending.may_end_at_a_row:
                self._read_arrays([x, y], rows, scope, np.concatenate)
        elif (ours := x.opened()) and (theirs := y.opened()):
            dtypes = frozenset(side.array.dtype for side in (x, y) if side.array)
            cells = [*ours.children, *theirs.children]
            if ours.kind is theirs.kind is Kind.SEQUENCE and len(cells) == len(rows):
                if ours.rows and not scope.options.check_dtype:
                    scope = scope.but(check_types=False)  # The class of a cell is its dtype.
                is_hidden = (ours.rows or theirs.rows) and _is_masked(scope)
                if inner := scope.child(0):
                    self._places, self._is_cut_short = 0, is_hidden
                    if not is_hidden:
                        self._read(cells, rows, inner, dtypes, 0)
                    if self._is_cut_short:
                        self._read_whole(*self._open(cells, rows), inner)

    def _open(self, cells: list[Any], rows: Array) -> tuple[list[Any], Array]:
        if (is_open := self.is_open[rows]).all():
            return cells, rows
        return list(compress(cells, is_open.tolist())), rows[is_open]

    def _is_done(self, rows: Array) -> bool:
        self._is_cut_short |= self._places > _MAX_PLACES
        return self._places > _MAX_PLACES or not self.is_open[rows].any()

    def _read(
        self, cells: list[Any], rows: Array, scope: Scope, dtypes: Dtypes, depth: int
    ) -> None:
        """Read the values that some rows have at one place."""
        self._places += 1
        if depth > _MAX_DEPTH:
            self._is_cut_short = True
            return
        cells, rows = self._open(cells, rows)
        if not cells:
            return
        if scope.settings.get("convert") or scope.settings.get("align_by"):
            self._read_whole(cells, rows, scope)
            return
        types, rules = set(map(type, cells)), self._rules
        if types <= rules.scalar_types | rules.plain_containers:
            self._read_plain(cells, types, rows, scope, dtypes, depth)
            return
        views = [None if each is None else resolve(each, rules, scope.options) for each in cells]
        present = [view for view in views if view]
        if all(view.reader for view in present) and not (_is_masked(scope) or scope.is_rearranged):
            if scope.is_selected and not scope.pending.may_end_at_a_row:
                shapes = [view and view.array and view.array.shape for view in views]
                for shape, some, own in _partition(shapes, views, rows):
                    self._add(Field(own, np.zeros(len(own), np.int64)))
                    if shape is not None:
                        self._read_arrays(some, own, scope, np.stack, is_cell=True)
        elif (plain := _as_plain(views, scope)) is None:
            self._read_whole(cells, rows, scope)
        else:
            dtypes |= {source.dtype for view in present if (source := view.array)}
            self._read_plain(plain, set(map(type, plain)), rows, scope, dtypes, depth)

    def _read_plain(
        self,
        cells: list[Any],
        types: set[type],
        rows: Array,
        scope: Scope,
        dtypes: Dtypes,
        depth: int,
    ) -> None:
        if len({_KINDS[cls] for cls in types}) > 1:
            kinds = list(map(_KINDS.__getitem__, map(type, cells)))
            if scope.is_selected:
                self._add(Field(rows, np.array(kinds)))
            for _, some, own in _partition(kinds, cells, rows):
                self._read_plain(some, set(map(type, some)), own, scope, dtypes, depth)
        elif types == {dict}:
            self._read_keyed(cells, rows, scope, dtypes, depth)
        elif types <= {list, tuple}:
            self._read_sequences(cells, rows, scope, dtypes, depth)
        elif scope.is_selected and types <= {str, bytes}:
            self._add(Field(rows, _hashes(cells)))
        elif scope.is_selected and types != {NoneType}:
            self._read_numbers(cells, types, rows, scope, dtypes)
        if len(types) > 1 and scope.options.check_types:
            self._suggest(rows, _hashes(cls.__name__ for cls in map(type, cells)))

    def _read_keyed(
        self, cells: list[Any], rows: Array, scope: Scope, dtypes: Dtypes, depth: int
    ) -> None:
        cells = list(map(scope.rekeyed, cells)) if scope.renames else cells
        keys = dict.fromkeys(chain.from_iterable(cells))
        if not set(map(type, keys)) <= {str, int}:
            self._read_whole(cells, rows, scope)
            return
        if min(map(len, cells)) < len(keys):
            counted = frozenset(key for key in keys if (x := scope.child(key)) and x.is_selected)
            self._add(Field(rows, _hashes(map(counted.intersection, cells))))
            cells, rows = self._open(cells, rows)
            keys = dict.fromkeys(chain.from_iterable(cells))
        # Measurements come last. They are the likeliest to differ, and to agree by chance.
        for key in sorted(keys, key=lambda key: isinstance(cells[0].get(key), float)):
            if self._is_done(rows):
                return
            if inner := scope.child(key):
                has = [key in cell for cell in cells]
                values = [cell[key] for cell in compress(cells, has)]
                self._read(values, rows if all(has) else rows[has], inner, dtypes, depth + 1)

    def _read_sequences(
        self, cells: list[Any], rows: Array, scope: Scope, dtypes: Dtypes, depth: int
    ) -> None:
        inner = scope.child(0)
        if inner is None or scope.pending.naming_a_row or not scope.is_selected:
            self._read_whole(cells, rows, scope)
            return
        lengths = np.fromiter(map(len, cells), np.int64, len(cells))
        if np.ptp(lengths):
            self._add(Field(rows, lengths))
        if scope.settings.get("unordered"):
            self._read_bags(cells, lengths, rows, inner, dtypes, depth)
            return
        for length, some, own in _partition(lengths.tolist(), cells, rows):
            if self._is_done(own):
                continue
            if length > MAX_WIDTH:
                items = list(chain.from_iterable(some))
                types = set(map(type, items))
                if types <= {int, float} & self._rules.scalar_types and not inner.is_rearranged:
                    self._read_numbers(items, types, own, inner, dtypes)
                    continue
            for index in range(length):
                if self._is_done(own):
                    break
                self._read([cell[index] for cell in some], own, inner, dtypes, depth + 1)

    def _read_bags(
        self,
        cells: list[Any],
        lengths: Array,
        rows: Array,
        scope: Scope,
        dtypes: Dtypes,
        depth: int,
    ) -> None:
        """Sum over the blocks of each sequence's items, which no order changes."""
        items = list(chain.from_iterable(cells))
        if len(items) > _MAX_ITEMS and depth:  # Sharing may multiply them at every level.
            return
        blocks = Blocks((0, len(items)))
        everyone = np.ones(len(items), bool)
        reader = FieldReader(self._rules, everyone, blocks.split)
        reader._places = self._places
        reader._read(items, np.arange(len(items)), scope, dtypes, depth + 1)
        self._places = reader._places
        self._is_cut_short |= reader._is_cut_short
        codes = np.random.default_rng(0).integers(1 << 40, size=blocks.numbers.max(initial=0) + 1)
        sums = np.concatenate([[0], codes[blocks.numbers].cumsum()])
        self._add(Field(rows, np.diff(sums[np.concatenate([[0], lengths.cumsum()])])))

    def _read_numbers(
        self, numbers: list[Any], types: set[type], rows: Array, scope: Scope, dtypes: Dtypes
    ) -> None:
        dtypes |= {dtype_of_number(cls()) for cls in types}
        with suppress(OverflowError):
            widest = next((cls for cls in (complex, float) if cls in types), np.int64)
            table: Array = np.array(numbers, widest)
            tolerance = covering_tolerance(dtypes, scope.options)
            self._read_table(table.reshape(len(rows), -1), rows, *tolerance)
            return
        if len(numbers) == len(rows):
            self._read_whole(numbers, rows, scope)

    def _read_arrays(
        self,
        views: Sequence[View],
        rows: Array,
        scope: Scope,
        join: Callable[[list[Array]], Array],
        *,
        is_cell: bool = False,
    ) -> None:
        """Read arrays which `join` makes into one, with a row for each of `rows`."""
        sources = [source for view in views if (source := view.array)]
        arrays = [computable(source.to_numpy()) for source in sources]
        kinds = {array.dtype.kind for array in arrays}
        if len(kinds) > 1 and not kinds <= set("biufc"):
            return
        try:
            joined = join(arrays)
        except (TypeError, ValueError):  # Their shapes differ, or their units of time do not meet.
            return
        table = joined.reshape(len(rows), joined.size // max(1, len(rows)))
        if not is_cell and table.shape[1] == 1:
            nulls = [source.comparator.missing(source.array) for source in sources]
            if any(each is not None for each in nulls):
                flags = zip(nulls, arrays, strict=True)
                each = [np.zeros(len(array), bool) if own is None else own for own, array in flags]
                self._add(Field(rows, np.concatenate(each, axis=None)))
        if kinds <= set("biufc"):
            options = scope.options
            rtol, atol = covering_tolerance({source.dtype for source in sources}, options)
            if options.max_mismatch is not None and table.shape[1] > 1:
                atol = math.inf
            self._read_table(table, rows, rtol, atol)
        elif kinds <= set("Mm"):
            self._read_table(table.view(np.int64), rows, 0, 0)
        elif len({array.dtype for array in arrays}) == 1 or kinds <= set("US"):
            self._add(Field(rows, _hashes(map(np.ndarray.tobytes, table))))

    def _read_whole(self, cells: list[Any], rows: Array, scope: Scope) -> None:
        hasher = Hasher(self._rules)
        with suppress(ComparisonError):
            hashes = _hashes(hasher.digest(cell, scope) for cell in cells)
            if _is_exact(scope):
                self._add(Field(rows, hashes))
            else:
                self._suggest(rows, hashes)

    def _suggest(self, rows: Array, hashes: Array) -> None:
        # They are made tiny, so that they only break ties in the distance between two rows.
        self._add(Field(rows, hashes * 2.0**-200, atol=math.inf))

    def _read_table(self, table: Array, rows: Array, rtol: float, atol: float) -> None:
        for field in fields_of_numbers(table, rows, self.is_open, rtol, atol):
            self._add(field)


def _as_plain(views: Sequence[View | None], scope: Scope) -> list[object] | None:
    """Give a built-in value for each view, alike where the views match; None if one has none."""
    present = [view for view in views if view and not view.reader]
    if not (scope.options.check_types and scope.is_selected):
        # Unlike classes may meet in other ways, as a namedtuple does a tuple.
        labels = {view.layers()[0].label for view in present}
        if len(labels) > 1 and not all(type(view.value) in _KINDS for view in present):
            return None
    plain = [view and _plain(view, scope) for view in views]
    return None if any(each is ABSENT for each in plain) else plain


def _plain(view: View, scope: Scope) -> object:
    node = view.node
    is_whole = _is_masked(scope) or scope.options.max_mismatch is not None
    if source := view.array:
        if is_whole or not holds_numbers(source.dtype) or source.dtype.startswith("complex"):
            return ABSENT
        if not source.shape:
            return item[0] if (item := item_of(source)) and type(item[0]) in _KINDS else ABSENT
        node = view.opened()
    elif node is None:
        return _plain_leaf(view)
    if node is None or node.lazy or node.body is not None:
        return ABSENT
    if node.defaults or node.repeated or node.decoded:  # Unlike children may match.
        return ABSENT
    if node.kind is Kind.KEYED and isinstance(node.children, dict) and not node.batch:
        return dict(node.children)
    if node.kind is Kind.SEQUENCE and not ((node.rows and is_whole) or node.may_load):
        return list(node.children)
    return ABSENT


def _plain_leaf(view: View) -> object:
    value = view.subject
    if not isinstance(view.comparator, Builtin):
        return ABSENT
    if type(value) in _KINDS:
        return value
    if isinstance(value, (Decimal, Fraction)):
        with suppress(ValueError, OverflowError):
            return float(value)
    if isinstance(value, (Number, Secret)):
        return ABSENT
    spelling = view.comparator.canonical(value)
    return spelling if isinstance(spelling, bytes) and not isinstance(value, str) else ABSENT


def _partition(
    keys: Sequence[Hashable], cells: Sequence[Any], rows: Array
) -> Iterable[tuple[Any, list[Any], Array]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return ((key, [cells[each] for each in some], rows[some]) for key, some in places.items())


def _hashes(values: Iterable[Hashable]) -> Array:
    return np.fromiter(map(hash, values), np.int64)


def _is_masked(scope: Scope) -> bool:
    return scope.settings.get("where") is not None


def _is_exact(scope: Scope) -> bool:
    """Tell whether no option lets two values match that have unlike fingerprints."""
    if scope.is_rearranged or _is_masked(scope) or not scope.is_selected:
        return False
    lax = replace(scope.options, equal_nan=True, check_key_order=False, check_private=False)
    is_overridden = any(each.changes for each in scope.pending.directives)
    return replace(lax, check_device=False) == DEFAULTS and not is_overridden
