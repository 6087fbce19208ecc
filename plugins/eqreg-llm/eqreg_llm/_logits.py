"""Reduces two batches of logits to a few numbers for each token, a block at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import eqreg
from eqreg import ComparisonError
from eqreg_llm._rows import Floats, Indices, Places, line_up, split, to_numpy
from eqreg_llm._tokens import Spreads, Tokens

TOP_K = 5
_HOST_BLOCK = 1 << 16  # Its temporaries stay in the cache.
_DEVICE_BLOCK = 1 << 23  # It hides the launches.
_NEGLIGIBLE = -80.0  # A lower logit would give a subnormal probability, which is slow.


class _Library(NamedTuple):
    """Where blocks are reduced. All that is not named here is spelt alike in each namespace."""

    xp: Any
    load: Callable[[Any], Any]
    """Brings a block there, as float32."""
    kth: Callable[[Any, int], Any]
    """Gives the k-th largest value of each token, as a column."""
    take: Callable[[Any, Any, int], Any]
    block: int


_NUMPY = _Library(
    np,
    lambda block: to_numpy(block, "logits").astype(np.float32, copy=False),
    lambda block, k: np.partition(block, -k)[:, -k, None],
    np.take_along_axis,
    _HOST_BLOCK,
)


def _library_of(*arrays: Any) -> _Library:
    """Choose the accelerator that holds either side, or else the host."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    for array in arrays:
        if torch and isinstance(array, torch.Tensor) and not array.is_cpu:
            return _on_torch(torch, array.device)
        if jax and isinstance(array, jax.Array) and array.devices().pop().platform != "cpu":
            return _on_jax(jax)
    return _NUMPY


def _on_torch(torch: Any, device: object) -> _Library:
    def load(block: Any) -> Any:
        tensor = block if torch.is_tensor(block) else torch.tensor(_NUMPY.load(block))
        return tensor.detach().to(device, torch.float32)

    def kth(block: Any, k: int) -> Any:
        return block.topk(k).values[:, -1:]

    return _Library(torch, load, kth, torch.take_along_dim, _DEVICE_BLOCK)


def _on_jax(jax: Any) -> _Library:
    def load(block: Any) -> Any:
        array = block if isinstance(block, jax.Array) else _NUMPY.load(block)
        return jax.numpy.asarray(array, "float32")

    def kth(block: Any, k: int) -> Any:
        return jax.lax.top_k(block, k)[0][:, -1:]

    return _Library(jax.numpy, load, kth, jax.numpy.take_along_axis, _DEVICE_BLOCK)


class _Side:
    """One batch of logits, which stays where it is."""

    def __init__(self, batch: object, name: str) -> None:
        rows = split(batch, name)
        self._rows: Any = rows
        array = eqreg.view(rows).array
        self._is_dense = array is not None
        if array is not None:
            shapes = [tuple(array.shape[1:])] * array.shape[0]
        else:
            self._rows = [x if hasattr(x, "shape") else to_numpy(x, name) for x in rows]
            shapes = [tuple(row.shape) for row in self._rows]
        if wrong := [shape for shape in shapes if len(shape) != 2 and shape != (0,)]:
            raise ComparisonError(
                f"{name} must have the axes [rows, tokens, vocabulary], but a row has the shape "
                f"{wrong[0]}"
            )
        self.lengths = [shape[0] for shape in shapes]
        self.vocabularies = {shape[1] for shape in shapes if shape[0]}

    def read(self, row: int, start: int, count: int) -> Any:
        span = slice(start, start + count)
        return self._rows[row, span] if self._is_dense else self._rows[row][span]


class Figures(NamedTuple):
    """What the logits of each token come down to."""

    trainer: Floats
    engine: Floats
    error: Floats
    doubt: Floats
    trainer_mark: Floats
    engine_mark: Floats
    trainer_spread: Floats
    engine_spread: Floats
    gap_spread: Floats
    kl: Floats
    same_top: Floats
    shared_top_k: Floats
    lone_infinities: Floats


