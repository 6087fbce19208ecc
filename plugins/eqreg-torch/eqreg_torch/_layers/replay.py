"""The candidate's run, in which each value is measured and then replaced by the reference's.

So no error travels on, and each call is judged by what it made of the right inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

from eqreg_torch._layers.calls import Call, Numbering, Role, Run
from eqreg_torch._layers.gradients import Gradient
from eqreg_torch._layers.ledger import Entry, Ledger, Site, path_of
from eqreg_torch._layers.nests import Keys, Leaves, families
from eqreg_torch._layers.recording import Record, Recording
from eqreg_torch._layers.tensors import as_tensor, cast, like_leaf, same_kind, shape


class Replay(Run):
    """Holds a candidate to the recording of a reference."""

    def __init__(
        self,
        model: torch.nn.Module,
        recording: Recording,
        rename: Callable[[str], str],
        ledger: Ledger,
    ) -> None:
        super().__init__(model)
        self.results: list[Keys] = []
        """Which of the reference's final outputs have a partner."""
        self._records, self.rename, self.ledger = recording.records, rename, ledger
        self._their_numbering = Numbering()

    def visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        if role == "input":
            self._find_partner(call, found)
        partner = self.ledger.partners.get(call)
        record = self._records.get((partner.name, role)) if partner else None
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
            actual = self.copy(leaf)
            values = self.ledger.measure(site, expected, actual)
            if theirs in record.gradients and isinstance(leaf, torch.Tensor):
                on_gradient = partial(self._on_gradient, site, record, theirs, actual)
                replaced[site.keys] = self.taps.tap(leaf, values, on_gradient)
            elif values is not actual:
                new = self._in_place_of(leaf, values)
                replaced[site.keys] = shared.setdefault((id(leaf), id(expected)), new)
        return replaced

    def _find_partner(self, call: Call, inputs: Leaves) -> None:
        name = self._their_numbering.next(self.rename(call.module_name) if call.caller else "")
        if record := self._records.get((name, "input")):
            # Calls whose first inputs differ in shape do unlike jobs, as with packed tokens.
            first = list(record.partners(call, "input", inputs).items())[:1]
            if all(shape(as_tensor(inputs[a])) == shape(record.values[b]) for a, b in first):
                self.ledger.partners[call] = record.call

    def _check_families(self, call: Call, record: Record, found: Leaves) -> None:
        """Blame another distribution or transform, which may have no tensor to differ in."""
        expected, actual = families(record.values), families(found)
        if not (expected and actual) or expected == actual:
            return
        misfit = f"{', '.join(expected)} != {', '.join(actual)}"
        blamed = (each.call.module_name for each in self.ledger.entries if each.misfit == misfit)
        if not any(name.startswith(call.module_name) for name in blamed):  # It hands a child's on.
            nothing, path = torch.empty(0), path_of(call, ("output", "distribution"))
            self.ledger.entries.append(Entry(call, path, nothing, nothing, misfit=misfit))

    def _line_up(
        self, call: Call, role: Role, found: Leaves, record: Record
    ) -> list[tuple[Site, Keys]]:
        """Give the leaves that can be measured, each with its partner, and account for the rest."""
        pairs = record.partners(call, role, found)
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
                self.ledger.entries.append(Entry(call, path, expected, self.copy(actual)))
            else:
                alone.append(keys)
        if role == "output" and call.caller is None:
            self.results = list(pairs.values())
        # What one side alone does in place shows, if it matters, in what the caller makes of it.
        if role != "updated" or is_result:
            self.ledger.skipped += [path_of(call, (role, *keys)) for keys in alone]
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
        return self.ledger.measure(site, expected, actual, gradient=True).clone()
