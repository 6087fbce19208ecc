"""Reads what libraries record in an Arrow schema, above all the index of a pandas frame."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pyarrow as pa

from eqreg_tables._comparators import present

_UNNAMED = "__index_level_0__"
_NUMBERED = "eqreg_row_numbers"
"""Marks a table whose labels were made here from a default index, to travel with gathered rows."""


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
    index = [name for name in notes.get("index_columns", ()) if isinstance(name, str)]
    axis = [level["name"] for level in notes.get("column_indexes", ())]
    is_named = any(name is not None for name in axis)
    attrs = recorded(table.schema, b"PANDAS_ATTRS") or notes.get("attributes")
    # The name of an unnamed index says what it is, so `ignore` can leave it out altogether.
    return present(index=index != [_UNNAMED] and index, column_names=is_named and axis, attrs=attrs)


def has_labels(table: Any) -> bool:
    """Tell whether a table has an unnamed index that does more than number its rows."""
    return _UNNAMED in with_labels(table, row_numbers=False).column_names


def with_labels(table: Any, *, row_numbers: bool) -> Any:
    """Make a column of an index that is recorded as a mere range.

    A default index is that column only if `row_numbers` are wanted.
    """
    notes = recorded(table.schema, b"pandas")
    if notes.get(_NUMBERED):
        return table if row_numbers else table.drop_columns(_UNNAMED)
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict):
            labels = range(index["start"], index["stop"], index["step"])
            is_default = index["name"] is None and labels == range(len(labels))
            name = _UNNAMED if index["name"] is None else str(index["name"])
            is_wanted = not is_default or (row_numbers and name not in table.column_names)
            if is_wanted and len(labels) == len(table):
                column = pa.array(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))
                rewritten = json.dumps({**notes, "index_columns": [name], _NUMBERED: is_default})
                metadata = {**table.schema.metadata, b"pandas": rewritten}
                return table.append_column(name, column).replace_schema_metadata(metadata)
    return table
