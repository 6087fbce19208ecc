"""Brings a `where` mask to the arrays and the rows that it covers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from eqreg._arrays.comparator import ArrayComparator
from eqreg._engine.lookup import select
from eqreg._engine.rows import Alignment
from eqreg._engine.scope import PatternScope, Scope
from eqreg._engine.state import WalkState
from eqreg._model import context
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.options import Options
from eqreg._model.pattern import Pattern, Step
from eqreg._model.settings import check_mask

_ANY_LIBRARY = Options(check_types=False)


@dataclass(frozen=True, eq=False)
class AlignedPlace:
    """Two values whose rows were paired anew. A mask for their columns must lie inside them."""

    keys: Sequence[Hashable]
    a: object
    b: object
    alignment: Alignment


def with_mask(walk: WalkState, scope: PatternScope) -> PatternScope:
    """Put the mask that `where` gives the path of in place of that path."""
    path = scope.settings.get("where")
    if not isinstance(path, Pattern):
        return scope
    place = scope.settings.get("aligned_place")
    found = scope.scopes.masks
    if (path, place) not in found:
        found[path, place] = _look_up(walk, path, place, scope)
    return scope.but(where=found[path, place], reordered=False)


def _look_up(walk: WalkState, path: Pattern, place: object, scope: Scope) -> object:
    sides: Sequence[object] = walk.roots
    steps: Sequence[Step] = path.steps
    alignment = None
    if isinstance(place, AlignedPlace):
        depth = len(place.keys)
        inside = len(steps) >= depth and all(map(Step.__call__, steps, place.keys))
        if inside != place.alignment.is_batch:
            raise ComparisonError(
                f"the mask {path.text} does not move with the rows that are paired here. "
                "It must be a column of the same batch, or lie outside a list of records"
            )
        if inside:
            sides, steps, alignment = (place.a, place.b), steps[depth:], place.alignment
    try:
        a, b = (select(side, steps, walk.rules, scope) for side in sides)
        a, b = (_checked(side) for side in (a, b))
    except (LookupError, TypeError, ValueError) as error:
        raise ComparisonError(f"{path.text} is not a mask on both sides: {error}") from None
    if alignment:
        rules = walk.rules
        gathered = alignment.gather(rules[type(a)].comparator, a, rules[type(b)].comparator, b)
        if gathered is None:
            raise ComparisonError(f"the mask {path.text} must have one row for each of the batch's")
        a, b = gathered
    if found := context.current().first_difference(a, b, _ANY_LIBRARY):
        summary = found.message.partition("\n")[0]
        raise ComparisonError(f"both sides must hold the same mask at {path.text}, but {summary}")
    return a


def _checked(value: object) -> object:
    if value is None or isinstance(value, str):
        raise TypeError(f"it is a {type(value).__name__}")
    reader = context.current().comparator_of(value)
    if isinstance(reader, ArrayComparator) and not hasattr(value, "__array__"):
        # A table's column has no operators, so its values are checked as NumPy's.
        if packed := reader.packed(value):
            check_mask("where", reader.to_numpy(packed[0]))
            return value
        if reader.unpack(value, _ANY_LIBRARY) is value:
            value = reader.to_numpy(value)
    return check_mask("where", value)


class RowScope(Scope):
    """The scope of an array that is walked by rows: each row gets its row of the mask."""

    is_uniform = is_routine = False

    def __init__(
        self, whole: PatternScope, lengths: tuple[int, int], numbers: Sequence[int] | None
    ) -> None:
        super().__init__(whole.options)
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

    def _row_scope(self, key: object) -> Scope | None:
        index = self._positions.get(key, key) if isinstance(key, int) else None
        row = None if index is None or index >= len(self._mask_rows) else self._mask_rows[index]
        if row is not None and not row.ndim:
            if not row:
                return None
            row = None
        return self._whole.but(where=row).child(key)
