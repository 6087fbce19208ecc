"""`trace` and `diff_layers`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

import eqreg
from eqreg_torch._layers.backward import compare_gradients
from eqreg_torch._layers.calls import Arguments, Call, Numbering, outside_compiled_code, submodules
from eqreg_torch._layers.ledger import ROOT, Ledger
from eqreg_torch._layers.nests import copy_nest
from eqreg_torch._layers.recording import Recording
from eqreg_torch._layers.replay import Replay
from eqreg_torch._layers.state import preserved, same_random_state
from eqreg_torch._layers.tensors import as_tensor, cast, fills, is_inexact
from eqreg_torch._layers.verdict import LayerDiff, judge


def trace(model: torch.nn.Module, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Call a model, and give a copy of the output of each module's call, as the calls end.

    A module's second call is ``"name#2"``, and the model's own is ``""``. The model, the
    arguments and the random state are left as they were.
    """
    outputs: dict[str, Any] = {}
    numbering = Numbering()

    def keep(name: str, module: object, inputs: object, output: object) -> None:
        outputs[numbering.next(name)] = copy_nest(output, _detached_copy, modules)

    with preserved(model), ExitStack() as hooks, torch.no_grad():
        modules = list(model.modules())
        for name, module in submodules(model):
            hook = outside_compiled_code(partial(keep, name))
            hooks.enter_context(module.register_forward_hook(hook))
        args, kwargs = copy_nest((args, kwargs), _detached_copy, modules)
        keep("", model, args, model(*args, **kwargs))
    return outputs


def diff_layers(
    reference: torch.nn.Module,
    candidate: torch.nn.Module,
    /,
    args: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    names: Mapping[str, str] | None = None,
    where: object = None,
    rel_l2: float | None = None,
    backward: bool = False,
) -> LayerDiff:
    """Call two models with the same arguments, and find the modules that make them differ.

    Each of the candidate's calls gets the reference's inputs, so it answers for its own error
    alone. The models, the arguments and the random state are left as they were.

    Args:
        reference: The model that is right.
        candidate: Its port, or the same model with another kernel, dtype or device.
        args: The positional arguments, or a lone tensor.
        kwargs: The keyword arguments.
        names: Regular expressions and their replacements, which turn the candidate's names of
            modules into the reference's.
        where: A mask that is false or 0 at padding, such as ``attention_mask``.
        rel_l2: The error past which a module is blamed. By default, a multiple of the eps of
            the coarsest dtype that the call handles.
        backward: Compare the gradients of inputs and parameters too.

    Raises:
        ComparisonError: If no call or no output has a partner.
    """
    if not isinstance(args, (tuple, list, torch.Tensor)):
        raise TypeError(f"args is a tuple, not a {type(args).__name__}; keywords go in kwargs")
    arguments = ((args,) if isinstance(args, torch.Tensor) else tuple(args)), dict(kwargs or {})
    eqreg.check_options(rel_l2=rel_l2, rename=names or {})
    ledger = Ledger(None if where is None else _mask(where))
    recording = Recording(reference)
    replay = Replay(candidate, recording, partial(_rename, names or {}), ledger)

    with preserved(reference), preserved(candidate), torch.set_grad_enabled(backward):
        # A module that is part of both must start each run in the same state.
        sharing = not set(reference.modules()).isdisjoint(candidate.modules())
        with preserved(reference) if sharing else same_random_state():
            recording.run(_arguments_for(reference, candidate, arguments))
        replay.run(_arguments_for(candidate, reference, arguments))
        _require_partners(recording, replay, ledger)
        if backward:
            compare_gradients(recording, replay)

    paired = {*ledger.partners, *ledger.partners.values()}
    unpaired = {
        side: [call.name for call in run.calls if call not in paired]
        for side, run in (("reference", recording), ("candidate", replay))
    }
    return LayerDiff(*judge(ledger, rel_l2), unpaired, ledger.skipped)


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _rename(names: Mapping[str, str], name: str) -> str:
    for pattern, replacement in names.items():
        name = re.sub(pattern, replacement, name)
    return name


def _mask(where: object) -> torch.Tensor:
    mask = as_tensor(where)
    if not (mask == mask.bool()).all():
        raise ValueError("where must hold booleans, or 0 and 1")
    if not mask.any():
        raise ValueError("where selects nothing, so nothing would be compared")
    return mask.bool()


def _arguments_for(model: torch.nn.Module, other: torch.nn.Module, given: Arguments) -> Arguments:
    """Copy the arguments. What has the other model's dtype or device gets this one's."""
    ours, theirs = _first_weight(model), _first_weight(other)

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        dtype, device = tensor.dtype, tensor.device
        if ours is not None and theirs is not None:
            dtype = ours.dtype if dtype == theirs.dtype else dtype
            device = ours.device if device == theirs.device else device
        copy = cast(tensor.detach(), dtype, device).clone()
        if torch.is_grad_enabled() and is_inexact(copy) and fills(copy) is None:
            return copy.requires_grad_().clone()  # Not a leaf, which could not change in place.
        return copy

    return copy_nest(given, convert, [*model.modules(), *other.modules()])


def _first_weight(model: torch.nn.Module) -> torch.Tensor | None:
    weights = (*model.parameters(), *model.buffers())
    return next((each for each in weights if each.is_floating_point() and each.itemsize > 1), None)


def _require_partners(recording: Recording, replay: Replay, ledger: Ledger) -> None:
    def examples(calls: Sequence[Call]) -> str:
        return ", ".join(repr(call.name) for call in calls[1:4])

    if len(ledger.partners) == 1 < min(len(recording.calls), len(replay.calls)):
        raise eqreg.ComparisonError(
            f"no call of the candidate ({examples(replay.calls)}) has a partner in the reference "
            f"({examples(recording.calls)}). Map the candidate's names onto those with names="
        )
    if not replay.results:
        alone = [str(path) for path in ledger.skipped if path[:2] == (ROOT, "output")]
        raise eqreg.ComparisonError(
            "the two models return no tensor or number to compare"
            + (f". These have no partner: {', '.join(alone[:6])}" if alone else "")
        )
    if ledger.where is not None and not ledger.where_fitted:
        raise ValueError(f"where has shape {tuple(ledger.where.shape)}, which fits no tensor")
