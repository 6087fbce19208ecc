"""The comparators of Arrow's tables and arrays."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from eqreg import Comparator, Node, Options
from eqreg_tables._arrow import arrow_column, gather
from eqreg_tables._column import Column, Rows
from eqreg_tables._comparators import present, table_node

# Writers record versions and layouts under these keys. What is data in them is read apart.
_WRITERS = (b"pandas", b"huggingface", b"content_defined_chunking", b"ARROW:", b"PARQUET:", b"_PL_")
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
        features = _recorded(table, b"huggingface").get("info", {}).get("features", {})
        meta = {"metadata": _metadata(table.schema, options)}
        return table_node(named_columns(_labelled(table), features, options), len(table), meta)

    def take(self, table: Any, rows: Rows, /) -> object:
        table = _labelled(table)
        columns = [gather(column, rows) for column in table.columns]
        return table.from_arrays(columns, schema=table.schema)


def named_columns(
    table: Any, features: Mapping[str, object], options: Options
) -> Iterator[tuple[str, Column]]:
    """Give each column with its name, its metadata, and its Hugging Face `features`."""
    for field, data in zip(table.schema, table.columns, strict=True):
        meaning = dict(_meanings(features.get(field.name), ""))
        meta = present(metadata=_metadata(field, options), features=meaning)
        yield field.name, arrow_column(data).with_meta(**meta)


def _metadata(owner: Any, options: Options) -> dict[bytes, bytes]:
    entries = (owner.metadata or {}).items()
    return {
        key: text for key, text in entries if options.check_private or not key.startswith(_WRITERS)
    }


def _recorded(table: Any, writer: bytes) -> Any:
    return json.loads((table.schema.metadata or {}).get(writer, b"{}"))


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


def _labelled(table: Any) -> Any:
    """Make a column of the row labels that pandas records as a mere range in the metadata."""
    for index in _recorded(table, b"pandas").get("index_columns", ()):
        if isinstance(index, dict):
            labels = range(index["start"], index["stop"], index["step"])
            is_default = index["name"] is None and labels == range(len(labels))
            if len(labels) == len(table) and not is_default:
                name = "__index_level_0__" if index["name"] is None else str(index["name"])
                column = pa.array(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))
                metadata = {**table.schema.metadata, b"pandas": b"{}"}
                return table.append_column(name, column).replace_schema_metadata(metadata)
    return table
