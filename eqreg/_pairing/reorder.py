"""Pairs rows by a key (`align_by`) or by their content (`unordered`)."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from typing import NamedTuple

from eqreg._folds.fingerprint import SKIPPED, Hasher
from eqreg._model.comparator import Kind
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.pattern import Pattern
from eqreg._model.text import preview
from eqreg._pairing.masks import refuse_mask
from eqreg._pairing.partners import Partners, as_keys, cells_of, columns_of, match_keys, match_most
from eqreg._pairing.rows import Alignment, noting_origin, refuse_row_numbers, row_count
from eqreg._registry.rules import Rules
from eqreg._report.wording import one_sided_row
from eqreg._scopes.lookup import select
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.view import View, completed, resolve
from eqreg._walk.state import Transform, WalkState

MAX_COMPARISONS = 250_000
"""For `unordered`, where fingerprints cannot pair the items."""


class _NoRowsError(ComparisonError):
    """The option cannot act on a value. A pattern with a wildcard passes over such a place."""


class _Rows(NamedTuple):
    """One side's rows."""

    keys: Sequence[Hashable] | None
    """What to pair them by, if they have it."""
    length: int
    show: Callable[[int], str]
    items: Sequence[object] | None = None
    """The rows themselves, if they are the items of a sequence."""
    axis: Hashable | None = None
    """The name of their axis, if it has one."""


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
    elif all(row_count(side) is not None for side in sides):
        left, right = (_by_content(side, scope) for side in sides)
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
    partners = match_keys(left.keys, right.keys) if left.keys and right.keys else {}
    if not patterns:
        matches = _trial(walk, a, left, b, right, scope)
        partners = _complete(partners, left, right, matches, partial(walk.matches, a, b), scope)
    if scope.is_selected or not all(walk.matches(side, ABSENT, scope) for side in (a, b)):
        _report_unpaired(walk, left, right, partners, scope)
    counts = left.length, right.length
    return Alignment(list(partners), list(partners.values()), counts, is_batch, left.axis)


def _is_sequence(side: View) -> bool:
    return side.node.kind is Kind.SEQUENCE if side.node else type(side.subject) is range


def _by_key(side: View, patterns: Sequence[Pattern], scope: Scope) -> _Rows:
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
        columns.append(cells)
    if len(set(map(len, columns))) > 1:
        raise ComparisonError("the columns of align_by have different numbers of rows")

    def show(row: int) -> str:
        named = zip(patterns, columns, strict=True)
        return "the row with " + ", ".join(f"{p.text} {preview(cells[row])}" for p, cells in named)

    keys = [as_keys(cells, rules) for cells in columns]
    by_row = keys[0] if len(keys) == 1 else list(zip(*keys, strict=True))
    return _Rows(by_row, len(by_row), show, records, next(iter(axes), None))


def _key_of(value: object, pattern: Pattern, rules: Rules, scope: Scope) -> object:
    """Follow a pattern, with each `rename` and `convert` on its way."""
    if not scope.pending:
        return select(value, pattern.steps, rules, scope)
    for step in pattern.steps:
        value = select(value, [step], rules, scope)
        scope = scope.child(step.name) or UNPATTERNED
        value = scope.converted(value)
    return value


def _by_content(side: View, scope: Scope) -> _Rows:
    """Take the fingerprint of each item of a sequence, or of each cell of a table."""
    if _is_sequence(side) and (items := cells_of(side)) is not None:
        keys = _fingerprints(items, side.rules, scope)
        return _Rows(keys, len(items), lambda row: preview(items[row]), items)

    length = row_count(side) or 0
    every = sorted(columns_of(side, scope), key=lambda column: column.name)
    columns = [column for column in every if len(column.cells) == length]
    hashed = [_fingerprints(column.cells, side.rules, column.scope) for column in columns]
    by_row: Sequence[Hashable] | None = None
    if len(hashed) == 1:  # Then its rows pair with the items of a sequence too.
        by_row = hashed[0]
    elif None not in hashed:
        by_row = list(zip(*hashed, strict=True)) or [()] * length

    def show(row: int) -> str:
        cells = [column.cells[row] for column in columns]
        return f"the row {preview(cells[0] if len(cells) == 1 else cells)}"

    return _Rows(by_row, length, show, axis=next(iter(side.axes), None))


