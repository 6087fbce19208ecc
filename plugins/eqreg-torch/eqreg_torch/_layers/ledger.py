"""Collects each pair of values under the call that answers for it, and judges them all."""

from __future__ import annotations

import math
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

import eqreg
from eqreg_torch._layers.nests import Keys
from eqreg_torch._layers.partners import Partners
from eqreg_torch._layers.runs import Call, Role
from eqreg_torch._layers.tensors import (
    Padding,
    both,
    fills,
    is_inexact,
    local_errors,
    mending_mask,
    replacement,
)
from eqreg_torch._layers.waits import Answers, Flag, read, same

ROOT = "<root>"

_MAX_BOUND = 0.5
_WORST_VECTOR_SLACK = 4
_GROSS_ERROR = 0.25  # No rounding moves a whole slice so far.
# The default bounds, in eps. Kernels for narrow floats sum in float32 and round once, while
# those for wide ones round at each step, most of all in the backward pass of a softmax.
_NARROW, _WIDE, _WIDE_GRADIENT = 4, 16, 128


def path_of(call: Call, keys: Keys) -> eqreg.Path:
    """Give the place of a call's value in reports."""
    return eqreg.Path((call.name or ROOT, *keys))


def relative_name(name: str, call: Call) -> str:
    """Name a module or a parameter as the module of a call would."""
    prefix = call.module_name and f"{call.module_name}."
    return name.removeprefix(prefix) if name.startswith(prefix) else f"{ROOT}.{name}"


class Site(NamedTuple):
    """A leaf among the inputs, the outputs or the updated arguments of a call."""

    call: Call
    role: Role
    keys: Keys


@dataclass
class Entry:
    """A value of the reference and of the candidate."""

    call: Call
    """The candidate's call that is to blame if they differ."""
    path: eqreg.Path
    expected: torch.Tensor
    actual: torch.Tensor
    where: torch.Tensor | None = None
    is_gradient: bool = False
    scale: float = 0
    """The size of one value, if its rounding error depends on more than the values show."""
    also_blames: frozenset[str] = frozenset()
    """The modules that share the parameter whose gradient this is."""
    misfit: str = ""
    """What is wrong, if no pair of tensors can show it."""
    is_void: Flag = False
    """Whether it is a right gradient that the call only hands on, which is no error of its own."""


class Finding(NamedTuple):
    """The judgement of one value."""

    module: str
    path: eqreg.Path
    excess: float
    """The error as a multiple of the bound."""
    passed: bool
    text: str


