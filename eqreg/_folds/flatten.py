"""Lists the leaves of a nest, in dm-tree's order."""

from __future__ import annotations

from contextlib import suppress

from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._folds.resolve import Resolved
from eqreg._model.comparator import Keyed, Kind
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope


class Flattener(Fold[None]):
    """Gathers each leaf with its path in `leaves`."""

    product = "flat form"
    depends_on_path = True

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.leaves: list[tuple[Path, object]] = []

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[None, None]:
        node = resolved.node
        if node is None or node.kind is Kind.SET:
            self.leaves.append((Path(self.keys), resolved.chain[0].value))
            return
        if node.kind is Kind.SEQUENCE:
            yield from numbered_parts(node.children, scope)
        else:
            yield from keyed_parts(node.children if node.attrs else _sorted(node.children), scope)
        yield from keyed_parts(resolved.new_extras(), scope)


def _sorted(children: Keyed) -> Keyed:
    with suppress(TypeError):  # Keys that cannot be sorted keep their order.
        return {key: children[key] for key in sorted(children.keys())}
    return children
