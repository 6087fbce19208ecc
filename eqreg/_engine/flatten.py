"""Lists the leaves of a nest, in dm-tree's order."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from eqreg._engine.resolve import MAX_DEPTH, form, resolve, too_deep
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError, located
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._registry.rules import Rules


def flatten(root: object, rules: Rules, options: Options) -> list[tuple[Path, object]]:
    """Give each leaf with its path."""
    leaves = []
    keys: list[Hashable] = [None]  # The root's place, which is no part of a path.
    levels: list[Iterator[tuple[Any, Any]]] = [iter([(None, root)])]
    ancestors: dict[int, object] = {}
    try:
        while levels:
            for keys[-1], value in levels[-1]:
                node = resolve(value, rules, options).node
                if node is None or form(node) == "set":
                    leaves.append((Path(keys[1:]), value))
                    continue
                if id(value) in ancestors:
                    raise ComparisonError("a value that contains itself has no flat form")
                if len(levels) > MAX_DEPTH:
                    raise too_deep()
                ancestors[id(value)] = value
                levels.append(_children(node))
                keys.append(None)
                break
            else:
                levels.pop()
                keys.pop()
                if ancestors:
                    ancestors.popitem()
    except Exception as error:
        placed = located(error, Path(keys[1:]))
        raise placed from placed.__cause__
    return leaves


def _children(node: Node) -> Iterator[tuple[Any, Any]]:
    children: Any = node.children
    if form(node) == "sequence":
        return enumerate(children)
    keys = list(children.keys())
    if not node.attrs:
        with suppress(TypeError):  # Keys that cannot be sorted keep their order.
            keys = sorted(keys)
    return iter([(key, children[key]) for key in keys])
