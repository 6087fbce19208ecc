"""Splits a batch along its first axis."""

from __future__ import annotations

import operator
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import torch
from tensordict import UnbatchedTensor

from eqreg_tensordict._assemble import assemble, check_batch, is_lazy, own_copy, rebuild
from eqreg_tensordict._entries import Column, Entries, is_batch, readable, restack, storage, wrap
from eqreg_torch import chunk_nested

Batch = TypeVar("Batch")


def chunk(td: Batch, chunks: int) -> list[Batch]:
    """Split a batch into exactly `chunks` pieces, whose sizes are within one of each other.

    The larger pieces come first. Each holds a copy of its own rows' tensors and nothing more,
    so it is cheap to pickle. Non-tensor payloads are otherwise shared with `td`.
    """
    check_batch(td, "td")
    batch_size = storage(td).batch_size
    if not batch_size:
        raise ValueError("cannot chunk a TensorDict with no batch axis; set its batch_size")
    if operator.index(chunks) < 1:
        raise ValueError(f"chunks must be at least 1, not {chunks}")
    size, larger = divmod(batch_size[0], chunks)
    edges = accumulate((size + (number < larger) for number in range(chunks)), initial=0)
    return _split(td, [range(start, stop) for start, stop in pairwise(edges)])


def _split(entry: Any, spans: list[range]) -> list[Any]:
    if isinstance(entry, UnbatchedTensor):
        return [own_copy(entry) for _ in spans]
    if isinstance(entry, Column):
        if len(spans) > 1:
            entry.refuse_if_rows_in_payload()
        return [
            own_copy(Column(entry.cells[span.start : span.stop], entry.shared)) for span in spans
        ]
    if is_batch(entry):
        return _split_stack(entry, spans) if is_lazy(entry) else _split_batch(entry, spans)
    if entry.is_nested:
        # A strided nested tensor with no rows cannot be unpickled.
        empty = torch.empty(0, dtype=entry.dtype, device=entry.device)
        pieces = chunk_nested(entry, len(spans))
        return [each if each.size(0) or each.layout is torch.jagged else empty for each in pieces]
    readable(entry)
    if entry.layout is torch.strided:
        return [entry[span.start : span.stop].clone() for span in spans]
    if not entry.is_sparse:
        raise ValueError(
            f"cannot chunk a tensor with the layout {entry.layout}; use to_sparse_coo()"
        )
    return [entry.narrow_copy(0, span.start, len(span)) for span in spans]


def _split_batch(batch: Any, spans: list[range]) -> list[Any]:
    parts = {key: _split(entry, spans) for key, entry in Entries(batch).items()}
    return [
        assemble(
            {key: split[number] for key, split in parts.items()},
            (len(span), *batch.batch_size[1:]),
            batch,
        )
        for number, span in enumerate(spans)
    ]


def _split_stack(batch: Any, spans: list[range]) -> list[Any]:
    stack = storage(batch)
    members = stack.tensordicts
    if stack.stack_dim:
        groups = [
            list(group)
            for group in zip(*(_split(member, spans) for member in members), strict=True)
        ]
    else:
        groups = [[rebuild(members[row], own_copy) for row in span] for span in spans]
    # A stack needs a member, so a piece with no rows is a batch with no keys.
    return [
        wrap(restack(group, stack), batch)
        if group
        else assemble({}, (0, *batch.batch_size[1:]), batch)
        for group in groups
    ]
