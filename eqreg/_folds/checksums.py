"""Lists a checksum for each leaf of a nest. docs/formats.md specifies the format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from xxhash import xxh3_128_digest

from eqreg._arrays.queue import Queue, size_of
from eqreg._arrays.reader import Backend
from eqreg._comparators.scalars import Builtin
from eqreg._folds.fingerprint import Hasher, hashed_meta
from eqreg._folds.fold import Fold, Part, Steps, keyed_parts, numbered_parts
from eqreg._model.comparator import Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Array
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.path import format_step, join_steps
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.view import View

if TYPE_CHECKING:
    from eqreg._arrays.blocks import Source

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
        self._queue = Queue(self.keys, _run_sums)
        self._steps: list[str] = []

    def entries(self) -> dict[str, str]:
        """Give the checksums by path, once the fold has run."""
        self._queue.settle()
        return {path: f"{FORMAT}:{digest.hex()}" for path, digest in self._digests.items()}

    def visit(self, view: View, scope: Scope) -> Steps[None, None]:
        view, taken = view.by_cell(), set[str]()
        node, source = view.node, view.array
        if source:
            self._add_array(view, source)
        elif not node or node.kind is Kind.SET or isinstance(view.comparator, Builtin):
            # Its fingerprint covers its attributes too.
            self._digests[self._path()] = self._hasher.digest(view.layers()[0].value, scope)
            return
        extras = list(keyed_parts(view.all_attributes(once=True), scope))
        if node:
            parts = keyed_parts if node.kind is Kind.KEYED else numbered_parts
            keys = yield from self._descend(parts(node.children, scope), taken, node.may_load)
            self._add_container(view, node, keys, [name for name, _, _ in extras])
        yield from self._descend(extras, taken, False)
        if view.outer:  # The comparator may refill its stand-in for the next value.
            self._queue.settle()

    def _descend(
        self, parts: Iterable[Part], taken: set[str], may_load: bool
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
            if may_load:
                self._queue.settle()
        return keys

    def _add_container(
        self, view: View, node: Node, keys: list[tuple[str, object]], extras: list[object]
    ) -> None:
        # Any other key is known by its fingerprint, since its text can leave something out.
        implied = str if node.kind is Kind.KEYED else int
        unusual = {step: self._digest(key) for step, key in keys if type(key) is not implied}
        if len(set(unusual.values())) < len(unusual):
            raise ComparisonError(
                "two of its keys differ only by identity, so checksums cannot say which holds "
                "what. Key it by name or by number"
            )
        meta = checked_meta(hashed_meta(node), DEFAULTS)
        labels = [layer.label for layer in view.layers()]
        if not keys or labels not in _PLAIN or unusual or meta or extras:
            kind = "keyed" if node.kind is Kind.KEYED else "sequence"
            form = [labels, kind, meta, unusual, set(extras)]
            self._digests[self._path()] = self._digest(form)

    def _add_array(self, view: View, source: Source) -> None:
        header = f"{source.dtype} {','.join(map(str, source.shape))}".encode()
        meta = {
            name: entry
            for name, entry in checked_meta(source.meta, DEFAULTS).items()
            if name not in _USUAL_ARRAY_META and (name != "layout" or entry != "strided")
        }
        # Which library holds the values is left out, but not that they stand for an image, say.
        labels = [layer.label for layer in view.layers()[:-1] if not layer.rule.is_shaped]
        if meta or labels:
            header += self._digest([labels, meta])
        path = self._path()
        self._digests[path] = xxh3_128_digest(header)
        finish = partial(self._add_sums, path, source)
        if backend := source.comparator.backend_of(source.array):
            self._queue.add(backend, (path, source.array), size_of(source.array), finish)
        else:
            finish(None)

    def _add_sums(self, path: str, source: Source, sums: tuple[int, int] | None) -> None:
        """Complete the entry of an array, which starts out as the digest of its header."""
        from eqreg._arrays.digests import word_sums

        header = divmod(int.from_bytes(self._digests[path], "big"), 1 << 64)
        pairs = zip(header, sums or word_sums(source), strict=True)
        lanes = ((start + added) % (1 << 64) for start, added in pairs)
        self._digests[path] = b"".join(lane.to_bytes(8, "big") for lane in lanes)

    def _path(self) -> str:
        return join_steps(self._steps)

    def _digest(self, value: object) -> bytes:
        return self._hasher.digest(value, UNPATTERNED)


def _run_sums(backend: Backend, jobs: Sequence[tuple[str, Array]]) -> list[tuple[int, int] | None]:
    sums = backend.sums(dict(jobs))
    return [sums.get(path) for path, _ in jobs]
