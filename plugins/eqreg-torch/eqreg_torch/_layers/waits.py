"""Reads values from a device with a few waits for it, however many values there are."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import torch

import eqreg
from eqreg_torch._layers.tensors import is_plain

T = TypeVar("T")
Flag = bool | torch.Tensor

_BATCH_BYTES = 1 << 28
_MAX_RUNS = 5


def is_on_device(tensor: torch.Tensor) -> bool:
    """Tell whether reading a tensor means waiting for a device."""
    return not (tensor.is_cpu or tensor.is_meta)


def to_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Copy plain tensors to the host, joining those of one device and dtype into large batches."""
    copies: dict[int, torch.Tensor] = {}
    batches: defaultdict[Hashable, list[int]] = defaultdict(list)
    size = 0
    for number, tensor in enumerate(tensors):
        if is_on_device(tensor):
            size += tensor.nbytes
            batches[tensor.device, tensor.dtype, size // _BATCH_BYTES].append(number)
        else:
            copies[number] = tensor.clone()
    for batch in batches.values():
        joined = torch.cat([tensors[n].flatten() for n in batch]).cpu()
        parts = torch.split(joined, [tensors[n].numel() for n in batch])
        copies |= {n: part.view(tensors[n].shape) for n, part in zip(batch, parts, strict=True)}
    return [copies[number] for number in range(len(tensors))]


def read(values: Iterable[Flag]) -> list[Any]:
    """Give small tensors as numbers or lists of them."""
    return [each.tolist() for each in to_host(list(map(torch.as_tensor, values)))]


def same(a: torch.Tensor, b: torch.Tensor) -> Flag:
    """Tell whether two tensors are equal, as `eqreg.equal` does, but without waiting for it."""
    if not (is_on_device(a) and is_plain(a) and is_plain(b)):
        return a.is_meta or eqreg.equal(a, b)
    if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
        return False
    return ((a == b) | (a.isnan() & b.isnan())).all()


class Answers:
    """Answers a run's questions about tensors on a device by guessing, and checks them later."""

    def __init__(self) -> None:
        self.may_wait = False
        self._known: dict[Hashable, bool] = {}
        self._given: list[tuple[Hashable, Flag, bool]] = []

    def ask(self, question: Hashable, flag: Flag, *, guess: bool = False) -> bool:
        """Give the flag's value, or if that means waiting, what it was in the last run."""
        if self.may_wait or isinstance(flag, bool) or not is_on_device(flag):
            return bool(flag)
        answer = self._known.get(question, guess)
        self._given.append((question, flag, answer))
        return answer

    def check(self) -> bool:
        """Read all the flags at once, and tell whether each answer was right."""
        given, self._given = self._given, []
        truths = read(flag for _, flag, _ in given)
        self._known.update(zip((question for question, _, _ in given), truths, strict=True))
        return truths == [answer for _, _, answer in given]


def settled(run: Callable[[Answers], T]) -> T:
    """Repeat a run until all its answers were right, so that it went as if it had waited for each.

    On the host that is the first run.
    """
    answers = Answers()
    for _ in range(_MAX_RUNS):
        result = run(answers)
        if answers.check():
            return result
        del result
        gc.collect()  # A run holds a copy of each activation, in cycles.
    answers.may_wait = True  # The answers keep changing, as they may with random kernels.
    return run(answers)
