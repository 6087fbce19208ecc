"""`LayerDiff`, and its text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import eqreg
from eqreg_torch._layers.ledger import ROOT

_CULPRITS_SHOWN = 16
_NAMES_SHOWN = 3
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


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
        end_to_end: The largest `rel_l2` of the outputs, when each model runs by itself.
    """

    def __init__(
        self,
        findings: Sequence[Finding],
        stats: eqreg.Stats,
        unpaired: Mapping[str, list[str]],
        notes: Mapping[str, Sequence[str]],
        end_to_end: float | None,
    ) -> None:
        self._findings, self._notes = findings, notes
        self.culprits = list(dict.fromkeys(each.module for each in findings if not each.passed))
        self.stats, self.unpaired, self.end_to_end = stats, unpaired, end_to_end

    def __bool__(self) -> bool:
        return bool(self.culprits)

    def __repr__(self) -> str:
        return f"<LayerDiff: blames {listing(name or ROOT for name in self.culprits) or 'nothing'}>"

    def __str__(self) -> str:
        count, groups = len(self.culprits), self._groups()
        lines = [f"{count or 'no'} module{'s' * (count > 1)} to blame", ""]
        lines += map(_describe_group, groups[:_CULPRITS_SHOWN])
        if rest := sum(map(len, groups[_CULPRITS_SHOWN:])):
            lines.append(f"... and {rest} more")
        lines += [""] * bool(count)
        if innocent := [each for each in self._findings if each.passed]:
            lines.append(f"closest to its bound: {_describe(_worst(innocent))}")
        if self.end_to_end is not None:
            lines.append(f"end to end: rel_l2 {self.end_to_end:.3g}")
        notes = {f"calls of the {side} with no partner": n for side, n in self.unpaired.items()}
        lines += [f"{title}: {listing(x)}" for title, x in {**notes, **self._notes}.items() if x]
        return "\n".join(line if line.isprintable() else ascii(line) for line in lines)

    def _groups(self) -> list[list[Finding]]:
        """Gather the worst findings of modules that differ only in the numbers of their layers."""
        groups: dict[object, list[Finding]] = {}
        for name in self.culprits:
            worst = _worst(x for x in self._findings if x.module == name and not x.passed)
            groups.setdefault((_NUMBER.sub("*", name), worst.path[1:]), []).append(worst)
        return list(groups.values())


def _worst(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda each: each.excess)


def _describe(finding: Finding) -> str:
    return f"{finding.path[0]}    {eqreg.Path(finding.path[1:])}    {finding.text}"


def _describe_group(group: Sequence[Finding]) -> str:
    worst = _worst(group)
    if len(group) == 1:
        return _describe(worst)
    layers = listing(".".join(_NUMBER.findall(each.module)) for each in group)
    return f"{_NUMBER.sub('*', worst.module)} in layers {layers}; the worst is {_describe(worst)}"


def listing(names: Iterable[str]) -> str:
    """Join a few names, and count the others."""
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
