"""Scans any pair of arrays, block by block. Every backend is tested against this."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from eqreg._arrays.blocks import Mask, Source, computable, span_shape, spans
from eqreg._arrays.reader import BLOCK, Backend, Scan
from eqreg._arrays.tallying import Block, Run, Scatter, tally_block
from eqreg._model.foreign import Array
from eqreg._model.tally import Tally

_SMALL = 1 << 10
_VIEW = 1 << 20  # Values in a part of arrays that are in memory, where a part costs nothing.
_MIN_SHARE = 1 << 18  # A smaller part is done before a thread has woken up.
_MIN_SHARES = 4
# Threads take turns at the Python between blocks, and statistics have the most of it.
_HOST_BLOCK, _MEASURED_BLOCK = 2 * BLOCK, 4 * BLOCK

# glibc hands freed memory back to the system, and so would fault in every block's temporaries
# anew, until it has once seen a larger allocation freed. These pages are never touched.
np.empty(4 << 20, np.uint8)


def reference_scan(
    scan: Scan, a: Source, b: Source, mask: Mask | None, backend: Backend | None
) -> Tally:
    """Scan two arrays where they live, if their backend can compute there, or on the host."""
    if a.entries is not None and b.entries is not None:
        tally = _total(_sparse_blocks(a, b, mask), scan)
        # What neither side stores is zero on both.
        unstored = _compared(a, mask) - tally.count
        tally.count += unstored
        tally.finite += unstored * scan.measure
        return tally
    if backend and backend.namespace not in (None, np):
        return _total(_device_blocks(a, b, mask, backend), scan)

    shape = a.shape
    if 0 < math.prod(shape) <= _SMALL:  # Cutting it up would cost more than the arithmetic.
        keep = mask and mask.part(0, ()).reshape(-1)
        with np.errstate(all="ignore"):
            return tally_block(
                Block(a.read(0, ()), b.read(0, ()), keep, Run(shape, 0, shape), np), scan
            )
    same = _known_to_match(scan, a, b)
    if same == math.prod(shape):
        return Tally(_compared(a, mask))
    with closing(_host_parts(scan, a, b, mask, same)) as tallies:
        tally = _merged(tallies, scan)
    if same:
        tally.count = _compared(a, mask)
    return tally


def _compared(source: Source, mask: Mask | None) -> int:
    return mask.count() if mask else math.prod(source.shape)


def _known_to_match(scan: Scan, a: Source, b: Source) -> int:
    """Count the leading values that need no arithmetic. Sums need all of them."""
    if scan.measure or not (a.in_memory and b.in_memory):
        return 0
    bytes_decide = scan.tolerance.equal_nan or a.indexable.dtype.kind in "biu"
    return identical_prefix(a.indexable, b.indexable) if bytes_decide else 0


def _total(blocks: Iterator[Block], scan: Scan) -> Tally:
    with np.errstate(all="ignore"):
        return _merged((tally_block(block, scan) for block in blocks), scan)


def _merged(tallies: Iterator[Tally], scan: Scan) -> Tally:
    """Merge tallies in order, and stop at a mismatch if only a verdict is wanted."""
    total = next(tallies, None) or Tally()
    while (scan.locate or not total.mismatches) and (tally := next(tallies, None)):
        total.merge(tally)
    return total


def _host_parts(
    scan: Scan, a: Source, b: Source, mask: Mask | None, same: int
) -> Generator[Tally, None, None]:
    """Tally the parts of two arrays, on threads if they are large.

    The cuts do not depend on the number of threads, and so neither does any sum.
    """
    shape = a.shape
    copied = [source.block_size for source in (a, b) if not source.in_memory]
    reach = max(copied, default=_VIEW)
    size = min(
        source.fitting(_MEASURED_BLOCK if scan.measure else _HOST_BLOCK) for source in (a, b)
    )

    def tasks() -> Iterator[Callable[[], Tally]]:
        # A comparator is called only here, on the caller's thread, which may be all it works on.
        for start, index in spans(shape, reach, same):
            x, y = a.part(start, index), b.part(start, index)
            keep = mask and mask.part(start, index)
            run = Run(shape, start, span_shape(shape, index))
            yield partial(_total, _blocks(x, y, keep, run, size, same), scan)

    waiting = tasks()
    if reach < _MIN_SHARE or math.prod(shape) - same < _MIN_SHARES * reach:
        yield from (task() for task in waiting)
        return
    if not scan.locate:  # Arrays that differ mostly do so from the start.
        yield from (task() for task in islice(waiting, 1))
    yield from in_order(waiting, spare=0 if copied else 1)


def _blocks(
    a: Array, b: Array, keep: Array | None, part: Run, size: int, same: int
) -> Iterator[Block]:
    for offset, index in spans(part.own, size, same - part.start):
        x, y = (computable(side[index] if index else side).reshape(-1) for side in (a, b))
        flags = None if keep is None else keep[(*index, ...)].reshape(-1)
        run = Run(part.whole, part.start + offset, span_shape(part.own, index))
        yield Block(x, y, flags, run, np)


def _device_blocks(a: Source, b: Source, mask: Mask | None, backend: Backend) -> Iterator[Block]:
    shape, xp = a.shape, backend.namespace
    for start, index in spans(shape, max(a.block_size, b.block_size, _MIN_SHARE)):
        x, y = a.read_on_device(index, backend), b.read_on_device(index, backend)
        keep = mask and mask.part_on_device(start, index, xp, x.device)
        yield Block(x, y, keep, Run(shape, start, span_shape(shape, index)), xp)


def _sparse_blocks(a: Source, b: Source, mask: Mask | None) -> Iterator[Block]:
    """Visit only the positions that either side stores."""
    sides = [source.entries for source in (a, b) if source.entries]
    everywhere = np.union1d(*(positions for positions, _ in sides))
    for start in range(0, len(everywhere), BLOCK):
        wanted = everywhere[start : start + BLOCK]
        x, y = (_gather(wanted, *side) for side in sides)
        yield Block(x, y, mask and mask.at(wanted), Scatter(a.shape, wanted), np)


def _gather(wanted: Array, positions: Array, values: Array) -> Array:
    low, high = np.searchsorted(positions, [wanted[0], wanted[-1] + 1])
    block = np.zeros(len(wanted), values.dtype)
    block[np.searchsorted(wanted, positions[low:high])] = values[low:high]
    return computable(block)


# In 64-bit words. Small steps find an early difference soon, and large ones cost less each.
_FIRST_STEP = 1 << 12
_LARGEST_STEP = 1 << 18
_SHARE = 1 << 20  # What one thread takes at a time.
_MIN_WORD_SHARES = 3


def identical_prefix(a: Array, b: Array) -> int:
    """Count leading values of two NumPy arrays of one shape that are surely stored identically."""
    size = int(a.size)
    if a.dtype != b.dtype or a.dtype.hasobject or not a.nbytes:
        return 0
    if a.flags.c_contiguous and b.flags.c_contiguous:
        return _same_bytes(a, b) // int(a.itemsize)
    # An axis that both sides broadcast repeats one answer, however long it is.
    once = tuple(slice(None if x or y else 1) for x, y in zip(a.strides, b.strides, strict=True))
    a, b = a[(*once, ...)], b[(*once, ...)]
    if not a.flags.c_contiguous:
        a, b = a.T, b.T
    contiguous = a.flags.c_contiguous and b.flags.c_contiguous
    return size if contiguous and _same_bytes(a, b) == a.nbytes else 0


def _same_bytes(a: Array, b: Array) -> int:
    x, y = a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)
    words = len(x) // 8
    same = _same_words(x[: 8 * words].view(np.uint64), y[: 8 * words].view(np.uint64))
    if same == words and x[8 * words :].tobytes() == y[8 * words :].tobytes():
        return len(x)
    return 8 * same


def _same_words(x: Array, y: Array) -> int:
    alone = len(x) if len(x) < _MIN_WORD_SHARES * _SHARE else _LARGEST_STEP
    same = _advance(x[:alone], y[:alone], _FIRST_STEP)
    if same < alone or same == len(x):
        return same
    shares = (slice(start, start + _SHARE) for start in range(alone, len(x), _SHARE))
    tasks = (partial(_advance, x[share], y[share], _LARGEST_STEP) for share in shares)
    with closing(in_order(tasks)) as counts:
        for count in counts:
            same += count
            if count < _SHARE:
                break
    return same


def _advance(x: Array, y: Array, step: int) -> int:
    start = 0
    while start < len(x) and (x[start : start + step] == y[start : start + step]).all():
        start, step = start + step, min(4 * step, _LARGEST_STEP)
    return min(start, len(x))


_MAX_THREADS = 8  # More would only wait for memory, and for the interpreter's lock.

_Result = TypeVar("_Result")


def thread_count() -> int:
    """Count the cores that this process may use, within ``OMP_NUM_THREADS``."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdecimal() else 0
    return min(cores or 1, limit or _MAX_THREADS, _MAX_THREADS)


def in_order(
    tasks: Iterable[Callable[[], _Result]], spare: int = 1
) -> Generator[_Result, None, None]:
    """Run tasks on threads, and give their results in order. Close it to stop early.

    `tasks` is advanced by the caller's thread, `spare` ahead of those that run. The threads end
    with the call, since a pool that outlived it would be dead in a forked child.
    """
    threads = thread_count()
    if threads == 1:
        yield from (task() for task in tasks)
        return
    pending: deque[Callable[[], _Result]] = deque()
    with ThreadPoolExecutor(threads, "eqreg") as pool:
        for task in tasks:
            try:
                future: Future[_Result] = pool.submit(task)
            except RuntimeError:  # No thread starts while the interpreter shuts down.
                pending.append(task)
            else:
                pending.append(future.result)
            if len(pending) >= threads + spare:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()
