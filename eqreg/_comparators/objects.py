"""Objects that are neither records nor containers: by their state, their ``==`` or identity."""

from __future__ import annotations

import copyreg
import random
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from eqreg._comparators.attributes import State, instance_state, without
from eqreg._comparators.functions import by_name
from eqreg._comparators.records import uncached_state
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import Difference, unequal
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.text import class_name

_PICKLE_PROTOCOL = 4


def as_verdict(answer: object) -> bool | None:
    """Accept a ``bool`` or a ``numpy.bool_``; the truth of anything else proves nothing."""
    if isinstance(answer, (bool, getattr(sys.modules.get("numpy"), "bool_", bool))):
        return bool(answer)
    return None


def checked_verdict(comparator: Comparator, answer: object) -> bool | None:
    """Raise unless what `Comparator.equal` gave is a verdict or None."""
    verdict = as_verdict(answer)
    if verdict is None and answer is not None:
        raise ComparisonError(
            f"{class_name(type(comparator))}.equal gave a {class_name(type(answer))}. "
            "Have it return True, False or None"
        )
    return verdict


class OwnEquality(Comparator):
    """Asks the class's ``__eq__``, both ways round so that order never matters."""

    def equal(self, a: object, b: object, options: Options, /) -> bool:
        return self._ask(a, b) and self._ask(b, a)

    @staticmethod
    def _ask(a: object, b: object) -> bool:
        answer = a == b
        verdict = as_verdict(answer)
        if verdict is None:
            raise ComparisonError(
                f"{class_name(type(a))}.__eq__ gave a {class_name(type(answer))}, not a bool. "
                "Register a comparator for it, such as eqreg.compare_as(convert)"
            )
        return verdict


class Identity(Comparator):
    """Compares by identity the objects that `unpack` gives back, whose content is out of reach."""

    covers_subclasses = True

    def __init__(self, unpack: Callable[[Any], object] = lambda value: None) -> None:
        self._unpack = unpack

    def unpack(self, value: object, options: Options, /) -> object:
        parts = self._unpack(value)
        return value if parts is None else parts

    def explain(self, a: object, b: object, options: Options, /) -> Difference:
        return unequal(a, b, "identity", "compared by identity")


class PlainObjects(Identity):
    """Plain objects, by their attributes. One with none is a sentinel."""

    def unpack(self, value: object, options: Options, /) -> object:
        attributes = uncached_state(value, options)
        if not attributes:
            return value
        # Without the name, check_types=False would let a Cat match a Dog of the same age.
        return Node(attributes, meta={"type": type(value).__qualname__}, attrs=True)


def unpack_reduced(value: object) -> Node | None:
    """Give what a pickle would hold of an object with state in C. Nothing is built from it."""
    if callable(value) and (named := by_name(value)):
        return named
    attributes = instance_state(value)  # First, since it makes a dict that some pickles then hold.
    try:
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:  # Classes refuse with errors of all kinds.
        return None
    if isinstance(reduced, str):
        return None
    maker, args, *optional = reduced
    state, items, entries, *_ = *optional, None, None, None
    if maker is copyreg.__newobj__:  # type: ignore[attr-defined]
        maker, args = args[0], args[1:]
    parts: State = {
        "maker": None if maker is type(value) else maker,
        "args": args or None,
        "state": state,
        "items": items and list(items),
        "entries": entries and dict(entries),
    }
    parts = {name: part for name, part in parts.items() if part is not None}
    if not parts.keys() - {"maker"}:
        return None  # Its pickle holds none of its state.
    if others := without(attributes, state if isinstance(state, dict) else ()):
        parts["__dict__"] = others
    return Node(parts, meta={"type": type(value).__qualname__}, attrs=True, exact=list(parts))


class Namespaces(Comparator):
    """``SimpleNamespace`` and ``argparse.Namespace``."""

    covers_subclasses = True

    def unpack(self, value: object, options: Options, /) -> Node:
        return Node(instance_state(value), attrs=True)


class WeakReferences(Comparator):
    """Weak references, by their targets. A dead one is None."""

    def unpack(self, value: Callable[[], object], options: Options, /) -> object:
        return value()


def unpack_random(rng: random.Random) -> Node:
    """Give a generator's state as metadata, which no tolerance loosens."""
    return Node((), meta={"state": rng.getstate()})


def unpack_exception(error: BaseException) -> Node:
    """Give what an exception was made from. Its traceback is not data."""
    made_from = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    return Node({"args": made_from}, meta={"type": type(error).__qualname__}, attrs=True)


OWN_EQUALITY = OwnEquality()
IDENTITY = Identity()
PLAIN_OBJECTS = PlainObjects()
REDUCED = Identity(unpack_reduced)


def needs_plugin(name: str) -> str:
    """Say that one of eqreg's own plugins is not there to do the job."""
    return (
        f"it needs the plugin eqreg-{name}, which is not installed, disabled or broken. "
        f"Run `eqreg plugins` to see which, or install the folder plugins/eqreg-{name} "
        "of the eqreg repository"
    )


class Refusal(Comparator):
    """Raises `ComparisonError` for every value."""

    covers_subclasses = True

    def __init__(self, reason: str, cause: BaseException | None = None) -> None:
        self._reason = reason
        self._cause = cause

    def unpack(self, value: Any, options: Options, /) -> NoReturn:
        message = f"cannot compare a {class_name(type(value))}: {self._reason}"
        raise ComparisonError(message) from self._cause
