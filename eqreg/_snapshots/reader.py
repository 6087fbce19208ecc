"""Reads a snapshot. It imports nothing that the file names, and runs nothing that it holds."""

from __future__ import annotations

import errno
import os
import pathlib
import zipfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import IO, Any

from eqreg._model.comparator import Node
from eqreg._model.difference import ABSENT
from eqreg._model.errors import describe
from eqreg._model.foreign import Array
from eqreg._model.secrets import Secret, SecretBytes
from eqreg._model.text import class_name
from eqreg._snapshots.archive import ArchiveReader, PastLimitError
from eqreg._snapshots.forms import NODE_FLAGS, NODE_KEYS, Form, Pairs, upgraded
from eqreg._snapshots.literals import LITERALS, read_leaf, read_member
from eqreg._snapshots.revive import FACTORIES, SETTINGS, maker_of, revive_array, revive_node
from eqreg._snapshots.tables import FORMAT, VERSION, follow, pooled_rows, rows_of
from eqreg._views.stored import Constant, Contents, Leaf, Unsaved, Values, is_unsaved, stored

Rows = Sequence[Sequence[Any]]


def read_snapshot(path: str | os.PathLike[str], *, mmap: bool = False) -> object:
    """Give the value in an ``.eqreg`` file.

    Raises:
        ValueError: If the file is damaged or past the limit, or a later release wrote it.
    """
    with pathlib.Path(path).open("rb") as file:
        return read_from(file, mmap=mmap)


def read_from(file: IO[bytes], *, mmap: bool = False) -> object:
    """Do what `read_snapshot` does with a file that is open."""
    try:
        with zipfile.ZipFile(file) as members:
            archive = ArchiveReader(file, members, mmap=mmap)
            document: Any = archive.document
            if document["format"] == FORMAT and document["version"] in (1, VERSION):
                return _Reader(archive).read(document)
    except PastLimitError as error:
        raise ValueError(str(error)) from None
    except Exception as error:  # What zipfile raises depends on which byte is wrong.
        is_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if is_system or isinstance(error, (MemoryError, RecursionError)):
            raise
        raise ValueError(f"it is damaged, or is no snapshot ({describe(error)})") from error
    raise ValueError(
        f"it is version {document['version']!r} of {document['format']!r}, and this eqreg reads "
        f"up to version {VERSION} of {FORMAT!r}. Upgrade eqreg"
    )


