"""Hashes a nest bottom-up. docs/formats.md specifies the format, which must not change."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from math import isfinite
from operator import add, methodcaller
from typing import Any
from weakref import ref

from xxhash import xxh3_128, xxh3_128_digest

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.scalars import Builtin
from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.digests import EMPTY, digest_of_leaf, seal
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.stored import kept_digest
from eqreg._views.view import View

_COMMON_META = frozenset({"shape", "dtype", "layout", "device"})
_MAX_ENTRIES = 10_000
_SHORT = 256
_FEW = 32


def _spell_float(value: float) -> bytes:
    return b"%x/%x" % value.as_integer_ratio() if isfinite(value) else repr(value).encode()


_SPELLINGS: dict[type, Callable[[Any], bytes]] = {
    str: methodcaller("encode", "utf-8", "surrogatepass"),
    int: b"%x/1".__mod__,
    float: _spell_float,
}
"""The canonical forms of the commonest scalars, at a fraction of their comparators' cost."""


class KnownDigests:
    """Gives the digest of a leaf where that is cheap, and otherwise None."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._scalars: dict[type, dict[object, bytes]] = {cls: {} for cls in rules.scalar_types}
        self._leaves = set(rules.scalar_types)  # NumPy's classes join as they are met.
        self._metas: dict[Hashable, bytes] = {}  # Most arrays share theirs with many others.
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: dict[int, tuple[ref[object], bytes]] = {}
        # The digest of the metadata, by an array's class, dtype and shape.
        self._forms: dict[tuple[type, object, object], bytes] = {}
        # Replaced at the first array, so that plain data never imports NumPy.
        self._digest_small: Callable[[Array], bytes | None] = lambda array: None

    def leaf(self, value: object) -> bytes | None:
        """Hash a scalar or a small array, or recall an array."""
        cls = type(value)
        if cls in self._scalars:
            return self._scalars[cls].get(value) or self._scalar(value)
        if (earlier := self._arrays.get(id(value))) and earlier[0]() is value:
            return earlier[1]
        return self._small_array(value) if cls in self._leaves else None

    def flat(self, value: Any, scope: Scope) -> bytes | None:
        """Do what `leaf` does, and hash a short dict, list or tuple of leaves as `Hasher` would."""
        cls, leaf = type(value), self.leaf
        if cls not in self._rules.plain_containers:
            return leaf(value)
        items = [*value.keys(), *value.values()] if cls is dict and len(value) < _FEW else value
        if len(items) >= _FEW or not scope.is_uniform or not {*map(type, items)} <= self._leaves:
            return None
        digests = [digest for item in items if (digest := leaf(item))]
        if len(digests) < len(items) or (cls is dict and {*map(type, value)} != {str}):
            return None
        kind = b"Q"
        if cls is dict:  # The keys' digests come first, and each is joined to its value's.
            kind, digests = b"K", sorted(map(add, digests, digests[len(value) :]))
        children = kind + xxh3_128_digest(b"".join(digests))
        return seal(b"N" + EMPTY + children, self._rules[cls].label)

    def each(self, values: list[Any], scope: Scope) -> list[bytes | None]:
        """Do what `flat` does for many values, which are mostly of one class, as in a column."""
        flat, hashed = self.flat, xxh3_128_digest
        cls = type(next((value for value in values if value is not None), None))
        if cls not in _SPELLINGS or cls not in self._scalars:
            return [flat(value, scope) for value in values]
        spell, end = _SPELLINGS[cls], EMPTY + self._rules[cls].label.encode()
        return [
            hashed(b"L" + hashed(spell(value)) + end) if type(value) is cls else flat(value, scope)
            for value in values
        ]

    def add_array(self, view: View, meta: bytes, result: bytes) -> None:
        """Note what the plain path made of an array, and of its metadata."""
        array, rule = view.value, view.rule
        cls = type(array)
        if cls.__weakrefoffset__:
            self._arrays[id(array)] = ref(array), result
        # Only of our own comparators is it known that the dtype and shape are all the metadata.
        is_ours = type(rule.comparator).__module__.partition(".")[0] in ("eqreg", "eqreg_numpy")
        is_plain = isinstance(rule.comparator, ArrayComparator) and not rule.extras
        if cls.__module__ == "numpy" and is_ours and is_plain and len(self._forms) < _MAX_ENTRIES:
            from eqreg._arrays.digests import digest_small

            self._forms[cls, array.dtype, array.shape] = meta
            self._leaves.add(cls)
            self._digest_small = digest_small

    def meta(self, meta: object) -> bytes | None:
        """Recall the digest of metadata."""
        return self._metas.get(_meta_key(meta))

    def add_meta(self, meta: object, result: bytes) -> None:
        """Note the digest of metadata."""
        if (key := _meta_key(meta)) and len(self._metas) < _MAX_ENTRIES:
            self._metas[key] = result

    def _scalar(self, value: object) -> bytes:
        rule, known = self._rules[type(value)], self._scalars[type(value)]
        spell = _SPELLINGS.get(type(value)) or rule.comparator.canonical  # type: ignore[attr-defined]
        spelling = spell(value)
        result = digest_of_leaf(spelling, rule.label)
        if len(spelling) < _SHORT and len(known) < _MAX_ENTRIES:
            known[value] = result
        return result

    def _small_array(self, array: Array) -> bytes | None:
        meta = self._forms.get((type(array), array.dtype, array.shape))
        values = meta and self._digest_small(array)
        label = self._rules[type(array)].label
        return seal(b"A" + meta + values, label) if meta and values else None


def _meta_key(meta: object) -> Hashable:
    if type(meta) is dict and meta.keys() <= _COMMON_META and type(meta.get("shape")) is tuple:
        return meta["shape"], str(meta.get("dtype", "")), str(meta.get("layout", ""))
    return None


FORMAT = "v1"
SKIPPED = bytes(16)

_MANY = 32
_BATCH = 256


def digest(value: object, rules: Rules) -> bytes:
    """Hash a whole value, such as a key."""
    return Hasher(rules).run(value, UNPATTERNED)


class Hasher(Fold[bytes]):
    """Computes fingerprints. Patterns do not reach into keys, members and metadata."""

    product = "fingerprint"

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._known = KnownDigests(rules)

    def shortcut(self, value: object, scope: Scope) -> bytes | None:
        return self._known.leaf(value)

    def digest(self, value: object, scope: Scope) -> bytes:
        """Hash one of many values, by the fast path if it is flat."""
        return self._known.flat(value, scope) or self.run(value, scope)

    def visit(self, view: View, scope: Scope) -> Steps[bytes, bytes]:
        if kept := kept_digest(view.subject):
            return kept
        view, layers, attributes = view.by_cell(), view.layers(), view.all_attributes()
        content, reader = _content(view), view.reader
        extras = (yield from self._keyed(attributes, scope)) if attributes else EMPTY
        label = " ".join(layer.label for layer in layers)
        if isinstance(content, Node):
            meta = hashed_meta(content)
            head = b"N" + (EMPTY if meta is None else (yield from self._meta(meta)))
            if content.kind is Kind.KEYED:
                children = b"K" + (yield from self._keyed(content.children, scope))
            elif content.kind is Kind.SEQUENCE:
                children = b"Q" + (yield from self._sequence(content, scope))
            else:
                children = b"S" + (yield from self._members(content.children))
            return seal(head + children, label, extras)
        if reader is None:
            return digest_of_leaf(content, label, extras)
        form = yield from self._meta(reader.meta(view.subject))
        result = seal(b"A" + form + content, label, extras)
        if not attributes:
            self._known.add_array(layers[0], form, result)
        return result

    def _meta(self, meta: object) -> Steps[bytes, bytes]:
        known = self._known.meta(meta)
        if known is None:
            known = yield from self._keyed(checked_meta(meta, DEFAULTS), UNPATTERNED)
            self._known.add_meta(meta, known)
        return known

    def _keyed(self, children: Keyed, scope: Scope) -> Steps[bytes, bytes]:
        leaf, flat, items = self._known.leaf, self._known.flat, []
        values_by_key: dict[bytes, bytes] = {}
        for part in keyed_parts(children, scope):
            key, child, inner = part
            name = leaf(key) or (yield key, key, UNPATTERNED)
            value = flat(child, inner) or (yield part)
            if values_by_key.setdefault(name, value) != value:
                raise ComparisonError(
                    "two of its keys differ only by identity and hold different values, so a "
                    "fingerprint cannot say which holds which. Key it by name or by number"
                )
            items.append(name + value)
        return xxh3_128_digest(b"".join(sorted(items)))

    def _sequence(self, node: Node, scope: Scope) -> Steps[bytes, bytes]:
        flat, stream, children = self._known.flat, xxh3_128(), node.children
        if scope.is_steady and len(children) >= _MANY and not (node.lazy or node.may_load):
            items = iter(children)
            for start in range(0, len(children), _BATCH):
                batch = list(islice(items, _BATCH))
                digests = self._known.each(batch, scope)
                if None in digests:
                    for index, child in enumerate(batch):
                        digests[index] = digests[index] or (yield start + index, child, scope)
                stream.update(b"".join(digests))  # type: ignore[arg-type]
            return stream.digest()
        hashed = 0  # Skipped items at the end leave no trace, since they may as well be missing.
        for part in numbered_parts(children, scope):
            index, child, inner = part
            stream.update(SKIPPED * (index - hashed) + (flat(child, inner) or (yield part)))
            hashed = index + 1
        return stream.digest()

    def _members(self, members: Iterable[object]) -> Steps[bytes, bytes]:
        digests = []
        for member in members:
            digests.append((yield member, member, UNPATTERNED))  # noqa: PERF401
        return xxh3_128_digest(b"".join(sorted(digests)))


def hashed_meta(node: Node) -> object:
    """Give a node's metadata, which in a hash hold the order of its keys if that is data."""
    if not node.ordered:
        return node.meta
    return {"key_order": list(node.children), **checked_meta(node.meta, DEFAULTS)}


def _content(view: View) -> bytes | Node:
    if isinstance(view.comparator, Builtin):
        return view.comparator.canonical(view.subject)
    if view.node:
        return view.node
    if view.reader:
        from eqreg._arrays.digests import digest_values

        return digest_values(view.reader, view.subject)
    raise ComparisonError(
        f"a {view.class_name} is opaque, so it has no fingerprint. "
        "Register a comparator that unpacks it, or skip it with ignore="
    )
