"""Copies the structure of a nest without its classes or its leaves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from eqreg._comparators.builtin import Builtin
from eqreg._comparators.outlines import Outline
from eqreg._engine.resolve import form, resolve
from eqreg._engine.scope import Scope
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError, located
from eqreg._model.meta import checked_meta
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._registry.rules import Rules

_MAX_DEPTH = 60  # An outline is made to be pickled, which recurses several times for each level.


class Outliner:
    """Draws one outline."""

    def __init__(
        self, rules: Rules, options: Options, replace: Callable[[Path, Any], object]
    ) -> None:
        self._rules, self._options, self._replace = rules, options, replace
        self._whole = Scope(options)
        self._keys: list[Hashable] = []

    def run(self, value: object, scope: Scope | None) -> object:
        """Draw a whole value."""
        try:
            return self._draw(value, scope) if scope else None
        except Exception as error:
            placed = located(error, Path(self._keys))
            raise placed from placed.__cause__

    def _draw(self, value: object, scope: Scope) -> object:
        if id(value) in scope.seen:
            return scope.seen[id(value)][1]
        if len(self._keys) > _MAX_DEPTH:
            raise ComparisonError(
                f"an outline has at most {_MAX_DEPTH} levels. Skip deeper parts with ignore="
            )
        resolved = resolve(value, self._rules, self._options)
        shell = Outline()
        shell.label = " as ".join(resolved.labels)
        if resolved.node or resolved.extras:
            scope.seen[id(value)] = value, shell
        if resolved.node and not isinstance(resolved.comparator, Builtin):
            shell.body = self._node(resolved.node, scope)
        else:
            shell.body = self._replace(Path(self._keys), resolved.leaf)
        vars(shell).update(self._keyed(resolved.extras, scope))
        return shell

    def _node(self, node: Node, scope: Scope) -> Node:
        children: Any = node.children
        if form(node) == "keyed":
            children = self._keyed(children, scope)
        elif form(node) == "sequence":
            children = [
                self._child(index, child, scope.child(index))
                for index, child in enumerate(children)
            ]
        meta = {
            name: entry
            if name == "shape" or type(entry) is str
            else self._child(name, entry, self._whole)
            for name, entry in checked_meta(node.meta, self._options).items()
        }
        return Node(children, meta=meta or None, attrs=node.attrs, rows=node.rows)

    def _keyed(self, children: Mapping[Any, Any], scope: Scope) -> dict[Any, object]:
        return {key: self._child(key, child, scope.child(key)) for key, child in children.items()}

    def _child(self, key: Hashable, value: object, scope: Scope | None) -> object:
        if scope is None:
            return None
        self._keys.append(key)
        drawn = self._draw(value, scope)
        self._keys.pop()
        return drawn
