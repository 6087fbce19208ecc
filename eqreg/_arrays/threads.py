"""Spreads the parts of a large array over the cores. NumPy lets go of the interpreter's lock."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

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