@dataclass
class Ledger:
    """What was found in the candidate's run, in the order of execution."""

    padding: Padding
    rel_l2: float | None
    partners: Partners
    answers: Answers
    entries: list[Entry] = field(default_factory=list)
    skipped: list[eqreg.Path] = field(default_factory=list)
    """Tensors that only one side has, or that are of unlike kinds."""
    _judged: MutableMapping[torch.Tensor, tuple[torch.Tensor | None, bool]] = field(
        default_factory=WeakIdKeyDictionary
    )
    """For a value of the candidate, what it was last held to, and whether it was just that."""

    def measure(self, site: Site, expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
        """Enter a pair, and give the values to go on with: `actual` itself if it will do.

        A bad output is the fault of the module, and a bad input that of its caller.
        """
        place, by_caller = (site.call.name, *site[1:]), site.role == "input"
        judged, was_right = self._judged.get(actual, (None, False))
        if judged is expected and was_right and by_caller:
            return actual
        filled = fills(expected).to(actual.device) & fills(actual)
        unfilled = ~filled if self.answers.ask((place, "has fills"), filled.any()) else None
        where, values = self._mend(expected, actual, unfilled)
        is_right = self.answers.ask((place, "is right"), same(values, actual))
        self._judged[actual] = expected, is_right
        hands_on_right_value = is_right and by_caller
        # As a model does whose hooks collect hidden states before they are replaced.
        hands_on_blamed_value = not is_right and judged is expected
        if not (hands_on_right_value or hands_on_blamed_value):
            call, path = self._answerer(site.call, (site.role, *site.keys), by_caller=by_caller)
            self.entries.append(Entry(call, path, expected, actual, where))
        return actual if is_right else values

    def measure_gradient(
        self, site: Site, expected: torch.Tensor, actual: torch.Tensor
    ) -> torch.Tensor:
        """Do the same for a gradient. That of an input is the module's work."""
        by_caller, keys = site.role != "input", (f"{site.role}_grad", *site.keys)
        where, values = self._mend(expected, actual, None)
        call, path = self._answerer(site.call, keys, by_caller=by_caller)
        is_void = by_caller and same(values, actual)
        self.entries.append(
            Entry(call, path, expected, actual, where, is_gradient=True, is_void=is_void)
        )
        return self.padding.zeroed(values)

    def blame(self, call: Call, keys: Keys, misfit: str) -> None:
        """Enter a fault that no pair of tensors can show."""
        nothing = torch.empty(0)
        self.entries.append(Entry(call, path_of(call, keys), nothing, nothing, misfit=misfit))

    def bound(self, call: Call, *values: torch.Tensor, is_gradient: bool = False) -> float:
        """Go by all dtypes that a call handled: float32 logits of bfloat16 weights are coarse."""
        if self.rel_l2 is not None:
            return self.rel_l2
        handled = call.dtypes | self.partners.found[call].dtypes
        # Beside float8 weights, a bound for float8 would let any bug in the wider values pass.
        dtypes = {each for each in handled if each.itemsize > 1} | {x.dtype for x in values}
        floats = (each for each in dtypes if each.is_floating_point or each.is_complex)
        eps = max((torch.finfo(each).eps for each in floats), default=0)
        wide = _WIDE_GRADIENT if is_gradient else _WIDE
        return min(eps * (_NARROW if eps > torch.finfo(torch.float32).eps else wide), _MAX_BOUND)

    def judge(self) -> tuple[list[Finding], eqreg.Stats]:
        """Measure all entries in one pass, each against its own bound."""
        counts = read(_counts(entry) for entry in self.entries)
        entries = [entry for entry, flag in zip(self.entries, counts, strict=True) if flag]
        bounds = {
            x.path: self.bound(x.call, x.expected, x.actual, is_gradient=x.is_gradient)
            for x in entries
        }
        stats = _stats([entry for entry in entries if not entry.misfit], bounds)
        rows = {row.path: row for row in stats}
        near = [x for x in entries if (row := rows.get(x.path)) and row.passed and row.mismatches]
        errors = read(local_errors(x.expected, x.actual, x.where) for x in near)
        local = {entry.path: each for entry, each in zip(near, errors, strict=True)}
        pairs = [
            (x, _finding(x, rows.get(x.path), bounds[x.path], local.get(x.path))) for x in entries
        ]
        # A shared parameter's gradient is a sum, so it accuses all who share it, unless one of
        # them is blamed for something else.
        known = {found.module for entry, found in pairs if not (found.passed or entry.also_blames)}
        return [found for entry, found in pairs if not entry.also_blames & known], stats

    def _mend(
        self, expected: torch.Tensor, actual: torch.Tensor, unfilled: torch.Tensor | None
    ) -> tuple[torch.Tensor | None, torch.Tensor]:
        """Give the positions to judge, and the reference's values in the form of `actual`."""
        unpadded = self.padding.unpadded(actual)
        mended = None if unpadded is None else mending_mask(expected, actual, unpadded)
        return both(unpadded, unfilled), replacement(expected, actual, both(mended, unfilled))

    def _answerer(self, call: Call, keys: Keys, *, by_caller: bool) -> tuple[Call, eqreg.Path]:
        """Give the call that answers for a value of `call`, and the value's place in reports."""
        if by_caller:
            caller = call.caller_among(self.partners.found)
            call, keys = caller, ("calls", relative_name(call.name, caller), *keys)
        return call, path_of(call, keys)


def _counts(entry: Entry) -> torch.Tensor:
    is_due = ~torch.as_tensor(entry.is_void)
    return is_due if entry.where is None else is_due & entry.where.any()


def _stats(entries: Sequence[Entry], bounds: dict[eqreg.Path, float]) -> eqreg.Stats:
    at: dict[eqreg.Path, dict[str, object]] = {}
    sides: tuple[dict[Any, Any], ...] = ({}, {})
    for entry in entries:
        for side, value in zip(sides, (entry.expected, entry.actual), strict=True):
            holder = side
            for key in entry.path[:-1]:
                holder = holder.setdefault(key, {})
            holder[entry.path[-1]] = value
        bound = bounds[entry.path]
        at[entry.path] = {"rel_l2": bound, "atol": bound * entry.scale}
        if entry.where is not None:
            at[entry.path]["where"] = entry.where
    return eqreg.stats(*sides, check_dtype=False, equal_nan=True, at=at)


def _finding(entry: Entry, row: Any, bound: float, local: Sequence[float] | None) -> Finding:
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
    if local and error <= bound:  # Beyond it, a gradient that is all rounding passed by its size.
        median, vector, worst_slice = local
        vector_bound = max(bound, min(_WORST_VECTOR_SLACK * bound, _MAX_BOUND))
        slice_bound = max(vector_bound, _GROSS_ERROR)
        if not entry.is_gradient and median > error:
            error, passed, scope = median, median <= bound, " in the median vector"
        if passed and not entry.is_gradient and vector > vector_bound:
            error, passed, scope, bound = vector, False, " in the worst vector", vector_bound
        if passed and worst_slice > slice_bound:
            error, passed, scope, bound = worst_slice, False, " in the worst slice", slice_bound
    excess = error / (bound or math.ulp(1)) if row.mismatches else 0
    return Finding(module, path, excess, passed, f"rel_l2 {error:.3g}{scope}, allowed {bound:.3g}")