def _fingerprints(items: Sequence[object], rules: Rules, scope: Scope) -> list[bytes] | None:
    hasher, inner = Hasher(rules), scope.child(0)
    if inner is None:
        return [SKIPPED] * len(items)
    with suppress(ComparisonError):
        return [hasher.digest(item, inner) for item in items]
    return None


def _trial(
    walk: WalkState, a: object, left: _Rows, b: object, right: _Rows, scope: Scope
) -> Callable[[int, int], bool]:
    """Make the test of whether a left row matches a right one under the options in force."""
    ours, theirs, inner = left.items, right.items, scope.child(0)
    if ours is not None and theirs is not None:
        return lambda i, j: not inner or walk.matches(ours[i], theirs[j], inner)

    def rows_match(i: int, j: int) -> bool:
        alignment = Alignment([i], [j], (left.length, right.length), axis=left.axis, is_trial=True)
        with scope.scopes.scratch():
            return walk.matches(a, b, noting_origin(walk, a, b, scope, alignment))

    return rows_match


def _complete(
    twins: Partners,
    left: _Rows,
    right: _Rows,
    matches: Callable[[int, int], bool],
    match_as_wholes: Callable[[Scope], bool],
    scope: Scope,
) -> Partners:
    """Give the exact twins if no better pairing can exist, or else search all pairings."""
    if len(twins) == min(left.length, right.length):
        if not _may_part_twins(scope) or all(matches(*pair) for pair in twins.items()):
            return twins
    elif not _may_join_others(scope) and None not in (left.keys, right.keys):
        return twins
    # An allowance is a share of a whole array, so two may match though their rows do not.
    in_order = {row: row for row in range(left.length)}
    if left.length == right.length and (
        match_as_wholes(scope) or all(matches(*pair) for pair in in_order.items())
    ):
        return in_order
    comparisons = left.length * right.length
    if comparisons <= MAX_COMPARISONS:
        return match_most((left.length, right.length), matches)
    if left.length != right.length:
        return twins  # They differ whatever the pairing.
    raise ComparisonError(
        f"unordered would need up to {comparisons:,} comparisons to pair these items, and the "
        f"limit is {MAX_COMPARISONS:,}. Pair them with align_by, or sort them with convert"
    )


def _may_part_twins(scope: Scope) -> bool:
    """Tell whether some option can make two items differ that have one fingerprint."""
    options = scope.options
    return options != _untightened(options) or options.check_device or _has_overrides(scope)


def _may_join_others(scope: Scope) -> bool:
    """Tell whether some option can make two items match that have unlike fingerprints."""
    is_masked = bool(scope.settings.get("where"))
    return _untightened(scope.options) != DEFAULTS or is_masked or _has_overrides(scope)


def _untightened(options: Options) -> Options:
    return replace(options, equal_nan=True, check_key_order=False, check_private=False)


def _has_overrides(scope: Scope) -> bool:
    return any(each.changes or each.selects for each in scope.pending.directives)


def _report_unpaired(
    walk: WalkState, left: _Rows, right: _Rows, partners: Partners, scope: Scope
) -> None:
    all_ignored = left.items is not None and not scope.child(0)
    if all_ignored or len(partners) == left.length == right.length:
        return
    for side, rows, paired in (("left", left, partners), ("right", right, set(partners.values()))):
        for row in filterfalse(paired.__contains__, range(rows.length)):
            walk.findings.add(lambda: one_sided_row(side, row, rows.show(row)))  # noqa: B023
