"""Runs a model with a stop at the start and the end of each module's call, and records it."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from eqreg_torch._layers.hooks import (
    Choice,
    Choices,
    Gradient,
    Taps,
    compiled_call,
    intercepted,
    submodules,
)
from eqreg_torch._layers.nests import Keys, Leaves, leaves, put
from eqreg_torch._layers.state import Restore, saved_torch_generators
from eqreg_torch._layers.tensors import Padding, as_tensor
from eqreg_torch._layers.waits import Answers, same

Role = Literal["input", "output", "updated"]
"""What a value is to a call. An updated one is an argument that the call changed, or added to."""


Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(eq=False)
class Call:
    """One call of a module."""

    module_name: str
    name: str
    number: int
    """How many calls began before it."""
    caller: Call | None
    parameters: list[Hashable]
    """The names under which its positional arguments go, or their numbers if they have none."""
    dtypes: set[torch.dtype]
    """Those of its own weights, and of all that its own code was given or gave."""

    def caller_among(self, calls: Container[Call]) -> Call:
        """Find the nearest call above that is one of these. The root answers for itself."""
        if self.caller is None or self.caller in calls:
            return self.caller or self
        return self.caller.caller_among(calls)


@dataclass
class _Frame:
    """A call in progress, with its arguments as the caller passed and the module got them."""

    call: Call
    module: torch.nn.Module
    arguments: dict[Hashable, Any]
    passed: Leaves
    given: Leaves = field(default_factory=dict)
    copies: Leaves = field(default_factory=dict)
    buffers: dict[str, torch.Tensor] = field(default_factory=dict)
    undo: ExitStack = field(default_factory=ExitStack)


class Buffer(NamedTuple):
    """One of a module's buffers, after a call."""

    values: torch.Tensor
    is_written: bool
    is_persistent: bool


