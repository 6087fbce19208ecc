"""Applies the options that rearrange two values before they are compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._model.text import class_name
from eqreg._scopes.alignment import Alignment, Rearranged, can_take, row_count
from eqreg._scopes.scope import PatternScope, Scope
from eqreg._walk.pairing.columns import dimensions
from eqreg._walk.pairing.masks import with_mask
from eqreg._walk.pairing.reorder import reorder
from eqreg._walk.state import WalkState

Prepared = tuple[object, object, PatternScope]

_COUNT_ROWS = ("shape", "batch_size")


def prepare(walk: WalkState, a: object, b: object, scope: PatternScope) -> Prepared:
    """Apply `convert`, and then pair the rows as `align_by` or `unordered` says."""
    if not scope.rearranges:
        return a, b, scope
    a, b = scope.converted(a), scope.converted(b)
    inner = scope.but(convert=None, align_by=None, unordered=False)
    alignment = reorder(walk, a, b, scope, inner)
    if not (alignment or scope.scopes.has_mask_paths):
        return a, b, inner  # A scope of its own for each place would defeat the memo.
    place = Rearranged(tuple(walk.findings.keys), a, b, alignment, scope.notes.rearranged)
    return a, b, inner.noting(alignment=alignment or scope.notes.alignment, rearranged=place)


def prepare_rows(
    walk: WalkState, left: Comparator, a: object, right: Comparator, b: object, scope: PatternScope
) -> Prepared:
    """Gather the rows of two columns or tables, and look up their mask."""
    alignment = scope.notes.alignment
    if alignment and _lacks_the_rows(alignment, left, a):
        scope = scope.noting(alignment=None)
    elif alignment and type(a) is type(b) is range and alignment.fits(a, b):
        a, b = list(a), list(b)  # Two ranges are judged whole.
    elif alignment and (gathered := alignment.gather(left, a, right, b)):
        scope.pending.refuse_row_numbers()
        (a, b), scope = gathered, scope.noting(alignment=alignment.applied())
    if can_take(left) or can_take(right):
        scope = with_mask(walk, scope) if scope.is_selected else scope
    return a, b, scope


def _lacks_the_rows(alignment: Alignment, comparator: Comparator, value: object) -> bool:
    """Tell an array with named axes that is no column, whatever the length of its first one."""
    if alignment.dimension is None or alignment.is_applied:
        return False
    names = dimensions(comparator, value)
    if alignment.dimension in names[1:]:
        raise ComparisonError(
            f"align_by gathers the first axis, and {alignment.dimension!r} is a later one of "
            f"{names}. Transpose the array first"
        )
    return bool(names) and names[0] != alignment.dimension


def row_numbers(scope: Scope, array: object) -> Sequence[int] | None:
    """Give the numbers that the rows of a gathered array had."""
    alignment = scope.notes.alignment
    if alignment and alignment.is_applied and row_count(array) == len(alignment.left):
        return alignment.left
    return None


def refuse_ungathered(scope: Scope, a: object, b: object) -> None:
    """Raise for two arrays that are columns, and whose rows still stand in their own order."""
    alignment = scope.notes.alignment
    if alignment and not alignment.is_applied and alignment.fits(a, b):
        raise ComparisonError(
            f"the rows of this {class_name(type(a))} cannot be gathered. Make it a plain array "
            "with convert, or give its comparator a take method"
        )


def without_row_counts(left: object, right: object, scope: Scope) -> tuple[object, object]:
    """Take the number of rows out of a batch's metadata: a row on one side is reported itself.

    Metadata are never gathered, so a column among them is refused.
    """
    alignment = scope.notes.alignment
    if alignment and isinstance(left, Mapping) and isinstance(right, Mapping):
        for name, entry in left.items():
            if hasattr(entry, "shape"):  # Such as a mask, or the codes of a quantized tensor.
                refuse_ungathered(scope, entry, right.get(name))
        for name in _COUNT_ROWS:
            ours, theirs = left.get(name), right.get(name)
            if ours and theirs and (ours[0], theirs[0]) == alignment.counts:
                return {**left, name: tuple(ours[1:])}, {**right, name: tuple(theirs[1:])}
        if (left.get("rows"), right.get("rows")) == alignment.counts:  # As in a saved table.
            return {**left, "rows": None}, {**right, "rows": None}
    return left, right
