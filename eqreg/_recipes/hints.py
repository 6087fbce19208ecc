"""Tells, in the report of a plain comparison, that an array has only moved or changed its shape."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from eqreg._model.comparator import LazyDict, LazyList
from eqreg._model.difference import Difference
from eqreg._model.options import anywhere
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.lookup import parts_of
from eqreg._scopes.scope import REARRANGING, Scope
from eqreg._views.view import resolve

if TYPE_CHECKING:
    from eqreg._recipes.arrays import Array

_Keys = tuple[Hashable, ...]
_ONE_SIDED = ("extra", "missing")
_MAX_TRIES = 4
_MAX_BESIDE = 2000


def add_hints(
    differences: Sequence[Difference],
    values: Sequence[object],
    rules: Rules,
    scope: Scope | None,
    options: Mapping[str, object],
) -> Sequence[Difference]:
    """Add what can be proved to each difference between two values."""
    open_ones = [index for index, found in enumerate(differences) if _may_have_hint(found)]
    # Once values are rearranged, a path no longer leads to what was compared.
    if not (open_ones and scope) or anywhere(options, *REARRANGING):
        return differences
    left, right = (
        _Side(value, differences, kind, rules, scope)
        for value, kind in zip(values, _ONE_SIDED, strict=True)
    )
    hinted = list(differences)
    for index in open_ones:
        with suppress(Exception):  # A hint is not worth an error.
            hinted[index] = _hinted(differences[index], left, right)
    return hinted


def _may_have_hint(found: Difference) -> bool:
    """A square matrix keeps its shape when it is transposed, but then most of its values differ."""
    if found.kind == "shape" or found.kind in _ONE_SIDED:
        return True
    count, total = found.details.get("count"), found.details.get("total")
    return type(count) is int and type(total) is int and 2 * count >= total >= 4


def _hinted(found: Difference, left: _Side, right: _Side) -> Difference:
    if found.kind not in _ONE_SIDED:
        a = left.array(found.path)
        b = right.array(found.path) if a and (found.kind == "shape" or len(a.shape) > 1) else None
        change = a and b and _signature(a) == _signature(b) and _change(a, b)
        return _noting(found, "same values", change) if change else found
    own, other, side = (left, right, "right") if found.kind == "extra" else (right, left, "left")
    if array := own.array(found.path):
        for keys in other.candidates(array):
            twin = other.array(keys)
            if twin and (change := _change(twin, array)) is not None:
                text = f"same values as {Path(keys)} on the {side}"
                return _noting(found, text, change, same_as=str(Path(keys)))
    return found


def _signature(array: Array) -> Hashable:
    from eqreg._recipes.whole import signature

    return signature(array.size, array.corners)


def _change(source: Array, target: Array) -> str | None:
    """Name what makes one array of the other: nothing, a word, or None if no recipe does."""
    from eqreg._recipes.algebra import Reshape, Transpose
    from eqreg._recipes.proof import rebuilds
    from eqreg._recipes.whole import arrangements

    for recipe in arrangements(source, target.shape):
        if rebuilds(recipe, target, {source.name: source}):
            kinds = {type(step) for step in recipe.steps()}
            return "transposed" if Transpose in kinds else "reshaped" * (Reshape in kinds)
    return None


def _noting(found: Difference, text: str, change: str, **details: object) -> Difference:
    first, newline, rest = found.message.partition("\n")
    message = f"{first}    {text}{f', {change}' * bool(change)}{newline}{rest}"
    details |= {"transposed": change == "transposed"}
    details |= {"reshaped": True} if change == "reshaped" else {}
    return replace(found, message=message, details={**found.details, **details})


class _Side:
    """The arrays of one value. They are fetched by their keys each time, and never kept."""

    def __init__(
        self,
        value: object,
        differences: Sequence[Difference],
        kind: str,
        rules: Rules,
        scope: Scope,
    ) -> None:
        one_sided = [each for each in differences if each.kind in _ONE_SIDED]
        self._lone = [each.path for each in one_sided if each.kind == kind]
        self._lacking = [each.path for each in one_sided if each.kind != kind]
        self._root, self._rules, self._scope = value, rules, scope
        self._parts: dict[_Keys, Mapping[Hashable, object]] = {}

    def array(self, keys: _Keys) -> Array | None:
        """Give the array of numbers at a place, or None."""
        view = resolve(self._value(keys), self._rules, self._scope.options)
        if view.array is None:
            return None
        from eqreg._recipes.arrays import Array

        array = Array("", view)
        # A sparse one may be vast when dense.
        return array if array.size and not array.is_sparse and array.is_numeric else None

    def candidates(self, array: Array) -> Iterator[_Keys]:
        """Give a few places that may hold an array's values."""
        alike = self._by_signature[_signature(array)]
        for _ in range(min(len(alike), _MAX_TRIES)):
            # Taking turns pairs the many arrays that are the same, such as zeros, in order.
            alike.rotate(-1)
            yield alike[-1]

    @cached_property
    def _by_signature(self) -> dict[Hashable, deque[_Keys]]:
        """Index the arrays that only this side has, and those beside the places that it lacks."""
        places: list[_Keys] = list(self._lone)
        for parent in dict.fromkeys(keys[:-1] for keys in self._lacking):
            if not isinstance(self._value(parent), LazyDict):  # That would read all of it again.
                places += [(*parent, key) for key in islice(self._children(parent), _MAX_BESIDE)]
        index: dict[Hashable, deque[_Keys]] = defaultdict(deque)
        for keys in dict.fromkeys(places):
            with suppress(Exception):
                if array := self.array(keys):
                    index[_signature(array)].append(keys)
        return index

    def _value(self, keys: _Keys) -> object:
        return self._children(keys[:-1]).get(keys[-1]) if keys else self._root

    def _children(self, keys: _Keys) -> Mapping[Hashable, object]:
        if keys not in self._parts:
            value = self._value(keys)
            # Looking up a row of a streamed file would read all the rows before it.
            slow = isinstance(value, LazyList)
            self._parts[keys] = {} if slow else parts_of(value, self._rules, self._scope)
        return self._parts[keys]
