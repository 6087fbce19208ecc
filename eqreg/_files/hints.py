"""Explains a conversion's differences: an array is there under another name, or transposed."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from eqreg._arrays.comparator import ArrayComparator
from eqreg._engine.engine import Engine
from eqreg._engine.lookup import Parts
from eqreg._engine.scope import Scope
from eqreg._model.difference import Difference
from eqreg._model.foreign import Array
from eqreg._model.lazy import LazyList
from eqreg._model.options import Options
from eqreg._model.path import Path

_Keys = tuple[Hashable, ...]
_SAME_VALUES = Options(check_types=False, check_dtype=False)
_MAX_TRIES = 4
_MAX_DEPTH = 20
_MAX_SIBLINGS = 10_000


def add_hints(
    differences: Sequence[Difference],
    values: tuple[object, object],
    engine: Engine,
    scope: Scope,
    depth: int,
) -> list[Difference]:
    """Add what can be proved to each difference. `values` lie `depth` keys down their paths."""
    left, right = (_Side(value, engine, scope) for value in values)
    places = [(each.kind, each.path[depth:]) for each in differences]
    left.lone = [keys for kind, keys in places if kind == "extra"]
    right.lone = [keys for kind, keys in places if kind == "missing"]

    def hinted(found: Difference) -> Difference:
        keys = found.path[depth:]
        if found.kind in ("extra", "missing"):
            own, other, name = (
                (left, right, "right") if found.kind == "extra" else (right, left, "left")
            )
            if twin := other.find_twin(own.array(keys), own.lone):
                path, transposed = Path(found.path[:depth] + twin[0]), twin[1]
                text = f"same values as {path} on the {name}" + ", transposed" * transposed
                return _noting(found, text, same_as=str(path), transposed=transposed)
        elif _may_be_transposed(found) and _is_transposed(
            left.array(keys), right.array(keys), engine
        ):
            return _noting(found, "same values, transposed", transposed=True)
        return found

    return list(map(hinted, differences))


def _may_be_transposed(found: Difference) -> bool:
    """A square matrix keeps its shape, but then most of its values differ."""
    count, total = found.details.get("count"), found.details.get("total")
    return found.kind == "shape" or bool(count and total and 2 * count >= total)


def _is_transposed(a: Array | None, b: Array | None, engine: Engine) -> bool:
    if a is None or b is None or _signature(a) != _signature(b) or not _signature(a):
        return False
    return len(a.shape) == 2 and not engine.first_difference(a, b.T, _SAME_VALUES)


def _noting(found: Difference, text: str, **details: object) -> Difference:
    first, newline, rest = found.message.partition("\n")
    message = f"{first}    {text}{newline}{rest}"
    return replace(found, message=message, details={**found.details, **details})


class _Side:
    """The arrays of one value. They are fetched by their keys each time, and never kept."""

    def __init__(self, value: object, engine: Engine, scope: Scope) -> None:
        self.lone: list[_Keys] = []
        """The places that only this side has."""
        self._engine = engine
        self._scope = scope
        self._root = value
        self._parts: dict[_Keys, Parts | dict[Hashable, object]] = {}
        self._candidates: dict[object, deque[_Keys]] | None = None

    def array(self, keys: _Keys) -> Array | None:
        """Give the array at a place, if there is one."""
        value = self._at(keys) if len(keys) <= _MAX_DEPTH else None
        return value if isinstance(self._engine.comparator_of(value), ArrayComparator) else None

    def find_twin(self, array: Array | None, wanted: list[_Keys]) -> tuple[_Keys, bool] | None:
        """Find an array with these values, and tell whether it is transposed.

        It looks among this side's lone arrays, and then beside the places that are `wanted`.
        """
        if array is None or not (signature := _signature(array)):
            return None
        if self._candidates is None:
            self._candidates = defaultdict(deque)
            for keys in dict.fromkeys([*self.lone, *islice(self._beside(wanted), _MAX_SIBLINGS)]):
                self._candidates[_signature(self.array(keys))].append(keys)
        alike = self._candidates[signature]
        for _ in range(min(len(alike), _MAX_TRIES)):
            # Taking turns pairs the many arrays that are alike, such as zero biases, in order.
            alike.rotate(-1)
            other = self.array(alike[-1])
            if not self._engine.first_difference(array, other, _SAME_VALUES):
                return alike[-1], False
            if _is_transposed(array, other, self._engine):
                return alike[-1], True
        return None

    def _beside(self, places: list[_Keys]) -> Iterator[_Keys]:
        for parent in dict.fromkeys(keys[:-1] for keys in places if len(keys) <= _MAX_DEPTH):
            yield from ((*parent, key) for key in self._children(parent))

    def _at(self, keys: _Keys) -> object:
        return self._children(keys[:-1]).get(keys[-1]) if keys else self._root

    def _children(self, keys: _Keys) -> Parts | dict[Hashable, object]:
        if keys not in self._parts:
            value = self._at(keys)
            # Looking up a row of a streamed file would read all the rows before it.
            slow = isinstance(value, LazyList)
            self._parts[keys] = {} if slow else Parts(value, self._engine.rules, self._scope)
        return self._parts[keys]


def _signature(array: Array | None) -> tuple[object, ...]:
    """Give the sorted shape and three values on the diagonal, which transposing keeps."""
    try:
        shape = tuple(array.shape)
        diagonal = [(0,) * len(shape), tuple(n // 2 for n in shape), (-1,) * len(shape)]
        return (*sorted(shape), *(repr(array[index].item() + 0.0) for index in diagonal))
    except Exception:  # It is empty, ragged, or holds no numbers.
        return ()
