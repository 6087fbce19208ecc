"""Reads an array from its shards with NumPy alone.

JAX's own indexing would compile, obey the current mesh, trip ``debug_nans``, and read just one of
several replicas.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

_Box = tuple[range, ...]
_BLOCK = 1 << 20


class Shards:
    """Joins any block of an array from the shards that hold it."""

    def __init__(self, array: jax.Array) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self._shards = {box: copies[0].data for box, copies in _replicas(array).items()}
        self._last_read: dict[_Box, NDArray[Any]] = {}

    def __getitem__(self, index: Any) -> NDArray[Any]:
        steps = index if isinstance(index, tuple) else (index,)
        wanted = _box([slice(x, x + 1) if isinstance(x, int) else x for x in steps], self.shape)
        block, read = np.empty(tuple(map(len, wanted)), self.dtype), {}
        for box, data in self._shards.items():
            shared = [
                range(max(x.start, y.start), min(x.stop, y.stop))
                for x, y in zip(box, wanted, strict=True)
            ]
            if all(shared):
                read[box] = self._last_read[box] if box in self._last_read else on_host(data)
                block[_within(shared, wanted)] = read[box][_within(shared, box)]
        self._last_read = read  # The next block mostly lies in the same shards.
        return block[(*(0 if isinstance(x, int) else slice(None) for x in steps), ...)]


def on_host(data: jax.Array) -> NDArray[Any]:
    """Read an array on one device. It would keep the host copy, so a second handle is asked."""
    handle = jax.make_array_from_single_device_arrays(data.shape, data.sharding, [data])
    return np.asarray(handle)


def drifted_devices(array: jax.Array) -> list[int]:
    """Name the devices whose bits are not those of the first device with the same shard."""
    drifted = []
    for first, *others in _replicas(array).values():
        bits = _bits(first.data) if others else np.empty(0)
        drifted += [each.device.id for each in others if not _same(bits, _bits(each.data))]
    return drifted


def _replicas(array: jax.Array) -> dict[_Box, list[Any]]:
    replicas = defaultdict(list)
    for shard in array.addressable_shards:
        replicas[_box(shard.index, array.shape)].append(shard)
    return replicas


def _box(index: Any, shape: tuple[int, ...]) -> _Box:
    whole = [slice(None)] * (len(shape) - len(index))
    return tuple(range(length)[part] for part, length in zip([*index, *whole], shape, strict=True))


def _within(part: list[range], box: _Box) -> tuple[slice, ...]:
    pairs = zip(part, box, strict=True)
    return tuple(slice(x.start - outer.start, x.stop - outer.start) for x, outer in pairs)


def _bits(data: jax.Array) -> NDArray[Any]:
    values = on_host(data).reshape(-1)
    return values.view(f"u{math.gcd(values.itemsize, 8)}")


def _same(a: NDArray[Any], b: NDArray[Any]) -> bool:
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(a), _BLOCK))
    return all(np.array_equal(a[block], b[block]) for block in blocks)
