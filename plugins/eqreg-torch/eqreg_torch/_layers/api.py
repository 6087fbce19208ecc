"""`trace` and `diff_layers`, which take the models through their runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

import eqreg
from eqreg_torch._layers.hooks import intercepted, submodules
from eqreg_torch._layers.ledger import Ledger
from eqreg_torch._layers.nests import copy_nest
from eqreg_torch._layers.partners import Partners, Weights
from eqreg_torch._layers.replay import Replay, compare_gradients
from eqreg_torch._layers.report import LayerDiff, conclude, ignoring, require_partners
from eqreg_torch._layers.runs import Arguments, Numbering, Recording
from eqreg_torch._layers.state import preserved
from eqreg_torch._layers.tensors import Padding, cast, fills, is_inexact
from eqreg_torch._layers.waits import Answers, settled

_MAX_PAIRINGS = 3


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
            hooks.enter_context(intercepted(module, lambda *_: None, partial(keep, name)))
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
    candidate_args: Sequence[Any] | torch.Tensor | None = None,
    candidate_kwargs: Mapping[str, Any] | None = None,
    names: Mapping[str, str] | None = None,
    ignore: str | eqreg.Path | Sequence[str | eqreg.Path] = (),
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
        candidate_args: The candidate's positional arguments, if it takes its own.
        candidate_kwargs: Its keyword arguments. With either, it gets nothing of the reference's.
        names: Regular expressions and their replacements, which turn the candidate's names of
            modules into the reference's, where weights and order do not pair them.
        ignore: Patterns of modules, of the model's outputs, or of paths in the report.
        where: A mask that is false or 0 at padding, such as ``attention_mask``.
        rel_l2: The error past which a module is blamed. By default, a multiple of the eps of
            the coarsest dtype that the call handles.
        backward: Compare the gradients of inputs and parameters too.

    Raises:
        ComparisonError: If the two are one model, if no call or no output has a partner, or if
            nothing is blamed and the reference gives only NaN.
    """
    arguments = own_arguments = _arguments(args, kwargs)
    if has_own := candidate_args is not None or candidate_kwargs is not None:
        own_arguments = _arguments(
            () if candidate_args is None else candidate_args, candidate_kwargs
        )
    eqreg.check_options(rel_l2=rel_l2, rename=names or {})
    padding, is_ignored = Padding(where), ignoring(ignore)
    rename, doubted = partial(_rename, names or {}), set[str]()

    def record(answers: Answers) -> Recording:
        restore()
        run = Recording(reference, padding, answers)
        run.run(_arguments_for(reference, candidate, arguments))
        return run

    def play(answers: Answers) -> Replay:
        restore()
        partners = Partners(recording, weights, rename, doubted, answers)
        ledger = Ledger(padding, rel_l2, partners, answers)
        run = Replay(candidate, recording, ledger, has_own_arguments=has_own)
        run.run(_arguments_for(candidate, reference, own_arguments))
        return run

    with preserved(reference, candidate) as restore, torch.set_grad_enabled(backward):
        recording, weights = settled(record), (Weights(reference), Weights(candidate))
        for _ in range(_MAX_PAIRINGS):
            replay = settled(play)
            if not (wrong := replay.wrong_guesses()):
                break
            doubted |= wrong
        require_partners(recording, replay)
        padding.require_fit()
        if backward:
            compare_gradients(recording, replay)
        restore()
        args, kwargs = _arguments_for(candidate, reference, own_arguments)
        result = conclude(recording, replay, candidate(*args, **kwargs), is_ignored)

    if reference is candidate and not (has_own or result):
        raise eqreg.ComparisonError(
            "both are one model, which cannot differ from itself. Methods such as bfloat16() "
            "work in place, so convert a copy.deepcopy(model)"
        )
    return result


def _arguments(args: Sequence[Any] | torch.Tensor, kwargs: Mapping[str, Any] | None) -> Arguments:
    if not isinstance(args, (tuple, list, torch.Tensor)):
        raise TypeError(f"args is a tuple, not a {type(args).__name__}; keywords go in kwargs")
    return ((args,) if isinstance(args, torch.Tensor) else tuple(args)), dict(kwargs or {})


def _detached_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _rename(names: Mapping[str, str], name: str) -> str:
    for pattern, replacement in names.items():
        name = re.sub(pattern, replacement, name)
    return name


def _arguments_for(model: torch.nn.Module, other: torch.nn.Module, given: Arguments) -> Arguments:
    """Copy the arguments. What has the other model's dtype or device gets this one's."""
    ours, theirs = _first_weight(model), _first_weight(other)

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        dtype, device = tensor.dtype, tensor.device
        if ours is not None and theirs is not None:
            dtype = ours.dtype if dtype == theirs.dtype else dtype
            device = ours.device if device == theirs.device else device
        copy = cast(tensor.detach(), dtype, device).clone()
        if torch.is_grad_enabled() and is_inexact(copy) and not fills(copy).any():
            return copy.requires_grad_().clone()  # Not a leaf, which could not change in place.
        return copy

    return copy_nest(given, convert, [*model.modules(), *other.modules()])


def _first_weight(model: torch.nn.Module) -> torch.Tensor | None:
    weights = (*model.parameters(), *model.buffers())
    return next((each for each in weights if each.is_floating_point() and each.itemsize > 1), None)
