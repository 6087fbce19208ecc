"""Hashes a nest bottom-up. docs/formats.md specifies the format, which must not change."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from xxhash import xxh3_128, xxh3_128_digest

from eqreg._comparators.scalars import Builtin
from eqreg._folds.fold import Fold, Steps, keyed_parts, numbered_parts
from eqreg._folds.known_digests import KnownDigests
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.digests import EMPTY, digest_of_leaf, seal
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.secrets import Secret
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.view import View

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
        if isinstance(view.subject, Secret):
            return view.subject.digest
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
