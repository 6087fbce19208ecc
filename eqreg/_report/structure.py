"""Words the differences that lie in the structure of a nest, not in its leaves."""

from __future__ import annotations

from collections.abc import Sequence

from eqreg._model.difference import ABSENT, Difference
from eqreg._model.path import Path
from eqreg._model.text import class_name, listing, preview

_SHOWN = 3


def one_sided(a: object, b: object) -> Difference:
    """Describe a key that only one side has."""
    side, kind, value = ("right", "missing", b) if a is ABSENT else ("left", "extra", a)
    shown = preview(value)
    return Difference(kind=kind, message=f"only on the {side}: {shown}", details={side: shown})


def one_sided_row(side: str, row: int, shown: str) -> Difference:
    """Describe a row that `align_by` or `unordered` found no partner for."""
    kind = "extra" if side == "left" else "missing"
    return Difference(Path([row]), kind, f"only on the {side}: {shown}", {side: shown})


def unlike_by_own_eq(a: object, b: object) -> Difference:
    """Describe containers whose parts are the same, and whose ``__eq__`` still says no."""
    message = (
        f"the items are equal, but {class_name(type(a))}.__eq__ says False, so it sees more.\n"
        "Find out what with check_private=True, or register a comparator"
    )
    return Difference(message=message, details={"left": preview(a), "right": preview(b)})


def unlike_lengths(left: int, right: int) -> Difference:
    """Describe two sequences of different lengths."""
    details = {"left": left, "right": right}
    return Difference(kind="length", message=f"length {left:,} != {right:,}", details=details)


def unlike_members(left_only: Sequence[object], right_only: Sequence[object]) -> Difference:
    """Describe two sets by the members that each has alone."""
    details: dict[str, object] = {}
    parts = []
    for side, members in (("left", left_only), ("right", right_only)):
        shown = sorted(map(preview, members))[:_SHOWN]
        details |= {side: shown, f"{side}_count": len(members)}
        if members:
            parts.append(f"only on the {side}: {listing(shown, len(members))}")
    return Difference(kind="members", message="; ".join(parts), details=details)


def unlike_order(left: Sequence[object], right: Sequence[object]) -> Difference:
    """Describe the first place at which two orders of the same key objects part."""
    index = next(index for index, key in enumerate(left) if key is not right[index])
    details = {"index": index, "left": preview(left[index]), "right": preview(right[index])}
    message = "key order differs at position {index}: {left} != {right}".format(**details)
    return Difference(kind="key_order", message=message, details=details)
