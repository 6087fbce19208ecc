"""Finds the parts of a value by their keys, as a comparison would see them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from eqreg._folds.resolve import resolve
from eqreg._model.comparator import Keyed, Kind
from eqreg._model.errors import ComparisonError
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._model.pattern import Step, any_depth
from eqreg._model.text import listing, preview
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope

_KEYS_SHOWN = 8


class Parts(Mapping[Hashable, object]):
    """The children of a value by key or index, and its extra attributes. A leaf has no children."""

    def __init__(self, value: object, rules: Rules, scope: Scope) -> None:
        resolved = resolve(value, rules, scope.options)
        node = resolved.node
        self._items: Sequence[object] = node.children if node and node.kind is Kind.SEQUENCE else ()
        keyed = node.children if node and node.kind is Kind.KEYED else {}
        self._keyed = renamed(keyed, scope)
        self._extras = renamed(resolved.extras, scope)
        self.is_lazy = isinstance(node and node.children, (LazyDict, LazyList))
        """Each part is read from a file when it is asked for."""

    def __getitem__(self, key: Hashable) -> object:
        if self._items and type(key) is int:
            return self._items[key]
        return self._keyed[key] if key in self._keyed else self._extras[key]

    def __iter__(self) -> Iterator[Hashable]:
        extras = (name for name in self._extras if name not in self._keyed)
        return chain(range(len(self._items)), self._keyed.keys(), extras)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def renamed(children: Keyed, scope: Scope) -> Keyed:
    """Give a mapping under the keys that `rename` makes, without fetching its values yet."""
    if not scope.renames:
        return children
    sources: dict[Hashable, Hashable] = {}
    for key in children.keys():  # noqa: SIM118  (a TensorDict iterates over its rows)
        name = scope.renamed(key)
        if sources.setdefault(name, key) is not key:
            raise ComparisonError(
                f"the keys {preview(sources[name])} and {preview(key)} would both become "
                f"{preview(name)}. Make the rules of rename more precise"
            )
    if isinstance(children, dict):
        return {name: children[key] for name, key in sources.items()}
    return LazyDict({name: partial(children.__getitem__, key) for name, key in sources.items()})


def select(value: object, steps: Sequence[Step], rules: Rules, scope: Scope) -> object:
    """Give the one part that the steps of a pattern lead to.

    Raises:
        LookupError: If they lead to none or to several. It lists the keys where they fail.
    """
    for step in steps:
        if type(value) is dict and step.name in value and not scope.renames:
            value = value[step.name]
            continue
        parts = Parts(value, rules, scope)
        keys = list(parts)
        found = [key for key in keys if step(key)] or [key for key in keys if step(str(key))]
        if len(found) != 1 or step is any_depth:
            there = listing(map(preview, keys[:_KEYS_SHOWN]), len(keys)) or "none"
            raise LookupError(f"the keys where it fails are {there}")
        value = parts[found[0]]
    return value