class _Reader:
    """Makes the values of each table. Links lead only back, so depth costs no recursion."""

    def __init__(self, archive: ArchiveReader) -> None:
        self._archive = archive
        self._pool = lru_cache(maxsize=4)(archive.array)  # Pools come in pairs, used in turn.
        self._tables: list[list[object]] = []

    def read(self, document: Any) -> object:
        tables = self._tables
        if document["version"] == 1:
            for form, cells in upgraded(document["entries"]):
                tables.append(list(self._values(form, [self._list(cells)])))
        else:
            for table in document["tables"]:
                tables.append(list(self._values(table, rows_of(table, tables))))
        return follow(document["root"], tables)

    def _list(self, values: Iterable[object]) -> list[Any]:
        return [follow(value, self._tables) for value in values]

    def _mapping(self, pairs: Pairs) -> dict[Any, Any]:
        flat = self._list(chain.from_iterable(pairs))
        return _keyed(flat[::2], flat[1::2])

    def _values(self, form: Form, rows: Rows) -> Iterable[object]:
        kind = form["kind"]
        if kind == "unsaved":
            return (stored(Contents("unsaved", Unsaved(form["reason"]))) for _ in rows)
        about = self._about_class(form)
        if kind == "stand_in":
            return (_holding(about, body) for (body,) in rows)
        if kind == "member":
            members = (read_member(form, *cells) for cells in rows)
            return (_holding(about, Leaf(member), key) for member, key in members)
        if kind == "secret":
            cls = SecretBytes if form["type"] == "bytes" else Secret
            secrets = (cls(bytes.fromhex(digest), form["spelling"]) for (digest,) in rows)
            return (_holding(about, Leaf(secret)) for secret in secrets)
        if kind == "text":
            return _leaves(form, about, [text for (text,) in rows])
        if kind == "array":
            return self._arrays(form, about, len(rows))
        return self._nodes(form, about, rows)

    def _about_class(self, form: Form) -> Contents:
        flags, axes = form.get("flags", ()), follow(form.get("axes"), self._tables)
        return Contents(
            form["label"],
            attributes=self._mapping(form["extras"]) if "extras" in form else None,
            private=self._mapping(form.get("private_extras", [])),
            private_children=self._mapping(form.get("private_pairs", [])),
            private_meta=self._mapping(form.get("private_meta", [])),
            repeated=form.get("also_items", ()),
            exact=form.get("exact_extras", ()),
            shown=form.get("shown"),
            axes=axes if isinstance(axes, tuple) else (),
            kin=form.get("kin"),
            digest=bytes.fromhex(form["digest"]) if "digest" in form else None,
            is_iterable="iterable" in flags or form["kind"] == "array",
            is_shaped="array" in flags,
            is_ragged="ragged" in flags,
            is_converted="converted" in flags,
            lacks_private="lacks_private" in flags,
        )

    def _arrays(self, form: Form, about: Contents, count: int) -> list[object]:
        if "pool" in form:
            block = pooled_rows(form, self._pool(form["pool"]), count)
            arrays = [block[row, ...] for row in range(count)]
            if block.flags.writeable:  # Unless they are mapped, each owns its memory.
                arrays = [array.copy() for array in arrays]
        else:
            arrays = [self._archive.array(form["array"])]
        values = Values(
            arrays[0],
            tuple(form.get("shape", arrays[0].shape)),
            self._mapping(form.get("meta", [])),
            positions=self._archive.array(form["positions"]) if "positions" in form else None,
            missing=follow(form.get("missing"), self._tables),
            column=form.get("column"),
        )
        first = _array(values, about)
        if first is arrays[0]:
            return arrays
        if type(first) is arrays[0].dtype.type:
            return [array[()] for array in arrays]
        return [first, *(_array(values._replace(data=data), about) for data in arrays[1:])]

    def _nodes(self, form: Form, about: Contents, rows: Rows) -> Iterator[object]:
        """Give containers as the standard class that they were, if that can hold all of them."""
        fields, keys = self._about_node(form), self._list(form.get("keys", ()))
        state = about.private | (about.attributes or {})
        is_bare = state.keys() <= SETTINGS and not (about.lacks_private or "exact" in form)
        factory = state.get("default_factory")
        is_bare &= "factory" in form or factory is None or is_unsaved(factory)
        make = maker_of(form.get("type", form["label"])) if is_bare else None
        settings = {
            **(fields["meta"] or {}),
            "maxlen": state.get("maxlen"),
            "default_factory": FACTORIES.get(form.get("factory", "")),
        }
        for cells in rows:
            children: Any = cells
            if form["kind"] == "keyed":
                children = _keyed(keys, cells)
            elif form["kind"] == "set":
                children = set(_keyed(cells, cells))
            elif "length" in form:
                children = _Repeated(cells[0], form["length"])
            revived = revive_node(make, children, settings) if make else None
            if revived is None:
                # A namedtuple is a sequence as well as a record.
                key = tuple(cells[: form["fields"]]) if "fields" in form else ABSENT
                yield _holding(about, Node(children, **fields), key)
            else:
                yield revived

    def _about_node(self, form: Form) -> dict[str, Any]:
        fields: dict[str, Any] = {
            name: True for name in NODE_FLAGS if name in form.get("flags", ())
        }
        fields["meta"] = self._mapping(form["meta"]) if "meta" in form else None
        fields |= {name: form.get(name) for name in ("batch", "body") if name in form}
        fields |= {name: self._list(form[name]) for name in NODE_KEYS if name in form}
        if "wraps" in form:
            fields["wraps"] = follow(form["wraps"], self._tables)
        if "decoded" in form:
            fields["decoded"] = Constant(follow(form["decoded"], self._tables))
        if "defaults" in form:
            defaults = self._mapping(form["defaults"]).items()
            fields["defaults"] = {key: Constant(usual) for key, usual in defaults}
        return fields


class _Repeated(Sequence[object]):
    """The rows of a node that all hold one value. There may be millions."""

    def __init__(self, value: object, length: int) -> None:
        self._value, self._rows = value, range(length)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self._rows[index]
        return _Repeated(self._value, len(rows)) if isinstance(rows, range) else self._value


def _keyed(keys: Sequence[Hashable], values: Sequence[object]) -> dict[Any, Any]:
    mapping = dict(zip(keys, values, strict=True))
    if len(mapping) != len(keys):
        raise ValueError("the keys of a mapping or the members of a set repeat")
    return mapping


def _holding(about: Contents, body: object, key: object = ABSENT) -> object:
    """Make a stored value. `dataclasses.replace` would double the time to load a long list."""
    contents = object.__new__(Contents)
    vars(contents).update(vars(about), body=body, key=key)
    return stored(contents)


def _leaves(form: Form, about: Contents, texts: list[str]) -> Iterator[object]:
    """Give leaves as their own class, if that is a standard one or NumPy's."""
    literal = LITERALS[form["type"]]
    real: list[type] = [literal.cls, type(pathlib.Path())]
    if about.label.startswith("numpy."):
        import numpy as np

        real += np.str_, np.bytes_
    cls = next((cls for cls in real if class_name(cls) == about.label), None)
    if form.get("spelling") == "NaT" and not about.attributes:
        about.attributes = None  # pandas 3 hangs a __module__ on it, which pandas 2 did not.
    for text in texts:
        if cls and not about.attributes:
            yield literal.parse(cls, text)
        else:
            leaf, key = read_leaf(form, text)
            yield _holding(about, Leaf(leaf), key)


def _array(values: Values, about: Contents) -> Array:
    is_bare = (about.attributes or {}).keys() <= {"_getitem"}  # Every np.matrix has that one.
    is_plain = is_bare and values.positions is None
    revived = revive_array(about.label, values.data, values.meta) if is_plain else None
    return _holding(about, values) if revived is None else revived
