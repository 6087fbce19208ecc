"""Runs a model with a stop at the start and the end of each module's call."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

import eqreg
from eqreg_torch._layers.choices import Choice, Choices
from eqreg_torch._layers.gradients import Taps
from eqreg_torch._layers.nests import Leaves, leaves, put
from eqreg_torch._layers.tensors import as_tensor

Role = Literal["input", "output", "updated"]
"""What a value is to a call. An updated one is an argument that the call changed, or added to."""

Enter = Callable[[torch.nn.Module, tuple[Any, ...], dict[str, Any]], Any]
Leave = Callable[[torch.nn.Module, object, object], Any]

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


def submodules(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    """List the modules below the root that take hooks, which scripted ones do not."""
    for name, module in model.named_modules():
        if name and not isinstance(module, torch.jit.ScriptModule):
            yield name, module


@contextmanager
def intercepted(module: torch.nn.Module, enter: Enter, leave: Leave) -> Iterator[None]:
    """Have two hooks run around each call of a module, outside its own hooks and compiled code."""
    if compiled := _compiled_call(module):  # Its hooks would be compiled with it.

        def call(*args: Any, **kwargs: Any) -> object:
            args, kwargs = enter(module, args, kwargs) or (args, kwargs)
            output = compiled(*args, **kwargs)
            return output if (replaced := leave(module, args, output)) is None else replaced

        module._compiled_call_impl = call
        try:
            yield
        finally:
            module._compiled_call_impl = compiled
        return
    with (
        module.register_forward_pre_hook(_uncompiled(enter), prepend=True, with_kwargs=True),
        module.register_forward_hook(_uncompiled(leave)),
    ):
        yield


def _compiled_call(module: object) -> Callable[..., Any] | None:
    """Give what ``module.compile()`` has put in the place of a module's call."""
    return getattr(module, "_compiled_call_impl", None)


def _uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a hook out of ``torch.compile``, where it would split the very graph under test."""
    return lambda *args: None if torch.compiler.is_compiling() else hook(*args)


class Run(ABC):
    """One forward pass. A subclass sees the leaves of each call, and may replace them."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        self.calls: list[Call] = []
        self.taps = Taps()
        self._numbering = Numbering()
        self._frames: list[_Frame] = []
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

    def copy(self, leaf: object) -> torch.Tensor:
        """Copy a leaf, once for as long as it stays the same.

        Its version counter cannot tell that, since custom kernels write without advancing it.
        """
        if not isinstance(leaf, torch.Tensor):
            return as_tensor(leaf)
        if leaf not in self._copies or not _unchanged(leaf, self._copies[leaf]):
            self._copies[leaf] = leaf.detach().clone()
        kept: torch.Tensor = self._copies[leaf]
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
        frame.copies = {keys: self.copy(leaf) for keys, leaf in frame.given.items()}
        frame.buffers = self._buffers(module)
        self._hand_over()
        positional = tuple(arguments[key] for key in parameters[: len(args)])
        return positional, {key: arguments[key] for key in kwargs}

    def _leave(self, module: torch.nn.Module, args: object, output: object) -> object:
        self._choices.switch(on=False)
        while (frame := self._frames.pop()).module is not module:
            frame.undo.close()  # That call raised, and the model caught the error.
        updated = {
            keys: leaf
            for keys, leaf in leaves(frame.arguments).items()
            if keys not in frame.copies or not _unchanged(leaf, frame.copies[keys])
        }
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
        self._choices.switch(on=is_own and not _compiled_call(module))

    def _buffers(self, module: torch.nn.Module) -> dict[str, torch.Tensor]:
        return {name: self.copy(each) for name, each in module.named_buffers(recurse=False)}

    def _buffers_after(self, frame: _Frame) -> dict[str, Buffer]:
        caches = frame.module._non_persistent_buffers_set
        return {
            name: Buffer(values, values is not frame.buffers.get(name), name not in caches)
            for name, values in self._buffers(frame.module).items()
        }

    def _visit(self, call: Call, role: Role, found: Leaves) -> Leaves:
        dtypes = {leaf.dtype for leaf in found.values() if isinstance(leaf, torch.Tensor)}
        for each in (call, call.caller or call):
            each.dtypes |= dtypes
        return self.visit(call, role, found)


def _unchanged(leaf: object, copy: torch.Tensor) -> bool:
    return copy.is_meta or eqreg.equal(as_tensor(leaf).detach(), copy)


def _parameters(module: torch.nn.Module, count: int) -> list[Hashable]:
    """Name positional arguments, so that they meet the same ones when passed by keyword."""
    names: list[Hashable] = []
    with suppress(ValueError):  # A built-in has no signature.
        declared = inspect.signature(module.forward).parameters.values()
        names += [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names, *range(len(names), count)]
