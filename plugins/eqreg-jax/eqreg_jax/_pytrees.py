"""Classes that are registered as pytrees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from enum import Enum
from functools import cached_property
from numbers import Number
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from jax import tree_util

from eqreg import Comparator, ComparisonError, Node, Options


class Pytrees(Comparator):
    """A pytree is the children and the static data that its registration gives.

    Where those are just its items or its attributes, it unpacks as the general rules would have
    it. Paths then name them, and the fingerprint is the same with or without this plugin.
    """

    is_catch_all = True

    def attributes(self, tree: Any, /) -> Mapping[str, object]:
        """Give the public settings that the registration leaves out."""
        settings = {
            name: item
            for name, item in _uncached_attributes(tree).items()
            if isinstance(item, (Number, str, Enum)) and not name.startswith("_")
        }
        if not settings or _is_plain(type(tree)):
            return {}
        opened = _Opened(tree, Options())
        node = opened.as_node()
        return {
            name: item
            for name, item in settings.items()
            if not (node.attrs and name in node.children) and not opened.has_as_static(item)
        }

    def unpack(self, tree: Any, options: Options, /) -> Node:
        return _Opened(tree, options).as_node()


class Dataclasses(Comparator):
    """A registered dataclass is what any record is, but that its static fields are exact."""

    is_catch_all = True

    def attributes(self, record: Any, /) -> Mapping[str, object]:
        declared = {field.name for field in fields(record)}
        return {name: x for name, x in _uncached_attributes(record).items() if name not in declared}

    def unpack(self, record: Any, options: Options, /) -> Node:
        names = [field.name for field in fields(record) if hasattr(record, field.name)]
        children, opened = {name: getattr(record, name) for name in names}, _Opened(record, options)
        exact = [name for name in names if opened.is_static(children[name])]
        return Node(children, attrs=True, exact=exact)


class _Opened:
    """One level of a pytree, in each of the forms that can hold all of it."""

    def __init__(self, tree: object, options: Options) -> None:
        static: object
        keyed, static = tree_util.flatten_one_level_with_keys(tree)
        if static is tree:  # As register_static has it.
            static = _attributes(tree)
            if _has_state_in_c(type(tree)):
                raise ComparisonError(
                    "it is its own static data, and may hold more than its attributes. "
                    "Register a comparator for it"
                )
        self._tree = tree
        self._pairs = list(keyed)
        self._check_private = options.check_private
        self._children = _identities([child for _, child in self._pairs])
        self._static = Counter() if static is None else _identities(static)
        self.meta = {"type": type(tree).__qualname__, "static": static}

    def as_node(self) -> Node:
        """Give the first form that holds all of it."""
        return self.as_items() or self.as_attributes() or self.as_registered()

    def has_as_static(self, item: object) -> bool:
        """Tell whether an object is among the static data."""
        return id(item) in self._static

    def as_registered(self) -> Node:
        """Give the children by their keys, under the static data."""
        children = {_plain_key(key): child for key, child in self._pairs}
        if len(children) < len(self._pairs):
            children = dict(enumerate(child for _, child in self._pairs))
        return Node(children, meta=self.meta, attrs=True)

    def as_items(self) -> Node | None:
        """Give a container whose children are its items, and whose static data are its keys."""
        tree = self._tree
        if self._check_private or not isinstance(tree, (Mapping, Sequence)):
            return None
        items = dict(tree) if isinstance(tree, Mapping) else list(tree)
        keys = _identities(list(items) if isinstance(items, dict) else [])
        is_whole = self._children == _identities(items) and self._static in (keys, Counter())
        return Node(items) if is_whole else None

    def as_attributes(self) -> Node | None:
        """Give a plain object, or any whose attributes are its children and static data."""
        attributes = _attributes(self._tree)
        registered = (self._children | self._static).keys()
        is_whole = self._children.keys() <= _identities(attributes).keys() <= registered
        if not (is_whole or self._check_private or _is_plain(type(self._tree))):
            # What the registration leaves out, such as a cache, is storage.
            attributes = {
                k: x for k, x in attributes.items() if _identities(x).keys() <= registered
            }
            if _identities(attributes).keys() != registered:
                return None
        exact = [name for name, item in attributes.items() if self.is_static(item)]
        meta = {"type": self.meta["type"]}
        return Node(attributes, meta=meta, attrs=True, exact=exact) if attributes else None

    def is_static(self, attribute: object) -> bool:
        """Tell an attribute that holds no child, or that holds static data beside its children."""
        held = _identities(attribute)
        return not held & self._children or bool((held - self._children) & self._static)


def _is_plain(cls: type) -> bool:
    """Tell whether the general rules would compare every attribute, and so miss nothing."""
    has_own_eq = cls.__eq__ is not object.__eq__  # type: ignore[comparison-overlap]
    return not (has_own_eq or _has_state_in_c(cls) or issubclass(cls, (Mapping, Sequence)))


def _has_state_in_c(cls: type) -> bool:
    """Tell whether a base that is written in C makes the instances."""
    makers = (vars(base).get("__new__") for base in cls.__mro__[:-1])
    return any(isinstance(maker, BuiltinFunctionType) for maker in makers)


def _plain_key(key: Any) -> Hashable:
    names = (name for name in ("name", "key", "idx") if hasattr(key, name))
    plain: Hashable = next((getattr(key, name) for name in names), key)
    return plain


def _attributes(value: object) -> dict[str, object]:
    found = dict(getattr(value, "__dict__", {}))
    found.pop("__orig_class__", None)  # Calling a generic alias leaves it.
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and "__slots__" in vars(base):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def _uncached_attributes(value: object) -> dict[str, object]:
    return {
        name: item
        for name, item in _attributes(value).items()
        if not isinstance(getattr(type(value), name, None), cached_property)
    }


def _identities(value: Any) -> Counter[int]:
    """Identify what a value holds, since a registration may repack a list as a tuple.

    They are counted, since equal small numbers and strings are often one object.
    """
    if type(value) not in (list, tuple, dict):
        return Counter([id(value)])
    found: Counter[int] = Counter()
    for item in value.values() if type(value) is dict else value:
        # An empty container counts itself, since it may be a cache that is yet to be filled.
        found.update(_identities(item) or [id(item)])
    return found
