"""The reference's run, in which all that passes between modules is kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.utils.weak import WeakIdKeyDictionary

from eqreg_torch._layers.calls import Buffer, Call, Role, Run
from eqreg_torch._layers.choices import Choice
from eqreg_torch._layers.gradients import Gradient
from eqreg_torch._layers.nests import Keys, Leaves
from eqreg_torch._layers.state import Restore, saved_torch_generators


@dataclass
class Record:
    """The inputs, the outputs or the updated arguments of one of the reference's calls."""

    call: Call
    values: dict[Keys, torch.Tensor]
    restore_generators: Restore
    gradients: dict[Keys, Gradient] = field(default_factory=dict)
    """For each value that has a gradient. The backward pass fills them in."""

    def partners(self, call: Call, role: Role, found: Leaves) -> dict[Keys, Keys]:
        """Pair the keys of a candidate's leaves with those of the record."""
        pairs = {keys: keys for keys in found if keys in self.values}
        tensors = [keys for keys, leaf in found.items() if isinstance(leaf, torch.Tensor)]
        if role != "output":
            renamed = self._renamed_parameters(call)
            moved = {keys: (renamed[keys[0]], *keys[1:]) for keys in tensors if keys[0] in renamed}
            pairs |= {keys: theirs for keys, theirs in moved.items() if theirs in self.values}
        # One module may return a tensor where the other returns a tuple that starts with it.
        if role != "updated" and tensors and tensors[0] not in pairs:
            first = next((keys for keys, value in self.values.items() if value.ndim), None)
            if first is not None and first not in pairs.values():
                are_both_nested = role == "output" and min(len(first), len(tensors[0])) > 1
                pairs |= {} if are_both_nested else {tensors[0]: first}
        return {keys: pairs[keys] for keys in found if keys in pairs}

    def _renamed_parameters(self, call: Call) -> dict[Hashable, Hashable]:
        """Pair by position the parameters whose names the other side does not know."""
        ours, theirs = call.parameters, self.call.parameters
        return {
            own: other
            for own, other in zip(ours, theirs, strict=False)
            if own not in theirs and other not in ours
        }


class Recording(Run):
    """Keeps a record of each call."""

    def __init__(
        self, model: torch.nn.Module, unpadded: Callable[[torch.Tensor], torch.Tensor]
    ) -> None:
        super().__init__(model)
        self.buffers: dict[Call, Mapping[str, Buffer]] = {}
        self.choices: dict[Call, list[Choice]] = defaultdict(list)
        self._unpadded = unpadded
        self.records: dict[tuple[str, Role], Record] = {}
        self._cached = WeakIdKeyDictionary()

    def visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        values = {keys: self.copy(leaf) for keys, leaf in found.items()}
        record = self.records[call.name, role] = Record(call, values, saved_torch_generators())
        tapped = {}
        for keys, leaf in found.items():
            if not (torch.is_grad_enabled() and getattr(leaf, "requires_grad", False)):
                continue
            # Each layer is handed the caches of all before it, which would cost a tap apiece.
            if role != "input" or leaf not in self._cached:
                record.gradients[keys] = None
                tapped[keys] = self.taps.tap(leaf, values[keys], partial(self._keep, record, keys))
            if role == "updated" and len(keys) > 1:
                self._cached[tapped[keys]] = True
        return tapped

    def visit_buffers(self, call: Call, buffers: Mapping[str, Buffer]) -> None:
        self.buffers[call] = buffers

    def choose(self, call: Call, choice: Choice) -> torch.Tensor:
        kept = choice._replace(scores=choice.scores.clone(), indices=choice.indices.clone())
        self.choices[call].append(kept)
        return choice.indices

    def _keep(self, record: Record, keys: Keys, gradient: Gradient) -> Gradient:
        if gradient is None:
            return record.gradients[keys]  # At the model's output, this is where the pass starts.
        gradient = self._unpadded(gradient)
        record.gradients[keys] = gradient.clone()
        return gradient
