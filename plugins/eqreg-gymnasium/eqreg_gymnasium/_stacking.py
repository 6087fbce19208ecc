"""Turns a list of nests into a nest of arrays and back, with dm-tree."""

from __future__ import annotations

from typing import Any


def stack(items: list[Any]) -> Any:
    """Stack nests leaf by leaf, so that `unstack` gives back exactly the same values.

    Leaves that are not alike NumPy values go into object arrays. Items stay a list if their
    structures differ, or if nothing in them is NumPy's.
    """
    import tree

    # A list at the top would be taken for a list of steps.
    if not items or isinstance(items[0], list):
        return items
    try:
        stacked = tree.map_structure(_stack_leaves, *items)
    except (TypeError, ValueError):
        return items
    return stacked if any(leaf.dtype != object for leaf in tree.flatten(stacked)) else items


def _stack_leaves(*leaves: Any) -> Any:
    import numpy as np

    def form(leaf: Any) -> object:
        native = isinstance(leaf, (np.number, np.bool_)) or (type(leaf) is np.ndarray and leaf.ndim)
        return (leaf.shape, leaf.dtype) if native else None

    forms = set(map(form, leaves))
    if len(forms) == 1 and None not in forms:
        return np.stack(leaves)
    return np.fromiter(leaves, dtype=object, count=len(leaves))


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
