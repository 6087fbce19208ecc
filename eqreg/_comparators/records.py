"""Classes that declare their fields: namedtuples, dataclasses, attrs and pydantic."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from typing import Any

from eqreg._model.comparator import Comparator, Node
from eqreg._model.options import Options

_UNSET = object()


def is_namedtuple(cls: type) -> bool:
    """Tell whether a class is a tuple with named fields."""
    return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)


def is_record(cls: type) -> bool:
    """Tell whether dataclasses or attrs decorated a class or one of its bases."""
    return dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")


def field_names(cls: type) -> list[str]:
    """Name all declared fields."""
    return [name for name, _ in _fields(cls)]


def skipped_fields(cls: type) -> list[str]:
    """Name the fields that are declared not to take part in comparisons."""
    return [name for name, compared in _fields(cls) if not compared]


def read_fields(value: object) -> dict[str, Any]:
    """Read the fields that take part in comparisons and are set."""
    cls: type = type(value)
    names = (name for name, compared in _fields(cls) if compared)
    return {name: item for name in names if (item := getattr(value, name, _UNSET)) is not _UNSET}


@lru_cache(maxsize=1024)
def _fields(cls: type) -> list[tuple[str, bool]]:
    """Give each field's name, and whether it takes part in comparisons."""
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    fields = [(field.name, field.compare) for field in declared]
    return fields + [(field.name, field.eq) for field in getattr(cls, "__attrs_attrs__", ())]


class Records(Comparator):
    """Dataclasses and attrs classes, by their fields and never by their ``__eq__``."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        return Node(read_fields(value), attrs=True)


class NamedTuples(Comparator):
    """Namedtuples, by field name, with any attributes that a subclass adds."""

    def unpack(self, value: Any, options: Options, /) -> Node:
        fields = dict(zip(value._fields, value, strict=True))
        return Node(fields | getattr(value, "__dict__", {}), attrs=True)


class Models(Comparator):
    """Pydantic models: fields, extra entries and private attributes."""

    covers_subclasses = True

    def unpack(self, value: Any, options: Options, /) -> Node:
        stored = vars(value)
        fields = {name: stored[name] for name in type(value).model_fields if name in stored}
        others = {**(value.__pydantic_extra__ or {}), **(value.__pydantic_private__ or {})}
        return Node(fields | others, attrs=True)


RECORDS = Records()
NAMEDTUPLES = NamedTuples()
MODELS = Models()
