"""Writes the view of a value, as far as its check compares it."""

from __future__ import annotations

import enum
import pathlib
import zipfile
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import IO, Any
from weakref import WeakValueDictionary

from eqreg._comparators.scalars import Builtin, Member, Text
from eqreg._folds.fingerprint import Hasher, digest
from eqreg._folds.fold import Fold, Steps
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.meta import checked_meta
from eqreg._model.options import DEFAULTS
from eqreg._model.secrets import Secret, SecretBytes, is_secret, names_a_secret
from eqreg._model.text import Sight, safe_repr
from eqreg._pairing.keys import refuse_selection_inside
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import UNPATTERNED, Adjusted, Scope
from eqreg._snapshots.archive import ArchiveWriter, check_snapshot
from eqreg._snapshots.forms import (
    ALL_META,
    NODE_KEYS,
    Form,
    Link,
    Pairs,
    Value,
    describe_container,
    is_json,
    may_hide_parts,
    private_parts,
)
from eqreg._snapshots.literals import describe_leaf, describe_member
from eqreg._snapshots.replacing import replacing
from eqreg._snapshots.revive import SETTINGS
from eqreg._snapshots.selection import selecting
from eqreg._snapshots.tables import SUFFIX, Tables
from eqreg._views.stored import Stored, Unsaved, is_converted, is_unsaved, kept_digest
from eqreg._views.view import View, resolve

_NOTHING: Any = object()
"""The result for a place that `only` passes through without selecting anything in it."""
_TINY = 1024
_UNHIDDEN = "secret text cannot be kept as a digest. Skip it with ignore=, or convert it to a list"
_BESIDE_CHILDREN = ("extras", "private_extras", "private_pairs")
_EMPTY_DICT: Form = {"label": "dict", "flags": ["iterable"], "kind": "keyed", "keys": []}
_CONVERTED: Form = {"label": "eqreg.Converted", "flags": ["converted"], "kind": "stand_in"}


def write_snapshot(value: object, target: pathlib.Path, keywords: Mapping[str, object]) -> None:
    """Do the work of `save`."""
    if not target.name.lower().endswith(SUFFIX):
        raise ValueError(f"the name of a snapshot must end with {SUFFIX}, unlike {target.name!r}")
    check_snapshot(target)
    with replacing(target) as file:
        write_to(file, value, keywords)


def write_to(file: IO[bytes], value: object, keywords: Mapping[str, object]) -> None:
    """Write a snapshot into an empty file."""
    with selecting(keywords) as (call, root), zipfile.ZipFile(file, "w") as members:
        archive = ArchiveWriter(file, members)
        writer = _Writer(call.engine.rules, archive)
        try:
            result = call.engine.fold(writer, value, root) if root else _NOTHING
        except ComparisonError:
            archive.raise_failure()  # The fold takes a full disk for a fault of the value.
            raise
        call.check_selection()
        writer.tables.close(writer.gap() if result is _NOTHING else result)


