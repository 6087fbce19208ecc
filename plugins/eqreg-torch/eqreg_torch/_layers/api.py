"""`trace` and `diff_layers`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

import eqreg
from eqreg_torch._layers.backward import compare_gradients
from eqreg_torch._layers.calls import Arguments, Call, Numbering, intercepted, submodules
from eqreg_torch._layers.ledger import ROOT, Ledger, path_of
from eqreg_torch._layers.nests import copy_nest, leaves
from eqreg_torch._layers.partners import Partners, Weights
from eqreg_torch._layers.recording import Recording
from eqreg_torch._layers.replay import Replay
from eqreg_torch._layers.report import Finding, LayerDiff
from eqreg_torch._layers.state import preserved
from eqreg_torch._layers.tensors import (
    as_tensor,
    cast,
    fills,
    is_dense,
    is_inexact,
    without_padding,
)
from eqreg_torch._layers.verdict import ignoring, judge

_MAX_REPLAYS = 3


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
    mask, is_ignored = None if where is None else _mask(where), ignoring(ignore)

    with preserved(reference, candidate) as restore, torch.set_grad_enabled(backward):
        recording = Recording(reference, partial(without_padding, mask))
        recording.run(_arguments_for(reference, candidate, arguments))
        weights, doubted = (Weights(reference), Weights(candidate)), set[str]()
        for _ in range(_MAX_REPLAYS):
            restore()
            partners = Partners(recording, weights, partial(_rename, names or {}), doubted)
            ledger = Ledger(mask, rel_l2, partners.found)
            replay = Replay(candidate, recording, partners, ledger, has_own_arguments=has_own)
            replay.run(_arguments_for(candidate, reference, own_arguments))
            if not (wrong := _wrong_guesses(replay)):
                break
            doubted |= wrong
        _require_partners(recording, replay, ledger)
        if backward:
            compare_gradients(recording, replay)
        restore()
        args, kwargs = _arguments_for(candidate, reference, own_arguments)
        end_to_end = _end_to_end(candidate(*args, **kwargs), recording, replay)

    for call, misfit in partners.missing_layers():
        ledger.blame(call, ("calls",), misfit)
    ledger.entries = [entry for entry in ledger.entries if not is_ignored(entry.path)]
    result = _result(recording, replay, end_to_end)
    if reference is candidate and not (has_own or result):
        raise eqreg.ComparisonError(
            "both are one model, which cannot differ from itself. Methods such as bfloat16() "
            "work in place, so convert a copy.deepcopy(model)"
        )
    return result


def _result(recording: Recording, replay: Replay, end_to_end: float | None) -> LayerDiff:
    ledger = replay.ledger
    findings, stats = judge(ledger)
    blamed = {each.module for each in findings if not each.passed}
    for call, text in replay.partners.swapped_layers():
        if call.module_name in blamed:  # Some stacks, as of experts, may run in any order.
            findings.append(
                Finding(call.module_name, path_of(call, ("calls",)), math.inf, False, text)
            )
    with_nan, is_all_nan = _calls_with_nan(recording, ledger)
    if is_all_nan and not blamed:
        raise eqreg.ComparisonError(
            f"the reference gives NaN from {with_nan[0]} on, so what follows cannot be compared"
        )
    paired = {*ledger.partners, *ledger.partners.values()}
    unpaired = {
        side: [call.name for call in run.calls if call not in paired]
        for side, run in (("reference", recording), ("candidate", replay))
    }
    notes = {
        "calls that give NaN in the reference": with_nan,
        "tensors with no partner": list(map(str, ledger.skipped)),
    }
    return LayerDiff(findings, stats, unpaired, notes, end_to_end)


def _wrong_guesses(replay: Replay) -> set[str]:
    """Name the modules whose guessed partners do another job, as if one adds a residual too.

    A real fault ends where its output is replaced. After a wrong guess, the caller is blamed too.
    """
    ledger, guessed = replay.ledger, replay.partners.guessed
    failed = [each for each in judge(ledger)[0] if not each.passed] if guessed else []
    blamed = {each.module for each in failed}
    misshapen = {each.module for each in failed if each.text.startswith("shape")}
    wrong: set[str] = set()
    for call in sorted(guessed, key=lambda each: each.number):
        name, caller = call.module_name, ledger.paired_caller(call).module_name
        if name in misshapen or (name in blamed and caller in blamed - wrong):
            wrong.add(name)
    return wrong


def _calls_with_nan(recording: Recording, ledger: Ledger) -> tuple[list[str], bool]:
    """Name the reference's calls whose outputs have a NaN, and tell whether one has only those."""
    names, is_all_nan = {}, False
    for (name, role), record in recording.records.items():
        for value in record.values.values() if role == "output" else ():
            if is_dense(value) and is_inexact(value) and value.isnan().any():
                mask = ledger.unpadded(value)
                flags = value.isnan() if mask is None else value.isnan()[mask]
                names |= {name or ROOT: None} if flags.any() else {}
                is_all_nan |= bool(flags.any() and flags.all())
    return list(names), is_all_nan


def _end_to_end(output: object, recording: Recording, replay: Replay) -> float | None:
    """Measure the outputs of a candidate that has run by itself."""
    found, theirs, errors = leaves(output), recording.records["", "output"].values, []
    for keys in replay.results.keys() & found.keys():
        expected, actual = theirs[replay.results[keys]], as_tensor(found[keys]).detach()
        mask = replay.ledger.unpadded(actual)
        options: dict[str, Any] = {"check_dtype": False, "equal_nan": True, "where": mask}
        rows = eqreg.stats(expected, actual, rel_l2=0, **options) if is_inexact(actual) else ()
        errors += [math.inf if row.nonfinite else row.rel_l2 for row in rows]
    return max(errors, default=None)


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
        theirs = {call.module_name for call in recording.calls[1:]}
        has_names = any(replay.partners.their_name(x.module_name) in theirs for x in replay.calls)
        remedy = (
            "Those of one name get inputs of another shape, as when one model goes token by token"
            if has_names
            else "Map the candidate's names onto those with names="
        )
        raise eqreg.ComparisonError(
            f"no call of the candidate ({examples(replay.calls)}) has a partner in the reference "
            f"({examples(recording.calls)}). {remedy}"
        )
    if not replay.results:
        paths = [*ledger.skipped, *(entry.path for entry in ledger.entries)]
        alone = [str(path) for path in paths if path[:2] == (ROOT, "output")]
        raise eqreg.ComparisonError(
            "the two models return no tensor or number to compare"
            + (f". These have no partner: {', '.join(alone[:6])}" if alone else "")
        )
    if ledger.where is not None and not ledger.where_fitted:
        raise ValueError(f"where has shape {tuple(ledger.where.shape)}, which fits no tensor")
