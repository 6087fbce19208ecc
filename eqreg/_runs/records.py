"""What a journal keeps of a value: small ones whole, and large arrays as checksum and sketch.

docs/formats.md specifies the JSON that `encode` gives and `decode` reads.
"""

from __future__ import annotations

import math
import re
from base64 import b64decode, b64encode
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eqreg._api import checksums, fingerprint, view
from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.comparator import Comparator, Node
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._registry.registry import Registry
from eqreg._runs.sketches import LEAST_REL_L2, Sketcher, distance
from eqreg._views.view import View

_MAX_WHOLE = 256
_MAX_DEPTH = 100
_SCALARS = (type(None), bool, int, float, str)
_USUAL_META = frozenset({"shape", "dtype", "device", "layout"})
_NUMERIC = re.compile(r"bool|u?int\d+|b?float(?!96|128)\d.*|complex(32|64|128)")
_SECRET = "secret"
_VACANT = "has_no_data"
_LANE = 1 << 64

Json = Any
Keys = tuple[Hashable, ...]
Boxes = Sequence[tuple[Sequence[int], object]]


def encode(values: Mapping[str, object], registry: Registry | None) -> dict[str, Json]:
    """Give what JSON can hold of each value."""
    encoder = _Encoder(registry)
    encoded = {name: encoder.value(each, (name,)) for name, each in values.items()}
    encoder.add_checksums()
    return encoded


class _Encoder:
    """Encodes one record. Checksums are put off, since many cost little more than one."""

    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._waiting: list[tuple[dict[str, Json], object]] = []

    def value(self, value: object, keys: Keys = (), *, is_hidden: bool = False) -> Json:
        """Encode a value that lies at `keys`, perhaps in a hidden field."""
        if type(value) in _SCALARS and type(value) is not str:
            return value
        if len(keys) > _MAX_DEPTH:
            cause = f"it contains itself, or is over {_MAX_DEPTH} levels deep"
            raise ComparisonError(f"a journal cannot keep this value: {cause}", keys[:3])
        try:
            found = view(value, registry=self._registry)
            if shard := found.comparator.shard(found.subject):
                return self._shard(*shard)
            found = found.resolved()
            if found.is_secret(keys, in_hidden_field=is_hidden):
                return self._digest(found) | {"class": _SECRET}
            if found.reader and not found.all_attributes():
                return self._array(found)
            if type(found.subject) in _SCALARS and not found.all_attributes():
                return found.subject
            if found.node is None or isinstance(found.node.children, Set):
                return self._digest(found)
        except ComparisonError as error:
            raise ComparisonError(error.args[0], keys + error.path) from error
        encoded = self._node(found, keys, is_hidden)
        if found.outer:  # A comparator may refill its stand-in for the next value.
            self.add_checksums()
        return encoded

    def add_checksums(self) -> None:
        """Complete the large arrays that have been encoded so far."""
        if waiting := self._waiting:
            found = checksums([array for _, array in waiting], registry=self._registry)
            for (encoded, _), checksum in zip(waiting, found.values(), strict=True):
                encoded["checksum"] = checksum
            waiting.clear()

    def _digest(self, found: View) -> dict[str, Json]:
        whole = found.layers()[0]
        return {"digest": fingerprint(whole.value, registry=self._registry), "class": whole.label}

    def _node(self, found: View, keys: Keys, is_hidden: bool) -> Json:
        node, hidden, parts = found.node, found.hidden, {}
        assert node is not None
        for key, part in found.parts.items():
            parts[key] = self.value(part, (*keys, key), is_hidden=is_hidden or key in hidden)
            if node.may_load:  # Its parts might not fit together, or might share a buffer.
                self.add_checksums()
        if found.label in ("list", "tuple"):
            return [*parts.values()] if found.label == "list" else {"tuple": [*parts.values()]}
        names = {key: self.value(key, is_hidden=is_hidden) for key in parts}
        pairs = [[names[key], part] for key, part in parts.items()]
        if found.label == "dict" and not (node.exact or node.ordered):
            return {"dict": pairs}
        meta = node.meta if isinstance(node.meta, Mapping) else {"meta": node.meta}
        form = {key: each for key, each in meta.items() if key != "device" and each is not None}
        form |= {"key_order": list(parts)} if node.ordered else {}
        form |= {_VACANT: True} if node.is_vacant else {}
        return {
            "node": pairs,
            "class": found.label,
            "meta": self.value(form, keys, is_hidden=is_hidden),
            "exact": [name for key, name in names.items() if node.labels or key in node.exact],
        }

    def _array(self, found: View) -> Json:
        source = found.array
        assert source is not None
        shape, dtype = source.shape, source.dtype
        if not (_NUMERIC.fullmatch(dtype) and source.meta.keys() <= _USUAL_META):
            return self._digest(found)
        encoded = {"shape": list(shape), "dtype": dtype}
        if math.prod(shape) <= _MAX_WHOLE:
            return encoded | _packed(_values(found))
        encoded |= _sketched(shape, [([0] * len(shape), found)])
        self._waiting.append((encoded, found.value))
        if found.outer:
            self.add_checksums()
        return encoded

    def _shard(self, shape: Sequence[int], dtype: str, boxes: Boxes, checksum: str) -> Json:
        """Encode the whole array as if it were zero outside the boxes, so that shards add up."""
        views = [(corner, view(box, registry=self._registry).resolved()) for corner, box in boxes]
        sizes = [math.prod(box.array.shape) for _, box in views if box.array]
        place = {"corner": list(boxes[0][0]) if boxes else None, "count": sum(sizes)}
        head = {"shape": list(shape), "dtype": dtype, "shard": place}
        if math.prod(shape) > _MAX_WHOLE:
            return head | _sketched(shape, views) | {"checksum": checksum}
        parts = [(corner, _values(box)) for corner, box in views]
        whole = np.zeros(shape, parts[0][1].dtype if parts else bool)
        for corner, part in parts:
            whole[tuple(map(slice, corner, np.add(corner, part.shape)))] = part
        return head | _packed(whole)


