"""Reads what libraries record in an Arrow schema, above all the index of a pandas frame."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from eqreg_tables._column import Column
from eqreg_tables._comparators import present

UNNAMED = "__index_level_0__"
_TEXT_LABELS = frozenset({"unicode", "string", "object", "categorical", "empty", "None"})
_NULLABLE = re.compile(r"U?Int\d+|Float\d+|boolean|string(\[.*)?")


def recorded(owner: Any, library: bytes) -> dict[str, Any]:
    """Give a library's JSON. Other text under that key is somebody's own metadata."""
    try:
        notes = json.loads((owner.metadata or {}).get(library, b"{}"))
    except ValueError:
        return {}
    return notes if isinstance(notes, dict) else {}


def pandas_notes(table: Any) -> dict[str, object]:
    """Give what pandas records of a frame beside its columns and their dtypes."""
    notes = recorded(table.schema, b"pandas")
    index = index_columns(table)
    axis = [level["name"] for level in notes.get("column_indexes", ())]
    is_named = any(name is not None for name in axis)
    attrs = recorded(table.schema, b"PANDAS_ATTRS") or notes.get("attributes")
    # The name of an unnamed index says what it is, so `ignore` can leave it out altogether.
    return present(
        index=index != [UNNAMED] and index,
        column_names=is_named and axis,
        column_labels=table.num_columns > len(index) and _label_kinds(notes),
        attrs=attrs,
    )


def _label_kinds(notes: dict[str, Any]) -> list[str]:
    """Say what pandas turns the names of the columns back into, unless they stay text."""
    kinds = [str(level.get("pandas_type")) for level in notes.get("column_indexes", ())]
    kinds = ["text" if kind in _TEXT_LABELS else re.sub(r"\d.*", "", kind) for kind in kinds]
    return [] if kinds == ["text"] else kinds


def pandas_columns(table: Any) -> dict[str, dict[str, Any]]:
    """Give what pandas records of each column, by the name of its field."""
    columns = recorded(table.schema, b"pandas").get("columns", ())
    return {str(each.get("field_name", each.get("name"))): each for each in columns}


def as_restored(column: Column, notes: dict[str, Any]) -> Column:
    """Add to a column's dtype what pandas would restore beyond the Arrow type's default."""
    dtype, recorded_dtype = column.dtype, str(notes.get("numpy_type"))
    is_dictionary = pa.types.is_dictionary(column.data.type)
    if notes.get("pandas_type") == "categorical" and not is_dictionary:
        # Parquet keeps a dictionary only for text.
        dtype = f"category{notes.get('metadata')}.{dtype}"
    elif notes.get("pandas_type") == "categorical" and not column.data.type.ordered:
        dtype += f" with the unused {unused}" if (unused := _unused(column.data)) else ""
    elif _NULLABLE.fullmatch(recorded_dtype):
        dtype = f"nullable.{dtype}"
    elif recorded_dtype.endswith("[pyarrow]"):
        dtype = f"pyarrow.{dtype}"
    return replace(column, dtype=dtype)


def _unused(data: Any) -> list[object]:
    """List the categories that no row has. The rows show the others."""
    chunks = data.chunks if isinstance(data, pa.ChunkedArray) else [data]
    categories: set[object] = set()
    used: set[object] = set()
    for number, chunk in enumerate(chunks):
        if not (number and chunk.dictionary.equals(chunks[number - 1].dictionary)):
            categories.update(chunk.dictionary.to_pylist())
        used.update(chunk.dictionary.take(chunk.indices.unique()).to_pylist())
    return sorted(categories - used, key=repr)


def hidden_index_names(table: Any) -> dict[str, object]:
    """Give the name of each level that is stored under another.

    That happens if a column has its name, or if the name of a range is no text.
    """
    columns = pandas_columns(table)
    names = {level: columns.get(level, {}).get("name") for level in index_columns(table)}
    for level in recorded(table.schema, b"pandas").get("index_columns", ()):
        if not isinstance(level, str):
            names[str(level["name"])] = level["name"]
    return {level: name for level, name in names.items() if name not in (None, level)}


def index_columns(table: Any) -> list[str]:
    """Name the columns that hold the levels of the index."""
    levels = recorded(table.schema, b"pandas").get("index_columns", ())
    return [name for name in levels if isinstance(name, str)]


def has_unnamed_index(table: Any) -> bool:
    """Tell whether pandas recorded one level of an index with no name, as a default index is."""
    levels = recorded(table.schema, b"pandas").get("index_columns", ())
    return [each if isinstance(each, str) else each["name"] or UNNAMED for each in levels] == [
        UNNAMED
    ]


def with_labels(table: Any, *, row_numbers: bool) -> Any:
    """Give a table with a column for each level of its index.

    An index that just numbers the rows has one only if `row_numbers` are wanted.
    """
    notes = recorded(table.schema, b"pandas")
    default = {"kind": "range", "name": None, "start": 0, "stop": len(table), "step": 1}
    if not row_numbers and notes.get("index_columns") == [default]:
        return table  # Its column would be made only to be dropped.
    levels = []
    for number, level in enumerate(notes.get("index_columns", ())):
        if isinstance(level, str):
            levels.append(level)
        elif len(labels := np.arange(level["start"], level["stop"], level["step"])) == len(table):
            # pandas records a range in the metadata alone.
            name = f"__index_level_{number}__" if level["name"] is None else str(level["name"])
            table = table.append_column(name, pa.array(labels))
            levels.append(name)
    if not levels:
        return table
    if not row_numbers and levels == [UNNAMED] and _numbers_its_rows(table):
        table, levels = table.remove_column(_index_position(table)), []
    rewritten = json.dumps({**notes, "index_columns": levels})
    return table.replace_schema_metadata({**table.schema.metadata, b"pandas": rewritten})


def _index_position(table: Any) -> int:
    """Give the last column of the unnamed index's name, which one of the frame's may have too."""
    return max(table.schema.get_all_field_indices(UNNAMED), default=-1)


def _numbers_its_rows(table: Any) -> bool:
    position = _index_position(table)
    numbers = pa.chunked_array([np.arange(len(table))])
    return position >= 0 and bool(table.column(position).equals(numbers))
