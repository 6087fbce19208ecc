"""Pairs rows by their content.

The rows' fields split them into blocks. Within a block they are paired by sorting, and then by
a search among those that are left. A row that matches none goes with the one that is nearest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqreg._arrays.tolerance import spacing_of
from eqreg._folds.fold import keyed_parts
from eqreg._model.comparator import Kind, Node
from eqreg._model.foreign import Array
from eqreg._pairing.blocking import Blocks, Field, nearest_pairs
from eqreg._pairing.fields import FieldReader
from eqreg._pairing.matching import Matching, Trial
from eqreg._pairing.partners import Partners, listed, match_keys
from eqreg._pairing.rows import Alignment, noting_origin, row_count
from eqreg._scopes.scope import Scope
from eqreg._views.view import View, resolve
from eqreg._walk.state import WalkState

_ALLOWANCES = frozenset({"max_mismatch", "rel_l2"})
_MAX_FIELDS_COMPARED = 64


def pair_by_content(
    walk: WalkState,
    values: tuple[object, object],
    sides: tuple[View, View],
    rows: Alignment,
    scope: Scope,
) -> tuple[Partners, Partners]:
    """Give the pairs of two values' `rows`, and those of them that the walk has to compare."""
    counts, (ours, theirs) = rows.counts, map(_items_of, sides)
    tables = _Tables(walk, values, rows, scope)
    trial: Trial = tables
    if ours and theirs:
        if not rows.is_batch and _are_keys([*ours.children, *theirs.children], walk, scope):
            pairs = match_keys(ours.children, theirs.children)
            return pairs, pairs
        trial = _Items(walk, ours.children, theirs.children, scope.child(0))
        sides = sides[0].with_node(ours), sides[1].with_node(theirs)
    blocks = Blocks(counts)
    _read(sides, rows, scope, blocks.is_open, blocks.split)
    # An allowance is a share of a whole array, so two may match though some of their rows do not.
    is_forgiving = rows.is_batch and _has_allowance(scope)
    is_thorough = bool(walk.findings.limit) or is_forgiving
    matching = Matching(blocks, trial, is_thorough=is_thorough)
    matching.run()
    left, right = matching.pairs()
    if scope.scopes.has_masks:  # To compare two rows whose masks differ would be an error.
        untried = ~blocks.is_open[left] | (len(matching.unpaired()) > 0)
        for row in trial.failures(left[untried], right[untried]):
            matching.part(row)
    elif is_thorough and len(left) < min(counts):
        _pair_nearest(matching, sides, rows, scope)
    left, right = matching.pairs()
    if is_forgiving and counts[0] == counts[1]:
        left, right = _any_that_passes(matching, tables, counts[0])
    partners = listed(left), listed(right)
    if walk.is_trial and not rows.is_batch and len(left) == max(counts):
        # Comparing these again would double the work with each level of nested use.
        untried = ~blocks.is_open[left]
        return partners, (listed(left[untried]), listed(right[untried]))
    return partners, partners


def _are_keys(items: list[object], walk: WalkState, scope: Scope) -> bool:
    """Tell items that match only where ``==`` says so, as tags and ids do."""
    classes, inner = set(map(type, items)), scope.child(0)
    if not (inner and inner.skims and classes <= walk.rules.scalar_types):
        return False
    return classes == {str} or (classes == {int} and not inner.options.atol)


def _pair_nearest(
    matching: Matching, sides: tuple[View, View], rows: Alignment, scope: Scope
) -> None:
    unpaired = matching.unpaired()
    is_wanted = np.zeros(sum(rows.counts), bool)
    is_wanted[unpaired] = True
    fields: list[Field] = []

    def add(field: Field) -> None:
        fields.append(field)
        if len(fields) == _MAX_FIELDS_COMPARED:
            is_wanted[:] = False

    _read(sides, rows, scope, is_wanted, add)
    for row, other in nearest_pairs(fields, unpaired, rows.counts).items():
        matching.pair(row, other)


def _any_that_passes(matching: Matching, tables: _Tables, count: int) -> tuple[Array, Array]:
    """Try the pairs with the other rows in their order, and then all rows as they stand."""
    pairs, unpaired, every = matching.pairs(), matching.unpaired(), np.arange(count)
    matching.pair(*np.split(unpaired, 2))
    guesses = matching.pairs(), (every, every)
    return next((guess for guess in guesses if tables.all_match(*guess)), pairs)


def _has_allowance(scope: Scope) -> bool:
    stated = (scope.settings, *(each.changes or {} for each in scope.pending.directives))
    return any(settings.get(name) is not None for settings in stated for name in _ALLOWANCES)


def _items_of(side: View) -> Node | None:
    """Read the items of a sequence once, since it may load each on demand."""
    node = None if side.reader else side.opened()
    if not (node and node.kind is Kind.SEQUENCE):
        return None
    return replace(node, children=list(node.children))


