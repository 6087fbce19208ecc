"""Splits and joins nested tensors along the batch axis."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise

import torch

from eqreg_torch._jagged import Packed, is_jagged, pack, ragged_axis, row_shape, rows


def chunk_nested(tensor: torch.Tensor, chunks: int) -> list[torch.Tensor]:
    """Split a nested tensor into exactly `chunks` pieces, whose sizes are within one.

    The larger pieces come first. Each is a copy of its own rows, and gradients flow through it.
    """
    _check_nested(tensor, "tensor")
    if operator.index(chunks) < 1:
        raise ValueError(f"chunks must be at least 1, not {chunks}")
    size, larger = divmod(tensor.size(0), chunks)
    sizes = [size + (number < larger) for number in range(chunks)]
    if not is_jagged(tensor):
        listed = rows(tensor)
        return [_strided(listed[i:j], tensor) for i, j in pairwise(accumulate(sizes, initial=0))]
    values, lengths, axis = pack(tensor)
    groups = torch.split(lengths, sizes)
    buffers = torch.split(values, [int(group.sum()) for group in groups], axis)
    return [
        _jagged(Packed(buffer.clone(memory_format=torch.contiguous_format), group, axis))
        for buffer, group in zip(buffers, groups, strict=True)
    ]


def concat_nested(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    """Join nested tensors along the batch axis, keeping the ragged axis and gradients.

    Raises:
        ValueError: If there are none, or they differ in layout, dtype, device or rank.
    """
    pieces = list(tensors)
    if not pieces:
        raise ValueError("concat_nested needs at least one tensor")
    for number, piece in enumerate(pieces):
        _check_nested(piece, f"piece {number}")
    _agree(
        dict(enumerate(pieces)), "layout", lambda each: "jagged" if is_jagged(each) else "strided"
    )
    if not is_jagged(pieces[0]):
        filled = _filled(pieces, [piece.size(0) for piece in pieces])
        return _strided([row for piece in filled.values() for row in rows(piece)], pieces[0])

    packs = list(map(pack, pieces))
    numbers = _filled([each.values for each in packs], [len(each.lengths) for each in packs])
    if len({row_shape(pieces[number]) for number in numbers}) > 1:
        return _jagged(_repack({number: pieces[number] for number in numbers}))
    packs = [packs[number] for number in numbers]
    values = torch.cat([each.values for each in packs], packs[0].axis)
    return _jagged(Packed(values, torch.cat([each.lengths for each in packs]), packs[0].axis))


def take_jagged(tensor: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """Gather the rows of a jagged tensor that an index on the host lists."""
    return _jagged(pack(tensor, chosen))


def _check_nested(tensor: object, name: str) -> None:
    if not (is_jagged(tensor) or (isinstance(tensor, torch.Tensor) and tensor.is_nested)):
        raise TypeError(f"{name} is a {type(tensor).__name__} that is not nested")


def _filled(tensors: list[torch.Tensor], row_counts: list[int]) -> dict[int, torch.Tensor]:
    """Check that pieces fit together, and give those that have rows, or else the first."""
    numbered = dict(enumerate(tensors))
    _agree(numbered, "dtype", lambda each: each.dtype)
    _agree(numbered, "device", lambda each: each.device)
    filled = {number: each for number, each in numbered.items() if row_counts[number]}
    _agree(filled, "rows of rank", lambda each: each.dim() - each.is_nested)
    return filled or {0: tensors[0]}


def _agree(
    pieces: dict[int, torch.Tensor], aspect: str, read: Callable[[torch.Tensor], object]
) -> None:
    for (before, expected), (number, own) in pairwise(
        (n, read(each)) for n, each in pieces.items()
    ):
        if own != expected:
            raise ValueError(
                f"piece {number} has {aspect} {own}, but piece {before} has {expected}"
            )


def _repack(pieces: dict[int, torch.Tensor]) -> Packed:
    """Find the axis along which rows really vary: torch guesses it for rows that are alike."""
    listed: list[torch.Tensor] = []
    varying: set[int] = set()
    for number, piece in pieces.items():
        for row in rows(piece):
            listed.append(row)
            varying |= {
                axis for axis, size in enumerate(row.shape) if size != listed[0].shape[axis]
            }
            if len(varying) > 1:
                raise ValueError(
                    f"piece {number} has a row of shape {tuple(row.shape)}, and the first row is "
                    f"{tuple(listed[0].shape)}; jagged rows may vary along one axis only"
                )
    axis = varying.pop() if varying else ragged_axis(next(iter(pieces.values())))
    lengths = torch.tensor([row.shape[axis] for row in listed], device="cpu")
    return Packed(torch.cat(listed, axis), lengths, axis)


def _jagged(packed: Packed) -> torch.Tensor:
    values, lengths, axis = packed
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).to(values.device)
    # Without these bounds, torch pads every row to the length of the whole buffer.
    shortest, longest = map(int, lengths.aminmax()) if len(lengths) else (0, 0)
    return torch.nested.nested_tensor_from_jagged(
        values, offsets, jagged_dim=axis + 1, min_seqlen=shortest, max_seqlen=longest
    )


def _strided(listed: Sequence[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
    return torch.nested.as_nested_tensor(list(listed), dtype=like.dtype, device=like.device)
