"""Decides which calls are to blame, and says so."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

import eqreg
from eqreg_torch._layers.ledger import ROOT, Entry, Ledger
from eqreg_torch._layers.tensors import is_inexact, median_vector_error

# The default bounds, in eps. Kernels for narrow floats sum in float32 and round once, while
# those for wide ones round at each step, most of all in the backward pass of a softmax.
_NARROW, _WIDE, _WIDE_GRADIENT = 4, 16, 128
_MAX_BOUND = 0.5
_CULPRITS_SHOWN = 16
_NAMES_SHOWN = 3


class Finding(NamedTuple):
    """The judgement of one value."""

    module: str
    path: eqreg.Path
    excess: float
    """The error as a multiple of the bound."""
    passed: bool
    text: str


class LayerDiff:
    """The result of `diff_layers`. It is true if a module is to blame.

    Attributes:
        culprits: The candidate's names of those modules, in the order of execution. The model's
            own is the empty string, as in ``named_modules``.
        stats: The error that each call introduced, with the reference on the left.
        unpaired: Under "reference" and "candidate", that side's calls that had no partner. The
            caller of such a call answers for it.
    """

    def __init__(
        self,
        findings: Sequence[Finding],
        stats: eqreg.Stats,
        unpaired: Mapping[str, list[str]],
        skipped: Sequence[eqreg.Path],
    ) -> None:
        self._findings, self._skipped = findings, skipped
        self.culprits = list(dict.fromkeys(each.module for each in findings if not each.passed))
        self.stats = stats
        self.unpaired = unpaired

    def __bool__(self) -> bool:
        return bool(self.culprits)

    def __repr__(self) -> str:
        return (
            f"<LayerDiff: blames {_listing(name or ROOT for name in self.culprits) or 'nothing'}>"
        )

    def __str__(self) -> str:
        count = len(self.culprits)
        lines = [f"{count or 'no'} module{'s' * (count > 1)} to blame", ""]
        for name in self.culprits[:_CULPRITS_SHOWN]:
            own = [each for each in self._findings if each.module == name and not each.passed]
            lines.append(_describe(max(own, key=lambda each: each.excess)))
        if count > _CULPRITS_SHOWN:
            lines.append(f"... and {count - _CULPRITS_SHOWN} more")
        if innocent := [each for each in self._findings if each.passed]:
            closest = max(innocent, key=lambda each: each.excess)
            lines += [""] * bool(count) + [f"closest to its bound: {_describe(closest)}"]
        notes = {f"calls of the {side} with no partner": n for side, n in self.unpaired.items()}
        notes["tensors with no partner"] = list(map(str, self._skipped))
        lines += [f"{title}: {_listing(names)}" for title, names in notes.items() if names]
        return "\n".join(line if line.isprintable() else ascii(line) for line in lines)


def judge(ledger: Ledger, rel_l2: float | None) -> tuple[list[Finding], eqreg.Stats]:
    """Measure all entries in one pass, each against its own bound."""
    bounds = [_default_bound(each, ledger) if rel_l2 is None else rel_l2 for each in ledger.entries]
    at: dict[eqreg.Path, dict[str, object]] = {}
    sides: tuple[dict[Any, Any], ...] = ({}, {})
    for entry, bound in zip(ledger.entries, bounds, strict=True):
        for side, value in zip(sides, (entry.expected, entry.actual), strict=True):
            for key in entry.path[:-1]:
                side = side.setdefault(key, {})  # noqa: PLW2901
            side[entry.path[-1]] = value
        at[entry.path] = {"rel_l2": bound, "atol": bound * entry.scale}
        if entry.where is not None:
            at[entry.path]["where"] = entry.where
    stats = eqreg.stats(*sides, check_dtype=False, at=at)

    rows = {row.path: row for row in stats}
    findings = [
        _finding(entry, rows.get(entry.path), bound)
        for entry, bound in zip(ledger.entries, bounds, strict=True)
    ]
    # A shared parameter's gradient is a sum, so it accuses all who share it unless one is known.
    pairs = list(zip(ledger.entries, findings, strict=True))
    known = {found.module for entry, found in pairs if not (found.passed or entry.also_blames)}
    return [found for entry, found in pairs if not entry.also_blames & known], stats


def _default_bound(entry: Entry, ledger: Ledger) -> float:
    """Go by all dtypes that the call handled: float32 logits of bfloat16 weights are coarse."""
    handled = entry.call.dtypes | ledger.partners[entry.call].dtypes
    # Beside float8 weights, a bound for float8 would let any bug in the wider values pass.
    dtypes = {each for each in handled if each.itemsize > 1}
    dtypes |= {entry.expected.dtype, entry.actual.dtype}
    steps = [torch.finfo(each).eps for each in dtypes if each.is_floating_point or each.is_complex]
    eps = max(steps, default=0)
    wide = _WIDE_GRADIENT if entry.is_gradient else _WIDE
    return min(eps * (_NARROW if eps > torch.finfo(torch.float32).eps else wide), _MAX_BOUND)


def _finding(entry: Entry, row: Any, bound: float) -> Finding:
    module, path = entry.call.module_name, entry.path
    if entry.misfit:
        return Finding(module, path, math.inf, False, entry.misfit)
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
        median = median_vector_error(entry.expected, entry.actual, entry.where)
        if median > error:
            error, passed, scope = median, median <= bound, " in the median vector"
    excess = error / (bound or math.ulp(1)) if row.mismatches else 0
    return Finding(module, path, excess, passed, f"rel_l2 {error:.3g}{scope}, allowed {bound:.3g}")


def _describe(finding: Finding) -> str:
    return f"{finding.path[0]}    {eqreg.Path(finding.path[1:])}    {finding.text}"


def _listing(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