def _values(found: View) -> NDArray[Any]:
    source = found.array
    assert source is not None
    return np.concatenate(list(source.blocks()) or [np.zeros(0)]).reshape(source.shape)


def _packed(values: NDArray[Any]) -> dict[str, str]:
    stored = values.astype(values.dtype.newbyteorder("<"))
    return {"as": stored.dtype.str, "values": b64encode(stored.tobytes()).decode()}


def _sketched(shape: Sequence[int], boxes: Sequence[tuple[Sequence[int], View]]) -> dict[str, Any]:
    sketcher = Sketcher(shape)
    for corner, box in boxes:
        sketcher.add(box, corner)
    squares, sums = sketcher.result()
    fill = {"fill": True} if sketcher.has_fill else {}
    return {"norm": math.sqrt(squares), "sketch": _packed(sums)["values"], **fill}


@dataclass(frozen=True)
class Digest:
    """A leaf that is kept as its fingerprint."""

    label: str
    fingerprint: str

    def __repr__(self) -> str:
        hint = "" if self.label == _SECRET else f" {self.fingerprint[:11]}"
        return f"<{self.label}{hint}>"

    _eqreg_preview = __repr__  # A report would otherwise show only the name of the class.


@dataclass
class Container:
    """A node that is no dict, list or tuple."""

    children: dict[Hashable, object]
    meta: dict[Hashable, object]
    exact: list[Hashable]


