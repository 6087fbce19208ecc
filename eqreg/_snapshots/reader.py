"""Reads a snapshot. It imports nothing that the file names, and runs nothing that it holds."""

from __future__ import annotations

import errno
import os
import pathlib
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import TypedDict, cast

from eqreg._comparators.attributes import State
from eqreg._model.comparator import Keyed, Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import describe
from eqreg._model.text import class_name
from eqreg._snapshots.archive import ArchiveReader
from eqreg._snapshots.entry import FORMAT, NODE_FLAGS, VERSION, Entry, Pairs, Value, upgrade
from eqreg._snapshots.literals import LITERALS, read_leaf
from eqreg._snapshots.revive import FACTORIES, revive_array, revive_node
from eqreg._views.stored import Constant, Contents, Leaf, Unsaved, Values, stored


class _Document(TypedDict):
    format: str
    version: int
    root: Value
    entries: list[Entry]


def read_snapshot(path: str | os.PathLike[str], *, mmap: bool = False) -> object:
    """Give the value in an ``.eqreg`` file.

    Raises:
        ValueError: If the file is damaged, or a later release wrote it.
    """
    with pathlib.Path(path).open("rb") as file:
        try:
            archive = ArchiveReader(file, mmap=mmap)
            document = cast("_Document", archive.document)
            if document["format"] == FORMAT and document["version"] in (1, VERSION):
                entries = document["entries"]
                current = map(upgrade, entries) if document["version"] == 1 else entries
                return _Table(archive, current).value(document["root"])
        except Exception as error:  # What zipfile raises depends on which byte is wrong.
            is_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
            if is_system or isinstance(error, (MemoryError, RecursionError)):
                raise
            raise ValueError(f"it is damaged, or is no snapshot ({describe(error)})") from error
    raise ValueError(
        f"it is version {document['version']!r} of {document['format']!r}, and this eqreg reads "
        f"up to version {VERSION} of {FORMAT!r}. Upgrade eqreg"
    )


class _Table:
    """The entries as values. Each links only to earlier ones, so depth costs no recursion."""

    def __init__(self, archive: ArchiveReader, entries: Iterable[Entry]) -> None:
        self._archive = archive
        self._values: dict[int, object] = {}
        for number, entry in enumerate(entries):
            self._values[number] = self._read(entry)

    def value(self, value: Value) -> object:
        return self._values[value["entry"]] if isinstance(value, (dict, list)) else value

    def _mapping(self, pairs: Pairs) -> dict[Hashable, object]:
        mapping = {self.value(key): self.value(item) for key, item in pairs}
        if len(mapping) != len(pairs):
            raise ValueError("the keys of a mapping or the members of a set repeat")
        return mapping

    def _read(self, entry: Entry) -> object:
        if "unsaved" in entry:
            return stored(Contents("unsaved", Unsaved(entry["unsaved"])))
        contents = self._about_class(entry)
        if "stand_in" in entry:
            contents.body = self.value(entry["stand_in"])
            return stored(contents)
        if "text" in entry or "member" in entry:
            leaf, contents.key = read_leaf(entry)
            contents.body = Leaf(leaf)
            revived = _revived_leaf(entry) if "text" in entry and not contents.attributes else None
        elif "array" in entry:
            contents.body = values = self._values_of(entry)
            revived = _revived_array(values, contents)
        else:
            contents.body = node = self._node(entry)
            if "fields" in entry:  # A namedtuple is a sequence as well as a record.
                contents.key = tuple(node.children.values())[: entry["fields"]]
            revived = _revived_container(entry, node, contents)
        return stored(contents) if revived is None else revived

    def _about_class(self, entry: Entry) -> Contents:
        flags, extras = entry.get("flags", ()), entry.get("extras")
        # A field that is an item too is known by being the same object, which JSON forgets.
        items = set(map(repr, entry.get("pairs", ()))) if extras else set()
        axes = self.value(entry.get("axes"))
        return Contents(
            entry["label"],
            attributes=None if extras is None else cast("State", self._mapping(extras)),
            private=cast("State", self._mapping(entry.get("private_extras", []))),
            private_children=self._mapping(entry.get("private_pairs", [])),
            private_meta=self._mapping(entry.get("private_meta", [])),
            repeated=[str(pair[0]) for pair in extras or () if repr(pair) in items],
            exact=entry.get("exact_extras", ()),
            shown=entry.get("shown"),
            axes=axes if isinstance(axes, tuple) else (),
            kin=entry.get("kin"),
            is_iterable="iterable" in flags or "array" in entry,
            is_shaped="array" in flags,
            is_ragged="ragged" in flags,
        )

    def _node(self, entry: Entry) -> Node:
        defaults = self._mapping(entry["defaults"]) if "defaults" in entry else None
        return Node(
            self._children(entry),
            meta=self._mapping(entry["meta"]) if "meta" in entry else None,
            exact=list(map(self.value, entry.get("exact", ()))),
            repeated=list(map(self.value, entry.get("repeated", ()))),
            unbatched=list(map(self.value, entry.get("unbatched", ()))),
            batch=entry.get("batch"),
            defaults=None if defaults is None else {k: Constant(x) for k, x in defaults.items()},
            body=entry.get("body"),
            wraps=self.value(entry["wraps"]) if "wraps" in entry else ABSENT,
            **{name: name in entry.get("flags", ()) for name in NODE_FLAGS},
        )

    def _children(self, entry: Entry) -> Keyed | Sequence[object] | Set[object]:
        if "pairs" in entry:
            return self._mapping(entry["pairs"])
        if "members" in entry:
            return set(self._mapping([(member, None) for member in entry["members"]]))
        return list(map(self.value, entry["items"]))

    def _values_of(self, entry: Entry) -> Values:
        data = self._archive.array(entry["array"])
        return Values(
            data,
            tuple(entry.get("shape", data.shape)),
            self._mapping(entry.get("meta", [])),
            positions=self._archive.array(entry["positions"]) if "positions" in entry else None,
            missing=self.value(entry.get("missing")),
            column=entry.get("column"),
        )


def _revived_leaf(entry: Entry) -> object | None:
    """Give a leaf as its own class, if that is a standard one or NumPy's."""
    literal, label = LITERALS[entry["type"]], entry["label"]
    real: list[type] = [literal.cls, type(pathlib.Path())]
    if label.startswith("numpy."):
        import numpy as np

        real += np.str_, np.bytes_
    return next(
        (literal.parse(cls, entry["text"]) for cls in real if class_name(cls) == label), None
    )


def _revived_array(values: Values, contents: Contents) -> object | None:
    is_bare = (contents.attributes or {}).keys() <= {"_getitem"}  # Every np.matrix has that one.
    is_dense = values.positions is None
    return revive_array(contents.label, values.data, values.meta) if is_bare and is_dense else None


def _revived_container(entry: Entry, node: Node, contents: Contents) -> object | None:
    """Give a container as the standard class that it was, if that can hold all of it."""
    others = (contents.attributes or {}) | contents.private
    if node.exact or others.keys() - {"maxlen", "default_factory"}:
        return None
    settings = {
        **cast("Keyed", node.meta or {}),
        "maxlen": others.get("maxlen"),
        "default_factory": FACTORIES.get(entry.get("factory", "")),
    }
    return revive_node(entry.get("type", entry["label"]), node.children, settings)
