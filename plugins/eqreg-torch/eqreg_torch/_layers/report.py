"""Draws the verdict from a replay: `LayerDiff` and its text, or a refusal if it shows nothing."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import torch

import eqreg
from eqreg_torch._layers.ledger import ROOT, Finding, path_of
from eqreg_torch._layers.nests import Keys, leaves
from eqreg_torch._layers.replay import Replay
from eqreg_torch._layers.runs import Call, Recording
from eqreg_torch._layers.tensors import Padding, as_tensor, is_dense, is_inexact
from eqreg_torch._layers.waits import read

IsIgnored = Callable[[eqreg.Path], bool]

_CULPRITS_SHOWN = 16
_NAMES_SHOWN = 3
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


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
        return (
            f"<LayerDiff: blames {_listing(name or ROOT for name in self.culprits) or 'nothing'}>"
        )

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
        lines += [f"{title}: {_listing(x)}" for title, x in {**notes, **self._notes}.items() if x]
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
    names = [each.module.split(".") for each in group]
    varies = [len(set(parts)) > 1 for parts in zip(*names, strict=True)]
    pattern = ".".join("*" if flag else part for part, flag in zip(names[0], varies, strict=True))
    layers = _listing(".".join(compress(name, varies)) for name in names)
    return f"{pattern} in layers {layers}; the worst is {_describe(worst)}"


def _listing(names: Iterable[str]) -> str:
    """Join a few names, and count the others."""
    listed = list(names)
    rest = len(listed) - _NAMES_SHOWN
    return ", ".join(listed[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def ignoring(patterns: Any) -> IsIgnored:
    """Make the test of whether patterns name a path of the report, its module or its output."""
    comparison = eqreg.Comparison(ignore=patterns)

    def forms(path: eqreg.Path) -> Iterator[Sequence[Hashable]]:
        yield path
        if path[0] != ROOT:
            yield *str(path[0]).partition("#")[0].split("."), *path[1:]
        else:
            yield path[1:]
            yield path[2:]

    def nest(keys: Sequence[Hashable], leaf: int) -> object:
        return {keys[0]: nest(keys[1:], leaf)} if keys else leaf

    def is_ignored(keys: Sequence[Hashable]) -> bool:
        """Ask the engine, by two nests that differ only there."""
        return comparison.equal(nest(keys, 0), nest(keys, 1))

    return lambda path: bool(patterns) and any(map(is_ignored, forms(path)))


def require_partners(recording: Recording, replay: Replay) -> None:
    """Refuse two models that have no call or no output in common."""
    ledger = replay.ledger

    def examples(calls: Sequence[Call]) -> str:
        return ", ".join(repr(call.name) for call in calls[1:4])

    if len(replay.partners.found) == 1 < min(len(recording.calls), len(replay.calls)):
        theirs = {call.module_name for call in recording.calls[1:]}
        has_names = any(replay.partners.their_name(x.module_name) in theirs for x in replay.calls)
        remedy = (
            "Those of one name get inputs of another shape, as when one model goes token by token"
            if has_names
            else "Map the candidate's names onto those with names="
        )
        raise eqreg.ComparisonError(
            f"no call of the candidate ({examples(replay.calls)}) has a partner in the reference "
            f"({examples(recording.calls)}). {remedy}"
        )
    if not replay.results:
        paths = [*ledger.skipped, *(entry.path for entry in ledger.entries)]
        alone = [str(path) for path in paths if path[:2] == (ROOT, "output")]
        raise eqreg.ComparisonError(
            "the two models return no tensor or number to compare"
            + (f". These have no partner: {', '.join(alone[:6])}" if alone else "")
        )


def conclude(
    recording: Recording, replay: Replay, own_output: object, is_ignored: IsIgnored
) -> LayerDiff:
    """Judge a replay. `own_output` is what the candidate gave when it ran by itself."""
    ledger, partners = replay.ledger, replay.partners
    for call, text in partners.missing_layers():
        ledger.blame(call, ("calls",), text)
    ledger.entries = [entry for entry in ledger.entries if not is_ignored(entry.path)]
    findings, stats = ledger.judge()
    blamed = {each.module for each in findings if not each.passed}
    for call, text in partners.swapped_layers():
        if call.module_name in blamed:  # Some stacks, as of experts, may run in any order.
            path = path_of(call, ("calls",))
            findings.append(Finding(call.module_name, path, math.inf, False, text))
    with_nan = _calls_with_nan(recording, ledger.padding, is_ignored)
    if any(with_nan.values()) and not blamed:
        raise eqreg.ComparisonError(
            f"the reference gives NaN from {next(iter(with_nan))} on, so what follows cannot be "
            "compared"
        )
    if not (blamed or any(entry.actual.numel() for entry in ledger.entries)):
        raise eqreg.ComparisonError("every value is ignored or empty, so nothing was compared")
    paired = {*partners.found, *partners.found.values()}
    unpaired = {
        side: [call.name for call in run.calls if call not in paired]
        for side, run in (("reference", recording), ("candidate", replay))
    }
    notes = {
        "calls that give NaN in the reference": list(with_nan),
        "tensors with no partner": list(map(str, ledger.skipped)),
    }
    end_to_end = _end_to_end(recording, replay, own_output, is_ignored)
    return LayerDiff(findings, stats, unpaired, notes, end_to_end)


def _calls_with_nan(
    recording: Recording, padding: Padding, is_ignored: IsIgnored
) -> dict[str, bool]:
    """For each of the reference's calls that gives a NaN, tell whether a tensor has only those."""

    def flags(value: torch.Tensor) -> torch.Tensor:
        is_nan, mask = value.isnan(), padding.unpadded(value)
        if mask is None:
            return torch.stack([is_nan.any(), is_nan.all()])
        return torch.stack([(is_nan & mask).any(), (is_nan | ~mask).all()])

    records = recording.records.items()
    made: list[tuple[Call, str, Mapping[Keys, torch.Tensor | None]]]
    made = [(x.call, role, x.values) for (_, role), x in records if role == "output"]
    made += [(x.call, "input_grad", x.gradients) for (_, r), x in reversed(records) if r == "input"]
    outputs = {
        path_of(call, (role, *keys)): flags(value)
        for call, role, values in made
        for keys, value in values.items()
        if value is not None and is_dense(value) and is_inexact(value)
    }
    found: dict[str, bool] = {}
    for path, (has_nan, is_all_nan) in zip(outputs, read(outputs.values()), strict=True):
        if has_nan and not is_ignored(path):
            name = str(path[0])
            found[name] = found.get(name, False) or is_all_nan
    return found


def _end_to_end(
    recording: Recording, replay: Replay, own_output: object, is_ignored: IsIgnored
) -> float | None:
    found, theirs = leaves(own_output), recording.records["", "output"].values
    ours = {
        keys: as_tensor(leaf).detach()
        for keys, leaf in found.items()
        if keys in replay.results and not is_ignored(eqreg.Path((ROOT, "output", *keys)))
    }
    pairs = [(theirs[replay.results[keys]], x) for keys, x in ours.items() if is_inexact(x)]
    masks = (replay.ledger.padding.unpadded(actual) for _, actual in pairs)
    at = {eqreg.Path((n,)): {"where": mask} for n, mask in enumerate(masks) if mask is not None}
    a, b = ([pair[side] for pair in pairs] for side in (0, 1))
    rows = eqreg.stats(a, b, rel_l2=0, check_dtype=False, equal_nan=True, at=at)
    return max((math.inf if row.nonfinite else row.rel_l2 for row in rows), default=None)
