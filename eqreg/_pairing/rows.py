"""Puts the rows of two sides in the order in which they were paired.

A *column* has as many rows as the batch on both sides, and lies beside the key or in a container
that declares its rows. Each is gathered, by its comparator's `take` or item by item, or else it
is refused. A value of another length is compared as it stands. One that has only its length to
show is refused where the two readings disagree.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.comparator import Comparator, Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Pattern, Step
from eqreg._scopes.scope import Adjusted, Scope
from eqreg._views.view import View
from eqreg._walk.state import Transform, WalkState

_FEW_ROWS = 8
"""A list of settings, such as a shape, is seldom longer."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Which row of the right side goes with which of the left. It holds for every column.

    Attributes:
        left: The paired rows of the left side, ascending. Paths use these numbers.
        right: The partner of each.
        counts: How many rows each side has.
        is_batch: The rows run through arrays, and are not just the items of one sequence.
        axis: The name of the rows' axis, if the key's library names its axes.
        needs_axis: Only an array with that axis is a column, as among an array's annotations.
        keys: The paths of the key columns, until a container has declared its rows.
        is_trial: It is one guess among many, so masks that differ just mean a wrong guess.
        is_applied: The rows have been gathered, so only their numbers are left to restore.
    """

    left: Sequence[int]
    right: Sequence[int]
    counts: tuple[int, int]
    is_batch: bool = True
    axis: Hashable | None = None
    needs_axis: bool = False
    keys: Sequence[Pattern] = ()
    is_trial: bool = False
    is_applied: bool = False

    def fits(self, x: View, y: View) -> bool:
        """Tell whether two values have the rows that make them a column."""
        return (row_count(x), row_count(y)) == self.counts

    def gather(self, x: View, y: View) -> tuple[View, View] | None:
        """Take the paired rows of two columns; None if either cannot give them."""
        ours = _taken(x, self.left)
        theirs = ours and _taken(y, self.right)
        return (ours, theirs) if ours and theirs else None


@dataclass(frozen=True, eq=False)
class Origin:
    """A place whose values were converted or aligned. The path of a mask may lead through it."""

    keys: Sequence[Hashable]
    a: object
    b: object
    alignment: Alignment | None
    outer: Origin | None

    @property
    def moves_rows(self) -> bool:
        """Whether rows are paired anew here or further up."""
        return bool(self.alignment or (self.outer and self.outer.moves_rows))


def noting_origin(
    walk: WalkState, a: object, b: object, scope: Scope, alignment: Alignment | None = None
) -> Scope:
    """Give the scope below a place at which a transform has made these values, or paired them."""
    if not (alignment or scope.scopes.has_masks):
        return scope  # A scope of its own for each place would defeat the memo.
    origin = Origin(tuple(walk.findings.keys), a, b, alignment, scope.notes.origin)
    return scope.noting(rows=alignment or scope.notes.rows, origin=origin)


class Gather(Transform):
    """Applies an `Alignment` to each column that the walk comes to below its place."""

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        rows: Alignment | None = scope.notes.rows
        if rows is None:
            return x, y, scope
        plain = scope.noting(rows=None)
        if not (rows.is_applied or _may_have_rows(x, rows)):
            return x, y, plain
        is_column = rows.fits(x, y) and not _holds_columns(x, y, rows)
        if is_column and rows.keys:
            if not (_is_keyed(x) or _is_beside_a_key(walk, scope, rows)):
                _refuse_a_guess(walk, x, y, scope, rows)
            rows = replace(rows, keys=())
            scope = scope.noting(rows=rows)
        if is_column and not rows.is_applied and (gathered := rows.gather(x, y)):
            refuse_row_numbers(scope)
            count = len(rows.left)
            (x, y), rows = gathered, replace(rows, counts=(count, count), is_applied=True)
            scope = scope.noting(rows=rows)
        if not _is_keyed(x) and not _is_keyed(y) and is_column:
            if not rows.is_applied:
                raise _ungatherable(x)
            x.numbers = y.numbers = rows.left
            return x, y, plain
        if x.node and y.node and (unbatched := {*x.node.unbatched, *y.node.unbatched}):
            batched = scope
            scope = Adjusted(scope, lambda key: (plain if key in unbatched else batched).child(key))
        if rows.is_applied or not (x.node and y.node):
            return x, y, scope
        _refuse_columns_in_meta(x, y, rows)
        if is_column:
            x, y = (_recounted(view, len(rows.left)) for view in (x, y))
        return x, y, _for_annotations(x, scope, rows)


def row_count(view: View) -> int | None:
    """Give the length of a value's first axis, or None if it has none."""
    for layer in view.layers():
        if _can_take(layer) and not isinstance(layer.comparator, ArrayComparator):
            shape = getattr(layer.subject, "shape", None)
            if shape or (shape is None and hasattr(layer.subject, "__len__")):
                return int(shape[0]) if shape else len(layer.subject)
    return view.length


def refuse_row_numbers(scope: Scope) -> None:
    """Raise if a pattern singles out one of the rows that are paired anew at this place."""
    if text := scope.pending.naming_a_row:
        raise ComparisonError(
            f"the pattern {text} names a row by its number, which under align_by or unordered "
            "is another on each side. Use [*]"
        )


