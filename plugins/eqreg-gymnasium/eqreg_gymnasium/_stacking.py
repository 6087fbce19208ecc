"""Turns a list of nests into a nest of arrays and back, with dm-tree."""

from __future__ import annotations

from typing import Any


def stack(items: list[Any]) -> Any:
    """Stack nests leaf by leaf. Those that differ in structure, shape or dtype stay a list."""
    import numpy as np
    import tree

    def form(item: Any) -> list[object]:
        leaves = ((path, np.asarray(leaf)) for path, leaf in tree.flatten_with_path(item))
        return [(path, leaf.shape, leaf.dtype) for path, leaf in leaves]

    # A list at the top would be taken for a list of steps.
    if not items or isinstance(items[0], list) or not (first := form(items[0])):
        return items
    if any(form(item) != first for item in items):
        return items
    return tree.map_structure(lambda *leaves: np.stack(leaves), *items)


def unstack(column: Any, name: str) -> list[Any]:
    """Give the rows of a column: a list as it is, and anything else sliced leaf by leaf."""
    if isinstance(column, list):
        return column
    import tree

    leaves = tree.flatten(column)
    lengths = {len(leaf) if getattr(leaf, "ndim", 0) else None for leaf in leaves}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(f"{name} must be a list of steps, or a nest of arrays of one length")
    return [tree.unflatten_as(column, list(row)) for row in zip(*leaves, strict=True)]
