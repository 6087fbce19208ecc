"""The comparators of Arrow's tables and arrays."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from eqreg import Comparator, Node, Options
from eqreg_tables._arrow import arrow_column, gather, type_name, user_metadata
from eqreg_tables._column import Column, Rows
from eqreg_tables._comparators import present, table_node

# These keys hold JSON, mostly about versions and layouts. What is data in it is read apart.
_LIBRARIES = (b"pandas", b"PANDAS_ATTRS", b"huggingface")
_PLAIN_FEATURES = ("Value", "List", "LargeList", "Sequence")


class Arrays(Comparator):
    """Arrays and chunked arrays."""

    def unpack(self, array: Any, options: Options, /) -> Column:
        return arrow_column(array)

    def take(self, array: Any, rows: Rows, /) -> object:
        return gather(array, rows)


class Tables(Comparator):
    """Tables and record batches."""

    def unpack(self, table: Any, options: Options, /) -> Node:
        features = _recorded(table.schema, b"huggingface").get("info", {}).get("features", {})
        labelled = _labelled(table)
        meta = {"metadata": _metadata(table.schema, options), **_pandas_notes(labelled)}
        return table_node(named_columns(labelled, features, options), len(table), meta)

    def take(self, table: Any, rows: Rows, /) -> object:
        table = _labelled(table)
        columns = [gather(column, rows) for column in table.columns]
        return table.from_arrays(columns, schema=table.schema)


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
        meaning = dict(_meanings(features.get(field.name), ""))
        meta = present(metadata=_metadata(field, options), features=meaning)
        yield field.name, arrow_column(data).with_meta(**meta)


def _metadata(owner: Any, options: Options) -> dict[bytes, bytes]:
    if options.check_private:
        return dict(owner.metadata or {})
    read_apart = [key for key in _LIBRARIES if _recorded(owner, key)]
    return {key: text for key, text in user_metadata(owner).items() if key not in read_apart}


def _recorded(owner: Any, library: bytes) -> dict[str, Any]:
    """Give a library's JSON. Other text under that key is somebody's own metadata."""
    try:
        recorded = json.loads((owner.metadata or {}).get(library, b"{}"))
    except ValueError:
        return {}
    return recorded if isinstance(recorded, dict) else {}


def _meanings(feature: object, path: str) -> Iterator[tuple[str, object]]:
    """Find the features that say more than a dtype, such as the names of a ``ClassLabel``."""
    if isinstance(feature, list):
        for item in feature:
            yield from _meanings(item, path)
    elif isinstance(feature, dict):
        kind = feature.get("_type")
        if kind in _PLAIN_FEATURES:
            yield from _meanings(feature.get("feature"), path)
        elif isinstance(kind, str):
            yield f"{path}{kind}", {key: item for key, item in feature.items() if key != "_type"}
        else:
            for name, field in feature.items():
                yield from _meanings(field, f"{path}{name}.")


def _pandas_notes(table: Any) -> dict[str, object]:
    """Give what pandas records of a frame beside its columns and their dtypes."""
    recorded = _recorded(table.schema, b"pandas")
    index = [name for name in recorded.get("index_columns", ()) if isinstance(name, str)]
    axis = [level["name"] for level in recorded.get("column_indexes", ())]
    is_named = any(name is not None for name in axis)
    attrs = _recorded(table.schema, b"PANDAS_ATTRS") or recorded.get("attributes")
    return present(index=index, column_names=is_named and axis, attrs=attrs)


def _labelled(table: Any) -> Any:
    """Make a column of the row labels that pandas records as a mere range in the metadata."""
    recorded = _recorded(table.schema, b"pandas")
    for index in recorded.get("index_columns", ()):
        if isinstance(index, dict):
            labels = range(index["start"], index["stop"], index["step"])
            is_default = index["name"] is None and labels == range(len(labels))
            if len(labels) == len(table) and not is_default:
                name = "__index_level_0__" if index["name"] is None else str(index["name"])
                column = pa.array(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))
                rewritten = json.dumps({**recorded, "index_columns": [name]})
                metadata = {**table.schema.metadata, b"pandas": rewritten}
                return table.append_column(name, column).replace_schema_metadata(metadata)
    return table
