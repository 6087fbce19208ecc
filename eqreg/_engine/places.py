"""Applies the options that rearrange two values before they are compared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from eqreg._arrays.comparator import ArrayComparator
from eqreg._engine.masks import AlignedPlace, with_mask
from eqreg._engine.reorder import reorder
from eqreg._engine.rows import alignment_of, refuse_row_numbers, row_count
from eqreg._engine.scope import PatternScope, Scope
from eqreg._engine.state import WalkState
from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._model.text import class_name

Prepared = tuple[object, object, PatternScope]

_COUNT_ROWS = ("shape", "batch_size")


def prepare(walk: WalkState, a: object, b: object, scope: PatternScope) -> Prepared:
    """Apply `convert`, and then pair the rows as `align_by` or `unordered` says."""
    convert = scope.settings.get("convert")
    if callable(convert):
        a, b = _converted(convert, a), _converted(convert, b)
    if not (convert or scope.settings.get("align_by") or scope.settings.get("unordered")):
        return a, b, scope
    inner = scope.but(convert=None, align_by=None, unordered=False)
    if alignment := reorder(walk, a, b, scope, inner):
        place = AlignedPlace(tuple(walk.findings.keys), a, b, alignment)
        inner = inner.but(alignment=alignment, aligned_place=place, reordered=True)
    return a, b, inner


def _converted(convert: Callable[[object], object], value: object) -> object:
    result = convert(value)
    if result is None and value is not None:
        raise ComparisonError(
            f"convert gave None for a {class_name(type(value))}, so it has probably worked in "
            "place. Have it return a new value, as sorted does and list.sort does not"
        )
    return result


def prepare_rows(
    walk: WalkState, left: Comparator, a: object, right: Comparator, b: object, scope: PatternScope
) -> Prepared:
    """Gather the rows of two columns or tables, and look up the mask of two arrays."""
    alignment = alignment_of(scope)
    if alignment and (gathered := alignment.gather(left, a, right, b)):
        refuse_row_numbers(scope)
        (a, b), scope = gathered, scope.but(alignment=alignment.applied())
    if isinstance(left, ArrayComparator) or isinstance(right, ArrayComparator):
        scope = with_mask(walk, scope) if scope.is_selected else scope
    return a, b, scope


def row_numbers(scope: Scope, leaf: object) -> Sequence[int] | None:
    """Give the numbers that the rows of a gathered array had, if they were others."""
    alignment = alignment_of(scope)
    if alignment and alignment.is_applied and row_count(leaf) == len(alignment.numbers):
        return alignment.numbers
    return None


def without_row_counts(left: object, right: object, scope: Scope) -> tuple[object, object]:
    """Take the number of rows out of a batch's metadata: a row on one side is reported itself."""
    alignment = alignment_of(scope)
    if alignment and isinstance(left, Mapping) and isinstance(right, Mapping):
        for name in _COUNT_ROWS:
            ours, theirs = left.get(name), right.get(name)
            if ours and theirs and alignment.fits(ours[0], theirs[0]):
                return {**left, name: tuple(ours[1:])}, {**right, name: tuple(theirs[1:])}
        if alignment.fits(left.get("rows"), right.get("rows")):  # A saved table is not gathered.
            return {**left, "rows": None}, {**right, "rows": None}
    return left, right