@dataclass(eq=False)
class Logged:
    """An array, or some shards of one.

    Attributes:
        corner: The index at which a shard begins, which its replicas share.
        count: How many of the array's values it covers.
        own: For an array that was put together, the shard of the rank that is being compared.
    """

    shape: tuple[int, ...]
    dtype: str
    corner: tuple[int, ...] | None
    count: int
    own: Logged | None = field(default=None, kw_only=True)

    def plus(self, other: Any) -> Logged:
        """Join two parts of one array."""
        raise NotImplementedError

    def gap(self, other: Any) -> float:
        """Give the L2 distance from another, to tell whose shard is furthest off."""
        raise NotImplementedError

    def _eqreg_preview(self) -> str:
        return repr(self)


@dataclass(eq=False)
class Whole(Logged):
    """A small array."""

    values: NDArray[Any]

    def plus(self, other: Whole) -> Whole:
        values = np.where(other.values == 0, self.values, other.values)
        return replace(self, count=self.count + other.count, values=values)

    def gap(self, other: Whole) -> float:
        with np.errstate(all="ignore"):
            return float(np.linalg.norm(self.values.astype(complex) - other.values))

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" if self.shape else f"{self.dtype}({self.values})"


@dataclass(eq=False)
class Sketch(Logged):
    """A large array."""

    checksum: tuple[int, int]
    norm: float
    sums: NDArray[np.float64]
    has_fill: bool

    def plus(self, other: Sketch) -> Sketch:
        high, low = (sum(lane) % _LANE for lane in zip(self.checksum, other.checksum, strict=True))
        with np.errstate(all="ignore"):
            sums = self.sums + other.sums
        count, norm = self.count + other.count, math.hypot(self.norm, other.norm)
        checksum, has_fill = (high, low), self.has_fill or other.has_fill
        return replace(
            self, count=count, checksum=checksum, norm=norm, sums=sums, has_fill=has_fill
        )

    def gap(self, other: Sketch) -> float:
        return distance(self.sums, other.sums)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)} of norm {self.norm:.4g}"


def decode(data: Json) -> Any:
    """Give the value that is compared in the place of one that was logged."""
    if not isinstance(data, dict):
        return list(map(decode, data)) if isinstance(data, list) else data
    if "shape" in data:
        return _decode_array(data)
    if "digest" in data:
        return Digest(data["class"], data["digest"])
    if "tuple" in data:
        return tuple(map(decode, data["tuple"]))
    children = {_key(key): decode(part) for key, part in data["dict" if "dict" in data else "node"]}
    if "dict" in data:
        return children
    # Under the key "layout", the class counts unless check_types is off.
    meta = decode(data["meta"])
    meta["layout"] = " ".join(filter(None, [data["class"], meta.get("layout")]))
    return Container(children, meta, list(map(_key, data["exact"])))


def _key(data: Json) -> Hashable:
    if isinstance(data, dict) and "tuple" in data:
        return tuple(map(_key, data["tuple"]))
    key = decode(data)
    if isinstance(key, Whole) and not key.shape:  # A NumPy scalar.
        return key.values.item()  # type: ignore[no-any-return]
    return key if isinstance(key, (*_SCALARS, Digest)) else Digest("key", fingerprint(data))


def _decode_array(data: Json) -> Logged:
    shape = tuple(data["shape"])
    shard = data.get("shard", {"corner": None, "count": math.prod(shape)})
    head = shape, data["dtype"], shard["corner"] and tuple(shard["corner"]), shard["count"]
    if "values" in data:
        return Whole(*head, np.frombuffer(b64decode(data["values"]), data["as"]).reshape(shape))
    checksum = divmod(int(data["checksum"].partition(":")[2], 16), _LANE)
    sums = np.frombuffer(b64decode(data["sketch"]), "<f8")
    return Sketch(*head, checksum, data["norm"], sums, "fill" in data)


class _Digests(Comparator):
    def equal(self, a: Digest, b: Digest, options: Options, /) -> bool:
        return a == b

    def explain(self, a: Digest, b: Digest, options: Options, /) -> Difference:
        is_secret = _SECRET in (a.label, b.label)
        message = "secret text differs" if is_secret else f"{a} != {b}    kept as fingerprints"
        return Difference(message=message, details={"left": repr(a), "right": repr(b)})


