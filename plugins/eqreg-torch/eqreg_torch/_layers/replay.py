"""The candidate's run, in which each value is measured and then replaced by the reference's.

So no error travels on, and each call is judged by what it made of the right inputs.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import torch

import eqreg
from eqreg_torch._layers.hooks import Choice, Gradient
from eqreg_torch._layers.ledger import Entry, Ledger, Site, path_of, relative_name
from eqreg_torch._layers.nests import Keys, Leaves, families
from eqreg_torch._layers.runs import Buffer, Call, Record, Recording, Role, Run
from eqreg_torch._layers.tensors import (
    as_tensor,
    cast,
    is_dense,
    is_inexact,
    like_leaf,
    same_kind,
    shape,
    widened,
)
from eqreg_torch._layers.waits import read

_SAME_WEIGHTS = 0.1


class Replay(Run):
    """Holds a candidate to the recording of a reference."""

    def __init__(
        self,
        model: torch.nn.Module,
        recording: Recording,
        ledger: Ledger,
        *,
        has_own_arguments: bool,
    ) -> None:
        super().__init__(model, ledger.answers)
        self.results: dict[Keys, Keys] = {}
        """The keys of the reference's final outputs, by those of their partners."""
        self.partners, self.ledger = ledger.partners, ledger
        self._recording, self._has_own_arguments = recording, has_own_arguments
        self._choices_made: Counter[Call] = Counter()

    def visit_buffers(self, call: Call, buffers: Mapping[str, Buffer]) -> None:
        if not (partner := self.partners.found.get(call)):
            return
        theirs = dict(self._recording.buffers[partner])
        others = [name for name, each in theirs.items() if each.is_written and name not in buffers]
        for name, own in buffers.items():
            renamed = others.pop(0) if others and own.is_written and name not in theirs else name
            self._compare_buffers(call, name, theirs.pop(renamed, None), own)
        for name, other in theirs.items():
            self._compare_buffers(call, name, other, None)

    def choose(self, call: Call, choice: Choice) -> torch.Tensor:
        partner, number = self.partners.found.get(call), self._choices_made[call]
        self._choices_made[call] += 1
        for theirs in self._recording.choices[partner][number : number + 1] if partner else ():
            return choice.following(theirs, self.ledger.bound(call, choice.scores))
        return choice.indices

    def visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        if role == "input":
            self.partners.pair(call, found)
            if call.caller is None and self._has_own_arguments:
                return {}
        partner = self.partners.found.get(call)
        record = self._recording.records.get((partner.name, role)) if partner else None
        if record is None:
            return {}
        # At each step, since two kernels may draw unlike amounts for the same result.
        record.restore_generators()
        if role == "output":
            self._check_families(call, record, found)
        replaced: Leaves = {}
        # Attention takes another route if its query `is` its key, so one tensor stays one.
        shared: dict[tuple[int, int], object] = {}
        for site, theirs in self._line_up(call, role, found, record):
            leaf, expected = found[site.keys], record.values[theirs]
            actual = self.copy(leaf, (call.name, role, site.keys))
            values = self.ledger.measure(site, expected, actual)
            if theirs in record.gradients and isinstance(leaf, torch.Tensor):
                on_gradient = partial(self._on_gradient, site, record, theirs, actual)
                replaced[site.keys] = self.taps.tap(leaf, values, on_gradient)
            elif values is not actual:
                new = self._in_place_of(leaf, values)
                replaced[site.keys] = shared.setdefault((id(leaf), id(expected)), new)
        return replaced

    def wrong_guesses(self) -> set[str]:
        """Name the modules whose guessed partners do another job, as if one adds a residual too.

        A real fault ends where its output is replaced. A wrong guess gets the caller blamed too.
        """
        guessed = self.partners.guessed
        failed = [each for each in self.ledger.judge()[0] if not each.passed] if guessed else []
        blamed = {each.module for each in failed}
        entries = self.ledger.entries
        misshapen = {x.call.module_name for x in entries if shape(x.expected) != shape(x.actual)}
        wrong: set[str] = set()
        for call in sorted(guessed, key=lambda each: each.number):
            name, caller = call.module_name, call.caller_among(self.partners.found).module_name
            if name in misshapen or (name in blamed and caller in blamed - wrong):
                wrong.add(name)
        return wrong

    def _compare_buffers(
        self, call: Call, name: str, theirs: Buffer | None, ours: Buffer | None
    ) -> None:
        """Measure what either side wrote to its module, such as a running mean."""
        written = [each for each in (theirs, ours) if each and each.is_written]
        keys = "buffer", name
        if written and theirs and ours and shape(theirs.values) == shape(ours.values):
            self.ledger.entries.append(Entry(call, path_of(call, keys), theirs.values, ours.values))
        elif any(each.is_persistent and is_inexact(each.values) for each in written):
            self.ledger.blame(call, keys, "it is written to, and has no partner")

    def _check_families(self, call: Call, record: Record, found: Leaves) -> None:
        """Blame another distribution or transform, which may have no tensor to differ in."""
        expected, actual = families(record.values), families(found)
        if not (expected and actual) or expected == actual:
            return
        misfit = f"{', '.join(expected)} != {', '.join(actual)}"
        blamed = (each.call for each in self.ledger.entries if each.misfit == misfit)
        if not any(each.number > call.number for each in blamed):  # It hands a child's on.
            self.ledger.blame(call, ("output", "distribution"), misfit)

    def _line_up(
        self, call: Call, role: Role, found: Leaves, record: Record
    ) -> list[tuple[Site, Keys]]:
        """Give the leaves that can be measured, each with its partner, and account for the rest."""
        pairs = record.partners(call, role, found)
        if call in self.partners.guessed:  # Of its other values, nothing says which is which.
            pairs = dict(islice(pairs.items(), role != "updated"))
        lined_up, paired = [], set(pairs.values())
        unpaired = [(keys, as_tensor(leaf)) for keys, leaf in found.items() if keys not in pairs]
        unpaired += [(keys, value) for keys, value in record.values.items() if keys not in paired]
        # A lone number is a setting, unless the model gives it, as it does a loss.
        is_result = call.caller is None and role != "input"
        alone = [keys for keys, value in unpaired if value.ndim or is_result]
        for number, (keys, theirs) in enumerate(pairs.items()):
            if role == "input" and type(found[keys]) is bool:
                continue  # A flag such as is_causal goes with the kernel.
            expected, actual = record.values[theirs], as_tensor(found[keys])
            if same_kind(expected, actual) and shape(expected) == shape(actual):
                lined_up.append((Site(call, role, keys), theirs))
            elif role == "output" and (number == 0 or call.caller is None):
                path = path_of(call, (role, *keys))
                self.ledger.entries.append(Entry(call, path, expected, self.copy(actual, path)))
            else:
                alone.append(keys)
        if role == "output" and call.caller is None:
            self.results = pairs
        for keys in alone:
            # No caller is left to answer for a result. Of a distribution, the family is judged.
            if is_result and role == "output" and not families([keys]):
                side = "candidate" if keys in found else "reference"
                self.ledger.blame(call, (role, *keys), f"only the {side} has it")
            # What one side alone does in place shows, if it matters, in its caller's work.
            elif (role != "updated" or is_result) and call not in self.partners.guessed:
                self.ledger.skipped.append(path_of(call, (role, *keys)))
        return lined_up

    def _in_place_of(self, leaf: object, values: torch.Tensor) -> object:
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad:
            # The reference has no gradient here. Cutting ours too would hide a missing `detach`.
            return self.taps.tap(leaf, values, lambda gradient: gradient)
        return like_leaf(values, leaf)

    def _on_gradient(
        self, site: Site, record: Record, theirs: Keys, value: torch.Tensor, actual: Gradient
    ) -> Gradient:
        expected = record.gradients[theirs]
        if site.call.caller is None and site.role != "input":
            return None if expected is None else cast(expected, value.dtype, value.device).clone()
        if expected is None and actual is None:
            return None
        expected = torch.zeros_like(record.values[theirs]) if expected is None else expected
        actual = torch.zeros_like(value) if actual is None else actual.clone()
        return self.ledger.measure_gradient(site, expected, actual)