class Numbering:
    """Names calls: ``name``, then ``name#2``."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def next(self, name: str) -> str:
        """Name the next call of a module."""
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}#{self._counts[name]}"


class Run(ABC):
    """One forward pass. A subclass sees the leaves of each call, and may replace them."""

    def __init__(self, model: torch.nn.Module, answers: Answers) -> None:
        self.model, self.answers = model, answers
        self.calls: list[Call] = []
        self.taps = Taps()
        self._numbering = Numbering()
        self._frames: list[_Frame] = []
        self._copies: MutableMapping[torch.Tensor, tuple[torch.Tensor, int | None]]
        self._copies = WeakIdKeyDictionary()
        self._cleanup = ExitStack()
        self._choices = Choices(lambda choice: self.choose(self._frames[-1].call, choice))

    @abstractmethod
    def visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        """Look at a call's leaves, and give those that are to take the place of any."""

    @abstractmethod
    def visit_buffers(self, call: Call, buffers: Mapping[str, Buffer]) -> None:
        """Look at a module's own buffers after a call."""

    @abstractmethod
    def choose(self, call: Call, choice: Choice) -> torch.Tensor:
        """Look at a choice that a call's own code made, and give the indices to go on with."""

    def run(self, arguments: Arguments) -> None:
        """Call the model."""
        model = self.model
        with self._cleanup as cleanup:
            cleanup.callback(self._choices.switch, on=False)
            for name, module in submodules(model):
                cleanup.enter_context(intercepted(module, partial(self._enter, name), self._leave))
            args, kwargs = self._enter("", model, *arguments)
            self._leave(model, args, model(*args, **kwargs))

    def copy(self, leaf: object, place: Hashable) -> torch.Tensor:
        """Copy a leaf, once for as long as it stays the same. `place` names this step of a run."""
        if not isinstance(leaf, torch.Tensor):
            return as_tensor(leaf)
        kept, version = self._copies.get(leaf, (None, None))
        # The version counter gives only a guess, since kernels may write without advancing it.
        now = None if leaf.is_inference() else leaf._version
        guess = version == now
        if kept is None or not self.answers.ask(
            (place, guess), same(leaf.detach(), kept), guess=guess
        ):
            kept = leaf.detach().clone()
        self._copies[leaf] = kept, now
        return kept

    def _enter(
        self, name: str, module: torch.nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Arguments:
        self._choices.switch(on=False)
        parameters = _parameters(module, len(args))
        weights = (*module.parameters(recurse=False), *module.buffers(recurse=False))
        caller = self._frames[-1].call if self._frames else None
        dtypes = {each.dtype for each in weights}
        call = Call(name, self._numbering.next(name), len(self.calls), caller, parameters, dtypes)
        self.calls.append(call)
        arguments: dict[Hashable, Any] = dict(
            [*zip(parameters, args, strict=False), *kwargs.items()]
        )
        frame = _Frame(call, module, arguments, leaves(arguments))
        self._frames.append(frame)
        self._cleanup.push(frame.undo)
        for keys, leaf in self._visit(call, "input", frame.passed).items():
            put(arguments, keys, leaf, frame.undo)
        frame.given = leaves(arguments)
        frame.copies = {
            keys: self.copy(leaf, (call.name, "given", keys)) for keys, leaf in frame.given.items()
        }
        frame.buffers = self._buffers(frame, "buffer before")
        self._hand_over()
        positional = tuple(arguments[key] for key in parameters[: len(args)])
        return positional, {key: arguments[key] for key in kwargs}

    def _leave(self, module: torch.nn.Module, args: object, output: object) -> object:
        self._choices.switch(on=False)
        while (frame := self._frames.pop()).module is not module:
            frame.undo.close()  # That call raised, and the model caught the error.
        updated = dict(self._updated(frame))
        for keys, leaf in self._visit(frame.call, "output", leaves(output)).items():
            output = put(output, keys, leaf, self._cleanup)
        for keys, leaf in (updated | self._visit(frame.call, "updated", updated)).items():
            passed = frame.passed.get(keys)
            if updated[keys] is not frame.given.get(keys):
                put(frame.arguments, keys, leaf, self._cleanup)
            elif passed is not None and leaf is not passed:
                passed[...] = leaf  # The module worked in place, and its caller counts on that.
        self.visit_buffers(frame.call, self._buffers_after(frame))
        frame.undo.close()
        self._hand_over()
        return output

    def _hand_over(self) -> None:
        """Go back to a module's code, and watch its choices unless it is torch's or compiled."""
        module = self._frames[-1].module if self._frames else None
        is_own = module is not None and not type(module).forward.__module__.startswith("torch.")
        self._choices.switch(on=is_own and not compiled_call(module))

    def _updated(self, frame: _Frame) -> Iterator[tuple[Keys, object]]:
        """Find the leaves that a call changed in its arguments, or added to them."""
        for keys, leaf in leaves(frame.arguments).items():
            place = frame.call.name, "after", keys
            before, after = frame.copies.get(keys), self.copy(leaf, place)
            if before is None or not (
                after is before or self.answers.ask(place, same(after, before))
            ):
                yield keys, leaf

    def _buffers(self, frame: _Frame, moment: str) -> dict[str, torch.Tensor]:
        buffers = frame.module.named_buffers(recurse=False)
        return {name: self.copy(each, (frame.call.name, moment, name)) for name, each in buffers}

    def _buffers_after(self, frame: _Frame) -> dict[str, Buffer]:
        caches = frame.module._non_persistent_buffers_set
        return {
            name: Buffer(values, values is not frame.buffers.get(name), name not in caches)
            for name, values in self._buffers(frame, "buffer after").items()
        }

    def _visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        dtypes = {leaf.dtype for leaf in found.values() if isinstance(leaf, torch.Tensor)}
        for each in (call, call.caller or call):
            each.dtypes |= dtypes
        return self.visit(call, role, found)


def _parameters(module: torch.nn.Module, count: int) -> list[Hashable]:
    """Name positional arguments, so that they meet the same ones when passed by keyword."""
    names: list[Hashable] = []
    with suppress(ValueError):  # A built-in has no signature.
        declared = inspect.signature(module.forward).parameters.values()
        names += [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names, *range(len(names), count)]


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
                are_unrelated = role == "output" and _are_other_outputs(call, first, tensors[0])
                pairs |= {} if are_unrelated else {tensors[0]: first}
        return {keys: pairs[keys] for keys in found if keys in pairs}

    def _renamed_parameters(self, call: Call) -> dict[Hashable, Hashable]:
        """Pair by position the parameters whose names the other side does not know."""
        ours, theirs = call.parameters, self.call.parameters
        return {
            own: other
            for own, other in zip(ours, theirs, strict=False)
            if own not in theirs and other not in ours
        }


def _are_other_outputs(call: Call, a: Keys, b: Keys) -> bool:
    """Tell whether both lie deep in an output, or a model's user would get them by other names."""
    are_named = all(keys and isinstance(keys[0], str) for keys in (a, b))
    return min(len(a), len(b)) > 1 or (are_named and call.caller is None)


class Recording(Run):
    """The reference's run, in which all that passes between modules is kept."""

    def __init__(self, model: torch.nn.Module, padding: Padding, answers: Answers) -> None:
        super().__init__(model, answers)
        self.buffers: dict[Call, Mapping[str, Buffer]] = {}
        self.choices: dict[Call, list[Choice]] = defaultdict(list)
        self._padding = padding
        self.records: dict[tuple[str, Role], Record] = {}
        self._cached = WeakIdKeyDictionary()

    def visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        values = {keys: self.copy(leaf, (call.name, role, keys)) for keys, leaf in found.items()}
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
        gradient = self._padding.zeroed(gradient)
        record.gradients[keys] = gradient.clone()
        return gradient
