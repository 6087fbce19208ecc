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
        parameters = _parameters(value, options)
        sources = (parameters[name] for name in ("probs", "logits") if name in parameters)
        repeated = ["_param"] * any(each is parameters.get("_param") for each in sources)
        meta = {"type": type(value).__qualname__}
        return Node(parameters, meta=meta, attrs=True, repeated=repeated)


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
