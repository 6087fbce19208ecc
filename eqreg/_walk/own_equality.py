"""Asks a container's hand-written ``__eq__`` whether it sees more than eqreg does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from eqreg._comparators.attributes import State
from eqreg._comparators.objects import as_verdict
from eqreg._comparators.saved_pairs import as_live
from eqreg._model import context
from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options

_STRICT = Options(equal_nan=False)


def sees_more(a: object, x: object, b: object, y: object, attributes: tuple[State, State]) -> bool:
    """Tell whether ``a != b`` though their nodes `x` and `y` and their attributes agree."""
    a, b = as_live(a, b), as_live(b, a)  # A side may be a snapshot.
    if type(a) is not type(b) or not (isinstance(x, Node) and isinstance(y, Node)):
        return False
    if len(x.children) != len(y.children) or not _denies(a, b):
        return False
    with suppress(ComparisonError, LookupError):  # The walk will come to the cause by itself.
        # Asking the parts first keeps nested containers from each making the same trial.
        if not any(_denies(*pair) for pair in _parts(x, y, attributes)):
            first_difference = context.current().first_difference
            return not any(first_difference(*pair, _STRICT) for pair in _parts(x, y, attributes))
    return False


def _parts(x: Node, y: Node, attributes: tuple[State, State]) -> Iterator[tuple[object, object]]:
    if x.kind is Kind.KEYED:
        yield set(x.children), set(y.children)
        yield from ((item, y.children[key]) for key, item in x.children.items())
    else:
        yield from zip(x.children, y.children, strict=False)
    yield attributes


def _denies(a: object, b: object) -> bool:
    """Tell whether ``==`` plainly says no. An error or an elementwise answer says nothing."""
    try:
        return as_verdict(a == b) is False or as_verdict(b == a) is False
    except Exception:
        return False
