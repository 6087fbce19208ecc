"""Has the candidate choose as the reference did, where its scores tie within rounding.

A router's top-k or an argmax flips at a near tie, and all that follows from the choice then
differs by far more than rounding, through no fault of the module.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from eqreg_torch._layers.tensors import is_dense, relative_error, widened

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


class Choice(NamedTuple):
    """The `indices` that were picked along one axis of `scores`, which they have too."""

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
