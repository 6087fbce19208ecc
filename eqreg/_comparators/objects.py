"""Objects that nobody registered, and the few whose state in C is within reach."""

from __future__ import annotations

import functools
import random
import sys
from types import MethodType

from eqreg._comparators.attributes import instance_state
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import Difference, unequal
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.text import class_name


def as_verdict(answer: object) -> bool | None:
    """Accept a ``bool`` or a ``numpy.bool_``; the truth of anything else proves nothing."""
    if isinstance(answer, (bool, getattr(sys.modules.get("numpy"), "bool_", bool))):
        return bool(answer)
    return None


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
    """Objects whose content is out of reach."""

    def equal(self, a: object, b: object, options: Options, /) -> bool | None:
        return a is b

    def explain(self, a: object, b: object, options: Options, /) -> Difference:
        return unequal(a, b, "identity", "compared by identity")


class Attributes(Identity):
    """Plain objects, by their attributes. One with none is a sentinel."""

    def equal(self, a: object, b: object, options: Options, /) -> bool | None:
        return None if instance_state(a) or instance_state(b) else a is b

    def unpack(self, value: object, options: Options, /) -> object:
        attributes = instance_state(value)
        if not attributes:
            return value
        # Without the name, check_types=False would let a Cat match a Dog of the same age.
        return Node(attributes, meta={"type": type(value).__qualname__}, attrs=True)


class Namespaces(Comparator):
    """``SimpleNamespace`` and ``argparse.Namespace``."""

    covers_subclasses = True

    def unpack(self, value: object, options: Options, /) -> Node:
        return Node(instance_state(value), attrs=True)


def unpack_random(rng: random.Random) -> Node:
    """Give a generator's state as metadata, which no tolerance loosens."""
    return Node((), meta={"state": rng.getstate()})


def unpack_partial(call: functools.partial[object]) -> Node:
    """Give the function and the arguments of a partial call."""
    return Node({"func": call.func, "args": call.args, "keywords": call.keywords}, attrs=True)


def unpack_method(method: MethodType) -> Node:
    """Give a bound method's parts; its own ``__eq__`` wants the very same object."""
    return Node({"__func__": method.__func__, "__self__": method.__self__}, attrs=True)


def unpack_exception(error: BaseException) -> Node:
    """Give what an exception was made from. Its traceback is not data."""
    made_from = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    return Node({"args": made_from}, meta={"type": type(error).__qualname__}, attrs=True)


OWN_EQUALITY = OwnEquality()
IDENTITY = Identity()
ATTRIBUTES = Attributes()
