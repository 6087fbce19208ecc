"""Copies the structure of a nest without its classes or its leaves."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from eqreg._comparators.builtin import Builtin
from eqreg._comparators.outlines import Outline
from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._folds.resolve import Resolved
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope

_MAX_DEPTH = 60  # An outline is made to be pickled, which recurses several times for each level.


class Outliner(Fold[object]):
    """Draws one outline. An ignored part keeps its key, and has None for a value."""

    product = "outline"

    def __init__(self, rules: Rules, replace: Callable[[Path, object], object]) -> None:
        super().__init__(rules)
        self._replace = replace
        self._unfinished: dict[tuple[int, int], Outline] = {}

    def check_depth(self) -> None:
        if len(self.keys) > _MAX_DEPTH:
            raise ComparisonError(
                f"an outline has at most {_MAX_DEPTH} levels. Skip deeper parts with ignore="
            )

    def revisit(self, value: object, scope: Scope) -> object:
        return self._unfinished[id(value), id(scope)]

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[object, object]:
        place = id(resolved.chain[0].value), id(scope)
        shell = self._unfinished[place] = Outline()
        shell.label = " as ".join(resolved.labels)
        if resolved.node and not isinstance(resolved.comparator, Builtin):
            shell.body = yield from self._node(resolved.node, scope)
        else:
            shell.body = self._replace(Path(self.keys), resolved.leaf)
        vars(shell).update((yield from self._keyed(resolved.extras, scope)))  # type: ignore[arg-type]
        return self._unfinished.pop(place)

    def _node(self, node: Node, scope: Scope) -> Steps[object, Node]:
        children = node.children
        if node.kind is Kind.KEYED:
            children = yield from self._keyed(children, scope)
        elif node.kind is Kind.SEQUENCE:
            children = [None] * len(children)
            for part in numbered_parts(node.children, scope):
                children[part[0]] = yield part
        meta = checked_meta(node.meta, scope.options)
        for name, entry in meta.items():
            if name != "shape" and type(entry) is not str:
                meta[name] = yield name, entry, UNPATTERNED
        return Node(children, meta=meta or None, attrs=node.attrs, rows=node.rows)

    def _keyed(self, children: Keyed, scope: Scope) -> Steps[object, dict[Hashable, object]]:
        drawn: dict[Hashable, object] = dict.fromkeys(children.keys())
        for part in keyed_parts(children, scope):
            drawn[part[0]] = yield part
        return drawn
