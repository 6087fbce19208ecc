"""Lists a checksum for each leaf of a nest. docs/checksums.md specifies the format."""

from __future__ import annotations

from collections.abc import Iterable

from xxhash import xxh3_128_digest

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.builtin import Builtin
from eqreg._comparators.saved import is_array
from eqreg._folds.array_checksums import ArrayChecksums
from eqreg._folds.fingerprint import Hasher
from eqreg._folds.fold import Fold, Part, Steps, keyed_parts, numbered_parts
from eqreg._folds.resolve import Resolved
from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.path import format_step, join_steps
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope

FORMAT = "c1"

_PLAIN = (["dict"], ["list"])
_USUAL_ARRAY_META = frozenset({"shape", "dtype"})


class Checksums(Fold[None]):
    """Fills in one entry for each leaf, and one for each container that the paths do not imply."""

    product = "checksums"
    depends_on_path = True

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._hasher = Hasher(rules)
        self._digests: dict[str, bytes] = {}
        self._arrays = ArrayChecksums(self._digests)
        self._steps: list[str] = []

    def entries(self) -> dict[str, str]:
        """Give the checksums by path, once the fold has run."""
        self._arrays.settle()
        return {path: f"{FORMAT}:{digest.hex()}" for path, digest in self._digests.items()}

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[None, None]:
        node, comparator, taken = resolved.node, resolved.comparator, set[str]()
        is_container = node and node.kind is not Kind.SET and not isinstance(comparator, Builtin)
        if node is None and isinstance(comparator, ArrayComparator):
            self._add_array(resolved, comparator)
        elif not is_container:
            # Its fingerprint covers its attributes too.
            self._digests[self._path()] = self._hasher.run(resolved.chain[0].value, scope)
            return
        extras = list(keyed_parts(resolved.new_extras(), scope)) if resolved.extras else []
        if node:
            parts = keyed_parts if node.kind is Kind.KEYED else numbered_parts
            keys = yield from self._descend(parts(node.children, scope), taken)
            self._add_container(resolved, node, keys, [name for name, _, _ in extras])
        yield from self._descend(extras, taken)

    def _descend(
        self, parts: Iterable[Part], taken: set[str]
    ) -> Steps[None, list[tuple[str, object]]]:
        """Visit each part under a step of its own, and list the steps with their keys."""
        keys: list[tuple[str, object]] = []
        for part in parts:
            step = format_step(part[0])
            while step in taken:  # An item and an attribute can share a name, two keys a repr.
                step += "'"
            taken.add(step)
            keys.append((step, part[0]))
            self._steps.append(step)
            yield part
            self._steps.pop()
        return keys

    def _add_container(
        self, resolved: Resolved, node: Node, keys: list[tuple[str, object]], extras: list[object]
    ) -> None:
        # Any other key is known by its fingerprint, since its text can leave something out.
        implied = str if node.kind is Kind.KEYED else int
        unusual = {step: self._digest(key) for step, key in keys if type(key) is not implied}
        if len(set(unusual.values())) < len(unusual):
            raise ComparisonError(
                "two of its keys differ only by identity, so checksums cannot say which holds "
                "what. Key it by name or by number"
            )
        meta = checked_meta(node.meta, DEFAULTS)
        if not keys or resolved.labels not in _PLAIN or unusual or meta or extras:
            kind = "keyed" if node.kind is Kind.KEYED else "sequence"
            form = [resolved.labels, kind, meta, unusual, set(extras)]
            self._digests[self._path()] = self._digest(form)

    def _add_array(self, resolved: Resolved, comparator: ArrayComparator) -> None:
        from eqreg._arrays.blocks import Source

        source = Source(comparator, resolved.leaf)
        header = f"{source.dtype} {','.join(map(str, source.shape))}".encode()
        meta = {
            name: entry
            for name, entry in checked_meta(source.meta, DEFAULTS).items()
            if name not in _USUAL_ARRAY_META and (name != "layout" or entry != "strided")
        }
        # Which library holds the values is left out, but not that they stand for an image, say.
        labels = [link.rule.label for link in resolved.chain[:-1] if not is_array(link.value)]
        if meta or labels:
            header += self._digest([labels, meta])
        self._arrays.add(self._path(), xxh3_128_digest(header), source)

    def _path(self) -> str:
        return join_steps(self._steps)

    def _digest(self, value: object) -> bytes:
        return self._hasher.run(value, UNPATTERNED)
