"""Puts a difference into words and details: in the structure of a nest, or in its numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple

from eqreg._model.difference import ABSENT, Difference, unequal
from eqreg._model.foreign import Scalar
from eqreg._model.path import Path
from eqreg._model.tally import Box, Cell, Tally
from eqreg._model.text import class_name, excerpt, listing, parting, plural, preview
from eqreg._report.groups import as_counted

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


def unlike_types(a: object, b: object, left: str, right: str) -> Difference:
    """Describe two values whose classes, of these names, do not meet."""
    if left == right:
        return unequal(a, b, "type", f"unlike kinds of {left}, or two classes of that name")
    return unequal(a, b, "type", f"type {left} != {right}")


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
        shown = sorted(map(preview, members), key=as_counted)[:_SHOWN]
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


_ROWS_SHOWN = 3
_SINGLE = ("float32", "float16", "bfloat16", "float8", "complex64", "complex32")
_UPWARDS = Context(prec=3, rounding=ROUND_CEILING)

Measure = Callable[[Scalar, Scalar], dict[str, float]]
"""Gives the gap between two numbers, and what was allowed."""

Shape = tuple[int | None, ...]


class Excess(NamedTuple):
    """An option that bounds a whole array, its value, and the least value that would pass."""

    name: str
    allowed: float
    needed: float


class _Value(NamedTuple):
    """One position in words."""

    details: dict[str, object]
    place: str
    contrast: str


def describe_arrays(
    tally: Tally,
    shape: Shape,
    dtypes: tuple[str, str],
    index_of: Callable[[int], Sequence[int]],
    measure: Measure,
    excesses: Sequence[Excess],
) -> Difference:
    """Count the values that differ, say where, and show the first and the worst."""
    largest = None if "bool" in dtypes else tally.largest or tally.first_infinite
    cells = {"first": tally.first, "largest": largest, "first_nonfinite": tally.first_nonfinite}
    values = {
        name: _value(cell, index_of(cell[0]), dtypes, measure(*cell[1:]) if largest else {})
        for name, cell in cells.items()
        if cell
    }
    details: dict[str, object] = {"count": tally.mismatches, "total": tally.count}
    details |= {name: value.details for name, value in values.items()}
    if tally.nonfinite:
        details["nonfinite"] = tally.nonfinite
    if excesses:
        details["bounds"] = {name: {"allowed": x, "needed": y} for name, x, y in excesses}
    verdicts = _excesses(tally, excesses)
    if not shape:
        return Difference(message="\n".join([values["first"].contrast, *verdicts]), details=details)

    if tally.box:
        details["box"] = tally.box
    if tally.rows:
        details |= {"rows": tally.rows, "row_count": tally.row_count}
    lines = [_headline(tally, shape), *verdicts, *_table(values)]
    return Difference(message="\n".join(lines), details=details)


def describe_worse(
    plain: Difference, errors: Mapping[str, float], baseline: Mapping[str, float], factor: float
) -> Difference:
    """Head a description with the errors that exceed `factor` times those of a baseline."""
    lines, ratios = [], []
    for name, error in errors.items():
        if error > factor * baseline[name]:
            ratios.append(error / baseline[name] if baseline[name] else math.inf)
            times = f"{ratios[-1]:,.3g} times" if baseline[name] else "more than"
            lines.append(f"{name} {error:.3g} is {times} the baseline's {baseline[name]:.3g}")
    lines[-1] += f"; factor={factor:g} is exceeded"
    if max(ratios) < math.inf:
        lines[-1] += f", and factor={rounded_up(math.nextafter(max(ratios), math.inf))} would pass"
    details = {**plain.details, "errors": errors, "baseline": baseline, "factor": factor}
    return Difference(message="\n".join([*lines, plain.message]), details=details)


def describe_gap(measured: Mapping[str, float]) -> str:
    """Put the gap between two numbers into words, beside what was allowed."""
    if "gap" not in measured:
        return ""
    gap, allowed = (_brief(measured[key]) for key in ("gap", "allowed"))
    if gap == allowed:
        gap, allowed = str(measured["gap"]), str(measured["allowed"])
    words = f"gap {gap}, allowed {allowed}" if measured["allowed"] else f"gap {gap}"
    if "ulps" in measured:
        words += f"; {measured['ulps']:,} ulps, allowed {measured['ulps_allowed']:,}"
    return words


def rounded_up(number: float) -> str:
    """Write a bound in three digits, such that what is written is no tighter."""
    if isinstance(number, int) or not math.isfinite(number):
        return str(number)
    return f"{float(_UPWARDS.create_decimal(repr(number))):.3g}"


def _headline(tally: Tally, shape: Shape) -> str:
    count = tally.mismatches
    words = f"{count:,} of {plural(tally.count, 'value')} {'differs' if count == 1 else 'differ'}"
    words += f" ({_share(count / tally.count)})"
    boxed = count > 1 and _is_tight(tally.box, shape)
    if tally.rows and not (boxed and tally.row_count == tally.box[0][1] - tally.box[0][0]):
        rows = listing(tally.rows[:_ROWS_SHOWN], tally.row_count)
        words += f", in {'row' if tally.row_count == 1 else 'rows'} {rows}"
    if boxed:
        words += f", within [{', '.join(map(_range, tally.box, shape))}]"
    if tally.nonfinite:
        words += f"; {tally.nonfinite:,} NaN or infinite"
    return words


def _is_tight(box: Box, shape: Shape) -> bool:
    """Tell whether a box leaves out at least half of what the rows alone would."""
    shares = [(stop - start) / n for (start, stop), n in zip(box, shape, strict=False) if n]
    return bool(shares) and math.prod(shares[1:] or shares) <= 0.5


def _range(bounds: tuple[int, int], length: int | None) -> str:
    start, stop = bounds
    if stop - start == length:
        return ":"
    return str(start) if stop - start == 1 else f"{start}:{stop}"


def _excesses(tally: Tally, excesses: Sequence[Excess]) -> list[str]:
    if excesses and tally.nonfinite:
        return ["no tolerance or allowance forgives a NaN or an infinity"]
    return [_excess(*each) for each in excesses if each.needed > each.allowed]


def _excess(name: str, allowed: float, needed: float) -> str:
    enough = rounded_up(needed)
    if name != "ulps" and needed < 1 <= float(enough):
        enough = repr(needed)
    words = f"{name}={allowed} is exceeded"
    if allowed and needed > 1.1 * allowed:
        words += f" {needed / allowed:.3g} times"
    elif allowed:
        words += f" by {needed - allowed:.2g}"
    if name != "ulps" and needed >= 1:
        return f"{words}: it is {enough}, which no allowance passes"
    return f"{words}; {name}={enough} would pass"


def _table(values: Mapping[str, _Value]) -> list[str]:
    """Give a line to each position, under the first name that it has."""
    labels = {"first": "first", "largest": "largest", "first_nonfinite": "NaN/inf"}
    named: dict[str, tuple[str, str]] = {}
    for name, value in values.items():
        named.setdefault(value.place, (labels[name], value.contrast))
    width = max(map(len, named))
    return [f"{label:<9}{index:<{width}}   {text}" for index, (label, text) in named.items()]


def _value(
    cell: Cell, index: Sequence[int], dtypes: tuple[str, str], measured: dict[str, float]
) -> _Value:
    _, a, b = cell
    left, right = map(_show, (a, b), dtypes)
    if type(a) is type(b) and isinstance(a, (str, bytes)):
        left, right = (excerpt(side, parting(a, b)) for side in (a, b))
    elif left == right:  # 0.1 in float32 and in float64
        left, right = map(_show, (a, b), ("", ""))
    details = {"index": list(index), "left": left, "right": right, **measured}
    contrast = f"{left} != {right}    {describe_gap(measured)}".rstrip()
    return _Value(details, str(list(index)), contrast)


def _show(value: Scalar, dtype: str) -> str:
    """Write a value with no more digits than its dtype has."""
    import numpy as np

    if dtype.startswith(_SINGLE) and isinstance(value, (float, complex)):
        return str(np.float32(value) if isinstance(value, float) else np.complex64(value))
    is_plain = isinstance(value, (float, np.generic)) and not isinstance(value, (str, bytes))
    return str(value) if is_plain else preview(value)


def _share(fraction: float) -> str:
    if fraction == 1:
        return "100%"
    return "under 0.1%" if fraction < 0.001 else f"{min(fraction, 0.999):.1%}"


def _brief(number: float) -> str:
    if isinstance(number, int):
        return str(number) if number < 10**20 else f"{Decimal(number):.4g}"
    return f"{number:.4g}"
