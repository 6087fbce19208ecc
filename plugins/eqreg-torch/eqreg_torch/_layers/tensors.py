"""Lines up a tensor of the reference with the candidate's, across dtypes, devices and padding."""

from __future__ import annotations

import math
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch

from eqreg_torch._dtypes import COMPLETE

_PLAIN_DTYPES = COMPLETE | {torch.float16, torch.bfloat16}
_PADDING_SLACK = 8
_SHORTEST_VECTOR = 16  # The few values of a shorter one may all cancel.
_USUAL_FILL = -1e9
_BEYOND_DATA = -1e18


def as_tensor(leaf: object) -> torch.Tensor:
    """Give a tensor as it is, and a number or an array as a new tensor."""
    return leaf if isinstance(leaf, torch.Tensor) else torch.from_numpy(np.array(leaf))


def is_dense(tensor: torch.Tensor) -> bool:
    """Tell an ordinary tensor from a nested or sparse one."""
    return tensor.layout == torch.strided and not tensor.is_nested


def is_plain(tensor: torch.Tensor) -> bool:
    """Tell a dense tensor of ordinary numbers from a quantized, packed or wrapped one."""
    is_ordinary = type(tensor) is torch.Tensor and is_dense(tensor) and not tensor.is_meta
    return is_ordinary and tensor.dtype in _PLAIN_DTYPES