def compare_gradients(recording: Recording, replay: Replay) -> None:
    """Run both backward passes, and enter the gradients of parameters after all others."""
    ledger = replay.ledger
    _seed(recording.records["", "output"], replay.results.values(), ledger)
    expected = recording.taps.backward(recording.model)
    actual = replay.taps.backward(replay.model)

    found, theirs = (
        replay.partners.found,
        dict(recording.model.named_parameters(remove_duplicate=False)),
    )
    holders: defaultdict[torch.Tensor, set[str]] = defaultdict(set)
    pairs: dict[eqreg.Path, tuple[Call, torch.Tensor, torch.Tensor]] = {}
    for module, name, parameter, call in _parameters(replay.model, found):
        holders[parameter].add(call.module_name)
        path = path_of(call, ("parameter_grad", relative_name(_join(module, name), call)))
        if (their_name := _join(replay.partners.their_name(module), name)) in theirs:
            pairs[path] = call, theirs[their_name], parameter
        else:
            ledger.skipped.append(path)
    alike = _with_same_weights([pair[1:] for pair in pairs.values()])
    scales = read(
        _bias_scale(parameter, recording.records.get((found[call].name, "output")))
        for call, _, parameter in pairs.values()
    )
    for number, (path, (call, partner, parameter)) in enumerate(pairs.items()):
        if number not in alike:
            ledger.skipped.append(path)
        elif partner.requires_grad:
            entry = Entry(
                call,
                path,
                _or_zeros(expected.get(partner), partner),
                _or_zeros(actual.get(parameter), parameter),
                is_gradient=True,
                scale=scales[number],
                also_blames=frozenset(holders[parameter] - {call.module_name}),
            )
            ledger.entries.append(entry)