class _Writer(Fold[Value]):
    product = "snapshot"

    def __init__(self, rules: Rules, archive: ArchiveWriter) -> None:
        super().__init__(rules)
        self.tables = Tables(archive)
        self._archive = archive
        self._unsavable: dict[int, object] = {}
        # Arrays are remembered weakly, since they may be large temporaries.
        self._arrays: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._array_links: dict[int, Value] = {}
        # The form of NumPy's tiny arrays and its repr, by their class, dtype and shape.
        self._forms: dict[type, dict[object, tuple[Form, str]]] = {}

    def gap(self, reason: str = "ignored when saving") -> Link:
        """Hold the place of an item that is not saved."""
        return self.tables.add_once({"kind": "unsaved", "reason": reason})

    def _enter(self, value: object, scope: Scope) -> Steps[Value, Value]:
        if scope.is_rearranged and scope.settings.get("convert") and not is_unsaved(value):
            return self._converted(value, scope)
        return super()._enter(value, scope)

    def _converted(self, value: object, scope: Scope) -> Steps[Value, Value]:
        plain, known = scope.but(convert=None), len(self._memo)
        below = Adjusted(plain, scope.child) if isinstance(scope, Adjusted) else plain
        below = below.below((), self.rules[type(value)].hidden)  # As `asdict` keeps their names.
        result = yield from super()._enter(scope.converted(value), below)
        self._arrays.clear()  # The function may refill what it gave, so forget all of that.
        while len(self._memo) > known:
            self._memo.popitem()
        # Even with nothing selected in it: the other side is converted only beside a partner.
        return self.tables.add(_CONVERTED, [self.gap() if result is _NOTHING else result])

    def shortcut(self, value: object, scope: Scope) -> Value:
        if type(value) is Stored and isinstance(gap := value._contents.body, Unsaved):
            return self.gap(gap.reason) if scope.is_selected else _NOTHING
        is_whole = scope.is_selected and not scope.pending.naming_a_row
        return self._array_links[id(value)] if is_whole and id(value) in self._arrays else None

    def _quick(self, key: Hashable, value: Any, scope: Scope) -> Any:
        """Write a scalar, a tiny array or an empty dict as `visit` would, or else give `ABSENT`."""
        cls = type(value)
        if scope.is_rearranged or not scope.is_selected:
            return ABSENT
        if cls in self.rules.scalar_types:
            if cls is str and self._is_secret(value, scope, key):
                return ABSENT
            return value if is_json(value) else ABSENT
        if cls in self._forms:
            known = self._forms[cls].get((value.dtype, value.shape))
            return self.tables.add_pooled(*known, value.tobytes()) if known else ABSENT
        if cls is dict and not value and cls in self.rules.plain_containers:
            return self.tables.add(_EMPTY_DICT)
        return ABSENT

    def _is_secret(self, value: object, scope: Scope, *below: Hashable) -> bool:
        return is_secret(value, chain(self.keys, below), in_hidden_field=scope.is_secret)

    def _opened_if_secret(self, view: View, scope: Scope) -> View:
        """Open an array that holds secret text into its rows, so that each text gets a digest."""
        source = view.array
        if source is None or source.dtype not in ("str", "bytes"):
            return view
        texts = (text for block in source.blocks() for text in block.tolist())
        may_be_secret = scope.is_secret or any(map(names_a_secret, self.keys))
        if not (may_be_secret and any(self._is_secret(text, scope) for text in texts)):
            return view
        if rows := resolve(view.value, self.rules, DEFAULTS).opened():
            return view.with_node(rows)
        raise ComparisonError(f"a {view.class_name} of {_UNHIDDEN}")

    def visit(self, view: View, scope: Scope) -> Steps[Value, Value]:
        if scope.options.check_private:  # What that adds is kept apart, so that it can be off.
            view = resolve(view.layers()[0].value, self.rules, DEFAULTS)
        if scope.has_patterns and (scope.pending.naming_a_row or not scope.is_selected):
            view = view.by_cell()  # As in the walk, a pattern reaches these cells.
        kept = kept_digest(view.subject) if view.node else None
        if view.reader and (opened := self._opened_if_secret(view, scope)) is not view:
            view, kept = opened, Hasher(self.rules).digest(view.layers()[0].value, scope)
        *outer, last = layers = view.layers()
        scope = scope.below((), view.hidden)
        is_json_leaf = isinstance(last.comparator, Builtin) and is_json(last.value)
        if is_json_leaf and not self._is_secret(last.value, scope):
            result: Value = last.value if scope.is_selected else _NOTHING
        else:
            result = yield from self._layer(last, scope, ABSENT, kept)
        for layer in reversed(outer):
            result = yield from self._layer(layer, scope, result)
        value = layers[0].value
        is_plain = view.reader and scope.is_selected and not view.all_attributes()
        if is_plain and type(value).__weakrefoffset__ and not scope.options.check_private:
            self._arrays[id(value)], self._array_links[id(value)] = value, result
        return result

    def _layer(
        self, view: View, scope: Scope, inner: Any, fingerprint: bytes | None = None
    ) -> Steps[Value, Any]:
        """Write one class in a chain of stand-ins. `inner` stands in for it, or is `ABSENT`."""
        form: Form = {"label": view.label, "flags": []}
        if fingerprint:
            form["digest"] = fingerprint.hex()
        node, data = view.node, None
        cells = [] if inner is _NOTHING else [inner]
        if inner is not ABSENT:
            form.update({"kind": "keyed", "keys": [node.body]} if node else {"kind": "stand_in"})
        elif node:
            cells = yield from self._children(form, node, scope)
        elif not scope.is_selected:
            refuse_selection_inside(view, scope)
            form["kind"], cells = "stand_in", []
        elif view.reader:
            cells, data = [], (yield from self._array(form, view))
        else:
            cells = yield from self._leaf(form, view, scope)
        if view.rule.extras or view.rule.is_stored or may_hide_parts(view):
            yield from self._add_attributes(form, view, scope)
        if not (scope.is_selected or cells or any(map(form.get, _BESIDE_CHILDREN))):
            return _NOTHING
        if not cells and (form["kind"] == "stand_in" or inner is _NOTHING):
            cells = [self.gap()]
        return (yield from self._finish(form, cells if data is None else data, view, scope))

    def _finish(
        self, form: Form, cells: list[Value] | bytes, view: View, scope: Scope
    ) -> Steps[Value, Link]:
        """Complete the form of a value that is kept, and add its row."""
        if node := view.node:
            describe_container(form, view, node)
            yield from self._about_node(form, view, node, scope)
        if view.rule.is_shaped and not view.reader:
            form["flags"].append("array")
        if is_converted(view.value):
            form["flags"].append("converted")
        if (view.reader or node) and "body" not in form and view.axes:
            form["axes"] = yield "axes", view.axes, UNPATTERNED
        if isinstance(cells, bytes):
            return self._add_small_array(form, view, cells)
        is_metadata = scope is UNPATTERNED and type(view.value) is tuple  # Such as a shape.
        is_shared = is_metadata or form["kind"] == "member"
        return (self.tables.add_once if is_shared else self.tables.add)(form, cells)

    def _leaf(self, form: Form, view: View, scope: Scope) -> Steps[Value, list[Value]]:
        if isinstance(view.comparator, Text) and self._is_secret(view.subject, scope):
            text: Any = view.subject
            secret = Secret.of(text, " ".join(layer.label for layer in view.layers()))
            form["kind"], form["spelling"] = "secret", secret.label
            form["type"] = "bytes" if isinstance(secret, SecretBytes) else "str"
            return [secret.digest.hex()]
        if isinstance(view.comparator, Builtin):
            if isinstance(view.subject, (enum.Enum, Member)):
                member = Member.of(view.subject)
                form.update(describe_member(member, safe_repr(view.value)))
                if member.value is not None or member.content is ABSENT:
                    return []
                content = yield from self._if_savable("value", member.content, UNPATTERNED)
                return [] if content is ABSENT else [content]
            if leaf := describe_leaf(view):
                form.update(leaf[0])
                return [leaf[1]]
        raise ComparisonError(
            f"a {view.class_name} is opaque, so it cannot be saved. "
            "Register a comparator that unpacks it, or skip it with ignore="
        )

    def _array(self, form: Form, view: View) -> Steps[Value, bytes | None]:
        """Describe an array. Give its bytes if it is small, and otherwise write them."""
        from eqreg._snapshots.arrays import key_of_flags, write_array

        reader, array = view.reader, view.subject
        assert reader is not None
        meta = checked_meta(reader.meta(array), ALL_META)
        form["kind"] = "array"
        data = write_array(self._archive, form, reader, array)
        form["meta"] = yield from self._meta(meta)
        if (flags := reader.missing(array)) is not None:
            place = key_of_flags(flags, meta)
            if place is None:
                form["missing"] = yield "missing", flags, UNPATTERNED
            else:
                form["missing"] = form["meta"][place][1]
        if (traits := reader.column(array)) is not None:
            form["column"] = sorted(traits)
        return data

    def _add_small_array(self, form: Form, view: View, data: bytes) -> Link:
        array, spelling = view.value, repr(form)
        # Only of our own comparators is it known that the dtype and shape are all the metadata.
        is_ours = type(view.comparator).__module__.partition(".")[0] in ("eqreg", "eqreg_numpy")
        is_plain = is_ours and type(array).__module__ == "numpy" and not view.rule.extras
        if is_plain and len(data) <= _TINY and array.dtype.char in "?bBhHiIlLqQefdFD":
            self._forms.setdefault(type(array), {})[array.dtype, array.shape] = form, spelling
        return self.tables.add_pooled(form, spelling, data)

    def _children(self, form: Form, node: Node, scope: Scope) -> Steps[Value, list[Value]]:
        children = node.children
        if node.kind is Kind.SET:
            form["kind"] = "set"
            exact = UNPATTERNED.noting(is_secret=True) if scope.is_secret else UNPATTERNED
            return (yield from self._members(children, exact)) if scope.is_selected else []
        if node.kind is Kind.KEYED:
            pairs = yield from self._pairs(children, scope)
            if node.body is not None and (pairs or scope.is_selected):
                # Left out, the annotations would seem to be the usual ones.
                saved = dict(pairs)
                pairs += [(key, self.gap()) for key in children if key not in saved]
            form["kind"], form["keys"] = "keyed", [key for key, _ in pairs]
            return [cell for _, cell in pairs]
        form["kind"], cells = "sequence", []
        if node.shared and len(children) and not scope.pending.naming_a_row:
            # As in the walk, a wildcard stands for the row, and any other step for a part of it.
            inner = scope.child(0) if scope.pending.may_enter_a_row else scope
            form["length"] = len(children)
            cells.append((yield 0, children[0], inner) if inner else _NOTHING)
        else:
            for index, child in enumerate(children):
                if not (inner := scope.child(index)):
                    cells.append(_NOTHING)
                elif (cell := self._quick(index, child, inner)) is ABSENT:
                    cells.append((yield index, child, inner))
                else:
                    cells.append(cell)
        if not scope.is_selected and all(cell is _NOTHING for cell in cells):
            form.pop("length", None)
            return []
        return [self.gap() if cell is _NOTHING else cell for cell in cells]

    def _about_node(self, form: Form, view: View, node: Node, scope: Scope) -> Steps[Value, None]:
        """Write the fields of a node that hold values."""
        if node.meta is not None:
            meta = checked_meta(node.meta, ALL_META)
            if not scope.is_selected:  # Pairing still needs the number of rows.
                meta = {key: meta[key] for key in meta if key == view.batch_key}
            form["meta"] = yield from self._meta(meta)
            if view.kin and not view.rule.is_iterable:
                form["kin"] = view.kin
        for name in NODE_KEYS:
            if (keys := getattr(node, name)) and (keys := _compared(keys, scope)):
                form[name] = yield from self._members(keys)
        if node.defaults:
            form["defaults"] = yield from self._pairs(node.unstated(), scope)
        if node.wraps is not ABSENT and _compared([node.wraps], scope):
            form["wraps"] = yield node.wraps, node.wraps, UNPATTERNED
        if node.decoded and scope.is_selected and not scope.options.check_dtype:
            form["decoded"] = yield "decoded", node.decoded(), scope
        elif node.decoded:
            form["decoded"] = self.gap("saved without check_dtype=False")

    def _meta(self, meta: Keyed) -> Steps[Value, Pairs]:
        """Write metadata. A dtype is compared as text, so no digest can take its place."""
        dtype = str(meta.get("dtype"))
        if "[" in dtype and Sight(self.keys).masked(dtype) != dtype:  # It lists its categories.
            raise ComparisonError(f"a category that is {_UNHIDDEN}")
        pairs = yield from self._pairs(meta, UNPATTERNED)
        return [(key, dtype if key == "dtype" else cell) for key, cell in pairs]

    def _add_attributes(self, form: Form, view: View, scope: Scope) -> Steps[Value, None]:
        """Write the attributes, and what `check_private` adds or else that this is missing."""
        if own := view.attributes:
            form["extras"] = yield from self._pairs(own.counted, scope)
            if exact := _compared([name for name in own.counted if name in own.exact], scope):
                form["exact_extras"] = exact
            if own.repeated:
                form["also_items"] = [x for x in sorted(own.repeated) if scope.child(x)]
        if view.rule.is_stored and view.value._contents.lacks_private:
            form["flags"].append("lacks_private")
            return
        for part, added in private_parts(view):
            if not scope.options.check_private:
                form["flags"] += ["lacks_private"] * bool(added.keys() - SETTINGS)
                return
            pairs: Pairs = []
            outer = UNPATTERNED if part == "private_meta" and scope.is_selected else scope
            for key in _compared(added, outer):
                inner = outer.child(outer.renamed(key)) or outer
                cell = yield from self._if_savable(key, added[key], inner)
                if cell is not _NOTHING:
                    cell = self.gap("not saved: opaque or cyclic") if cell is ABSENT else cell
                    pairs.append(((yield key, key, UNPATTERNED), cell))
            form[part] = pairs

    def _if_savable(self, key: Hashable, value: object, scope: Scope) -> Steps[Value, Any]:
        """Write a value, or give `ABSENT` if it is opaque or cyclic."""
        if id(value) not in self._unsavable:
            with suppress(ComparisonError):
                return (yield key, value, scope)
            self._archive.raise_failure()
            self._unsavable[id(value)] = value
        return ABSENT

    def _pairs(self, children: Keyed, scope: Scope) -> Steps[Value, Pairs]:
        """Write the items under their own keys, which `rename` will rewrite when it compares."""
        pairs = []
        for key in children.keys():  # noqa: SIM118  (a TensorDict iterates over its rows)
            if inner := scope if scope.is_steady else scope.child(scope.renamed(key)):
                child = children[key]
                if (cell := self._quick(key, child, inner)) is ABSENT:
                    cell = yield key, child, inner
                if cell is not _NOTHING:
                    is_plain = type(key) is str and key.isascii()
                    pairs.append((key if is_plain else (yield key, key, UNPATTERNED), cell))
        return pairs

    def _members(
        self, members: Iterable[object], scope: Scope = UNPATTERNED
    ) -> Steps[Value, list[Value]]:
        written = []
        for member in sorted(members, key=self._digest):
            written.append((yield 0, member, scope))  # noqa: PERF401
        return written

    def _digest(self, member: object) -> bytes:
        """Order the members of a set by something other than the hash seed."""
        try:
            return digest(member, self.rules)
        except ComparisonError:  # Writing the member will fail too, and in the right words.
            return b""


def _compared(keys: Iterable[Any], scope: Scope) -> list[Any]:
    return [key for key in keys if scope.child(scope.renamed(key))]
