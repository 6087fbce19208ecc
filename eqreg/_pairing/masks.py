"""Looks up the mask that `where` gives the path of, and brings it to the arrays that it covers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from eqreg._arrays.reader import Reader
from eqreg._comparators.scalars import Builtin
from eqreg._model import context
from eqreg._model.comparator import Kind
from eqreg._model.errors import ComparisonError
from eqreg._model.options import DEFAULTS, Options, check_mask
from eqreg._model.path import Pattern, Step
from eqreg._pairing.rows import Origin
from eqreg._registry.rules import Rules
from eqreg._scopes.lookup import select
from eqreg._scopes.scope import Scope
from eqreg._views.view import View, resolve
from eqreg._walk.findings import Enough
from eqreg._walk.state import Transform, WalkState

_ANY_LIBRARY = Options(check_types=False, check_dtype=False)


class Masks(Transform):
    """Puts a mask in the place of its path, where the walk comes to an array."""

    def views(self, walk: WalkState, x: View, y: View, scope: Scope) -> tuple[View, View, Scope]:
        where, origin = scope.settings.get("where"), scope.notes.origin
        if where is None or not any(map(_has_positions, (x, y))):
            return x, y, scope
        masked = scope
        if not isinstance(where, Pattern):
            if origin and origin.moves_rows and scope.scopes.was_given(where):
                refuse_mask(where)
        elif scope.is_selected or x.node or y.node:
            found = scope.scopes.masks
            if (where, origin) not in found:
                found[where, origin] = _look_up(walk, where, _holder(where, origin), scope)
            masked = scope.but(where=found[where, origin])
        mask = masked.options.where
        is_whole = isinstance(where, Pattern) or scope.scopes.was_given(where)
        if walk.evidence and is_whole and scope.is_selected:
            walk.evidence.note_mask(where, mask)
        if scope.is_selected and scope.array_shape is None and x.inner(mask).reader:
            scope.array_shape = tuple(mask.shape)  # Identical arrays that it fits need no scan.
        return x, y, masked


class MaskedPlaces:
    """The places that were given a mask by name, until each has shown an array for it to cover."""

    def __init__(self, patterns: Iterable[Pattern | None]) -> None:
        self.waiting = list(patterns)
        """Their patterns. None stands for the whole value."""
        self._with_scalars: list[Pattern | None] = []

    def look(self, a: object, b: object, rules: Rules, scope: Scope) -> None:
        """Search two whole values at the places that still wait."""
        for pattern in list(self.waiting):
            for side in (a, b):
                with suppress(Exception):  # A side may lack the place. The walk reports the rest.
                    part = select(side, pattern.steps if pattern else (), rules, scope)
                    if pattern in self.waiting:
                        self._note(pattern, _could_be_masked(part, rules))

    def check(self) -> None:
        """Raise if a place has held values, and none that a mask could cover."""
        for pattern in (each for each in self._with_scalars if each in self.waiting):
            place = f"at {pattern.text}" if pattern else "in these values"
            raise ComparisonError(
                f"where covers arrays, and there is none {place}. For a list of numbers, "
                "add convert=numpy.asarray; to skip an item, use ignore"
            )

    def _note(self, pattern: Pattern | None, leaves: Iterator[bool]) -> None:
        first = next(leaves, None)
        if first or any(leaves):
            self.waiting.remove(pattern)
        elif first is not None and pattern not in self._with_scalars:
            self._with_scalars.append(pattern)


def _could_be_masked(value: object, rules: Rules) -> Iterator[bool]:
    """Tell it of each leaf. A comparator of a plugin's may read the mask from its options."""
    stack, seen = [iter([value])], {}
    while stack:
        for part in stack[-1]:
            view = resolve(part, rules, DEFAULTS)
            if view.node is None:
                yield not isinstance(view.comparator, Builtin)
            elif view.node.rows or view.rule.is_shaped or view.node.is_vacant:
                yield True
            elif id(part) not in seen:
                seen[id(part)] = part
                is_listed = view.node.kind is Kind.SEQUENCE  # A lazy list is slow to index.
                stack.append(iter(view.node.children if is_listed else view.parts.values()))
                break
        else:
            stack.pop()


def refuse_mask(where: object) -> None:
    """Raise for a mask that is given as an array, where rows are paired anew."""
    if where is not None and not isinstance(where, Pattern):
        raise ComparisonError(
            "align_by and unordered move rows, so a mask that is given as an array would not fit "
            "both sides. Give where as the path of a mask that they both hold"
        )


def _has_positions(view: View) -> bool:
    return bool(view.node.rows if view.node else view.reader)


def _holder(path: Pattern, place: Origin | None) -> Origin | None:
    """Find the nearest transformed place that a path leads through; None for the root."""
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


def _look_up(walk: WalkState, path: Pattern, place: Origin | None, scope: Scope) -> object:
    sides, rules = (place.a, place.b) if place else walk.roots, walk.rules
    steps = path.steps[len(place.keys) if place else 0 :]
    try:
        a, b = (_checked(select(side, steps, rules, scope), rules) for side in sides)
    except (LookupError, TypeError, ValueError) as error:
        raise ComparisonError(f"{path.text} is not a mask on both sides: {error}") from None
    while place and not place.alignment:  # A converted part of a batch has the batch's rows.
        place = place.outer
    if alignment := place.alignment if place else None:
        x, y = resolve(a, rules, _ANY_LIBRARY), resolve(b, rules, _ANY_LIBRARY)
        gathered = alignment.gather(x, y) if alignment.fits(x, y) else None
        if not (gathered and all(view.is_whole for view in gathered)):
            raise ComparisonError(f"the mask {path.text} must have one row for each of the batch's")
        a, b = (view.value for view in gathered)
    if found := context.current().first_difference(a, b, _ANY_LIBRARY):
        if alignment and alignment.is_trial:
            raise Enough
        summary = found.message.partition("\n")[0]
        raise ComparisonError(f"both sides must hold the same mask at {path.text}, but {summary}")
    return a


def _checked(value: object, rules: Rules) -> object:
    if value is None or isinstance(value, str):
        raise TypeError(f"it is a {type(value).__name__}")
    view = resolve(value, rules, _ANY_LIBRARY).content()
    if view.reader and view.reader.column(view.subject) is not None and view.by_cell().node:
        raise TypeError("it has nulls or labels")
    if view.reader and not (view.value is value and hasattr(value, "__array__")):
        value = view.reader.to_numpy(view.subject)  # It may have no operators, as a table's column.
    elif view.is_ragged and (view.rule.is_stored or not hasattr(view.subject, "sum")):
        reader = view.comparator
        if isinstance(reader, Reader) and (packed := reader.packed(view.subject)):
            check_mask("where", reader.to_numpy(packed[0]))
            return view.subject
    return check_mask("where", value)
