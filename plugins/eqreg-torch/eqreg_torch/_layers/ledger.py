"""Collects each pair of values that is to be judged, under the call that answers for it."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

import eqreg
from eqreg_torch._layers import tensors
from eqreg_torch._layers.calls import Call, Role
from eqreg_torch._layers.nests import Keys

ROOT = "<root>"
MAX_BOUND = 0.5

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


@dataclass
class Ledger:
    """What was found in the candidate's run, in the order of execution."""

    where: torch.Tensor | None
    rel_l2: float | None
    partners: dict[Call, Call]
    """The reference's call for each of the candidate's that has one."""
    where_fitted: bool = False
    entries: list[Entry] = field(default_factory=list)
    skipped: list[eqreg.Path] = field(default_factory=list)
    """Tensors that only one side has, or that are of unlike kinds."""
    _judged: MutableMapping[torch.Tensor, tuple[torch.Tensor | None, bool]] = field(
        default_factory=WeakIdKeyDictionary
    )
    """For a value of the candidate, what it was last held to, and whether it was just that."""

    def measure(
        self, site: Site, expected: torch.Tensor, actual: torch.Tensor, *, gradient: bool = False
    ) -> torch.Tensor:
        """Enter a pair, and give the values to go on with: `actual` itself if it will do.

        A bad output is the fault of the module, and a bad input that of its caller. With
        gradients it is the other way round.
        """
        call, role, keys = site
        by_caller = (role == "input") != gradient
        judged, was_unchanged = self._judged.get(actual, (None, False))
        if judged is expected and was_unchanged and by_caller:
            return actual
        unpadded, unfilled = self.unpadded(actual), tensors.unfilled(expected, actual)
        where = tensors.both(unpadded, unfilled)
        # Erasing a difference in the padding would hide that a later module lets it leak.
        alike = unpadded is None or tensors.padding_errs_alike(expected, actual, unpadded)
        values = tensors.replacement(expected, actual, unfilled if alike else where)
        unchanged = eqreg.equal(values, actual)
        self._judged[actual] = expected, unchanged

        keys = (f"{role}_grad" if gradient else role, *keys)
        if by_caller:
            caller = self.paired_caller(call)
            call, keys = caller, ("calls", relative_name(call.name, caller), *keys)
        hands_on_right_value = unchanged and by_caller
        # As a model does whose hooks collect hidden states before they are replaced.
        hands_on_blamed_value = not unchanged and judged is expected
        if not (hands_on_right_value or hands_on_blamed_value):
            self.entries.append(Entry(call, path_of(call, keys), expected, actual, where, gradient))
        return actual if unchanged else values

    def blame(self, call: Call, keys: Keys, misfit: str) -> None:
        """Enter a fault that no pair of tensors can show."""
        nothing = torch.empty(0)
        self.entries.append(Entry(call, path_of(call, keys), nothing, nothing, misfit=misfit))

    def bound(self, call: Call, *values: torch.Tensor, is_gradient: bool = False) -> float:
        """Go by all dtypes that a call handled: float32 logits of bfloat16 weights are coarse."""
        if self.rel_l2 is not None:
            return self.rel_l2
        handled = call.dtypes | self.partners[call].dtypes
        # Beside float8 weights, a bound for float8 would let any bug in the wider values pass.
        dtypes = {each for each in handled if each.itemsize > 1} | {x.dtype for x in values}
        floats = (each for each in dtypes if each.is_floating_point or each.is_complex)
        eps = max((torch.finfo(each).eps for each in floats), default=0)
        wide = _WIDE_GRADIENT if is_gradient else _WIDE
        return min(eps * (_NARROW if eps > torch.finfo(torch.float32).eps else wide), MAX_BOUND)

    def unpadded(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """Give the positions of a tensor that `where` selects; None for all."""
        mask = None if self.where is None else tensors.unpadded(tensor, self.where)
        self.where_fitted |= mask is not None
        return mask

    def paired_caller(self, call: Call) -> Call:
        """Find the nearest call above that has a partner. The root answers for itself."""
        while call.caller is not None:
            call = call.caller
            if call in self.partners:
                break
        return call
