"""The fast path of fingerprints: scalars, small arrays, and what was hashed before."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from weakref import ref

from xxhash import xxh3_128_digest

from eqreg._arrays.comparator import ArrayComparator
from eqreg._model.foreign import Array
from eqreg._model.options import DEFAULTS
from eqreg._registry.rules import Rule, Rules

EMPTY = xxh3_128_digest(b"")

_COMMON_META = frozenset({"shape", "dtype", "layout", "device"})
_MAX_ENTRIES = 10_000
_SHORT = 256


def seal(body: bytes, label: str, extras: bytes = EMPTY) -> bytes:
    """Give the digest of a value from its parts."""
    return xxh3_128_digest(body + extras + label.encode())


class KnownDigests:
    """Gives the digest of a leaf where that is cheap, and otherwise None."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._scalars: dict[type, dict[object, bytes]] = {cls: {} for cls in rules.scalar_types}
        self._metas: dict[Hashable, bytes] = {}  # Most arrays share theirs with many others.
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: dict[int, tuple[ref[object], bytes]] = {}
        self._in_numpy: dict[type, Rule] = {}
        self._digest_small: Callable[[Array], bytes | None] = lambda array: None

    def leaf(self, value: object) -> bytes | None:
        """Hash a scalar or a small array, or recall an array."""
        cls = type(value)
        if cls in self._scalars:
            return self._scalars[cls].get(value) or self._scalar(value)
        if (earlier := self._arrays.get(id(value))) and earlier[0]() is value:
            return earlier[1]
        return self._small_array(value, self._in_numpy[cls]) if cls in self._in_numpy else None

    def add_array(self, array: object, result: bytes) -> None:
        """Note what the plain path made of an array."""
        cls = type(array)
        if cls.__weakrefoffset__:
            self._arrays[id(array)] = ref(array), result
        if cls.__module__ == "numpy" and cls not in self._in_numpy:
            from eqreg._arrays.digest import digest_small

            rule = self._rules[cls]
            if isinstance(rule.comparator, ArrayComparator) and not rule.extras:
                self._in_numpy[cls], self._digest_small = rule, digest_small

    def meta(self, meta: object) -> bytes | None:
        """Recall the digest of metadata."""
        return self._metas.get(_meta_key(meta))

    def add_meta(self, meta: object, result: bytes) -> None:
        """Note the digest of metadata."""
        if (key := _meta_key(meta)) and len(self._metas) < _MAX_ENTRIES:
            self._metas[key] = result

    def _scalar(self, value: object) -> bytes:
        rule, known = self._rules[type(value)], self._scalars[type(value)]
        spelling: bytes = rule.comparator.canonical(value)  # type: ignore[attr-defined]
        result = seal(b"L" + xxh3_128_digest(spelling), rule.label)
        if len(spelling) < _SHORT and len(known) < _MAX_ENTRIES:
            known[value] = result
        return result

    def _small_array(self, array: Array, rule: Rule) -> bytes | None:
        comparator: ArrayComparator = rule.comparator  # type: ignore[assignment]
        if comparator.unpack(array, DEFAULTS) is not array:
            return None
        meta = self.meta(comparator.meta(array))
        values = meta and self._digest_small(comparator.to_numpy(array))
        return seal(b"A" + meta + values, rule.label) if meta and values else None


def _meta_key(meta: object) -> Hashable:
    if type(meta) is dict and meta.keys() <= _COMMON_META and type(meta.get("shape")) is tuple:
        return meta["shape"], str(meta.get("dtype", "")), str(meta.get("layout", ""))
    return None
