"""Distributions and their transforms, by their parameters and not by what they have cached."""

from __future__ import annotations

from copy import copy
from inspect import getattr_static
from typing import Any

from torch.distributions.transforms import _InverseTransform
from torch.distributions.utils import lazy_property

import eqreg
from eqreg import Comparator, Node, Options
from eqreg_torch._state import stored_state

_PRIVATE = ("_validate_args", "_cache_size", "_cached_x_y")


class Distributions(Comparator):
    """A distribution or a transform is its class and its attributes."""

    covers_subclasses = True

    def unpack(self, value: Any, options: Options, /) -> Node:
        return _node(value, _parameters(value, options))

    def unpack_pair(self, a: Any, b: Any, options: Options, /) -> tuple[object, object]:
        left, right = _parameters(a, options), _parameters(b, options)
        if _has_alias(a) and _has_alias(b):
            del left["_param"], right["_param"]  # Or each difference would be reported twice.
        return _node(a, left), _node(b, right)


def _node(value: object, parameters: dict[str, Any]) -> Node:
    return Node(parameters, meta={"type": type(value).__qualname__}, attrs=True)


def _has_alias(value: object) -> bool:
    state = vars(value)
    return "_param" in state and any(state["_param"] is state.get(n) for n in ("probs", "logits"))


def _parameters(value: Any, options: Options) -> dict[str, Any]:
    skipped = set(_caches(value))
    if not options.check_private:
        skipped.update(_PRIVATE)
        if not isinstance(value, _InverseTransform):
            skipped.add("_inv")  # Only an inverse is defined by it.
    return {name: item for name, item in stored_state(value).items() if name not in skipped}


def _caches(value: Any) -> list[str]:
    """Name the lazy attributes that hold just what reading them afresh would give.

    Being lazy is not enough: the constructor stores its argument under such a name too, and
    action masking overwrites ``probs``.
    """
    names = list(vars(value))
    lazy = [n for n in names if isinstance(getattr_static(type(value), n, None), lazy_property)]
    constructed = names[: names.index("_batch_shape")] if "_batch_shape" in names else []
    caches: list[str] = []
    for name in reversed(lazy):
        is_source = name in constructed and len(caches) == len(lazy) - 1
        if not is_source and _is_derived(value, name, caches):
            caches.append(name)
    return caches


def _is_derived(value: Any, name: str, caches: list[str]) -> bool:
    fresh = copy(value)
    for each in (name, *caches):
        delattr(fresh, each)
    try:
        return eqreg.equal(getattr(fresh, name), vars(value)[name])
    except Exception:  # It cannot be derived from what is left, so it is a parameter.
        return False
