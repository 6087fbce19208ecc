"""The comparators of Arrow's tables and arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from eqreg import Comparator, Node, Options
from eqreg_tables._arrow import arrow_column, type_name, user_metadata
from eqreg_tables._column import Column
from eqreg_tables._comparators import present, table_node
from eqreg_tables._recorded import (
    UNNAMED,
    as_restored,
    has_unnamed_index,
    hidden_index_names,
    index_columns,
    pandas_columns,
    pandas_notes,
    recorded,
    with_labels,
)

# These keys hold JSON, mostly about versions and layouts. What is data in it is read apart.
_LIBRARIES = (b"pandas", b"PANDAS_ATTRS", b"huggingface")
_PLAIN_FEATURES = ("Value", "List", "LargeList", "Sequence")


class Arrays(Comparator):
    """Arrays and chunked arrays."""

    def unpack(self, array: Any, options: Options, /) -> Column:
        return arrow_column(array)


class Tables(Comparator):
    """Tables and record batches."""

    def unpack(self, table: Any, options: Options, /) -> Node:
        node = self._open(table, options, row_numbers=False)
        if has_unnamed_index(table):  # A shuffled copy has the row numbers as its labels.
            numbered = partial(self._open, table, options, row_numbers=True)
            node.defaults = {UNNAMED: lambda: numbered().children[UNNAMED]}
        return node

    def _open(self, table: Any, options: Options, *, row_numbers: bool) -> Node:
        features = recorded(table.schema, b"huggingface").get("info", {}).get("features", {})
        labelled = with_labels(table, row_numbers=row_numbers)
        meta: dict[str, object] = {
            "metadata": _metadata(table.schema, options),
            **pandas_notes(labelled),
        }
        meta["index_names"] = hidden_index_names(table)
        levels, restored = index_columns(labelled), pandas_columns(table)
        columns = (
            (name, replace(as_restored(column, restored.get(name, {})), exact=name in levels))
            for name, column in named_columns(labelled, features, options)
        )
        return table_node(columns, len(table), meta)


class Schemas(Comparator):
    """Schemas and fields, whose own ``==`` skips their metadata."""

    def equal(self, a: Any, b: Any, options: Options, /) -> bool:
        if not a.equals(b) or _metadata(a, options) != _metadata(b, options):
            return False
        if isinstance(a, pa.Schema):
            return all(self.equal(x, y, options) for x, y in zip(a, b, strict=True))
        return type_name(a.type) == type_name(b.type)


def named_columns(
    table: Any, features: Mapping[str, object], options: Options
) -> Iterator[tuple[str, Column]]:
    """Give each column with its name, its metadata, and its Hugging Face `features`."""
    for field, data in zip(table.schema, table.columns, strict=True):
        meaning = dict(meanings(features.get(field.name)))
        meta = present(metadata=_metadata(field, options), features=meaning)
        yield field.name, arrow_column(data).with_meta(**meta)


def _metadata(owner: Any, options: Options) -> dict[bytes, bytes]:
    if options.check_private:
        return dict(owner.metadata or {})
    read_apart = [key for key in _LIBRARIES if recorded(owner, key)]
    return {key: text for key, text in user_metadata(owner).items() if key not in read_apart}


def meanings(feature: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Find the features that say more than a dtype, such as the names of a ``ClassLabel``."""
    if isinstance(feature, list):
        for item in feature:
            yield from meanings(item, path)
    elif isinstance(feature, dict):
        kind = feature.get("_type")
        if kind in _PLAIN_FEATURES:
            yield from meanings(feature.get("feature"), path)
        elif isinstance(kind, str):
            yield f"{path}{kind}", {key: item for key, item in feature.items() if key != "_type"}
        else:
            for name, field in feature.items():
                yield from meanings(field, f"{path}{name}.")
