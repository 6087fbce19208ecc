"""Writes a value as a table of entries, each of which links only to earlier ones."""

from __future__ import annotations

import enum
import json
import pathlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from weakref import WeakValueDictionary

from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.builtin import Builtin
from eqreg._comparators.saved import Unsaved, is_array
from eqreg._comparators.saved_pairs import has_one_payload
from eqreg._engine.call import Call
from eqreg._folds.fingerprint import digest
from eqreg._folds.fold import Fold, Steps, keyed_parts
from eqreg._folds.resolve import Link, Resolved
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.text import class_name
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._snapshots.archive import ArchiveWriter, writing
from eqreg._snapshots.entry import FORMAT, SUFFIX, VERSION, Entry, Pairs, Value
from eqreg._snapshots.enums import describe_member
from eqreg._snapshots.literals import describe_literal, is_json
from eqreg._snapshots.revive import FACTORIES

_ALL_META = Options(check_device=True)
_PRIVATE = replace(_ALL_META, check_private=True)
_IGNORED = "ignored when saving"


def write_snapshot(value: object, target: pathlib.Path, call: Call) -> None:
    """Do the work of `save`."""
    if not target.name.lower().endswith(SUFFIX):
        raise ValueError(f"the name of a snapshot must end with {SUFFIX}, unlike {target.name!r}")
    with writing(target) as archive:
        writer = _Writer(call.engine.rules, archive)
        try:
            root = call.engine.fold(writer, value, call.root) if call.root else writer.ignored()
        except ComparisonError:
            archive.raise_failure()  # The fold takes a full disk for a fault of the value.
            raise
        archive.add_document(writer.document(root))


