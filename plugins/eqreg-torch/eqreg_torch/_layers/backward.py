"""The backward passes of both models, from the same random gradients of their outputs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch

import eqreg
from eqreg_torch._layers.calls import Call
from eqreg_torch._layers.gradients import Gradient
from eqreg_torch._layers.ledger import Entry, Ledger, path_of, relative_name
from eqreg_torch._layers.nests import Keys
from eqreg_torch._layers.recording import Record, Recording
from eqreg_torch._layers.replay import Replay
from eqreg_torch._layers.tensors import is_dense, widened

_SAME_WEIGHTS = 0.1


def compare_gradients(recording: Recording, replay: Replay) -> None:
    """Run both backward passes, and enter the gradients of parameters after all others."""
    ledger = replay.ledger
    _seed(recording.records["", "output"], replay.results.values(), ledger)
    expected = recording.taps.backward(recording.model)
    actual = replay.taps.backward(replay.model)

    theirs = dict(recording.model.named_parameters(remove_duplicate=False))
    ours = list(_parameters(replay.model, ledger.partners))
    holders: defaultdict[torch.Tensor, set[str]] = defaultdict(set)
    for _, _, parameter, call in ours:
        holders[parameter].add(call.module_name)
    for module, name, parameter, call in ours:
        path = path_of(call, ("parameter_grad", relative_name(_join(module, name), call)))
        partner = theirs.get(_join(replay.partners.their_name(module), name))
        if partner is None or not _same_weights(partner, parameter):
            ledger.skipped.append(path)
        elif partner.requires_grad:
            outputs = recording.records.get((ledger.partners[call].name, "output"))
            entry = Entry(
                call,
                path,
                _or_zeros(expected.get(partner), partner),
                _or_zeros(actual.get(parameter), parameter),
                is_gradient=True,
                scale=_bias_scale(parameter, outputs),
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
        where = ledger.unpadded(value)
        outputs.gradients[keys] = drawn if where is None else drawn * where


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


def _same_weights(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Tell whether gradients can be alike, which they cannot if a port transposed a matrix."""
    return eqreg.equal(
        a.detach(), b.detach(), check_dtype=False, rel_l2=_SAME_WEIGHTS, equal_nan=True
    )


def _or_zeros(gradient: Gradient, parameter: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(parameter) if gradient is None else gradient.to_dense()


def _bias_scale(parameter: torch.Tensor, outputs: Record | None) -> float:
    """Give the size of the terms that sum to a bias's gradient.

    Before a softmax or a norm they cancel exactly, and all that is left of them is rounding.
    """
    if parameter.ndim > 1 or outputs is None:
        return 0
    terms = [each for each in outputs.gradients.values() if each is not None and is_dense(each)]
    norm = math.hypot(*(float(widened(each, each)[1].norm()) for each in terms))
    return norm / math.sqrt(parameter.numel() or 1) if math.isfinite(norm) else 0