class _Items(NamedTuple):
    """Tries the items of two sequences."""

    walk: WalkState
    left: list[Any]
    right: list[Any]
    scope: Scope | None
    cost: int = 1

    def matches(self, left: int, right: int) -> bool:
        a, b, scope = self.left[left], self.right[right], self.scope
        if scope is None:
            return True
        is_scalar = type(a) is type(b) and type(a) in self.walk.rules.scalar_types
        return (is_scalar and scope.skims and a == b) or self.walk.matches(a, b, scope)

    def failures(self, left: Array, right: Array) -> Iterator[int]:
        pairs = zip(left.tolist(), right.tolist(), strict=True)
        return (row for row, other in pairs if not self.matches(row, other))


class _Tables(NamedTuple):
    """Tries the rows of two arrays or tables, many at a time."""

    walk: WalkState
    values: tuple[object, object]
    rows: Alignment
    scope: Scope
    cost: int = 50

    def all_match(self, left: Array, right: Array) -> bool:
        guess = replace(self.rows, left=listed(left), right=listed(right), is_trial=True)
        with self.scope.scopes.scratch():
            scope = noting_origin(self.walk, *self.values, self.scope, guess)
            return self.walk.matches(*self.values, scope)

    def matches(self, left: int, right: int) -> bool:
        return self.all_match(np.array([left]), np.array([right]))

    def failures(self, left: Array, right: Array) -> Iterator[int]:
        # If they differ with no rows, as in a dtype, then no other pairing would do better.
        if len(left) and not self.all_match(left, right) and self.all_match(left[:0], right[:0]):
            yield from self._bisect(left, right)

    def _bisect(self, left: Array, right: Array) -> Iterator[int]:
        if len(left) == 1:
            yield int(left[0])
            return
        for half in (slice(len(left) // 2), slice(len(left) // 2, None)):
            if not self.all_match(left[half], right[half]):
                yield from self._bisect(left[half], right[half])


class _Column(NamedTuple):
    view: View
    scope: Scope

    def rank(self) -> tuple[bool, bool]:
        """Put measurements late: they are the likeliest to differ, and to agree by chance."""
        source, is_masked = self.view.array, self.scope.settings.get("where") is not None
        return is_masked, bool(source and spacing_of(source.dtype))


def _columns(
    table: View, length: int, scope: Scope, keys: tuple[Hashable, ...] = ()
) -> Iterator[tuple[tuple[Hashable, ...], _Column]]:
    """Give each column of a table that is not ignored, by its keys. An array is one column."""
    node = table.node
    if scope.is_rearranged or (node and node.decoded):
        return
    if node and node.kind is Kind.KEYED:
        # An array's coordinates have its rows only if they name its first axis.
        axes = table.axes[:1] if node.body is not None and not node.batch else None
        for key, child, inner in keyed_parts(node.children, scope):
            if key in node.unbatched:
                continue
            view = resolve(child, table.rules, inner.options)
            if axes is None or key == node.body or (axes and view.axes[:1] == axes):
                yield from _columns(view, length, inner, (*keys, key))
    elif not keys or row_count(table) == length:
        yield keys, _Column(table, scope)


def _read(
    sides: tuple[View, View],
    rows: Alignment,
    scope: Scope,
    is_open: Array,
    add: Callable[[Field], None],
) -> None:
    """Read the fields of the columns that both sides have, for as long as rows are open."""
    reader, offset = FieldReader(sides[0].rules, is_open, add), rows.counts[0]
    ours, theirs = (dict(_columns(*each, scope)) for each in zip(sides, rows.counts, strict=True))
    for keys in sorted((keys for keys in ours if keys in theirs), key=lambda k: ours[k].rank()):
        wanted = np.flatnonzero(is_open)
        if not len(wanted):
            return
        pair = ours[keys].view, theirs[keys].view
        gathered = None
        if keys and 2 * len(wanted) < len(is_open):
            left, right = wanted[wanted < offset], wanted[wanted >= offset] - offset
            gathered = replace(rows, left=listed(left), right=listed(right)).gather(*pair)
        every = wanted if gathered else np.arange(len(is_open))
        reader.read_columns(*(gathered or pair), every, ours[keys].scope)


def row_of(table: View, row: int, length: int, scope: Scope) -> object:
    """Give a row to be shown. Its cells keep their keys, which may mark them as secret."""
    found: dict[Hashable, Any] = {}
    for keys, column in _columns(table, length, scope):
        cell = _cell(column.view.by_cell(), row)
        if not keys:
            return cell
        inner = found
        for key in keys[:-1]:
            inner = inner.setdefault(key, {})
        inner[keys[-1]] = cell
    return found


def _cell(column: View, row: int) -> object:
    if source := column.array:
        return source.part(row * math.prod(source.shape[1:]), (slice(row, row + 1),)).tolist()[0]
    node = column.opened()
    return node.children[row] if node else ...
