"""Pairs rows by a key (`align_by`) or by their content (`unordered`)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from eqreg._model.comparator import Kind
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Pattern
from eqreg._model.secrets import Secret
from eqreg._model.text import SIGHT, Sight, preview
from eqreg._pairing.masks import refuse_mask
from eqreg._pairing.partners import Partners, as_keys, cells_of, match_keys
from eqreg._pairing.rows import Alignment, noting_origin, refuse_row_numbers, row_count
from eqreg._registry.rules import Rules
from eqreg._report.wording import one_sided_row
from eqreg._scopes.lookup import select
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.stored import Stored
from eqreg._views.view import View, completed, resolve
from eqreg._walk.state import Transform, WalkState


class _NoRowsError(ComparisonError):
    """The option cannot act on a value. A pattern with a wildcard passes over such a place."""


class _Rows(NamedTuple):
    """One side's rows."""

    keys: Sequence[Hashable] | None
    """What to pair them by, if they have it."""
    length: int
    show: Callable[[int], str]
    are_items: bool = False
    """They are the items of a sequence."""
    axis: Hashable | None = None
    """The name of their axis, if it has one."""
    has_secrets: bool = False
    """Some keys are secret text from a snapshot, which has only their digests."""


class Reorder(Transform):
    """Pairs the rows at its place, and reports those that have no partner.

    It only proposes pairs. The walk still compares them, so a wrong one cannot pass as equal.
    """

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        patterns = scope.settings.get("align_by") or ()
        if not (patterns or scope.settings.get("unordered")):
            return a, b, scope
        scope = scope.but(align_by=None, unordered=False)
        if any(side is None or side is ABSENT for side in (a, b)):
            return a, b, scope
        try:
            alignment = _align(walk, a, b, patterns, scope)
        except _NoRowsError:
            if not scope.notes.is_guessed:
                raise
            return a, b, scope
        if alignment and alignment.is_batch:
            alignment = replace(alignment, keys=patterns)
        return a, b, noting_origin(walk, a, b, scope, alignment) if alignment else scope


def _align(
    walk: WalkState, a: object, b: object, patterns: Sequence[Pattern], scope: Scope
) -> Alignment | None:
    """Pair rows by the keys at `patterns`, or else by content. None means nothing to pair."""
    x, y = View(a, walk.rules, scope.options), View(b, walk.rules, scope.options)
    if scope.options.check_types and scope.is_selected and not x.rule.meets(y.rule):
        return None
    if x.is_annotated or y.is_annotated:
        x, y = completed(x, y)
    sides = completed(x.resolved(), y.resolved())
    if patterns:
        left, right = (_by_key(side, patterns, scope) for side in sides)
        if left.has_secrets or right.has_secrets:
            left, right = (_by_key(side, patterns, scope, by_digest=True) for side in sides)
    elif all(row_count(side) is not None for side in sides):
        left, right = (_whole_rows(side, scope) for side in sides)
    elif any(row_count(x) is not None or (x.node and x.node.kind is Kind.SET) for x in sides):
        return None  # The walk reports unlike values, and a set has no order anyway.
    else:
        raise _NoRowsError(
            f"unordered pairs rows or items, and this {x.class_name} declares none. For a dict "
            "of columns, use align_by or make it a table. For a part, name that in at"
        )
    above = scope.notes.rows
    if above and above.counts == (left.length, right.length):
        raise ComparisonError("these rows are paired already, by the align_by or unordered above")
    refuse_row_numbers(scope)
    refuse_mask(scope.options.where)
    scope = scope.noting(rows=None)
    is_batch = not all(_is_sequence(side) and not (side.node and side.node.rows) for side in sides)
    counts = left.length, right.length
    alignment = Alignment((), (), counts, is_batch, left.axis)
    if left.keys is not None and right.keys is not None:
        partners = untried = match_keys(left.keys, right.keys)
    else:
        from eqreg._pairing.unordered import pair_by_content

        partners, untried = pair_by_content(walk, (a, b), sides, alignment, scope)
    if scope.is_selected or not all(walk.matches(side, ABSENT, scope) for side in (a, b)):
        _report_unpaired(walk, left, right, partners, scope)
    return replace(alignment, left=untried[0], right=untried[1])


def _is_sequence(side: View) -> bool:
    return side.node.kind is Kind.SEQUENCE if side.node else type(side.subject) is range


