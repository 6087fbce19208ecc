"""Tells a registered class's attributes from a subclass's, where the comparator does not say.

`Comparator.reads` is the exact way. This serves comparators that were written without it, and
leans to comparing: an attribute that the subclass sets, or that nobody is seen to set, counts.
"""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from types import FunctionType

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


def inherited_attributes(subclass: type, registered: type) -> set[str]:
    """Name the attributes that `registered` gives its instances and `subclass` leaves alone."""
    above = registered.__mro__
    below = [cls for cls in subclass.__mro__ if cls not in above]
    inherited = {*_declared(above)}
    for name, method in _methods(above):
        # A public name that only some other method sets may well mean something else below.
        inherited |= {x for x in _assigned(method) if name in _CONSTRUCTORS or x.startswith("_")}
    own = {attribute for _, method in _methods(below) for attribute in _assigned(method)}
    # A subclass's constructor repeats its base's parameters just to pass them on.
    return inherited - own - ({*_declared(below)} - {*_declared(above)})


def _declared(classes: Iterable[type]) -> Iterator[str]:
    """Name the fields and the constructors' parameters, which need no source code."""
    for cls in classes:
        yield from vars(cls).get("__dataclass_fields__", ())
        for name, method in _methods([cls]):
            if name in _CONSTRUCTORS:
                _, *parameters = inspect.signature(method).parameters.values()
                yield from (
                    x.name for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
                )


def _methods(classes: Iterable[type]) -> Iterator[tuple[str, FunctionType]]:
    for cls in classes:
        for name, member in vars(cls).items():
            for function in (
                (member.fget, member.fset) if isinstance(member, property) else [member]
            ):
                if isinstance(function, FunctionType):
                    yield name, function


def _assigned(method: FunctionType) -> set[str]:
    """Name what a method assigns to its first parameter; nothing if its source is lost."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, TypeError, SyntaxError):
        return set()
    instance = next(iter(inspect.signature(method).parameters), None)
    return {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "") == instance
    }
