"""Finds the reference's call for each of the candidate's: by name, or else by weights and order."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import torch

from eqreg_torch._layers.nests import Leaves
from eqreg_torch._layers.runs import Call, Numbering, Record, Recording
from eqreg_torch._layers.tensors import (
    as_tensor,
    is_dense,
    is_plain,
    relative_error,
    shape,
    widened,
)
from eqreg_torch._layers.waits import Answers, Flag, read

_SAME_SUM = 0.01  # Of the norm. Rounding to bfloat16 moves a sum by a tenth of that.
_SAME_INPUT = 0.1


class _Totals(NamedTuple):
    """Sums over a module's weights, which no cast, transposition or fusion changes."""

    size: float = 0
    negatives: float = 0
    total: float = 0
    squares: float = 0

    def agree(self, other: _Totals) -> bool:
        is_near = abs(self.total - other.total) <= _SAME_SUM * math.sqrt(self.squares)
        return self.size > 0 and self[:2] == other[:2] and is_near


class Weights:
    """The totals of each module of one model."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.modules = dict(model.named_modules())
        self._model = model
        self._known: dict[str, _Totals] = {}

    def __getitem__(self, name: str) -> _Totals:
        if name not in self._known:
            own = (self._by_parameter[each] for each in self.modules[name].parameters())
            self._known[name] = _Totals(*map(sum, zip(*own, strict=True)))
        return self._known[name]

    @cached_property
    def _by_parameter(self) -> dict[torch.Tensor, _Totals]:
        weights = list(self._model.parameters())
        values = (each.detach() for each in weights)
        plain = [x if is_plain(x) and x.is_floating_point() else torch.zeros(0) for x in values]
        negatives = read(each.signbit().sum() for each in plain)
        sums = read(
            torch.stack([x.sum(), x.square().sum()]) for x in map(torch.Tensor.float, plain)
        )
        return {
            weight: _Totals(weight.numel(), count, *own)
            for weight, count, own in zip(weights, negatives, sums, strict=True)
        }


class Partners:
    """Pairs the candidate's calls as they begin.

    Attributes:
        found: The reference's call for each of the candidate's that has one.
        guessed: The candidate's calls that were paired without a name to go by.
    """

    def __init__(
        self,
        recording: Recording,
        weights: tuple[Weights, Weights],
        rename: Callable[[str], str],
        doubted: Collection[str],
        answers: Answers,
    ) -> None:
        self.found: dict[Call, Call] = {}
        self.guessed: set[Call] = set()
        self._theirs, self._ours = weights
        self._rename, self._doubted, self._answers = rename, doubted, answers
        self._free = {name: x for (name, role), x in recording.records.items() if role == "input"}
        self._named = set(map(rename, self._ours.modules))
        self._aliases: dict[str, str] = {}
        self._numbering = Numbering()

    def their_name(self, name: str) -> str:
        """Give the reference's name for one of the candidate's modules."""
        outer = next((each for each in _with_holders(name) if each in self._aliases), None)
        followed = outer and self._aliases[outer] + name[len(outer) :]
        if followed and followed in self._theirs.modules:
            return followed
        return name and self._rename(name)

    def pair(self, call: Call, inputs: Leaves) -> None:
        """Find the partner of a call, if it has one."""
        own = call.module_name
        name = self.their_name(own)
        is_named = name in self._theirs.modules
        if is_named and own not in self._aliases and (moved := self._moved(own, name)):
            name = self._aliases[own] = moved
        record = self._free.get(self._numbering.next(name)) if is_named else None
        if not is_named and own not in self._doubted and (record := self._guess(call, inputs)):
            self.guessed.add(call)
            if self._ours[own].size:
                self._aliases[own] = record.call.module_name
                self._numbering.next(record.call.module_name)
        # Calls whose first inputs differ in shape do unlike jobs, as with packed tokens.
        first = record and _first_inputs(call, inputs, record)
        if record and not (first and call.caller and shape(first[0]) != shape(first[1])):
            self.found[call] = self._free.pop(record.call.name).call

    def missing_layers(self) -> Iterator[tuple[Call, str]]:
        """Give each call that ran a stack of layers without one of the reference's."""
        callers = {theirs: ours for ours, theirs in self.found.items()}
        # A layer is there if any part of it has a partner.
        present = {outer for call in callers for outer in _with_holders(call.module_name)}
        stacks = set(map(self._stack_of, present))
        present.update(map(self.their_name, self._ours.modules))
        for call in (record.call for record in self._free.values()):
            name, caller = call.module_name, call.caller_among(callers)
            if _is_numbered(name) and name not in present and self._stack_of(name) in stacks:
                lack = self._theirs[caller.module_name].size
                lack -= self._ours[callers[caller].module_name].size
                if lack >= self._theirs[name].size > 0:  # Or else it may have been fused.
                    yield callers[caller], f"a layer is missing: the reference's {name}"

    def swapped_layers(self) -> Iterator[tuple[Call, str]]:
        """Give each call that ran two layers of a stack in another order than the reference."""
        by_caller: dict[Call, list[Call]] = {}
        for call in self.found:
            if call.caller and _is_numbered(call.module_name):
                by_caller.setdefault(call.caller, []).append(call)
        for caller, calls in by_caller.items():
            right = sorted(calls, key=lambda each: self.found[each].number)
            moved = [ours.name for ours, x in zip(calls, right, strict=True) if ours is not x]
            if len(moved) == 2:
                yield caller, "two layers are swapped: {} and {}".format(*moved)
            elif moved:
                yield caller, f"{len(moved)} layers are out of order, from {moved[0]} on"

    def _stack_of(self, name: str) -> tuple[str, type]:
        return name.rpartition(".")[0], type(self._theirs.modules[name])

    def _moved(self, own: str, name: str) -> str | None:
        """Find another layer of a stack whose weights this one has, in place of its namesake's."""
        if not _is_numbered(name) or self._ours[own].agree(self._theirs[name]):
            return None
        stack = name.rpartition(".")[0]
        layers = (key for key, _ in self._theirs.modules[stack].named_children())
        names = (f"{stack}.{key}" if stack else key for key in layers)
        free = (each for each in names if each in self._free)
        return next((each for each in free if self._ours[own].agree(self._theirs[each])), None)

    def _guess(self, call: Call, inputs: Leaves) -> Record | None:
        """Take the first call with as many weights and a like input, or with the same weights."""
        ours, kind = self._ours[call.module_name], type(self._ours.modules[call.module_name])
        options = []
        for record in self._free.values():
            name = record.call.module_name
            if name not in self._named and self._theirs[name].size == ours.size:
                first = _first_inputs(call, inputs, record)
                if first and shape(first[0]) == shape(first[1]):
                    is_other = type(self._theirs.modules[name]) is not kind
                    options.append((not ours.agree(self._theirs[name]), is_other, record, first))
        twins = [record for differs, _, record, _ in options if not differs]
        if len(twins) == 1:
            return twins[0]
        options.sort(key=lambda each: each[:2])
        for _, _, record, first in options:
            if self._answers.ask((call.name, "is like", record.call.name), _are_alike(*first)):
                return record
        return None


def _with_holders(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _is_numbered(name: str) -> bool:
    return name.rpartition(".")[2].isdecimal()


def _first_inputs(
    call: Call, inputs: Leaves, record: Record
) -> tuple[torch.Tensor, torch.Tensor] | None:
    pairs = record.partners(call, "input", inputs).items()
    return next(((record.values[theirs], as_tensor(inputs[ours])) for ours, theirs in pairs), None)


def _are_alike(expected: torch.Tensor, actual: torch.Tensor) -> Flag:
    if not (is_dense(expected) and is_dense(actual)):
        return False
    return relative_error(*widened(expected, actual.detach())) <= _SAME_INPUT
