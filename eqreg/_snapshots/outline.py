"""Stores the view of a value in memory, with something else in place of each leaf."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from eqreg._comparators.scalars import Builtin
from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.stored import Constant, Contents, Stored, stored
from eqreg._views.view import View

_MAX_DEPTH = 60  # An outline is made to be pickled, which recurses several times for each level.


class Outliner(Fold[object]):
    """Draws one outline. An ignored part keeps its key, and has None for a value."""

    product = "outline"

    def __init__(self, rules: Rules, replace: Callable[[Path, object], object]) -> None:
        super().__init__(rules)
        self._replace = replace
        self._unfinished: dict[tuple[int, int], Stored] = {}

    def check_depth(self) -> None:
        if len(self.keys) > _MAX_DEPTH:
            raise ComparisonError(
                f"an outline has at most {_MAX_DEPTH} levels. Skip deeper parts with ignore="
            )

    def revisit(self, value: object, scope: Scope) -> object:
        return self._unfinished[id(value), id(scope)]

    def visit(self, view: View, scope: Scope) -> Steps[object, object]:
        layers = view.layers()
        shells = [
            stored(Contents(layer.label, is_iterable=layer.rule.is_iterable)) for layer in layers
        ]
        place = id(layers[0].value), id(scope)
        self._unfinished[place] = shells[0]
        for layer, shell, inner in zip(layers, shells, [*shells[1:], ABSENT], strict=True):
            yield from self._fill(shell._contents, layer, inner, scope)
        return self._unfinished.pop(place)

    def _fill(
        self, contents: Contents, layer: View, inner: object, scope: Scope
    ) -> Steps[object, None]:
        node = layer.node
        if node and not isinstance(layer.comparator, Builtin):
            contents.body = body = yield from self._node(node, inner, scope)
            if node.attrs and layer.fields is not None:
                contents.key = tuple(body.children.values())[: len(layer.fields)]
        else:
            contents.body = (
                self._replace(Path(self.keys), layer.value) if inner is ABSENT else inner
            )
        if attributes := layer.attributes:
            contents.attributes = yield from self._keyed(attributes.counted, scope)  # type: ignore[assignment]
            contents.repeated = sorted(attributes.repeated)

    def _node(self, node: Node, body: object, scope: Scope) -> Steps[object, Node]:
        children = node.children
        if body is not ABSENT:
            children = {node.body: body}
        elif node.kind is Kind.KEYED:
            children = yield from self._keyed(children, scope)
        elif node.kind is Kind.SEQUENCE:
            children = [None] * len(children)
            for part in numbered_parts(node.children, scope):
                children[part[0]] = yield part
        meta = checked_meta(node.meta, scope.options)
        for name, entry in meta.items():
            if name not in ("shape", node.batch) and type(entry) is not str:
                meta[name] = yield name, entry, UNPATTERNED
        usual = yield from self._keyed(node.unstated(), scope)
        return replace(
            node,
            children=children,
            meta=meta or None,
            exact=list(node.exact),  # A view of keys does not pickle.
            lazy=False,
            decoded=None,
            defaults=node.defaults and {key: Constant(item) for key, item in usual.items()},
        )

    def _keyed(self, children: Keyed, scope: Scope) -> Steps[object, dict[Hashable, object]]:
        drawn: dict[Hashable, object] = dict.fromkeys(children.keys())
        for part in keyed_parts(children, scope):
            drawn[part[0]] = yield part
        return drawn
