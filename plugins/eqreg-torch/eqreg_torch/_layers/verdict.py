"""Decides which calls are to blame."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from typing import Any

import eqreg
from eqreg_torch._layers.ledger import MAX_BOUND, ROOT, Entry, Ledger
from eqreg_torch._layers.report import Finding
from eqreg_torch._layers.tensors import is_inexact, vector_errors

_WORST_VECTOR_SLACK = 4


def ignoring(patterns: Any) -> Callable[[eqreg.Path], bool]:
    """Make the test of whether patterns name a path of the report, its module or its output."""
    comparison = eqreg.Comparison(ignore=patterns)

    def forms(path: eqreg.Path) -> Iterator[Sequence[Hashable]]:
        yield path
        if path[0] != ROOT:
            yield *str(path[0]).partition("#")[0].split("."), *path[1:]
        else:
            yield path[1:]
            yield path[2:]

    def is_ignored(keys: Sequence[Hashable]) -> bool:
        nest: Callable[[object, Hashable], object] = lambda value, key: {key: value}  # noqa: E731
        return comparison.equal(*(reduce(nest, reversed(keys), value) for value in (0, 1)))

    return lambda path: bool(patterns) and any(map(is_ignored, forms(path)))


def judge(ledger: Ledger) -> tuple[list[Finding], eqreg.Stats]:
    """Measure all entries in one pass, each against its own bound."""
    bounds = [
        ledger.bound(x.call, x.expected, x.actual, is_gradient=x.is_gradient)
        for x in ledger.entries
    ]
    at: dict[eqreg.Path, dict[str, object]] = {}
    sides: tuple[dict[Any, Any], ...] = ({}, {})
    for entry, bound in zip(ledger.entries, bounds, strict=True):
        if entry.misfit or (entry.where is not None and not entry.where.any()):
            continue
        for side, value in zip(sides, (entry.expected, entry.actual), strict=True):
            for key in entry.path[:-1]:
                side = side.setdefault(key, {})  # noqa: PLW2901
            side[entry.path[-1]] = value
        at[entry.path] = {"rel_l2": bound, "atol": bound * entry.scale}
        if entry.where is not None:
            at[entry.path]["where"] = entry.where
    stats = eqreg.stats(*sides, check_dtype=False, equal_nan=True, at=at)

    rows = {row.path: row for row in stats}
    findings = [
        _finding(entry, rows.get(entry.path), bound)
        for entry, bound in zip(ledger.entries, bounds, strict=True)
    ]
    # A shared parameter's gradient is a sum, so it accuses all who share it unless one is known.
    pairs = list(zip(ledger.entries, findings, strict=True))
    known = {found.module for entry, found in pairs if not (found.passed or entry.also_blames)}
    return [found for entry, found in pairs if not entry.also_blames & known], stats


def _finding(entry: Entry, row: Any, bound: float) -> Finding:
    module, path = entry.call.module_name, entry.path
    if entry.misfit:
        return Finding(module, path, math.inf, False, entry.misfit)
    if entry.where is not None and row is None:
        return Finding(module, path, 0, True, "all masked")
    if row is None:
        found = eqreg.diff(entry.expected, entry.actual, check_dtype=False, limit=1)
        text = found[0].message.partition("\n")[0] if found else "equal"
        return Finding(module, path, math.inf if found else 0, not found, text)
    if row.nonfinite:
        return Finding(
            module, path, math.inf, False, f"NaN or infinity in {row.nonfinite:,} values"
        )
    if not is_inexact(entry.actual):
        text = f"{row.mismatches:,} of {row.count:,} values differ"
        return Finding(module, path, 0 if row.passed else math.inf, row.passed, text)
    error, passed, scope = row.rel_l2, row.passed, ""
    if passed and row.mismatches and not entry.is_gradient:
        median, worst = vector_errors(entry.expected, entry.actual, entry.where).tolist()
        if median > error:
            error, passed, scope = median, median <= bound, " in the median vector"
        if passed and worst > (most := max(bound, min(_WORST_VECTOR_SLACK * bound, MAX_BOUND))):
            error, passed, scope, bound = worst, False, " in the worst vector", most
    excess = error / (bound or math.ulp(1)) if row.mismatches else 0
    return Finding(module, path, excess, passed, f"rel_l2 {error:.3g}{scope}, allowed {bound:.3g}")