class _Writer(Fold[Value]):
    product = "snapshot"

    def __init__(self, rules: Rules, archive: ArchiveWriter) -> None:
        super().__init__(rules)
        self._archive = archive
        self._entries: list[str] = []
        self._tuples: dict[str, Value] = {}
        self._unsavable: dict[int, tuple[object, Value]] = {}
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._array_links: dict[int, Value] = {}

    def document(self, root: Value) -> Iterator[str]:
        """Give the JSON text, with one entry on each line."""
        header = json.dumps({"format": FORMAT, "version": VERSION, "root": root})
        yield f'{header[:-1]}, "entries": ['
        for number, entry in enumerate(self._entries):
            yield f"{',' if number else ''}\n{entry}"
        yield "\n]}\n"

    def ignored(self) -> Value:
        """Hold the place of an ignored item."""
        return self._add({"unsaved": _IGNORED})

    def shortcut(self, value: object, scope: Scope) -> Value:
        if isinstance(value, Unsaved):
            return self._add({"unsaved": value.reason})
        if type(value) in self.rules.scalar_types and is_json(value):
            return value  # type: ignore[return-value]
        return self._array_links[id(value)] if id(value) in self._arrays else None

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[Value, Value]:
        *outer, last = resolved.chain
        if isinstance(resolved.comparator, Builtin) and is_json(last.value):
            result: Value = last.value  # type: ignore[assignment]
        else:
            body = yield from self._body(last, resolved.node, scope)
            result = yield from self._finish(body, last, scope)
        for link in reversed(outer):
            body = {"stand_in": result}
            if is_array(link.value):
                body["flags"] = ["array"]
            result = yield from self._finish(body, link, scope)
        value = resolved.chain[0].value
        is_dense = isinstance(resolved.comparator, ArrayComparator) and not resolved.node
        if is_dense and not resolved.extras and type(value).__weakrefoffset__:
            self._arrays[id(value)], self._array_links[id(value)] = value, result
        return result

    def _body(self, link: Link, node: Node | None, scope: Scope) -> Steps[Value, Entry]:
        value, comparator = link.value, link.rule.comparator
        if isinstance(comparator, Builtin):
            if isinstance(value, enum.Enum):
                return describe_member(value)
            if literal := describe_literal(value, comparator):
                return literal
            canonical = comparator.canonical(value)  # That of a dict's view is a node.
            node = canonical if isinstance(canonical, Node) else None
        if node:
            return (yield from self._node(link, node, scope))
        if isinstance(comparator, ArrayComparator):
            from eqreg._snapshots.arrays import write_array

            meta = checked_meta(comparator.meta(value), _ALL_META)
            entry = write_array(self._archive, comparator, value)
            entry["meta"] = yield from self._pairs(meta, UNPATTERNED)
            return entry
        raise ComparisonError(
            f"a {class_name(type(value))} is opaque, so it cannot be saved. "
            "Register a comparator that unpacks it, or skip it with ignore="
        )

    def _node(self, link: Link, node: Node, scope: Scope) -> Steps[Value, Entry]:
        entry = _describe_container(link, node, scope)
        meta = checked_meta(node.meta, _ALL_META)
        if node.meta is not None:
            entry["meta"] = yield from self._pairs(meta, UNPATTERNED)
        if node.kind is Kind.KEYED:
            entry["pairs"] = yield from self._pairs(node.children, scope)
        elif node.kind is Kind.SEQUENCE:
            entry["items"] = items = []
            for index, child in enumerate(node.children):
                inner = scope.child(index)
                items.append((yield index, child, inner) if inner else self.ignored())
        else:
            entry["members"] = members = []
            for member in sorted(node.children, key=self._digest):
                members.append((yield member, member, UNPATTERNED))  # noqa: PERF401

        if node.children is link.value or node.rows:
            return entry
        whole = link.rule.comparator.unpack(link.value, _PRIVATE)
        if isinstance(whole, Node):
            if added := _added(checked_meta(whole.meta, _PRIVATE), meta):
                entry["private_meta"] = yield from self._private_pairs(added, UNPATTERNED)
            if node.kind is Kind.KEYED and (added := _added(whole.children, node.children)):
                entry["private_pairs"] = yield from self._private_pairs(added, scope)
        return entry

    def _digest(self, member: object) -> bytes:
        """Order the members of a set by something other than the hash seed."""
        try:
            return digest(member, self.rules)
        except ComparisonError:  # Writing the member will fail too, and in the right words.
            return b""

    def _finish(self, body: Entry, link: Link, scope: Scope) -> Steps[Value, Value]:
        """Add the label and the attributes of one class in a chain of stand-ins."""
        entry: Entry = {"label": link.rule.label, **body}
        if link.extras is not None:
            entry["extras"] = yield from self._pairs(link.extras, scope)
        reader = link.rule.extras
        if reader and (added := _added(reader.read(link.value, _PRIVATE), link.extras or {})):
            entry["private_extras"] = yield from self._private_pairs(added, scope)
        if type(link.value) is not tuple:
            return self._add(entry)
        text = json.dumps(entry)  # Most arrays in a nest share their shape with many others.
        return self._tuples.get(text) or self._tuples.setdefault(text, self._add(entry))

    def _pairs(self, children: Keyed, scope: Scope) -> Steps[Value, Pairs]:
        pairs = []
        for part in keyed_parts(children, scope):
            key = part[0]
            # Most keys are plain text, which needs no round through the fold.
            saved_key = self.shortcut(key, scope) or (yield key, key, UNPATTERNED)
            pairs.append((saved_key, (yield part)))
        return pairs

    def _private_pairs(self, children: Keyed, scope: Scope) -> Steps[Value, Pairs]:
        """Write what only `check_private` compares. It is no error if that cannot be saved."""
        pairs = []
        for key, child, inner in keyed_parts(children, scope):
            if id(child) not in self._unsavable:
                try:
                    pairs.append(((yield key, key, UNPATTERNED), (yield key, child, inner)))
                    continue
                except ComparisonError:
                    self._archive.raise_failure()
                    reason = "not saved: opaque or cyclic"
                    self._unsavable[id(child)] = child, self._add({"unsaved": reason})
            pairs.append(((yield key, key, UNPATTERNED), self._unsavable[id(child)][1]))
        return pairs

    def _add(self, entry: Entry) -> Value:
        self._entries.append(json.dumps(entry))
        return {"entry": len(self._entries) - 1}


def _describe_container(link: Link, node: Node, scope: Scope) -> Entry:
    """Note what, besides its node, decides how a container compares or is made again."""
    value, comparator = link.value, link.rule.comparator
    entry: Entry = {}
    if type(value) in (OrderedDict, defaultdict):  # Their label is that of dict.
        entry["type"] = class_name(type(value))
    if type(value) is defaultdict and value.default_factory in FACTORIES.values():
        entry["factory"] = value.default_factory.__name__  # type: ignore[union-attr]
    if node.attrs and isinstance(value, tuple):
        if not all(map(scope.child, node.children)):
            return {"flags": ["attrs"]}  # A mere record, or later fields would move up a place.
        entry["fields"] = len(value)
    flags = {
        "attrs": node.attrs,
        "rows": node.rows,
        "ragged": isinstance(comparator, ArrayComparator) and comparator.is_ragged(value),
        "one_payload": has_one_payload(comparator, value, node, DEFAULTS),
        "iterable": isinstance(value, Iterable) or isinstance(comparator, ArrayComparator),
    }
    if raised := [name for name, flag in flags.items() if flag]:
        entry["flags"] = raised
    return entry


def _added(whole: Keyed, usual: Keyed) -> Keyed:
    """Give the entries that `check_private` adds, or shows as another string or number."""
    if not isinstance(whole, dict):  # It may load each value, and has nothing private.
        return {}
    return {
        key: item
        for key, item in whole.items()
        if key not in usual or (is_json(item) and not (is_json(usual[key]) and item == usual[key]))
    }
