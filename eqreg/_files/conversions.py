"""What a format loses, and arrays that moved or were transposed."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from eqreg._arrays.comparator import ArrayComparator
from eqreg._engine.call import Engine
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._model.loader import Loader
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._scopes.lookup import parts_of
from eqreg._scopes.scope import Scope

_NOTES = "__metadata__"
"""The key under which notes are compared. safetensors reserves it, so no tensor has it."""


def line_up(
    x: object, y: object, left: Loader, right: Loader, scope: Scope
) -> tuple[object, object]:
    """Give back to each value what its format cannot store, where the other value shows it."""
    x = _restore_ties(x, y, scope) if left.stores_ties_once else x
    y = _restore_ties(y, x, scope) if right.stores_ties_once else y
    x = _restore_dicts(x, y, scope) if left.flattens_dicts else x
    y = _restore_dicts(y, x, scope) if right.flattens_dicts else y
    return x, y


def with_notes(
    x: object, y: object, left: dict[str, object], right: dict[str, object]
) -> tuple[object, object]:
    """Put each file's notes into its dict, so that paths and patterns reach them."""
    if not (left or right):
        return x, y
    if not (isinstance(x, dict) and isinstance(y, dict)) or _NOTES in x or _NOTES in y:
        raise ValueError(f"notes can be compared only beside dicts that lack the key {_NOTES}")
    return x | {_NOTES: left}, y | {_NOTES: right}


def _restore_ties(once: object, other: object, scope: Scope) -> object:
    """Add to `once` the names that it lacks for tensors which `other` holds under several.

    The restored name points at `once`'s own tensor, so its values are still compared.
    """
    if not (isinstance(once, dict) and isinstance(other, dict)):
        return once
    ours = {scope.renamed(key): tensor for key, tensor in once.items()}
    twins = {
        id(tensor): ours[name]
        for key, tensor in other.items()
        if (name := scope.renamed(key)) in ours and hasattr(tensor, "shape")
    }
    lacking = (key for key in other if scope.renamed(key) not in ours)
    return once | {key: twins[id(other[key])] for key in lacking if id(other[key]) in twins}


def _restore_dicts(flat: object, other: object, scope: Scope) -> object:
    """Give `flat` the keys that saving `other` would turn into text, and its empty dicts.

    Only the lazy containers were flattened. A value below them was stored whole, and stays as is.
    """
    if isinstance(flat, LazyDict) and not flat and _is_hollow(other):
        return other  # It fills a gap in a list.
    if isinstance(flat, LazyDict) and isinstance(other, dict):
        return LazyDict(dict(_restored_readers(flat, other, scope)))
    if isinstance(flat, LazyList) and isinstance(other, list):
        surplus = other[len(flat) :]
        dropped = surplus if all(map(_is_hollow, surplus)) else []

        def items() -> Iterator[object]:
            for index, item in enumerate(flat):
                yield _restore_dicts(item, other[index], scope) if index < len(other) else item
            yield from dropped

        return LazyList(len(flat) + len(dropped), items)
    return flat


def _restored_readers(
    flat: LazyDict, other: dict[Hashable, object], scope: Scope
) -> Iterator[tuple[Hashable, Callable[[], object]]]:
    def read(text: Hashable, partner: object) -> object:
        return _restore_dicts(flat[text], partner, scope)

    # Keys that read alike, such as 0 and "0", are left alone: neither can claim the text.
    spellings = Counter(map(str, other))
    originals: dict[Hashable, Hashable] = {str(k): k for k in other if spellings[str(k)] == 1}
    partners = {scope.renamed(key): value for key, value in other.items()}
    names = set()
    for text in flat:
        key = originals.get(text, text)
        names.add(name := scope.renamed(key))
        yield key, partial(read, text, partners.get(name))
    for key, value in other.items():
        if scope.renamed(key) not in names and _is_hollow(value):
            yield key, partial(other.get, key)


def _is_hollow(value: object) -> bool:
    """Tell whether a value is only empty dicts, of which flattening leaves no trace."""
    if isinstance(value, dict) and type(value) in (dict, OrderedDict, defaultdict):
        return all(map(_is_hollow, value.values()))
    return type(value) is list and bool(value) and all(map(_is_hollow, value))


_Keys = tuple[Hashable, ...]
_SAME_VALUES = Options(check_types=False, check_dtype=False)
_ONE_SIDED = ("extra", "missing")
_MAX_TRIES = 4


