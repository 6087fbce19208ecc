"""Reads what libraries record in an Arrow schema, above all the index of a pandas frame."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pyarrow as pa

from eqreg_tables._comparators import present

_UNNAMED = "__index_level_0__"
_NUMBERED = "eqreg_row_numbers"
"""Marks a table whose labels are a default index, even once its rows are gathered."""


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
    return present(index=index != [_UNNAMED] and index, column_names=is_named and axis, attrs=attrs)


def index_columns(table: Any) -> list[str]:
    """Name the columns that hold the levels of the index."""
    levels = recorded(table.schema, b"pandas").get("index_columns", ())
    return [name for name in levels if isinstance(name, str)]


def has_labels(table: Any) -> bool:
    """Tell whether a table has an unnamed index that does more than number its rows."""
    return index_columns(with_labels(table, row_numbers=False)) == [_UNNAMED]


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
    is_default = notes.get(_NUMBERED) or (levels == [_UNNAMED] and _numbers_its_rows(table))
    if is_default and not row_numbers:
        table, levels = table.remove_column(_index_position(table)), []
    rewritten = json.dumps(
        {**notes, "index_columns": levels, _NUMBERED: bool(is_default and levels)}
    )
    return table.replace_schema_metadata({**table.schema.metadata, b"pandas": rewritten})


def _index_position(table: Any) -> int:
    """Give the last column of the unnamed index's name, which one of the frame's may have too."""
    return max(table.schema.get_all_field_indices(_UNNAMED), default=-1)


def _numbers_its_rows(table: Any) -> bool:
    position = _index_position(table)
    numbers = pa.chunked_array([np.arange(len(table))])
    return position >= 0 and bool(table.column(position).equals(numbers))