class _Containers(Comparator):
    def unpack(self, value: Container, options: Options, /) -> Node:
        meta, exact = value.meta, value.exact
        return Node(value.children, meta=meta, exact=exact, attrs=True, is_vacant=_VACANT in meta)


class _Wholes(ArrayComparator):
    def to_numpy(self, array: Whole, /) -> NDArray[Any]:
        return array.values

    def meta(self, array: Whole, /) -> Mapping[str, object]:
        return {"shape": array.shape, "dtype": array.dtype}


class _Sketches(Comparator):
    """The checksums decide, or under `rel_l2` the estimate does."""

    def equal(self, a: Sketch, b: Sketch, options: Options, /) -> bool:
        _check_options(options)
        if _unlike_form(a, b, options):
            return False
        if a.checksum == b.checksum:
            return options.equal_nan or not math.isnan(a.norm)
        if options.rel_l2 and all("float" in x.dtype or "complex" in x.dtype for x in (a, b)):
            return _estimate(a, b) <= options.rel_l2 and not (a.has_fill and b.has_fill)
        if a.dtype != b.dtype and not _estimate(a, b) > LEAST_REL_L2:
            raise ComparisonError(
                f"the checksums of {a.dtype} and {b.dtype} differ whatever the values are. "
                "Give rel_l2, or log both in one dtype"
            )
        return False

    def explain(self, a: Sketch, b: Sketch, options: Options, /) -> Difference:
        if kind := _unlike_form(a, b, options):
            left, right = (str(getattr(each, kind)) for each in (a, b))
            details = {"name": kind, "left": left, "right": right}
            return Difference(kind=kind, message=f"{kind} {left} != {right}", details=details)
        estimate = _estimate(a, b)
        if not math.isfinite(estimate):
            message = f"a NaN or inf: norm {a.norm:.4g} != {b.norm:.4g}"
        elif a.has_fill and b.has_fill:
            message = "checksums differ, and a mask's fill drowns the estimate. Log it unmasked"
        elif estimate < LEAST_REL_L2:
            message = f"checksums differ; rel_l2 is under {LEAST_REL_L2:g}"
        else:
            message = f"rel_l2 about {estimate:.2g}, by sketch    norms {a.norm:.4g}, {b.norm:.4g}"
        shown = {"left": repr(a), "right": repr(b), "estimate": estimate}
        return Difference(message=message, details=shown)


def _check_options(options: Options) -> None:
    loose = [name for name in ("atol", "rtol") if getattr(options, name) != 0]
    loose += [name for name in ("ulps", "max_mismatch") if getattr(options, name)]
    if options.where is not None or loose:
        raise ComparisonError(
            f"{(loose or ['where'])[0]} needs the values of this array, and the journal has only a "
            "sketch of them. Give rel_l2, and keep the others to small values with at="
        )
    if options.rel_l2 and options.rel_l2 < LEAST_REL_L2:
        raise ComparisonError(
            f"sketches agree only up to rounding, so rel_l2 must be at least {LEAST_REL_L2:g}. "
            "Without it, the checksums decide exactly"
        )


def _unlike_form(a: Sketch, b: Sketch, options: Options) -> str | None:
    if a.shape != b.shape:
        return "shape"
    return "dtype" if options.check_dtype and a.dtype != b.dtype else None


def _estimate(a: Sketch, b: Sketch) -> float:
    scale = max(a.norm, b.norm) if math.isfinite(a.norm + b.norm) else 0
    return a.gap(b) / scale if scale else math.inf


def register_records(registry: Registry) -> None:
    """Teach a registry what `decode` gives."""
    registry.register(Digest, _Digests())
    registry.register(Container, _Containers())
    registry.register(Whole, _Wholes())
    registry.register(Sketch, _Sketches())