def is_inexact(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor's values are subject to rounding."""
    return tensor.is_floating_point() or tensor.is_complex()


def same_kind(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Tell whether two tensors hold the same sort of value, unlike a boolean and a float mask."""
    left, right = (
        (each.layout, each.is_nested, each.is_floating_point(), each.is_complex())
        for each in (a, b)
    )
    return left == right and not (a.is_quantized or b.is_quantized)


def shape(tensor: torch.Tensor) -> object:
    """Give a tensor's shape, or those of a nested one's rows."""
    return [row.shape for row in tensor.unbind()] if tensor.is_nested else tensor.shape


def cast(tensor: torch.Tensor, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Convert a tensor. A finite value stays finite, or a mask's lowest float would not."""
    if tensor.is_floating_point() and is_dense(tensor) and tensor.itemsize > 1:
        largest = torch.finfo(dtype).max
        if largest < torch.finfo(tensor.dtype).max:
            wide = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
            tensor = torch.where(wide.isfinite(), wide.clamp(-largest, largest), wide)
    return tensor.to(device, dtype)


def replacement(
    expected: torch.Tensor, actual: torch.Tensor, where: torch.Tensor | None
) -> torch.Tensor:
    """Make a tensor like `actual` with the values of `expected`, at least at `where`."""
    values = cast(expected, actual.dtype, actual.device)
    if actual.is_nested:
        result = actual.clone()
        for row, source in zip(result.unbind(), values.unbind(), strict=True):
            row.copy_(source)
        return result
    if not is_dense(actual):
        return values.clone()
    # The strides stay too: they decide which values dropout drops, and what `view` accepts.
    return torch.empty_like(actual).copy_(
        values if where is None else torch.where(where, values, actual)
    )


def like_leaf(tensor: torch.Tensor, leaf: Any) -> object:
    """Turn a tensor back into the sort of leaf that `as_tensor` was given."""
    if isinstance(leaf, torch.Tensor):
        return tensor
    return tensor.numpy() if isinstance(leaf, np.ndarray) else type(leaf)(tensor.item())


def fills(tensor: torch.Tensor) -> torch.Tensor:
    """Find the values that stand for minus infinity, as in an additive mask.

    A comparison leaves out only fills that are equal. Here each side has those of its own dtype.
    """
    if not (tensor.is_floating_point() and is_dense(tensor) and tensor.itemsize > 1):
        return torch.tensor(False, device="cpu")
    is_lowest = tensor <= 0.99 * max(_BEYOND_DATA, torch.finfo(tensor.dtype).min)
    return is_lowest | ((tensor / _USUAL_FILL - 1).abs() < 0.01)


def both(a: torch.Tensor | None, b: torch.Tensor | None) -> torch.Tensor | None:
    """Intersect two masks, of which None selects all."""
    return b if a is None else a if b is None else a & b


def widened(expected: torch.Tensor, actual: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Bring both to the candidate's device in at least float32. Some devices have no float64."""
    dtype = actual.dtype if is_inexact(actual) and actual.itemsize > 4 else torch.float32
    return expected.to(dtype).to(actual.device), actual.to(dtype)


def relative_error(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Give the norm of the gaps over that of `expected`."""
    tiny = torch.finfo(actual.dtype).tiny
    scale = expected.abs().max().clamp(min=tiny) if expected.numel() else 1  # Squares overflow.
    return ((expected - actual) / scale).norm() / (expected / scale).norm().clamp(min=tiny)  # type: ignore[no-any-return]


def mending_mask(expected: torch.Tensor, actual: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    """Select the values to replace: those at `where`, and the padding if it errs about as much.

    Erasing a larger difference in the padding would hide that a later module lets it leak.
    """
    if not actual.is_floating_point():
        return where
    a, b = widened(expected, actual)
    inside, outside = (relative_error(a.where(x, 0), b.where(x, 0)) for x in (where, ~where))
    limit = _PADDING_SLACK * (inside + torch.finfo(actual.dtype).eps)
    return where | ((outside <= limit) & limit.isfinite())


def local_errors(
    expected: torch.Tensor, actual: torch.Tensor, where: torch.Tensor | None
) -> torch.Tensor:
    """Give the relative errors of the median vector, the worst vector and the worst slice.

    The norm of the whole hides faults: a transformer has a few tokens of huge norm, which drown
    all others, and one wrong token is lost among many.
    """
    if not (is_dense(actual) and actual.is_floating_point() and actual.numel() > 1):
        return torch.zeros(3, device="cpu")
    a, b = widened(expected, actual)
    counted = a.isfinite() & b.isfinite() & (True if where is None else where)
    a, b = a.where(counted, 0), b.where(counted, 0)
    # Near underflow, rounding has no relative bound.
    tiny = max(torch.finfo(each.dtype).tiny for each in (expected, actual))
    return torch.stack([*_vector_errors(a, b, tiny), _slice_error(a, b, tiny)])


def _vector_errors(a: torch.Tensor, b: torch.Tensor, tiny: float) -> list[torch.Tensor]:
    """Measure the vectors along the last axis, if they may be tokens.

    The worst is set against a vector of at least the median size, since a small one may be what is
    left of terms that cancel. In an image, a norm layer makes all rows of a flat background cancel.
    """
    if a.ndim not in (2, 3) or a.shape[-1] < _SHORTEST_VECTOR:
        return [a.new_zeros(())] * 2
    scale = torch.maximum(a.abs(), b.abs()).amax(-1, keepdim=True)
    gaps, left, right = ((x / scale).norm(dim=-1) * scale[..., 0] for x in (a - b, a, b))
    sizes = torch.maximum(left, right)
    sizes = sizes.where(sizes > tiny * a.shape[-1] ** 0.5, math.nan)
    worst = (gaps / torch.maximum(sizes, sizes.nanmedian())).nan_to_num(0).max()
    return [(gaps / sizes).nanmedian().nan_to_num(0), worst]


def _slice_error(a: torch.Tensor, b: torch.Tensor, tiny: float) -> torch.Tensor:
    """Measure each index of each axis, such as a position or a channel, in whatever layout.

    It is set against a slice of at least the mean size.
    """
    larger = torch.maximum(a.abs(), b.abs()).clamp(min=tiny)
    scale = larger.max()
    gaps, sizes = (((a - b) / scale).square()[None], (larger / scale).square()[None])
    errors = []
    for axis in range(1, gaps.ndim):
        others = [each for each in range(gaps.ndim) if each != axis]
        gap, size = gaps.sum(others), sizes.sum(others)
        errors.append((gap / torch.maximum(size, size.mean())).max())
    return torch.stack(errors).max().sqrt()


class Padding:
    """The user's mask of batch and sequence, which is spread over each tensor that it fits."""

    def __init__(self, where: object) -> None:
        self._mask, self._has_fitted = None, False
        if where is not None:
            given = as_tensor(where)
            self._mask = given.bool()
            if not (given == self._mask).all():
                raise ValueError("where must hold booleans, or 0 and 1")
            if not given.any():
                raise ValueError("where selects nothing, so nothing would be compared")
            self._on = cache(partial(torch.Tensor.to, self._mask))

    def require_fit(self) -> None:
        """Raise if there is a mask, and it has fitted no tensor."""
        if self._mask is not None and not self._has_fitted:
            raise ValueError(f"where has shape {tuple(self._mask.shape)}, which fits no tensor")

    def zeroed(self, gradient: torch.Tensor) -> torch.Tensor:
        """Zero a gradient at the padding, or the unlike values there would reach every weight's."""
        mask = self.unpadded(gradient)
        return gradient if mask is None else gradient.where(mask, 0)

    def unpadded(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """Select the positions of a tensor that are no padding; None if it has no such axes."""
        if self._mask is None or not is_dense(tensor):
            return None
        where = self._on(tensor.device)
        if tensor.shape == where.shape:  # It may be the mask itself, whose padding matters most.
            agrees = tensor.bool() == where
            where = where | agrees.all() | ~agrees.any()
        layouts = [where]
        if where.ndim == 2:
            heads = where[:, None].expand(-1, tensor.shape[1] if tensor.ndim > 1 else 1, -1)
            layouts += [heads, where.T, where.flatten()]
        fitting = [mask for mask in layouts if tensor.shape[: mask.ndim] == mask.shape]
        # With as many heads as tokens, either axis may be the sequence.
        ambiguous = tensor.ndim > 3 and [mask.ndim for mask in fitting[:2]] == [2, 3]
        spread = [
            mask.reshape(*mask.shape, *[1] * (tensor.ndim - mask.ndim))
            for mask in fitting[: 1 + ambiguous]
        ]
        self._has_fitted |= bool(spread)
        return reduce(torch.logical_and, spread).expand(tensor.shape) if spread else None