class _Reducer:
    """Compares any tokens of the trainer with as many of the engine."""

    def __init__(self, trainer: _Side, engine: _Side, first: Places) -> None:
        if len(sizes := trainer.vocabularies | engine.vocabularies) > 1 or 0 in sizes:
            raise ComparisonError(
                f"the vocabularies have the sizes {sorted(sizes)}. If one is padded, slice it"
            )
        self._sides, [self._vocabulary] = (trainer, engine), sizes
        self._library = _library_of(*(side.read(int(first.row[0]), 0, 1) for side in self._sides))
        # Each word gets a weight, so that a token's mark tells which words are likely.
        weights = np.random.default_rng(0).uniform(0, 4, self._vocabulary)
        self._weights = self._library.load(weights)

    def __call__(self, ours: Places, theirs: Places) -> Figures:
        library, (trainer, engine) = self._library, self._sides
        with np.errstate(all="ignore"):
            parts = [
                self._reduce(
                    library.load(trainer.read(int(ours.row[at]), int(ours.trainer[at]), count)),
                    library.load(engine.read(int(theirs.row[at]), int(theirs.engine[at]), count)),
                )
                for at, count in self._runs(ours, theirs)
            ]
        # This is the only wait for a device.
        return Figures(*to_numpy(library.xp.concatenate(parts, axis=1), "logits").astype(float))

    def _runs(self, ours: Places, theirs: Places) -> Iterator[tuple[int, int]]:
        """Cut the tokens into blocks that are slices on both sides."""
        steps = np.diff([ours.row, theirs.row, ours.trainer, theirs.engine])
        breaks = np.flatnonzero(steps[:2].any(axis=0) | (steps[2:] != 1).any(axis=0)) + 1
        size = max(1, self._library.block // self._vocabulary)
        for start, stop in pairwise([0, *breaks.tolist(), len(ours.row)]):
            yield from ((at, min(size, stop - at)) for at in range(start, stop, size))

    def _reduce(self, a: Any, b: Any) -> Any:
        library, xp, k = self._library, self._library.xp, min(TOP_K, self._vocabulary)

        def dot(x: Any, y: Any) -> Any:
            return xp.linalg.vecdot(x, y)

        def count(flags: Any) -> Any:
            return xp.sum(flags, axis=1, dtype=xp.float32)

        def normalise(logits: Any) -> tuple[Any, Any, Any]:
            top = xp.argmax(logits, axis=1, keepdims=True)
            shifted = (logits - library.take(logits, top, 1)).clip(min=_NEGLIGIBLE)
            powers = xp.exp(shifted)
            total = powers.sum(axis=1, keepdims=True)
            return top, shifted - xp.log(total), powers / total

        def spread(values: Any) -> Any:
            weighted = mean * values
            return dot(weighted, values) - weighted.sum(axis=1) ** 2

        lone_infinities = count((a == -xp.inf) != (b == -xp.inf))
        shared = count((a >= library.kth(a, k)) & (b >= library.kth(b, k)))
        (our_top, a, p), (top, b, q) = normalise(a), normalise(b)
        mean, gap = (p + q) / 2, b - a
        figures = Figures(
            trainer=library.take(a, top, 1)[:, 0],
            engine=library.take(b, top, 1)[:, 0],
            error=dot(mean, xp.abs(gap)),
            doubt=1 - dot(mean, mean),
            trainer_mark=dot(p, a) + p @ self._weights,
            engine_mark=dot(q, b) + q @ self._weights,
            trainer_spread=spread(a),
            engine_spread=spread(b),
            gap_spread=spread(gap),
            kl=dot(q, gap),
            same_top=count(our_top == top),
            shared_top_k=shared.clip(max=k) / k,  # Ties can put more than k at the top.
            lone_infinities=lone_infinities,
        )
        return xp.stack(list(figures))


def read_logits(trainer: object, engine: object, where: object) -> tuple[Tokens, Figures]:
    """Read two batches of logits, or of log-probabilities over the whole vocabulary."""
    ours, theirs = _Side(trainer, "trainer"), _Side(engine, "engine")
    places = line_up(ours.lengths, theirs.lengths, where)
    reduce = _Reducer(ours, theirs, places)
    found = reduce(places, places)
    is_broken = np.isnan([found.trainer, found.engine])
    is_lone = (is_broken[0] != is_broken[1]) | (found.lone_infinities > 0)
    counts = ~(is_lone | is_broken[0])
    kept, found = places.take(counts), Figures(*(each[counts] for each in found))

    def compare(i: Indices, j: Indices) -> tuple[Floats, Floats]:
        again = reduce(kept.take(i), kept.take(j))
        return again.error, again.doubt

    tokens = Tokens(
        len(ours.lengths),
        kept,
        found.trainer,
        found.engine,
        found.error,
        found.doubt,
        (found.trainer_mark, found.engine_mark),
        compare,
        nonfinite=places.row[is_lone],
        spreads=Spreads(found.trainer_spread, found.engine_spread, found.gap_spread),
    )
    return tokens, found
