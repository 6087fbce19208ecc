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
    inherited = {name for cls in above for name in vars(cls).get("__dataclass_fields__", ())}
    for name, method in _methods(above):
        tree = _source(method)
        if name in _CONSTRUCTORS:
            inherited |= (
                _assigned(tree, method) if tree else {*inspect.signature(method).parameters}
            )
        elif tree:  # A public name that only some other method sets may mean something else below.
            inherited |= {each for each in _assigned(tree, method) if each.startswith("_")}
    for cls in below:
        inherited -= vars(cls).get("__annotations__", {}).keys()
    for _, method in _methods(below):
        if tree := _source(method):
            inherited -= _assigned(tree, method)
    return inherited


def _methods(classes: Iterable[type]) -> Iterator[tuple[str, FunctionType]]:
    for cls in classes:
        for name, member in vars(cls).items():
            is_property = isinstance(member, property)
            for function in (member.fget, member.fset) if is_property else [member]:
                if isinstance(function := getattr(function, "__func__", function), FunctionType):
                    yield name, function


def _source(method: FunctionType) -> ast.AST | None:
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, TypeError, SyntaxError):  # It was generated, or typed at a prompt.
        return None


def _assigned(tree: ast.AST, method: FunctionType) -> set[str]:
    """Name what a method sets on its instance, whatever it calls that."""
    instance = next(iter(inspect.signature(method).parameters), None)
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            if method.__name__ == "__new__" or getattr(node.value, "id", None) == instance:
                names.add(node.attr)
        elif isinstance(node, ast.Call) and "setattr" in ast.unparse(node.func):
            names |= {str(each.value) for each in node.args[:2] if isinstance(each, ast.Constant)}
    return names
