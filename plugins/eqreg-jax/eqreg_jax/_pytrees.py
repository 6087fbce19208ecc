"""Classes that are registered as pytrees."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from jax import tree_util

from eqreg import Comparator, Node, Options


class Pytrees(Comparator):
    """A pytree is the children and the static data that its registration gives.

    Where those are just its attributes, it unpacks as any plain object does. Paths then name
    the attributes, and the fingerprint does not depend on whether this plugin is installed.
    """

    def unpack(self, tree: Any, options: Options, /) -> Node:
        return _Opened(tree, options).node(by_attributes=True, with_static=False)

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        left, right = _Opened(a, options), _Opened(b, options)
        by_attributes = left.is_attributes and right.is_attributes
        return left.node(by_attributes, with_static=True), right.node(
            by_attributes, with_static=True
        )


class _Opened:
    """One level of a pytree, beside the attributes of the object."""

    def __init__(self, tree: object, options: Options) -> None:
        keyed, self._static = tree_util.flatten_one_level_with_keys(tree)
        pairs = list(keyed)
        self._children = {_plain_key(key): child for key, child in pairs}
        if len(self._children) < len(pairs):
            self._children = dict(enumerate(child for _, child in pairs))
        self._attributes = _attributes(tree)
        self._name = type(tree).__qualname__
        self.is_attributes = bool(self._attributes) and (options.check_private or self._is_whole())

    def node(self, by_attributes: bool, *, with_static: bool) -> Node:
        meta = {"type": self._name, "static": self._static}
        if not (by_attributes and self.is_attributes):
            return Node(self._children, meta=meta, attrs=True)
        return Node(
            self._attributes, meta=meta if with_static else {"type": self._name}, attrs=True
        )

    def _is_whole(self) -> bool:
        """Tell whether the children are all in the attributes, and no attribute is left out."""
        held = set(_identities(self._attributes))
        children = set(_identities(self._children)) if self._children else set()
        static = set() if self._static is None else set(_identities(self._static))
        return children <= held <= children | static


def _plain_key(key: Any) -> Hashable:
    names = (name for name in ("name", "key", "idx") if hasattr(key, name))
    plain: Hashable = next((getattr(key, name) for name in names), key)
    return plain


def _attributes(value: object) -> dict[str, object]:
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and "__slots__" in vars(base):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def _identities(value: Any) -> Iterator[int]:
    """Identify what a value holds, since a registration may repack a list as a tuple."""
    if type(value) not in (list, tuple, dict) or not value:
        yield id(value)
        return
    for item in value.values() if type(value) is dict else value:
        yield from _identities(item)