def add_hints(
    differences: Sequence[Difference], values: Sequence[object], engine: Engine, scope: Scope
) -> list[Difference]:
    """Add what can be proved to each difference between two values."""
    left, right = (
        _Side(value, differences, kind, engine, scope)
        for value, kind in zip(values, _ONE_SIDED, strict=True)
    )
    hinted = list(differences)
    for index, found in enumerate(differences):
        with suppress(Exception):  # A hint is not worth an error.
            hinted[index] = _hint(found, left, right, engine)
    return hinted


def _hint(found: Difference, left: _Side, right: _Side, engine: Engine) -> Difference:
    if found.kind in _ONE_SIDED:
        own, other, side = (
            (left, right, "right") if found.kind == "extra" else (right, left, "left")
        )
        array = own.array(found.path)
        for keys in other.candidates(array):
            twin = other.array(keys)
            same = not engine.first_difference(array, twin, _SAME_VALUES)
            if same or _is_transposed(array, twin, engine):
                text = f"same values as {Path(keys)} on the {side}" + ", transposed" * (not same)
                return _noting(found, text, same_as=str(Path(keys)), transposed=not same)
    elif _may_be_transposed(found) and _is_transposed(
        left.array(found.path), right.array(found.path), engine
    ):
        return _noting(found, "same values, transposed", transposed=True)
    return found


def _may_be_transposed(found: Difference) -> bool:
    """A square matrix keeps its shape, but then most of its values differ."""
    count, total = found.details.get("count"), found.details.get("total")
    return found.kind == "shape" or bool(count and total and 2 * count >= total)


def _is_transposed(a: Array, b: Array, engine: Engine) -> bool:
    signature = _signature(a)
    alike = bool(signature) and signature == _signature(b) and len(a.shape) == 2
    return alike and not engine.first_difference(a, b.T, _SAME_VALUES)


def _signature(array: Array) -> tuple[object, ...]:
    """Give the sorted shape and three values on the diagonal, which transposing keeps."""
    try:
        shape = tuple(array.shape)
        diagonal = [(0,) * len(shape), tuple(n // 2 for n in shape), (-1,) * len(shape)]
        return (*sorted(shape), *(repr(array[index].item() + 0.0) for index in diagonal))
    except Exception:  # It is no array, or is empty or ragged, or holds no numbers.
        return ()


def _noting(found: Difference, text: str, **details: object) -> Difference:
    first, newline, rest = found.message.partition("\n")
    message = f"{first}    {text}{newline}{rest}"
    return replace(found, message=message, details={**found.details, **details})


class _Side:
    """The arrays of one value. They are fetched by their keys each time, and never kept."""

    def __init__(
        self,
        value: object,
        differences: Sequence[Difference],
        kind: str,
        engine: Engine,
        scope: Scope,
    ) -> None:
        one_sided = [each for each in differences if each.kind in _ONE_SIDED]
        self._lone = [each.path for each in one_sided if each.kind == kind]
        self._lacking = [each.path for each in one_sided if each.kind != kind]
        self._root, self._engine, self._scope = value, engine, scope
        self._parts: dict[_Keys, Mapping[Hashable, object]] = {}

    def array(self, keys: _Keys) -> Array:
        """Give the array at a place, or None."""
        value = self._value(keys)
        return value if isinstance(self._engine.reading(value)[0], ArrayComparator) else None

    def candidates(self, array: Array) -> Iterator[_Keys]:
        """Give a few places that may hold an array's values."""
        if signature := _signature(array):
            alike = self._by_signature[signature]
            for _ in range(min(len(alike), _MAX_TRIES)):
                # Taking turns pairs the many arrays that are the same, such as zeros, in order.
                alike.rotate(-1)
                yield alike[-1]

    @cached_property
    def _by_signature(self) -> dict[object, deque[_Keys]]:
        """Index the arrays that only this side has, and those beside the places that it lacks."""
        places: list[_Keys] = list(self._lone)
        for parent in dict.fromkeys(keys[:-1] for keys in self._lacking):
            if not isinstance(self._value(parent), LazyDict):  # That would read all of it again.
                places += [(*parent, key) for key in self._children(parent)]
        index: dict[object, deque[_Keys]] = defaultdict(deque)
        for keys in dict.fromkeys(places):
            index[_signature(self.array(keys))].append(keys)
        return index

    def _value(self, keys: _Keys) -> object:
        return self._children(keys[:-1]).get(keys[-1]) if keys else self._root

    def _children(self, keys: _Keys) -> Mapping[Hashable, object]:
        if keys not in self._parts:
            value = self._value(keys)
            # Looking up a row of a streamed file would read all the rows before it.
            slow = isinstance(value, LazyList)
            self._parts[keys] = {} if slow else parts_of(value, self._engine.rules, self._scope)
        return self._parts[keys]
