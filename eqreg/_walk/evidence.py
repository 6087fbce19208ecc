"""A pass must have compared something. This looks for that something, and stops at the first.

The walk confirms most values in bulk, without a word of what they held. So the search is made
apart from it, and only where the options or the values leave room for an empty pass.
"""

from __future__ import annotations

import cmath
import enum
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, filterfalse, islice
from typing import TYPE_CHECKING, Any

from eqreg import _native
from eqreg._arrays.tolerance import spacing_of
from eqreg._model.comparator import Kind
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.path import Pattern
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.view import View, resolve

if TYPE_CHECKING:
    from eqreg._arrays.blocks import Source

_FIRST_VALUES = 16


class _Mark(enum.Enum):
    IGNORED = "the patterns leave nothing to compare"
    VACANT = "there are no values to compare, as on the meta device"
    EMPTY = "a container that has only its length to compare, which counts"


_Part = tuple[Any, Scope]
"""A value or a `_Mark`, and its scope."""


class Evidence:
    """What the walks of one call or run have compared.

    Attributes:
        needs_value: Patterns or missing data may have left nothing, and nothing was found yet.
        needs_number: A tolerance holds, and it has reached no float other than NaN yet.
    """

    def __init__(self, rules: Rules, *, is_judged: bool = False) -> None:
        self._rules, self._is_judged = rules, is_judged
        self.needs_value = self.needs_number = False
        self._gap: _Mark | None = None
        self._has_value = self._has_nan = False
        self._masks: dict[Hashable, bool] = {}

    @property
    def is_enough(self) -> bool:
        """Whether there is nothing left to look for."""
        return not (self.needs_value or self.needs_number)

    def note_vacancy(self) -> None:
        """Hear that a walk has met a value without data."""
        self.needs_value = not self._has_value

    def note_all_ignored(self) -> None:
        """Hear that a pattern has skipped two whole values."""
        self._gap = self._gap or _Mark.IGNORED

    def note_mask(self, given: object, mask: object) -> None:
        """Hear that a mask covers an array. It was `given` as itself, or by its path."""
        name = given.text if isinstance(given, Pattern) else id(given)
        if not self._masks.get(name):
            for leaf, _ in Evidence(self._rules)._leaves(mask, UNPATTERNED):
                source = leaf.array if isinstance(leaf, View) else None
                if source and 0 in source.shape:
                    continue
                self._masks[name] = not source or any(block.any() for block in _blocks(source))
                if self._masks[name]:
                    return

    def look(self, a: object, b: object, scope: Scope) -> None:
        """Search two values that are compared, as far as anything is still needed."""
        if self.is_enough:
            return
        if scope.is_steady and self._is_lenient(scope) and self._find_number(a):
            self.needs_value, self.needs_number, self._has_value = False, False, True
            return
        try:
            # One side may be empty just because it lacks what is ignored on the other.
            if self._search(a, scope) and self.needs_value and self._search(b, scope):
                self.needs_value, self._has_value = False, True
        except Exception:  # The walk says what cannot be read.
            self.needs_value = self.needs_number = False

    def check(self) -> None:
        """Raise if the comparisons so far, in which nothing differed, show nothing."""
        if self.needs_value and self._gap:
            raise ComparisonError(f"{self._gap.value}, so no difference could have been found")
        self.check_masks()
        if self.needs_number and self._has_nan:
            raise ComparisonError(
                "every float is NaN on both sides, so the tolerance has judged nothing. "
                "If that is expected, state equal_nan=True"
            )

    def check_masks(self) -> None:
        """Raise if a mask has hidden all that it covers."""
        for name in filterfalse(self._masks.get, self._masks):
            mask = f"the mask {name}" if isinstance(name, str) else "the where mask"
            raise ComparisonError(f"{mask} is false everywhere, so it hides all that it covers")

    def _is_lenient(self, scope: Scope) -> bool:
        """Tell whether a tolerance, or a judge in its place, reaches the floats here."""
        return scope.is_tolerant or (self._is_judged and not scope.notes.is_exact)

    def _search(self, value: object, scope: Scope) -> bool:
        """Take note of what is compared of a value. Tell whether an empty container is."""
        has_empty = False
        for leaf, own in self._leaves(value, scope):
            if leaf is _Mark.EMPTY:
                has_empty = True
            elif isinstance(leaf, _Mark):
                self._gap = self._gap or leaf
            else:
                self.needs_value, self._has_value = False, True
                if self.needs_number and self._is_lenient(own):
                    self._note_floats(leaf, own)
                if not self.needs_number:
                    break
        return has_empty

    def _note_floats(self, leaf: object, scope: Scope) -> None:
        number = leaf.subject if isinstance(leaf, View) else leaf
        source = leaf.array if isinstance(leaf, View) else None
        if source and spacing_of(source.dtype):
            if "labels" in (source.comparator.column(source.array) or ()):
                return
            flags = (block == block for block in _blocks(source, scope))  # noqa: PLR0124
            verdicts: Iterator[bool] = (each.any() for each in flags if len(each))
        elif isinstance(number, (float, complex)):
            verdicts = iter([not cmath.isnan(number)])
        else:
            return
        for is_number in verdicts:
            if is_number:
                self.needs_number = False
                return
            self._has_nan |= "equal_nan" not in scope.settings

    def _leaves(self, value: object, scope: Scope) -> Iterator[_Part]:
        """Give each compared scalar, the view of each other leaf, and the marks between them."""
        rules, stack = self._rules, [iter([(value, scope)])]
        seen: dict[tuple[int, int], _Part] = {}
        while stack:
            for part in stack[-1]:
                value, scope = part
                if type(value) is _Mark:
                    yield part
                elif scope.settings.get("convert"):
                    continue  # The walk shows what it is converted to.
                elif self._is_of_no_use(scope):
                    continue
                elif type(value) in rules.scalar_types:
                    if scope.is_selected:
                        yield part
                elif seen.setdefault((id(value), id(scope)), part) is part:
                    if parts := self._plain_parts(value, scope):
                        stack.append(parts)
                        break
                    view = resolve(value, rules, scope.options)
                    if view.node:
                        stack.append(self._parts(view, scope))
                        break
                    del seen[id(value), id(scope)]  # It may be a large array that was just loaded.
                    if scope.is_selected:
                        yield view, scope
            else:
                stack.pop()

    def _is_of_no_use(self, scope: Scope) -> bool:
        """Tell a place where no tolerance will hold, once only a tolerance lacks evidence."""
        return self._has_value and not (scope.has_patterns or self._is_lenient(scope))

    def _parts(self, view: View, scope: Scope) -> Iterator[_Part]:
        node, parts = view.node, scope.rekeyed(view.parts)
        assert node is not None
        if node.is_vacant and scope.is_selected:
            yield _Mark.VACANT, scope
            return
        settings = view.attributes.exact if view.attributes else ()
        scope = (scope.exact() if node.labels else scope).below({*node.exact, *settings}, ())
        if scope.is_selected and (node.kind is Kind.SET or not len(node.children)):
            yield _Mark.EMPTY, scope
        if node.kind is Kind.SEQUENCE:  # A lazy list is slow to index.
            yield from self._items(node.children, scope)
            parts = scope.rekeyed(view.all_attributes())
        for key in parts:
            if not (inner := scope.child(key)):
                yield _Mark.IGNORED, scope
            elif not inner.notes.is_sealed:  # The walk shows what a transform opens.
                yield parts[key], inner

    def _plain_parts(self, value: Any, scope: Scope) -> Iterator[_Part] | None:
        """Open a built-in container without a view, where that gives the same parts."""
        if type(value) not in self._rules.plain_containers or not value:
            return None
        if scope.is_steady:
            return self._items(value.values() if type(value) is dict else value, scope)
        if type(value) is not dict or scope.is_transformed or not self._has_value:
            return None
        return (
            (item, inner)
            for key, item in value.items()
            if (inner := scope.child(key)) and not inner.notes.is_sealed
            if not self._is_of_no_use(inner) and self._find_number(item) is not False
        )

    def _items(self, items: Iterable[object], scope: Scope) -> Iterator[_Part]:
        """Give the items of a sequence. Once there is a value, only floats are of use."""
        others = self._rules.scalar_types - {float}
        if self._has_value and type(items) is list and others.issuperset(map(type, items)):
            return
        for index, item in enumerate(items):
            if not (self._has_value and (type(item) in others or self._find_number(item) is False)):
                if inner := scope if scope.is_steady else scope.child(index):
                    yield item, inner
                else:  # Items that are struck out by number leave the length to be compared.
                    yield _Mark.EMPTY if scope.child(sys.maxsize) else _Mark.IGNORED, scope

    def _find_number(self, value: object) -> bool | None:
        """Ask the native path for a float that is not NaN. False means that there is no float."""
        rules, native = self._rules, _native.extension
        if not (native and rules.reads_builtins_plainly):
            return None
        found: bool | None = native.find_number(value, rules.numpy_array, rules.numpy_numbers)
        return found


def _blocks(source: Source, scope: Scope = UNPATTERNED) -> Iterator[Array]:
    """Give the values that are neither masked nor missing: a few at first, and then all.

    Those on a device stay there.
    """
    from eqreg._arrays.blocks import Mask, spans

    where, mask = scope.settings.get("where"), None
    where = scope.scopes.masks.get((where, None)) if isinstance(where, Pattern) else where
    if where is not None:
        with suppress(ComparisonError):  # Only the walk knows how to split a ragged one.
            mask = Mask(scope.but(where=where).options, source.shape)
    backend = source.comparator.backend_of(source.array)
    missing = source.comparator.missing(source.array)
    first = islice(spans(source.shape, _FIRST_VALUES), 1)
    for start, index in chain(first, spans(source.shape, source.block_size)):
        if backend and (xp := backend.namespace):
            block = source.read_on_device(index, backend)
            yield block[mask.part_on_device(start, index, xp, block.device)] if mask else block
            continue
        block = source.read(start, index)
        kept = mask.part(start, index).reshape(-1) if mask else True
        if missing is not None:
            kept = kept & ~missing[index].reshape(-1)
        yield block if kept is True else block[kept]
