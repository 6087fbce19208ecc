"""Reads a snapshot. It imports nothing that the file names, and runs nothing that it holds."""

from __future__ import annotations

import errno
import os
import pathlib
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import TypedDict, cast

from eqreg._comparators import saved
from eqreg._comparators.attributes import State
from eqreg._comparators.saved import Contents, stand_in_class
from eqreg._model.comparator import Keyed, Kind, Node
from eqreg._model.errors import describe
from eqreg._model.text import class_name
from eqreg._snapshots.archive import ArchiveReader
from eqreg._snapshots.entry import FORMAT, VERSION, Entry, Pairs, Value
from eqreg._snapshots.enums import read_member
from eqreg._snapshots.literals import LITERALS
from eqreg._snapshots.revive import FACTORIES, revive_array, revive_node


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
            if (document["format"], document["version"]) == (FORMAT, VERSION):
                return _Table(archive, document["entries"]).value(document["root"])
        except Exception as error:  # What zipfile raises depends on which byte is wrong.
            is_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
            if is_system or isinstance(error, (MemoryError, RecursionError)):
                raise
            raise ValueError(f"it is damaged, or is no snapshot ({describe(error)})") from error
    raise ValueError(
        f"it is version {document['version']!r} of {document['format']!r}, and this eqreg reads "
        f"version {VERSION} of {FORMAT!r}. Upgrade eqreg"
    )


class _Table:
    """The entries as values. Each links only to earlier ones, so depth costs no recursion."""

    def __init__(self, archive: ArchiveReader, entries: list[Entry]) -> None:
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
            return saved.Unsaved(entry["unsaved"])
        if "member" in entry:
            return read_member(entry)
        contents = Contents(
            extras=cast("State", self._mapping(entry.get("extras", []))),
            private_extras=cast("State", self._mapping(entry.get("private_extras", []))),
            private_children=self._mapping(entry.get("private_pairs", [])),
            private_meta=self._mapping(entry.get("private_meta", [])),
            has_one_payload="one_payload" in entry.get("flags", ()),
            is_array="array" in entry.get("flags", ()),
        )
        if "text" in entry:
            return _literal(entry, contents)
        if "stand_in" in entry:
            contents.body = self.value(entry["stand_in"])
            return _filled(_class_of(entry, saved.SavedValue)(), contents)
        meta = self._mapping(entry["meta"]) if "meta" in entry else None
        if "array" in entry:
            contents.body = meta
            return self._array(entry, meta or {}, contents)
        flags = entry.get("flags", ())
        children = self._children(entry)
        if contents.extras and isinstance(children, dict):
            # A field that is an item too is known by being the same object, which JSON forgets.
            items = set(map(repr, entry["pairs"]))
            both = (str(pair[0]) for pair in entry["extras"] if repr(pair) in items)
            contents.extras |= {name: children[name] for name in both}
        contents.body = node = Node(
            children, meta=meta, attrs="attrs" in flags, rows="rows" in flags
        )
        revived = _revived(entry, node, contents)
        return _filled(_container(entry, node), contents) if revived is None else revived

    def _children(self, entry: Entry) -> Keyed | Sequence[object] | Set[object]:
        if "pairs" in entry:
            return self._mapping(entry["pairs"])
        if "members" in entry:
            return set(self._mapping([(member, None) for member in entry["members"]]))
        return list(map(self.value, entry["items"]))

    def _array(self, entry: Entry, meta: Keyed, contents: Contents) -> object:
        import numpy as np

        values = self._archive.array(entry["array"])
        if "positions" in entry:
            sparse = _class_of(entry, saved.SavedArray)()
            sparse.shape, sparse.dtype = tuple(entry["shape"]), values.dtype
            sparse._entries = self._archive.array(entry["positions"]), values
            return _filled(sparse, contents)
        is_bare = contents.extras.keys() <= {"_getitem"}  # Every np.matrix has that one.
        revived = revive_array(entry["label"], values, meta) if is_bare else None
        if revived is not None:
            return revived
        return _filled(values.view(_class_of(entry, saved.SavedArray, np.ndarray)), contents)


def _revived(entry: Entry, node: Node, contents: Contents) -> object | None:
    """Give a container as the standard class that it was, if that can hold all of it."""
    if contents.extras or contents.private_extras.keys() - {"maxlen", "default_factory"}:
        return None
    settings = {
        **cast("Keyed", node.meta or {}),
        "maxlen": contents.private_extras.get("maxlen"),
        "default_factory": FACTORIES.get(entry.get("factory", "")),
    }
    return revive_node(entry.get("type", entry["label"]), node.children, settings)


def _container(entry: Entry, node: Node) -> object:
    flags = entry.get("flags", ())
    if "fields" in entry:  # A namedtuple is a sequence as well as a record.
        fields = list(node.children.values())[: entry["fields"]]
        return _class_of(entry, saved.SavedValue, tuple)(fields)
    if not ("iterable" in flags or node.rows):
        return _class_of(entry, saved.SavedValue)()
    has_rows = node.rows and node.kind is Kind.SEQUENCE
    items = (
        saved.SavedRagged
        if "ragged" in flags
        else saved.SavedRows
        if has_rows
        else saved.SavedItems
    )
    interface: type = {Kind.KEYED: Mapping, Kind.SEQUENCE: Sequence, Kind.SET: Set}[node.kind]
    return (_class_of(entry, items) if node.attrs else _class_of(entry, items, interface))()


def _literal(entry: Entry, contents: Contents) -> object:
    literal, label = LITERALS[entry["type"]], entry["label"]
    real: list[type] = [literal.cls, type(pathlib.Path())]
    if label.startswith("numpy."):
        import numpy as np

        real += np.str_, np.bytes_
    for cls in real:
        if class_name(cls) == label and not contents.extras:
            return literal.parse(cls, entry["text"])
    mixins = [saved.OwnKey] if "own_key" in entry.get("flags", ()) else []
    leaf = literal.parse(_class_of(entry, *mixins, literal.cls, saved.Saved), entry["text"])
    if "spelling" in entry:
        vars(leaf)["_saved_spelling"] = entry["spelling"]
    return _filled(leaf, contents)


def _class_of(entry: Entry, *bases: type) -> type:
    return stand_in_class(entry["label"], *bases, has_extras="extras" in entry)


def _filled(stand_in: object, contents: Contents) -> object:
    vars(stand_in)["_saved"] = contents
    return stand_in
