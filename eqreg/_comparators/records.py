"""Classes that declare fields: dataclasses, attrs, pydantic, msgspec and namedtuples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from eqreg._comparators.attributes import State, cached_properties, instance_state, without
from eqreg._model.comparator import Comparator, Node
from eqreg._model.options import Options

_UNSET = object()


class Field(NamedTuple):
    """What a class declares of one field.

    Attributes:
        is_shown: It is in the class's ``repr``. Text in any other field is secret.
        is_static: JAX takes it for structure, so no tolerance reaches it.
        key: What attrs compares in place of the value, as ``eq=str.lower`` gives.
    """

    name: str
    is_compared: bool = True
    is_shown: bool = True
    is_static: bool = False
    key: Callable[[object], object] | None = None


def is_namedtuple(cls: type) -> bool:
    """Tell whether a class is a tuple with named fields."""
    return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)


def is_record(cls: type) -> bool:
    """Tell whether dataclasses, attrs or msgspec made a class or one of its bases."""
    marks = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__")
    return any(hasattr(cls, mark) for mark in marks)


def is_pydantic_model(cls: type) -> bool:
    """Tell whether a class is a model of pydantic 2, or of its first version."""
    if hasattr(cls, "__pydantic_fields_set__"):
        return hasattr(cls, "model_fields")
    return hasattr(cls, "__fields_set__") and hasattr(cls, "__private_attributes__")


@lru_cache(maxsize=1024)
def fields(cls: type) -> list[Field]:
    """List the fields of a record; none for any other class."""
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return [
        *(Field(x.name, x.compare, x.repr, _is_static(x.metadata)) for x in declared),
        *(
            Field(x.name, x.eq, bool(x.repr), _is_static(x.metadata), getattr(x, "eq_key", None))
            for x in getattr(cls, "__attrs_attrs__", ())
        ),
        *map(Field, getattr(cls, "__struct_fields__", ())),
    ]


def _is_static(metadata: Mapping[str, object]) -> bool:
    return metadata.get("static") is True or metadata.get("pytree_node") is False


def storage_names(cls: type) -> set[str]:
    """Name what a class declares not to be data: ``compare=False`` fields and cached properties."""
    return {field.name for field in fields(cls) if not field.is_compared} | cached_properties(cls)


def hidden_fields(cls: type) -> frozenset[str]:
    """Name the fields that are declared ``repr=False`` or ``exclude=True``."""
    names = {field.name for field in fields(cls) if not field.is_shown}
    infos: Mapping[str, Any] = getattr(cls, "__pydantic_fields__", {})
    if is_pydantic_model(cls) and not infos:
        infos = getattr(cls, "model_fields", None) or getattr(cls, "__fields__", {})
    for name, info in infos.items():
        declared = getattr(info, "field_info", info)  # Pydantic 1 has it one level down.
        if declared.repr is False or declared.exclude is True:
            names.add(name)
    return frozenset(names)


def read_fields(value: object, options: Options) -> State:
    """Read the fields that take part in comparisons and are set."""
    cls: type = type(value)
    found = {}
    for name, is_compared, _, _, key in fields(cls):
        if is_compared and (item := getattr(value, name, _UNSET)) is not _UNSET:
            # What cmp_using makes is a class that hides the value behind an __eq__.
            applies = key and not (options.check_private or hasattr(key, "_requirements"))
            found[name] = key(item) if key and applies else item
    return found


@lru_cache(maxsize=1024)
def static_fields(cls: type) -> list[str]:
    """Name the fields that no tolerance reaches."""
    return [field.name for field in fields(cls) if field.is_static]


class Records(Comparator):
    """Dataclasses, attrs classes and structs, by their fields and never by their ``__eq__``."""

    def unpack(self, value: object, options: Options, /) -> Node:
        cls: type = type(value)
        return Node(read_fields(value, options), attrs=True, exact=static_fields(cls))


class NamedTuples(Comparator):
    """Namedtuples, by field name, with any attributes that a subclass adds."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        named = dict(zip(value._fields, tuple.__iter__(value), strict=True))
        added = uncached_state(value, options) if hasattr(value, "__dict__") else {}
        return Node(_merged(named, __dict__=added), attrs=True)


class Models(Comparator):
    """Pydantic models: fields, extra entries and private attributes."""

    covers_subclasses = True

    def unpack(self, value: object, options: Options, /) -> Node:
        state = uncached_state(value, options)
        if not options.check_private:
            state = without(state, ("__pydantic_fields_set__", "__fields_set__"))
        others = {
            name: state.pop(name, None) for name in ("__pydantic_extra__", "__pydantic_private__")
        }
        return Node(_merged(state, **others), attrs=True)


def uncached_state(value: object, options: Options) -> State:
    """Read all attributes but the cached properties, which only `check_private` compares."""
    cls: type = type(value)
    cached = () if options.check_private else cached_properties(cls)
    return without(instance_state(value), cached) if cached else instance_state(value)


def _merged(named: State, **others: object) -> State:
    """Put further mappings beside the fields, and keep one whole if its names would hide any."""
    for name, other in others.items():
        if isinstance(other, Mapping):
            named |= {name: other} if named.keys() & other.keys() else other
    return named


RECORDS = Records()
NAMEDTUPLES = NamedTuples()
MODELS = Models()
