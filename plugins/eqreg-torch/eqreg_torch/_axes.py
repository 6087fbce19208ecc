"""Describes strided tensors with as few axes as possible."""

from __future__ import annotations

from collections.abc import Iterable

Axis = tuple[int, ...]
"""A length, and then the stride of each of several tensors."""


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """Drop the axes of length one, and join those that all tensors step through as one.

    Both the axes given and those returned start with the last.
    """
    kept: list[Axis] = []
    for axis in axes:
        if axis[0] == 1:
            continue
        if kept and axis[1:] == tuple(kept[-1][0] * stride for stride in kept[-1][1:]):
            kept[-1] = (kept[-1][0] * axis[0], *kept[-1][1:])
        else:
            kept.append(axis)
    return kept
