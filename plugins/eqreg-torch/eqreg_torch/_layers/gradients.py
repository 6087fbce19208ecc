"""Stops the backward pass at the places where the forward pass was stopped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

Gradient = torch.Tensor | None
"""None is a gradient that never arrived, and so counts as zero."""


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