def _by_key(
    side: View, patterns: Sequence[Pattern], scope: Scope, by_digest: bool = False
) -> _Rows:
    """Read each key from every record of a sequence, or else as a column of a batch."""
    whole, rules = side.layers()[0], side.rules
    records = cells_of(side) if _is_sequence(side) else None
    columns = []
    axes: tuple[Hashable, ...] = ()
    for pattern in patterns:
        try:
            if records is not None:
                inner = scope.child(0) or scope
                cells = [_key_of(inner.converted(each), pattern, rules, inner) for each in records]
            else:
                key = _key_of(whole.value, pattern, rules, scope)
                column = resolve(key, rules, scope.options).content()
                cells = cells_of(column)  # type: ignore[assignment]
                axes += column.axes
        except LookupError as error:
            owner = "every record" if records else f"this {whole.class_name}"
            raise _NoRowsError(f"align_by needs {pattern.text} in {owner}, and {error}") from None
        if cells is None:
            raise _NoRowsError(f"align_by needs a column, but {pattern.text} has no rows")
        columns.append(list(map(_as_secret, cells)) if by_digest else cells)
    if len(set(map(len, columns))) > 1:
        raise ComparisonError("the columns of align_by have different numbers of rows")

    def show(row: int) -> str:
        shown = []
        for pattern, cells in zip(patterns, columns, strict=True):
            outer, names = SIGHT.get(), [step.name for step in pattern.steps]
            is_hidden = _leads_through_a_hidden_field(
                whole.value if records is None else records[row], pattern, rules, scope
            )
            cell = _as_secret(cells[row]) if is_hidden else cells[row]
            sight = outer._replace(keys=[*outer.keys, *names])
            shown.append(f"{pattern.text} {_preview(cell, sight)}")
        return "the row with " + ", ".join(shown)

    keys = [as_keys(cells, rules) for cells in columns]
    by_row = keys[0] if len(keys) == 1 else list(zip(*keys, strict=True))
    others = (cells for cells, own in zip(columns, keys, strict=True) if own is not cells)
    stored = (cell for cells in others for cell in cells if type(cell) is Stored)
    has_secrets = any(isinstance(whole.inner(cell).subject, Secret) for cell in stored)
    axis = next(iter(axes), None)
    return _Rows(by_row, len(by_row), show, records is not None, axis, has_secrets)


def _as_secret(cell: object) -> object:
    return Secret.of(cell) if isinstance(cell, (str, bytes)) else cell


def _leads_through_a_hidden_field(
    value: object, pattern: Pattern, rules: Rules, scope: Scope
) -> bool:
    with suppress(LookupError):  # The rest of the way leads through a converted value.
        for step in pattern.steps:
            if step.name in map(scope.renamed, resolve(value, rules, scope.options).hidden):
                return True
            value = select(value, [step], rules, scope)
    return False


def _key_of(value: object, pattern: Pattern, rules: Rules, scope: Scope) -> object:
    """Follow a pattern, with each `rename` and `convert` on its way."""
    if not scope.pending:
        return select(value, pattern.steps, rules, scope)
    for step in pattern.steps:
        value = select(value, [step], rules, scope)
        scope = scope.child(step.name) or UNPATTERNED
        value = scope.converted(value)
    return value


def _whole_rows(side: View, scope: Scope) -> _Rows:
    axis = next(iter(side.axes), None)
    if _is_sequence(side) and (node := side.opened()):
        items = node.children
        return _Rows(
            None, len(items), lambda row: _preview(items[row], SIGHT.get().below(row)), True, axis
        )

    from eqreg._pairing.unordered import row_of

    length = row_count(side) or 0

    def show(row: int) -> str:
        return f"the row {preview(row_of(side, row, length, scope))}"

    return _Rows(None, length, show, axis=axis)


def _preview(item: object, sight: Sight | None) -> str:
    """Show a value as it may be shown at its own place, which is below the one described."""
    if not sight:
        return "..."
    with sight.in_force():
        return preview(item)


def _report_unpaired(
    walk: WalkState, left: _Rows, right: _Rows, partners: Partners, scope: Scope
) -> None:
    all_ignored = left.are_items and not scope.child(0)
    if all_ignored or len(partners[0]) == left.length == right.length:
        return
    for side, rows, paired in zip(("left", "right"), (left, right), partners, strict=True):
        for row in filterfalse(set(paired).__contains__, range(rows.length)):
            walk.findings.add(lambda: one_sided_row(side, row, rows.show(row)))  # noqa: B023
