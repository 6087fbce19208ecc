"""Hashes a nest bottom-up. docs/fingerprints.md specifies the format, which must not change."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from weakref import WeakValueDictionary

from xxhash import xxh3_128, xxh3_128_digest

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.builtin import Builtin
from eqreg._engine.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._engine.resolve import Resolved
from eqreg._engine.scope import Scope
from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.text import class_name
from eqreg._registry.rules import Rules

FORMAT = "v1"
SKIPPED = bytes(16)
UNPATTERNED = Scope()
"""The scope of keys and metadata, which patterns do not reach into."""

_COMMON_META = frozenset({"shape", "dtype", "layout"})
_EMPTY = xxh3_128_digest(b"")
_MAX_KNOWN = 10_000


def digest(value: object, rules: Rules) -> bytes:
    """Hash a whole value, such as a key."""
    return Hasher(rules).run(value, UNPATTERNED)


class Hasher(Fold[bytes]):
    """Computes fingerprints."""

    product = "fingerprint"

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._array_digests: dict[int, bytes] = {}
        self._known: dict[object, bytes] = {}  # The digests of string keys and common metadata.

    def shortcut(self, value: object, scope: Scope) -> bytes | None:
        if id(value) in self._array_digests and id(value) in self._arrays:
            return self._array_digests[id(value)]
        return None

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[bytes, bytes]:
        value, comparator = resolved.chain[0].value, resolved.comparator
        content = _content(resolved)
        if isinstance(content, Node):
            body = b"N" + (yield from self._meta(content.meta))
            body += yield from self._children(content, scope)
        elif isinstance(comparator, ArrayComparator):
            body = b"A" + (yield from self._meta(comparator.meta(resolved.leaf))) + content
        else:
            body = b"L" + xxh3_128_digest(content)
        extras = (yield from self._keyed(resolved.extras, scope)) if resolved.extras else _EMPTY
        result = xxh3_128_digest(body + extras + " ".join(resolved.labels).encode())
        if body[0] == ord("A") and not resolved.extras and type(value).__weakrefoffset__:
            self._arrays[id(value)], self._array_digests[id(value)] = value, result
        return result

    def _meta(self, meta: object) -> Steps[bytes, bytes]:
        entries = checked_meta(meta, DEFAULTS)
        if not entries.keys() <= _COMMON_META or type(entries.get("shape", ())) is not tuple:
            return (yield from self._keyed(entries, UNPATTERNED))
        common = tuple(entries.items())  # Most arrays in a nest share theirs with many others.
        return self._known.get(common) or self._remember(
            common, (yield from self._keyed(entries, UNPATTERNED))
        )

    def _children(self, node: Node, scope: Scope) -> Steps[bytes, bytes]:
        if node.kind is Kind.KEYED:
            return b"K" + (yield from self._keyed(node.children, scope))
        if node.kind is Kind.SEQUENCE:
            return b"Q" + (yield from self._sequence(node.children, scope))
        members = []
        for member in node.children:
            members.append((yield member, member, UNPATTERNED))  # noqa: PERF401
        return b"S" + xxh3_128_digest(b"".join(sorted(members)))

    def _keyed(self, children: Mapping[Hashable, object], scope: Scope) -> Steps[bytes, bytes]:
        items = []
        values_by_key: dict[bytes, bytes] = {}
        for part in keyed_parts(children, scope):
            key = part[0]
            name = self._known.get(key) if type(key) is str else None
            if name is None:
                name = yield key, key, UNPATTERNED
                if type(key) is str:
                    self._remember(key, name)
            value = yield part
            if values_by_key.setdefault(name, value) != value:
                raise ComparisonError(
                    "two of its keys differ only by identity and hold different values, so a "
                    "fingerprint cannot say which holds which. Key it by name or by number"
                )
            items.append(name + value)
        return xxh3_128_digest(b"".join(sorted(items)))

    def _sequence(self, children: Iterable[object], scope: Scope) -> Steps[bytes, bytes]:
        stream = xxh3_128()
        hashed = 0  # Skipped items at the end leave no trace, since they may as well be missing.
        for part in numbered_parts(children, scope):
            index: int = part[0]  # type: ignore[assignment]
            stream.update(SKIPPED * (index - hashed) + (yield part))
            hashed = index + 1
        return stream.digest()

    def _remember(self, what: object, result: bytes) -> bytes:
        if len(self._known) < _MAX_KNOWN:
            self._known[what] = result
        return result


def _content(resolved: Resolved) -> bytes | Node:
    comparator = resolved.comparator
    if isinstance(comparator, Builtin):
        return comparator.canonical(resolved.leaf)
    if resolved.node:
        return resolved.node
    if isinstance(comparator, ArrayComparator):
        from eqreg._arrays.digest import digest_values

        return digest_values(comparator, resolved.leaf)
    raise ComparisonError(
        f"a {class_name(type(resolved.leaf))} is opaque, so it has no fingerprint. "
        "Register a comparator that unpacks it, or skip it with ignore="
    )
