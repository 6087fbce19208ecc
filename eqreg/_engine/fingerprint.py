"""Hashes a nest bottom-up. docs/fingerprints.md specifies the format, which must not change."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary

from xxhash import xxh3_128, xxh3_128_digest

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.builtin import Builtin
from eqreg._engine.resolve import MAX_DEPTH, Resolved, form, resolve, too_deep
from eqreg._engine.scope import Scope
from eqreg._model.comparator import Node
from eqreg._model.errors import ComparisonError, located
from eqreg._model.meta import checked_meta
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._model.text import class_name
from eqreg._registry.rules import Rules

FORMAT = "v1"
SKIPPED = bytes(16)
_COMMON_META = frozenset({"shape", "dtype", "layout"})
_EMPTY = xxh3_128_digest(b"")

_Steps = Generator[tuple[Any, Any, Scope], Any, bytes]
"""Yields a child with its key and scope, is sent the child's digest, and returns its own."""


def digest(value: object, rules: Rules, options: Options) -> bytes:
    """Hash a whole value, such as a key."""
    return Hasher(rules, options).run(value, Scope(options))


class Hasher:
    """One fingerprint. Each container is a generator that is sent its children's digests."""

    def __init__(self, rules: Rules, options: Options) -> None:
        self._rules = rules
        self._options = options
        self._whole = Scope(options)  # Patterns do not reach into keys and metadata.
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._array_digests: dict[int, bytes] = {}
        self._known: dict[object, bytes] = {}  # The digests of string keys and common metadata.

    def run(self, value: object, scope: Scope) -> bytes:
        """Hash a value, with a stack of generators in place of recursion."""
        keys: list[Hashable] = []
        waiting = [self._value(value, scope)]
        result = None
        try:
            while True:
                try:
                    key, value, scope = waiting[-1].send(result)
                except StopIteration as done:
                    waiting.pop()
                    result = done.value
                    if not waiting:
                        return bytes(result)
                    keys.pop()
                    continue
                keys.append(key)
                if len(waiting) > MAX_DEPTH:
                    raise too_deep()
                waiting.append(self._value(value, scope))
                result = None
        except Exception as error:
            placed = located(error, Path(keys))
            raise placed from placed.__cause__

    def _value(self, value: object, scope: Scope) -> _Steps:
        if id(value) in scope.seen:
            return _finished(scope.seen[id(value)][1])
        if id(value) in self._array_digests and id(value) in self._arrays:
            return self._array_digests[id(value)]
        resolved = resolve(value, self._rules, self._options)
        body = _content(resolved)
        remember = resolved.extras or isinstance(body, Node)
        if remember:
            scope.seen[id(value)] = value, None
        if isinstance(body, Node):
            body = (
                b"N" + (yield from self._meta(body.meta)) + (yield from self._children(body, scope))
            )
        elif isinstance(resolved.comparator, ArrayComparator):
            body = b"A" + (yield from self._meta(resolved.comparator.meta(resolved.leaf))) + body
        else:
            body = b"L" + xxh3_128_digest(body)
        extras = (yield from self._keyed(resolved.extras, scope)) if resolved.extras else _EMPTY
        result = xxh3_128_digest(body + extras + " ".join(resolved.labels).encode())
        if remember:
            scope.seen[id(value)] = value, result
        elif isinstance(resolved.comparator, ArrayComparator) and type(value).__weakrefoffset__:
            self._arrays[id(value)], self._array_digests[id(value)] = value, result
        return result

    def _meta(self, meta: object) -> _Steps:
        entries = checked_meta(meta, self._options)
        if not entries.keys() <= _COMMON_META or type(entries.get("shape", ())) is not tuple:
            return (yield from self._keyed(entries, self._whole))
        common = tuple(entries.items())  # Most arrays in a nest share theirs with many others.
        if common not in self._known:
            self._known[common] = yield from self._keyed(entries, self._whole)
        return self._known[common]

    def _children(self, node: Node, scope: Scope) -> _Steps:
        shape = form(node)
        if shape == "keyed":
            return b"K" + (yield from self._keyed(node.children, scope))
        if shape == "sequence":
            return b"Q" + (yield from self._sequence(node.children, scope))
        members = []
        for member in node.children:
            members.append((yield member, member, self._whole))  # noqa: PERF401
        return b"S" + xxh3_128_digest(b"".join(sorted(members)))

    def _keyed(self, children: Any, scope: Scope) -> _Steps:
        items = []
        for key in children.keys():  # noqa: SIM118
            if inner := scope.child(key):
                items.append((yield from self._key(key)) + (yield key, children[key], inner))  # noqa: PERF401
        return xxh3_128_digest(b"".join(sorted(items)))

    def _key(self, key: object) -> _Steps:
        if type(key) is str and key in self._known:
            return self._known[key]
        result: bytes = yield key, key, self._whole
        if type(key) is str:
            self._known[key] = result
        return result

    def _sequence(self, children: Iterable[Any], scope: Scope) -> _Steps:
        stream = xxh3_128()
        skipped = 0  # Those at the end leave no trace, since they may as well be missing.
        for index, child in enumerate(children):
            if inner := scope.child(index):
                stream.update(SKIPPED * skipped + (yield index, child, inner))
                skipped = 0
            else:
                skipped += 1
        return stream.digest()


def _finished(known: bytes | None) -> bytes:
    if known is None:
        raise ComparisonError(
            "a value that contains itself has no fingerprint. Skip the link back with ignore="
        )
    return known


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
