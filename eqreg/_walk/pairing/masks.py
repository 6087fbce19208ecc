"""Brings a `where` mask to the arrays and the rows that it covers."""

from __future__ import annotations

from collections.abc import Sequence

from eqreg._arrays.comparator import ArrayComparator
from eqreg._folds.lookup import select
from eqreg._folds.resolve import resolve
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._model.pattern import Pattern, Step
from eqreg._model.settings import check_mask
from eqreg._registry.rules import Rules
from eqreg._scopes.alignment import Rearranged
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk.findings import Enough
from eqreg._walk.state import WalkState

_ANY_LIBRARY = Options(check_types=False, check_dtype=False)


def with_mask(walk: WalkState, scope: PatternScope) -> PatternScope:
    """Put the mask that `where` gives the path of in place of that path."""
    path, place = scope.settings.get("where"), scope.notes.rearranged
    if not isinstance(path, Pattern):
        return scope
    found = scope.scopes.masks
    if (path, place) not in found:
        found[path, place] = _look_up(walk, path, _holder(path, place), scope)
    return scope.but(where=found[path, place])


def _holder(path: Pattern, place: Rearranged | None) -> Rearranged | None:
    """Find the nearest rearranged place that a path leads through; None for the root."""
    while place:
        depth = len(place.keys)
        inside = len(path.steps) >= depth and all(map(Step.__call__, path.steps, place.keys))
        if place.alignment and inside != place.alignment.is_batch:
            raise ComparisonError(
                f"the mask {path.text} does not move with the rows that are paired here. "
                "It must be a column of the same batch, or lie outside a list of records"
            )
        if inside:
            return place
        place = place.outer
    return None


def _look_up(walk: WalkState, path: Pattern, place: Rearranged | None, scope: Scope) -> object:
    sides = (place.a, place.b) if place else walk.roots
    steps = path.steps[len(place.keys) if place else 0 :]
    try:
        a, b = (_checked(select(side, steps, walk.rules, scope), walk.rules) for side in sides)
    except (LookupError, TypeError, ValueError) as error:
        raise ComparisonError(f"{path.text} is not a mask on both sides: {error}") from None
    while place and not place.alignment:  # A converted part of a batch has the batch's rows.
        place = place.outer
    alignment = place.alignment if place else None
    if alignment:
        rules = walk.rules
        gathered = alignment.gather(rules[type(a)].comparator, a, rules[type(b)].comparator, b)
        if gathered is None:
            raise ComparisonError(f"the mask {path.text} must have one row for each of the batch's")
        a, b = gathered
    if found := context.current().first_difference(a, b, _ANY_LIBRARY):
        if alignment and alignment.is_trial:
            raise Enough
        summary = found.message.partition("\n")[0]
        raise ComparisonError(f"both sides must hold the same mask at {path.text}, but {summary}")
    return a


def _checked(value: object, rules: Rules) -> object:
    if value is None or isinstance(value, str):
        raise TypeError(f"it is a {type(value).__name__}")
    resolved = resolve(value, rules, _ANY_LIBRARY)
    if resolved.node and resolved.node.attrs and "values" in resolved.node.children:
        return _checked(resolved.node.children["values"], rules)  # Labels or attributes lie beside.
    reader, array = resolved.comparator, resolved.leaf
    if isinstance(reader, ArrayComparator) and not hasattr(array, "__array__"):
        # A table's column has no operators, so its values are checked as NumPy's.
        if packed := reader.packed(array):
            check_mask("where", reader.to_numpy(packed[0]))
            return array
        if not resolved.node:
            value = reader.to_numpy(array)
    return check_mask("where", value)


class RowScope(Scope):
    """The scope of an array that is walked by rows: each row gets its row of the mask."""

    def __init__(
        self, whole: PatternScope, lengths: tuple[int, int], numbers: Sequence[int] | None
    ) -> None:
        super().__init__(whole.options)
        self.is_uniform = self.is_routine = False
        self.is_selected = whole.is_selected
        self._whole = whole
        mask = whole.options.where
        opened = context.current().comparator_of(mask).unpack(mask, whole.options)
        self._mask_rows: Array = opened.children if isinstance(opened, Node) else mask
        if not mask.ndim or len(self._mask_rows) not in lengths:
            raise ComparisonError(
                f"the where mask must have one row for each of the {lengths[0]:,} here"
            )
        self._positions = {number: index for index, number in enumerate(numbers or ())}
        self._last: tuple[object, Scope | None] = object(), None

    def child(self, key: object) -> Scope | None:
        if key is not self._last[0]:  # The walk asks twice, and each row of a mask is a new array.
            self._last = key, self._row_scope(key)
        return self._last[1]

    def ignores(self, key: object) -> bool:
        return self._whole.ignores(key)  # A mask hides a row's values, and not its absence.

    def _row_scope(self, key: object) -> Scope | None:
        index = self._positions.get(key, key) if isinstance(key, int) else None
        row = None if index is None or index >= len(self._mask_rows) else self._mask_rows[index]
        if row is not None and not row.ndim:
            if not row:
                return None
            row = None
        return self._whole.but(where=row).child(key)
