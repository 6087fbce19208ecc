"""Makes the containers of the standard library and NumPy's values again from their nodes."""

from __future__ import annotations

import ast
import random
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType, SimpleNamespace

from eqreg._arrays.tolerance import dtype_name
from eqreg._model.foreign import Array
from eqreg._model.text import class_name

FACTORIES = {cls.__name__: cls for cls in (list, dict, set, int, float, str, bool, tuple)}
"""The factories of a ``defaultdict`` that a snapshot can name."""
SETTINGS = frozenset({"maxlen", "default_factory"})
"""The attributes that it takes to make a container of the standard library again."""

Meta = Mapping[Hashable, Array]
Maker = Callable[[Array, Meta], object]


def _namespace(attributes: Array, meta: Meta) -> object:
    import argparse

    return argparse.Namespace(**attributes)


def _random(children: Array, meta: Meta) -> random.Random:
    rng = random.Random()
    rng.setstate(meta["state"])
    return rng


def _ndarray(children: Array, meta: Meta) -> Array:
    """Gather an array of records from its fields, or one of objects from its rows."""
    import numpy as np

    shape, name = meta["shape"], meta["dtype"]
    if isinstance(children, dict) and name == f"record({', '.join(map(str, children))})":
        fields = [(key, part.dtype, part.shape[len(shape) :]) for key, part in children.items()]
        gathered = np.zeros(shape, fields)
    else:
        gathered = np.empty(shape, {"object": "O", "StringDType()": "T"}[name])
    if not shape and gathered.dtype.names is None:
        children = {(): children[()]}  # It may have been ignored, and None must not take its place.
    for key, part in children.items() if isinstance(children, dict) else enumerate(children):
        if gathered.dtype.kind == "T" and not isinstance(part, (str, np.ndarray)):
            raise TypeError("NumPy would turn it into a string")
        gathered[key] = part
    return gathered


def _dtype(children: Array, meta: Meta) -> object:
    import numpy as np

    spelling = meta["spelling"]
    described = ast.literal_eval(spelling) if spelling[0] in "[{(" else spelling
    dtype = (
        np.dtype(described, metadata=meta["metadata"]) if meta["metadata"] else np.dtype(described)
    )
    if str(dtype) != spelling:
        raise ValueError("it is another dtype")
    return dtype


def _recarray(children: Array, meta: Meta) -> object:
    import numpy as np

    return _ndarray(children, meta).view(np.recarray)


_BY_NAME: dict[str, Maker] = {
    "list": lambda items, meta: list(items),
    "tuple": lambda items, meta: tuple(items),
    "set": lambda members, meta: set(members),
    "frozenset": lambda members, meta: frozenset(members),
    "dict": lambda items, meta: dict(items),
    "dict_keys": lambda items, meta: dict(items).keys(),
    "dict_items": lambda items, meta: dict(items).items(),
    "dict_values": lambda items, meta: dict(enumerate(items)).values(),
    "mappingproxy": lambda items, meta: MappingProxyType(items),
    "collections.OrderedDict": lambda items, meta: OrderedDict(items),
    "collections.defaultdict": lambda items, meta: defaultdict(meta["default_factory"], items),
    "collections.Counter": lambda items, meta: Counter(items),
    "collections.deque": lambda items, meta: deque(items, meta["maxlen"]),
    "array.array": lambda items, meta: array(meta["dtype"], items),
    "types.SimpleNamespace": lambda attributes, meta: SimpleNamespace(**attributes),
    "argparse.Namespace": _namespace,
    "random.Random": _random,
    "numpy.ndarray": _ndarray,
    "numpy.rec.recarray": _recarray,
    "numpy.void": lambda fields, meta: _ndarray(fields, meta)[()],
}


def maker_of(name: str) -> Maker | None:
    """Give the function that makes a container of the named class, if that is a standard one."""
    return _dtype if name.startswith("numpy.dtypes.") else _BY_NAME.get(name)


def revive_node(make: Maker, children: object, meta: Meta) -> object | None:
    """Make a container, or give None if a stand-in must do."""
    try:
        return make(children, meta)
    except (TypeError, ValueError, KeyError, AttributeError, SyntaxError):
        return None  # An ignored part may leave a gap that the class has no way to hold.


def revive_array(label: str, values: Array, meta: Meta) -> Array:
    """Give saved values as NumPy's own array or scalar, or None if the label is not NumPy's."""
    import numpy as np

    package, _, name = label.partition(".")
    if package == "numpy":
        name = meta.get("dtype", dtype_name(values.dtype))
    elif package != "ml_dtypes":  # Its scalars have no dtype but their class.
        return None
    if name != dtype_name(values.dtype):  # They were widened, as npy lacks the dtype.
        try:
            import ml_dtypes

            values = values.astype(getattr(ml_dtypes, name))
        except (ImportError, AttributeError):
            return None
    if label == "numpy.ndarray":
        return values
    if label == "numpy.matrix":
        return values.view(np.matrix)
    if label == "numpy.ma.MaskedArray" and "type" not in meta:
        return np.ma.MaskedArray(values, meta["mask"])
    if label == "numpy.ma.core.MaskedConstant":
        return np.ma.masked
    return values[()] if not values.ndim and label == class_name(values.dtype.type) else None