def _seed(outputs: Record, paired: Iterable[Keys], ledger: Ledger) -> None:
    """Draw a gradient for each output. That of a sum would vanish in a softmax or a norm."""
    results = {keys: outputs.values[keys] for keys in paired if keys in outputs.gradients}
    if not results:
        raise eqreg.ComparisonError("backward=True, but no output of the reference has a gradient")
    generator = torch.Generator().manual_seed(0)
    # One norm for all, or logits would drown a loss; of a size that suits float16 at both ends.
    norm = max(value.numel() for value in results.values()) ** 0.25
    for keys, value in results.items():
        if not is_dense(value):
            outputs.gradients[keys] = torch.randn_like(value)
            continue
        drawn = torch.randn(value.shape, generator=generator, device="cpu")
        drawn = (drawn * norm / drawn.norm()).to(value)
        outputs.gradients[keys] = ledger.padding.zeroed(drawn)


def _parameters(
    model: torch.nn.Module, paired: Iterable[Call]
) -> Iterator[tuple[str, str, torch.Tensor, Call]]:
    """Give each parameter's module, its own name, itself, and the call that answers for it."""
    calls = {call.module_name: call for call in reversed(list(paired))}
    for module_name, module in model.named_modules():
        holder = module_name
        while holder not in calls:  # Some modules only lend their weights to a parent.
            holder = holder.rpartition(".")[0]
        for name, parameter in module.named_parameters(recurse=False):
            yield module_name, name, parameter, calls[holder]


def _join(module: str, name: str) -> str:
    return f"{module}.{name}" if module else name


def _with_same_weights(pairs: Sequence[Sequence[torch.Tensor]]) -> set[Hashable]:
    """Number the pairs whose gradients can be alike, unlike those that a port transposed."""
    a, b = ([pair[side].detach() for pair in pairs] for side in (0, 1))
    rows = eqreg.stats(a, b, check_dtype=False, rel_l2=_SAME_WEIGHTS, equal_nan=True)
    return {row.path[0] for row in rows if row.passed}


def _or_zeros(gradient: Gradient, parameter: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(parameter) if gradient is None else gradient.to_dense()


def _bias_scale(parameter: torch.Tensor, outputs: Record | None) -> torch.Tensor:
    """Give the size of the terms that sum to a bias's gradient.

    Before a softmax or a norm they cancel exactly, and all that is left of them is rounding.
    """
    gradients = outputs.gradients.values() if outputs and parameter.ndim <= 1 else ()
    norms = [widened(x, x)[1].norm() for x in gradients if x is not None and is_dense(x)]
    if not norms:
        return torch.zeros((), device="cpu")
    norm: torch.Tensor = torch.stack([each.to(parameter.device) for each in norms]).norm()
    return norm.nan_to_num(0, 0) / math.sqrt(parameter.numel() or 1)
