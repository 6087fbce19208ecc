"""Reads a sample in the form that its space gives it, one level at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from eqreg import Comparator, Difference, Node, Options
from eqreg_gymnasium._samples import Sample

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class _FormError(Exception):
    """Says what the space expected, and what it got."""

    def __init__(self, expected: str, got: str) -> None:
        super().__init__(f"expected {expected}, got {got}")


class _Lacking:
    """Takes the place of a key that the space has and the value lacks."""


class _Surplus:
    """Takes the place of the space for a key that it does not have."""


class Samples(Comparator):
    """Samples. One that is malformed stays a leaf, which equals nothing."""

    def equal(self, a: Sample, b: Sample, options: Options, /) -> bool | None:
        return False if _problem(a) or _problem(b) else None

    def unpack(self, sample: Sample, options: Options, /) -> object:
        try:
            return _read(sample)
        except _FormError:
            return sample

    def explain(self, a: Sample, b: Sample, options: Options, /) -> Difference:
        problems = {
            side: text for side, each in (("left", a), ("right", b)) if (text := _problem(each))
        }
        message = "; ".join(f"on the {side}, {text}" for side, text in problems.items())
        return Difference(kind="form", message=message, details=problems)


def _problem(sample: Sample) -> str:
    try:
        _read(sample)
    except _FormError as error:
        return str(error)
    return ""


def _read(sample: Sample) -> object:
    space, value, batch = sample.space, sample.value, sample.batch
    if space is _Surplus:
        raise _FormError("no such key", _kind(value))
    if value is _Lacking:
        raise _FormError("this key", "nothing")
    if isinstance(space, _ARRAY_SPACES):
        return _read_array(space, value, batch)
    if isinstance(space, spaces.Dict):
        _expect(isinstance(value, Mapping), "a mapping", value)
        keys = dict.fromkeys([*value, *space.spaces])
        return Node(
            {
                key: Sample(space.spaces.get(key, _Surplus), value.get(key, _Lacking), batch)
                for key in keys
            }
        )
    if isinstance(space, spaces.Tuple):
        _expect(_is_sequence(value) and len(value) == len(space), f"{len(space)} items", value)
        return Node([Sample(part, item, batch) for part, item in zip(space, value, strict=True)])
    if batch:  # The other spaces stack as tuples of samples.
        _expect(_is_sequence(value), "a sequence", value)
        return Node([Sample(space, item, batch - 1) for item in value])
    return _read_unstackable(space, value)


def _read_unstackable(space: Any, value: Any) -> object:
    if isinstance(space, spaces.Text):
        _expect(isinstance(value, str), "a str", value)
        return str(value)
    if isinstance(space, spaces.Sequence):
        if space.stack:
            return Sample(space.feature_space, value, batch=1)
        _expect(_is_sequence(value), "a sequence", value)
        return Node([Sample(space.feature_space, item) for item in value])
    if isinstance(space, spaces.OneOf):
        _expect(_is_sequence(value) and len(value) == 2, "an index and a sample", value)
        index = _read_array(spaces.Discrete(len(space.spaces)), value[0], 0)
        _expect(0 <= index < len(space.spaces), f"an index below {len(space.spaces)}", index)
        return Node([index, Sample(space.spaces[index], value[1])], meta={"index": index})
    if isinstance(space, spaces.Graph):
        _expect(isinstance(value, spaces.GraphInstance), "a GraphInstance", value)
        links = spaces.Box(0, 1, (2,), np.int32)
        parts: dict[str, object] = {"nodes": Sample(space.node_space, value.nodes, batch=1)}
        for name, part in (("edges", space.edge_space), ("edge_links", links)):
            item = getattr(value, name)
            _expect(item is None or space.edge_space is not None, f"no {name}", item)
            parts[name] = item if item is None else Sample(part, item, batch=1)
        return Node(parts, attrs=True)
    return value  # A user's own space says nothing about its samples' form.


def _read_array(space: Any, value: Any, batch: int) -> Any:
    expected = f"{space.dtype} values of shape {('n',) * batch + space.shape}".replace("'", "")
    try:
        array = np.asarray(value.detach() if getattr(value, "requires_grad", False) else value)
    except (ValueError, TypeError):
        raise _FormError(expected, _kind(value)) from None
    if batch == 1 and array.shape == (0,):
        array = np.zeros((0, *space.shape), space.dtype)
    # A Discrete space does not contain 3.0, but a MultiBinary one contains np.zeros(n).
    numeric = array.dtype.kind in ("biu" if isinstance(space, spaces.Discrete) else "biuf")
    shaped = array.ndim == batch + len(space.shape) and array.shape[batch:] == space.shape
    if not (numeric and shaped) or np.ma.is_masked(value):
        raise _FormError(expected, f"{_kind(value)}: {array.dtype} values of shape {array.shape}")
    with np.errstate(all="ignore"):
        cast = _cast(array, space.dtype, typed=hasattr(value, "dtype"))
    if cast is None:
        raise _FormError(expected, f"values that {space.dtype} cannot hold")
    return cast if cast.ndim or isinstance(space, spaces.Box) else int(cast)


def _cast(array: NDArray[Any], dtype: np.dtype[Any], *, typed: bool) -> NDArray[Any] | None:
    """Give an array the space's dtype, unless that would round away a difference."""
    cast = array.astype(dtype, copy=False)
    if dtype.kind != "f":
        return cast if cast is array or np.array_equal(cast, array) else None
    if typed:
        lossless = np.can_cast(array.dtype, dtype) and np.array_equal(
            cast.astype(array.dtype), array, equal_nan=True
        )
        return cast if lossless else array
    # Python's numbers have no dtype of their own, so they round as the environment rounds them.
    return None if (np.isinf(cast) & np.isfinite(array)).any() else cast


def _expect(holds: object, expected: str, value: object) -> None:
    if not holds:
        raise _FormError(expected, _kind(value))


def _is_sequence(value: object) -> bool:
    return isinstance(value, (tuple, list)) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _kind(value: object) -> str:
    size = f" of {len(value)}" if isinstance(value, (tuple, list)) else ""
    return str(value) if type(value) is int else f"a {type(value).__name__}{size}"
