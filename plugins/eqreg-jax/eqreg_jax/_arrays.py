"""Dense arrays, wherever they live, and typed random keys."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from eqreg import ArrayComparator, Comparator, ComparisonError, Node, Options
from eqreg_jax._shards import Shards, drifted_devices, on_host


class Arrays(ArrayComparator):
    """An array is its shape, dtype and values. Its sharding is its device."""

    covers_subclasses = True

    def to_numpy(self, array: jax.Array, /) -> NDArray[Any]:
        return Shards(array)[()] if _is_spread(array) else on_host(array)

    def sharded(self, array: jax.Array, /) -> Shards | None:
        return Shards(array) if _is_spread(array) else None

    def take(self, array: jax.Array, rows: NDArray[np.int64], /) -> jax.Array:
        # Under an explicit mesh, JAX refuses to guess the sharding of gathered rows.
        return jax.device_put(self.to_numpy(array)[rows]) if _is_spread(array) else array[rows]

    def from_numpy(self, values: NDArray[Any], dtype: str, /) -> jax.Array:
        return jnp.array(values, dtype)

    def equal(self, a: jax.Array, b: jax.Array, options: Options, /) -> bool | None:
        _require_values(a)
        _require_values(b)
        is_plain = options.equal_nan and options.where is None
        is_same = is_plain and _identical_on_device(a, b)
        return (is_same and not (drifted_devices(a) or drifted_devices(b))) or None

    def unpack(self, array: jax.Array, options: Options, /) -> object:
        _require_values(array)
        if _is_spread(array) and (devices := drifted_devices(array)):
            return DriftedReplicas(devices, [each.data for each in array.addressable_shards])
        return array


@dataclass(frozen=True, eq=False)
class DriftedReplicas:
    """Stands in for an array that has no one value, since its replicas disagree."""

    devices: list[int]
    shards: list[jax.Array]


@dataclass(frozen=True, eq=False)
class Key:
    """Stands in for a typed key. The key itself is iterable, so it would meet an empty list."""

    shape: tuple[int, ...]
    implementation: str
    key_data: jax.Array


class KeyStates(Comparator):
    """All of a key is metadata, which no tolerance loosens."""

    def unpack(self, key: Key, options: Options, /) -> Node:
        return Node((), meta=vars(key))


class Keys(Comparator):
    """A typed key is its implementation and its bits."""

    def unpack(self, key: jax.Array, options: Options, /) -> Key:
        return Key(key.shape, str(jax.random.key_impl(key)), jax.random.key_data(key))

    def take(self, key: jax.Array, rows: NDArray[np.int64], /) -> jax.Array:
        bits = Arrays().take(jax.random.key_data(key), rows)
        taken: jax.Array = jax.random.wrap_key_data(bits, impl=jax.random.key_impl(key))
        return taken


class Refs(Comparator):
    """A mutable reference is the array that it holds now."""

    covers_subclasses = True

    def unpack(self, ref: Any, options: Options, /) -> object:
        return ref[...]


class Literals(Comparator):
    """A NumPy array on which JAX noted its type, such as the gradient of an integer."""

    def unpack(self, array: NDArray[Any], options: Options, /) -> NDArray[Any]:
        return np.asarray(array)


def _require_values(array: jax.Array) -> None:
    if isinstance(array, jax.core.Tracer):
        raise ComparisonError("a tracer has no values yet. Compare outside jit, grad and vmap")
    if array.is_deleted():
        raise ComparisonError("the array was deleted or donated. Compare a copy made before that")
    if not (array.is_fully_addressable or array.is_fully_replicated):
        raise ComparisonError(
            "other processes hold parts of this array, and reading them would be a collective. "
            "Gather it first, with jax.experimental.multihost_utils.process_allgather"
        )


def _is_spread(array: jax.Array) -> bool:
    return len(array.sharding.device_set) > 1


def _is_on_host(array: jax.Array) -> bool:
    return all(device.platform == "cpu" for device in array.devices())


def _identical_on_device(a: jax.Array, b: jax.Array) -> bool:
    """Confirm that two arrays hold the same bits, without moving them. False proves nothing."""
    if _is_on_host(a) or (a.shape, a.dtype, a.sharding) != (b.shape, b.dtype, b.sharding):
        return False
    is_complex = jnp.issubdtype(a.dtype, jnp.complexfloating)
    with suppress(ValueError):  # The current mesh may be of other devices.
        return a.is_fully_addressable and not is_complex and bool(_same_bits(a, b))
    return False


@jax.jit
def _same_bits(a: jax.Array, b: jax.Array) -> jax.Array:
    if jnp.issubdtype(a.dtype, jnp.floating):  # As floats, XLA takes every subnormal for zero.
        bits = jnp.dtype(f"uint{jnp.finfo(a.dtype).bits}")  # type: ignore[no-untyped-call]
        a, b = (jax.lax.bitcast_convert_type(each, bits) for each in (a, b))
    return (a == b).all()