def _is_beside_a_key(walk: WalkState, scope: Scope, rows: Alignment) -> bool:
    """Tell whether the current place is a child of a container on the way to a key."""
    origin: Origin = scope.notes.origin
    while not origin.alignment and origin.outer:
        origin = origin.outer
    parent = walk.findings.keys[len(origin.keys) : -1]
    return any(
        len(parent) < len(key.steps) and all(map(Step.__call__, key.steps, parent))
        for key in rows.keys
    )


def _refuse_a_guess(walk: WalkState, x: View, y: View, scope: Scope, rows: Alignment) -> None:
    """Raise if the verdict depends on whether a value is a column, which only its length says."""
    if rows.counts[0] != rows.counts[1] or x.axes:
        return
    a, b = x.layers()[0].value, y.layers()[0].value
    as_it_is = walk.matches(a, b, scope.noting(rows=None))
    # No setting follows a long shuffle by chance, and few have several axes.
    if not as_it_is and (rows.counts[0] > _FEW_ROWS or len(getattr(a, "shape", ())) > 1):
        return
    if as_it_is != walk.matches(a, b, scope.noting(rows=replace(rows, keys=()))):
        reading = "as it stands" if as_it_is else "once aligned"
        raise ComparisonError(
            f"this is equal only {reading}, and only its length says that it is a column. "
            "If it is one, put it beside the key with convert. If not, ignore it here"
        )


def _can_take(view: View) -> bool:
    return type(view.comparator).take is not Comparator.take


def _is_keyed(view: View) -> bool:
    return view.node is not None and view.node.kind is Kind.KEYED


def _taken(view: View, rows: Sequence[int]) -> View | None:
    for layer in filter(_can_take, view.layers() if view.is_whole else ()):
        import numpy as np

        taken = layer.comparator.take(layer.subject, np.asarray(rows, np.int64))
        if taken is not None:
            return layer.inner(taken).resolved()
    node = None if view.reader else view.opened()
    if not (node and node.kind is Kind.SEQUENCE):
        return None
    items = list(node.children)
    return _recounted(view.with_node(replace(node, children=[items[n] for n in rows])), len(rows))


def _recounted(view: View, count: int) -> View:
    """State the number of paired rows in the metadata: a row on one side is reported itself."""
    node, key = view.node, view.batch_key
    if not (node and key and isinstance(node.meta, Mapping)):
        return view
    size = node.meta[key]
    return view.with_node(
        meta={**node.meta, key: count if type(size) is int else (count, *size[1:])}
    )


def _may_have_rows(view: View, rows: Alignment) -> bool:
    """Rule out, whatever its length, an array whose axes have names and lack that of the rows."""
    if not rows.is_batch:
        return not _is_keyed(view)
    axes = view.axes
    if rows.axis is None or not axes:
        return not rows.needs_axis or _is_keyed(view)
    if rows.axis in axes[1:]:
        raise ComparisonError(
            f"align_by gathers the first axis, and {rows.axis!r} is a later one of {axes}. "
            "Transpose the array first"
        )
    return axes[0] == rows.axis


def _holds_columns(x: View, y: View, rows: Alignment) -> bool:
    """Tell a sequence of columns from a sequence of rows, which can have the same length."""
    ours, theirs = x.node, y.node
    if not (ours and theirs and ours.kind is theirs.kind is Kind.SEQUENCE):
        return False
    if len(ours.children) != rows.counts[0]:  # Its rows are those of an outer layer.
        return False
    if ours.rows or theirs.rows or not rows.is_batch or rows.is_applied or min(rows.counts) < 2:
        return False
    for a, b in zip(ours.children, theirs.children, strict=False):
        if not (hasattr(a, "shape") and rows.fits(x.inner(a).resolved(), y.inner(b).resolved())):
            return False
    if type(ours.children) is tuple:
        raise ComparisonError(
            "this tuple has as many arrays as the batch has rows, and so has each array, so they "
            "could be rows or columns. With convert, make it a list of rows or a dict of columns"
        )
    return ours.meta is not None  # Members that are stacked along another axis say so there.


def _refuse_columns_in_meta(x: View, y: View, rows: Alignment) -> None:
    """Raise for a column that cannot be gathered, such as the codes of a quantized tensor."""
    left, right = (view.node and view.node.meta for view in (x, y))
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        for name, entry in left.items():
            if hasattr(entry, "shape") and name in right:
                column = x.inner(entry).resolved()
                if rows.fits(column, y.inner(right[name]).resolved()):
                    raise _ungatherable(x)


def _ungatherable(view: View) -> ComparisonError:
    return ComparisonError(
        f"the rows of this {view.layers()[0].class_name} cannot be gathered. Make it a plain array "
        "with convert, or give its comparator a take method"
    )


def _for_annotations(view: View, scope: Scope, rows: Alignment) -> Scope:
    """Keep the rows off an array's attributes. Its coordinates name the axis, and do have them."""
    node: Node = view.node  # type: ignore[assignment]
    if node.body is None or node.batch:
        return scope
    axes, body = view.axes, scope.renamed(node.body)
    others = scope.noting(rows=replace(rows, axis=axes[0], needs_axis=True) if axes else None)
    return Adjusted(scope, lambda key: (scope if key == body else others).child(key))
