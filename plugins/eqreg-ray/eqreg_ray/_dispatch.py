"""Data-parallel calls: split batches across workers, and join what they return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eqreg_ray._cluster import require_running, summarize


class WorkerError(RuntimeError):
    """A worker raised or died. `worker` is its place in the list, and `rows` were its share."""

    def __init__(self, worker: int, rows: range, reason: str) -> None:
        super().__init__(worker, rows, reason)
        self.worker = worker
        self.rows = rows

    def __str__(self) -> str:
        worker, rows, reason = self.args
        return f"worker {worker} failed on rows {rows.start}:{rows.stop} with {reason}"


def dispatch(methods: Sequence[Any], /, *batches: Any, **kwargs: Any) -> Any:
    """Call each worker on its share of the rows, and join the results in row order.

    Args:
        methods: Actor methods or remote functions. One that would get no rows is not called.
        *batches: Each TensorDict among them is chunked. Anything else is passed whole.
        **kwargs: Treated the same way.

    Returns:
        The workers' TensorDicts, concatenated. Tuples are joined item by item, and None stays.

    Raises:
        WorkerError: As soon as any worker raises or dies.
    """
    require_running("dispatch")
    if not methods or not all(hasattr(method, "remote") for method in methods):
        raise TypeError(
            "methods must list at least one actor method or remote function, without .remote"
        )
    arguments: dict[Any, Any] = {**dict(enumerate(batches)), **kwargs}  # By position or keyword.
    pieces = _chunk_batches(arguments, len(methods))

    calls: dict[Any, tuple[int, range]] = {}
    start = 0
    for worker, (method, sizer) in enumerate(
        zip(methods, next(iter(pieces.values())), strict=True)
    ):
        rows = range(start, start := start + sizer.batch_size[0])
        if (
            rows or not worker
        ):  # An empty batch still needs one worker, to give the result its keys.
            share = arguments | {name: split[worker] for name, split in pieces.items()}
            positional = [share.pop(number) for number in range(len(batches))]
            calls[method.remote(*positional, **share)] = worker, rows
    return _join(_gather(calls))


def _chunk_batches(arguments: dict[Any, Any], count: int) -> dict[Any, list[Any]]:
    try:
        from tensordict import is_tensor_collection

        from eqreg_tensordict import chunk
    except ImportError as error:
        raise ImportError(
            "dispatch needs the folder plugins/eqreg-tensordict of the eqreg repository installed"
        ) from error

    batches = {name: value for name, value in arguments.items() if is_tensor_collection(value)}
    if not batches:
        raise TypeError(
            "dispatch needs a TensorDict among its arguments, to have rows to share out"
        )
    sizes = {name: tuple(batch.batch_size[:1]) for name, batch in batches.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(
            f"the batches must have the same number of rows; by argument, they have {sizes}"
        )
    return {name: chunk(batch, count) for name, batch in batches.items()}


def _gather(calls: dict[Any, tuple[int, range]]) -> list[Any]:
    """Take results as they come, so that a slow worker cannot delay the news of a failed one."""
    import ray

    results = {}
    pending = list(calls)
    while pending:
        [ready], pending = ray.wait(pending)
        try:
            results[ready] = ray.get(ready)
        except Exception as error:
            raise WorkerError(*calls[ready], summarize(error)) from error
    return [results[call] for call in calls]


def _join(results: Sequence[Any]) -> Any:
    from eqreg_tensordict import concat

    if all(result is None for result in results):
        return None
    if all(type(result) is tuple for result in results):
        return tuple(map(_join, zip(*results, strict=True)))
    return concat(results)
