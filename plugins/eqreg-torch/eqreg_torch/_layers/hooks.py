"""The three places at which a model is stopped: a module's call, a choice and a gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from eqreg_torch._layers.tensors import is_dense, relative_error, widened

Enter = Callable[[torch.nn.Module, tuple[Any, ...], dict[str, Any]], Any]
Leave = Callable[[torch.nn.Module, object, object], Any]


Gradient = torch.Tensor | None
"""None is a gradient that never arrived, and so counts as zero."""

# For each function, the position of `dim` among its arguments, and its default.
_DIMS = {
    "topk": (2, -1),
    "sort": (1, -1),
    "argsort": (1, -1),
    "max": (1, None),
    "argmax": (1, None),
}
_CHOOSERS = {
    getattr(owner, name): dim for name, dim in _DIMS.items() for owner in (torch, torch.Tensor)
}


def submodules(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    """List the modules below the root that take hooks, which scripted ones do not."""
    for name, module in model.named_modules():
        if name and not isinstance(module, torch.jit.ScriptModule):
            yield name, module


@contextmanager
def intercepted(module: torch.nn.Module, enter: Enter, leave: Leave) -> Iterator[None]:
    """Have two hooks run around each call of a module, outside its own hooks and compiled code."""
    if compiled := compiled_call(module):  # Its hooks would be compiled with it.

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


def compiled_call(module: object) -> Callable[..., Any] | None:
    """Give what ``module.compile()`` has put in the place of a module's call."""
    return getattr(module, "_compiled_call_impl", None)


def _uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a hook out of ``torch.compile``, where it would split the very graph under test."""
    return lambda *args: None if torch.compiler.is_compiling() else hook(*args)


class Choice(NamedTuple):
    """The `indices` that a top-k, a sort or an argmax picked along one axis of `scores`.

    A near tie flips by rounding, and all that follows from the choice then differs by far more
    than rounding, through no fault of the module.
    """

    scores: torch.Tensor
    dim: int
    indices: torch.Tensor
    is_ordered: bool

    def following(self, reference: Choice, bound: float) -> torch.Tensor:
        """Give the reference's indices in each row where they score as well as these."""
        forms = ((x.scores.shape, x.dim, x.indices.shape) for x in (self, reference))
        if len(set(forms)) > 1:
            return self.indices
        dim, theirs = self.dim, reference.indices.to(self.indices.device)
        expected, scores = (x.nan_to_num(0, 0, 0) for x in widened(reference.scores, self.scores))
        slack = bound * scores.abs().amax(dim, keepdim=True)
        # A softmax magnifies rounding. That shows in the scores, if they are the reference's.
        gaps = (scores - expected).abs().amax(dim, keepdim=True)
        slack += 2 * gaps * (relative_error(expected, scores) <= bound)
        picked = [self.scores.gather(dim, each) for each in (self.indices, theirs)]
        if not (self.is_ordered and reference.is_ordered):
            picked = [each.sort(dim).values for each in picked]
        ties = (picked[0] == picked[1]) | ((picked[0] - picked[1]).abs() <= slack)
        return torch.where(ties.all(dim, keepdim=True), theirs, self.indices)


class Choices(TorchFunctionMode):
    """While it is on, a function sees each choice among floats, and gives the indices to use."""

    def __init__(self, choose: Callable[[Choice], torch.Tensor]) -> None:
        super().__init__()
        self._choose, self._is_on = choose, False

    def switch(self, *, on: bool) -> None:
        """Turn it on or off. torch's own modules leave their fast paths while any mode is on."""
        if on != self._is_on:
            self._is_on = on
            self.__enter__() if on else self.__exit__(None, None, None)  # type: ignore[no-untyped-call]

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        keywords = kwargs or {}
        result = function(*args, **keywords)
        if torch.compiler.is_compiling() or function not in _CHOOSERS or not args:
            return result
        scores, (position, default) = args[0], _CHOOSERS[function]
        dim = args[position] if len(args) > position else keywords.get("dim", default)
        is_scored = is_dense(scores) and scores.is_floating_point() and scores.numel() > 1
        if type(dim) is not int or not is_scored or "out" in keywords:
            return result
        indices = result if isinstance(result, torch.Tensor) else result.indices
        kept = indices if indices.ndim == scores.ndim else indices.unsqueeze(dim)
        is_ordered = keywords.get("sorted", True)
        chosen = self._choose(Choice(scores.detach(), dim % scores.ndim, kept, is_ordered))
        if chosen is kept:
            return result
        values, chosen = (x.reshape(indices.shape) for x in (scores.gather(dim, chosen), chosen))
        return chosen if result is indices else type(result)((values, chosen))


class Taps:
    """The places in one model's graph at which a function sees and replaces the gradient."""

    def __init__(self) -> None:
        self._anchor = torch.zeros((), requires_grad=True)
        self._handles: list[torch.Tensor] = []

    def tap(
        self,
        tensor: torch.Tensor,
        values: torch.Tensor,
        on_gradient: Callable[[Gradient], Gradient],
    ) -> torch.Tensor:
        """Give a copy of `values` that takes the place of `tensor` in the graph."""
        result: torch.Tensor
        result, handle = _Tap.apply(tensor, self._anchor, values.clone, on_gradient)  # type: ignore[no-untyped-call]
        if handle.requires_grad:
            self._handles.append(handle)
        return result

    def backward(self, model: torch.nn.Module) -> dict[torch.Tensor, Gradient]:
        """Run the backward pass and give the parameters' gradients, leaving `grad` alone.

        It starts from every tap, so that it goes on above a module that cut the graph.
        """
        parameters = [each for each in model.parameters() if each.requires_grad]
        found = torch.autograd.grad(self._handles, [*parameters, self._anchor], allow_unused=True)
        return dict(zip(parameters, found, strict=False))


class _Tap(torch.autograd.Function):
    """A tensor hook would not do, as it sees the sum over all who use the tensor."""

    @staticmethod
    def forward(
        ctx: Any,
        tensor: torch.Tensor,
        anchor: torch.Tensor,
        copy_values: Callable[[], torch.Tensor],
        on_gradient: Callable[[Gradient], Gradient],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        ctx.on_gradient = on_gradient
        ctx.set_materialize_grads(False)
        return copy_values(), anchor.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Gradient) -> tuple[Gradient, None, None, None]:
        return ctx.on_gradient(gradients[0]), None, None, None
