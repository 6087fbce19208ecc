"""Writes the view of a value as a table of entries, each of which links only to earlier ones."""

from __future__ import annotations

import json
import pathlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakValueDictionary

from eqreg._comparators.scalars import Builtin
from eqreg._engine.call import Call
from eqreg._folds.fingerprint import digest
from eqreg._folds.fold import Fold, Steps, keyed_parts
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import Options
from eqreg._model.text import class_name
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._snapshots.archive import ArchiveWriter, writing
from eqreg._snapshots.entry import FORMAT, NODE_FLAGS, SUFFIX, VERSION, Entry, Pairs, Value
from eqreg._snapshots.literals import describe_leaf, is_json
from eqreg._snapshots.revive import FACTORIES
from eqreg._views.stored import Stored, Unsaved
from eqreg._views.view import View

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
        if type(value) in self.rules.scalar_types and is_json(value):
            return value  # type: ignore[return-value]
        if type(value) is Stored and isinstance(gap := value._contents.body, Unsaved):
            return self._add({"unsaved": gap.reason})
        return self._array_links[id(value)] if id(value) in self._arrays else None

    def visit(self, view: View, scope: Scope) -> Steps[Value, Value]:
        *outer, last = layers = view.layers()
        if isinstance(last.comparator, Builtin) and is_json(last.value):
            result: Value = last.value
        else:
            result = yield from self._finish((yield from self._body(last, scope)), last, scope)
        for layer in reversed(outer):
            entry: Entry = {"stand_in": result}
            if layer.node:  # It has only its body.
                entry = yield from self._about_node(layer, layer.node, scope)
                entry["pairs"] = [(layer.node.body, result)]
                yield from self._add_private_parts(entry, layer, layer.node, scope)
            result = yield from self._finish(entry, layer, scope)
        value = layers[0].value
        if view.reader and not view.all_attributes() and type(value).__weakrefoffset__:
            self._arrays[id(value)], self._array_links[id(value)] = value, result
        return result

    def _body(self, view: View, scope: Scope) -> Steps[Value, Entry]:
        if node := view.node:
            entry = yield from self._about_node(view, node, scope)
            yield from self._add_children(entry, node, scope)
            yield from self._add_private_parts(entry, view, node, scope)
            return entry
        if view.reader:
            return (yield from self._array(view))
        if isinstance(view.comparator, Builtin) and (leaf := describe_leaf(view)):
            return leaf
        raise ComparisonError(
            f"a {view.class_name} is opaque, so it cannot be saved. "
            "Register a comparator that unpacks it, or skip it with ignore="
        )

    def _array(self, view: View) -> Steps[Value, Entry]:
        from eqreg._snapshots.arrays import key_of_flags, write_array

        reader, array = view.reader, view.subject
        assert reader is not None
        meta = checked_meta(reader.meta(array), _ALL_META)
        entry = write_array(self._archive, reader, array)
        entry["meta"] = yield from self._pairs(meta, UNPATTERNED)
        if (flags := reader.missing(array)) is not None:
            place = key_of_flags(flags, meta)
            if place is None:
                entry["missing"] = yield "missing", flags, UNPATTERNED
            else:
                entry["missing"] = entry["meta"][place][1]
        if (traits := reader.column(array)) is not None:
            entry["column"] = sorted(traits)
        return entry

    def _about_node(self, view: View, node: Node, scope: Scope) -> Steps[Value, Entry]:
        """Write the fields of a node, and what decides how its container is made again."""
        entry = _about_container(view, scope)
        if node.meta is not None:
            entry["meta"] = yield from self._pairs(checked_meta(node.meta, _ALL_META), UNPATTERNED)
            if view.kin and not view.rule.is_iterable:
                entry["kin"] = view.kin
        entry["flags"] += [name for name in NODE_FLAGS if getattr(node, name)]
        if node.batch:
            entry["batch"] = node.batch
        if node.body is not None:
            entry["body"] = node.body
        if exact := [key for key in node.exact if scope.child(key)]:
            entry["exact"] = yield from self._members(exact)
        if repeated := [key for key in node.repeated if scope.child(key)]:
            entry["repeated"] = yield from self._members(repeated)
        if unbatched := [key for key in node.unbatched if scope.child(key)]:
            entry["unbatched"] = yield from self._members(unbatched)
        if node.defaults:
            entry["defaults"] = yield from self._pairs(node.unstated(), scope)
        if node.wraps is not ABSENT and scope.child(node.wraps):
            entry["wraps"] = yield node.wraps, node.wraps, UNPATTERNED
        return entry

    def _add_children(self, entry: Entry, node: Node, scope: Scope) -> Steps[Value, None]:
        if node.kind is Kind.SET:
            entry["members"] = yield from self._members(list(node.children))
        elif node.kind is Kind.SEQUENCE:
            entry["items"] = items = []
            for index, child in enumerate(node.children):
                inner = scope.child(index)
                items.append((yield index, child, inner) if inner else self.ignored())
        else:
            entry["pairs"] = yield from self._pairs(node.children, scope)
            if node.body is not None:  # Left out, the annotations would seem to be the usual ones.
                skipped = (key for key in node.children if not scope.child(key))
                entry["pairs"] += [(key, self.ignored()) for key in skipped]

    def _add_private_parts(
        self, entry: Entry, view: View, node: Node, scope: Scope
    ) -> Steps[Value, None]:
        if node.children is view.value or node.rows:
            return
        if whole := View(view.value, self.rules, _PRIVATE).node:
            meta = checked_meta(node.meta, _ALL_META)
            if added := _added(checked_meta(whole.meta, _PRIVATE), meta):
                entry["private_meta"] = yield from self._private_pairs(added, UNPATTERNED)
            if node.kind is Kind.KEYED and (added := _added(whole.children, node.children)):
                entry["private_pairs"] = yield from self._private_pairs(added, scope)

    def _members(self, members: list[object]) -> Steps[Value, list[Value]]:
        written = []
        for member in sorted(members, key=self._digest):
            written.append((yield member, member, UNPATTERNED))  # noqa: PERF401
        return written

    def _digest(self, member: object) -> bytes:
        """Order the members of a set by something other than the hash seed."""
        try:
            return digest(member, self.rules)
        except ComparisonError:  # Writing the member will fail too, and in the right words.
            return b""

    def _finish(self, body: Entry, view: View, scope: Scope) -> Steps[Value, Value]:
        """Add the label and the attributes of one class in a chain of stand-ins."""
        entry: Entry = {"label": view.label, **body}
        flags = entry.pop("flags", []) + ["array"] * (view.rule.is_shaped and not view.reader)
        if flags:
            entry["flags"] = flags
        if (view.reader or view.node) and not entry.get("body") and view.axes:
            entry["axes"] = yield "axes", view.axes, UNPATTERNED
        if own := view.attributes:
            entry["extras"] = yield from self._pairs(own.counted, scope)
            if exact := [name for name in own.counted if name in own.exact and scope.child(name)]:
                entry["exact_extras"] = exact
        whole = View(view.value, self.rules, _PRIVATE).attributes
        if whole and (added := _added(whole.counted, own.counted if own else {})):
            entry["private_extras"] = yield from self._private_pairs(added, scope)
        if type(view.value) is not tuple:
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


def _about_container(view: View, scope: Scope) -> Entry:
    value, node = view.value, view.node
    flags = {"ragged": view.is_ragged, "iterable": view.rule.is_iterable}
    entry: Entry = {"flags": [name for name, flag in flags.items() if flag]}
    if type(value) in (OrderedDict, defaultdict):  # Their label is that of dict.
        entry["type"] = class_name(type(value))
    if type(value) is defaultdict and value.default_factory in FACTORIES.values():
        entry["factory"] = value.default_factory.__name__  # type: ignore[union-attr]
    # With a field left out it is a mere record, or the later ones would move up a place.
    if node and node.attrs and view.fields is not None:
        if not all(map(scope.child, node.children)):
            return {"flags": []}
        entry["fields"] = len(view.fields)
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
