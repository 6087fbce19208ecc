"""Records, objects that nobody registered, and the few whose state in C is within reach."""

from __future__ import annotations

import dataclasses
import functools
import random
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MethodType
from typing import Any, NamedTuple

from eqreg._comparators.attributes import State, cached_properties, instance_state
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import Difference, unequal
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._model.text import class_name

_UNSET = object()


class Field(NamedTuple):
    """A field of a dataclass or an attrs class."""

    name: str
    compared: bool
    key: Callable[[object], object] | None = None
    """What attrs compares in place of the value, as ``eq=str.lower`` gives."""


def is_namedtuple(cls: type) -> bool:
    """Tell whether a class is a tuple with named fields."""
    return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)


def is_record(cls: type) -> bool:
    """Tell whether dataclasses or attrs decorated a class or one of its bases."""
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")


def is_pydantic_model(cls: type) -> bool:
    """Tell whether a class is a model of pydantic 2, or of its first version."""
    if hasattr(cls, "__pydantic_fields_set__"):
        return hasattr(cls, "model_fields")
    return hasattr(cls, "__fields_set__") and hasattr(cls, "__private_attributes__")


def owner_of_eq(cls: type) -> type:
    """Give the class whose ``__eq__`` a class has."""
    return next(base for base in cls.__mro__ if "__eq__" in vars(base))


def declares_its_data(cls: type) -> bool:
    """Tell whether a record was decorated itself, with an ``__eq__`` that nobody wrote by hand.

    Its author has then said that the rest of its state is storage.
    """
    if not vars(cls).keys() & {"__dataclass_fields__", "__attrs_attrs__"}:
        return False
    code = getattr(vars(cls).get("__eq__"), "__code__", None)
    if code is None:
        return owner_of_eq(cls) is Mapping
    # Neither library marks the methods that it writes, except by where they come from.
    # Python 3.10 does not note the enclosing function, which starts on the line before.
    maker = getattr(code, "co_qualname", "__create_fn__" if code.co_firstlineno == 2 else "")
    by_dataclasses = code.co_filename == "<string>" and maker.startswith("__create_fn__")
    return by_dataclasses or code.co_filename.startswith("<attrs generated")


@lru_cache(maxsize=1024)
def fields(cls: type) -> list[Field]:
    """List the fields of a record; none for any other class."""
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return [Field(each.name, each.compare) for each in declared] + [
        Field(each.name, each.eq, getattr(each, "eq_key", None))
        for each in getattr(cls, "__attrs_attrs__", ())
    ]


def skipped_fields(cls: type) -> set[str]:
    """Name the fields that are declared not to take part in comparisons."""
    return {field.name for field in fields(cls) if not field.compared}


def read_fields(value: object, options: Options) -> State:
    """Read the fields that take part in comparisons and are set."""
    cls: type = type(value)
    found = {}
    for name, compared, key in fields(cls):
        if compared and (item := getattr(value, name, _UNSET)) is not _UNSET:
            # What cmp_using makes is a class that hides the value behind an __eq__.
            applies = key and not (options.check_private or hasattr(key, "_requirements"))
            found[name] = key(item) if key and applies else item
    return found


class Records(Comparator):
    """Dataclasses and attrs classes, by their fields and never by their ``__eq__``."""

    def unpack(self, value: object, options: Options, /) -> Node:
        return Node(read_fields(value, options), attrs=True)


class NamedTuples(Comparator):
    """Namedtuples, by field name, with any attributes that a subclass adds."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        named = dict(zip(value._fields, tuple.__iter__(value), strict=True))
        return Node(_merged(named, __dict__=getattr(value, "__dict__", {})), attrs=True)


class Models(Comparator):
    """Pydantic models: fields, extra entries and private attributes."""

    covers_subclasses = True

    def unpack(self, value: object, options: Options, /) -> Node:
        cls: type = type(value)
        state = instance_state(value)
        if not options.check_private:
            storage = {"__pydantic_fields_set__", "__fields_set__", *cached_properties(cls)}
            state = {name: item for name, item in state.items() if name not in storage}
        others = {
            name: state.pop(name, None) for name in ("__pydantic_extra__", "__pydantic_private__")
        }
        return Node(_merged(state, **others), attrs=True)


def _merged(named: State, **others: object) -> State:
    """Put further mappings beside the fields, and keep one whole if its names would hide any."""
    for name, other in others.items():
        if isinstance(other, Mapping):
            named |= {name: other} if named.keys() & other.keys() else other
    return named


RECORDS = Records()
NAMEDTUPLES = NamedTuples()
MODELS = Models()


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
    """Objects whose content is out of reach."""

    def equal(self, a: object, b: object, options: Options, /) -> bool | None:
        return a is b

    def explain(self, a: object, b: object, options: Options, /) -> Difference:
        return unequal(a, b, "identity", "compared by identity")


class PlainObjects(Identity):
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
PLAIN_OBJECTS = PlainObjects()
