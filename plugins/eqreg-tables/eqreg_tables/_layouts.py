"""Checks the batches of a file, and brings them to one layout whichever library wrote them.

For text and lists, pyarrow takes offsets of 32 bits, and Polars those of 64 bits or views. In a
file that choice is storage.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

_NARROW = {
    pa.large_string().id: pa.string(),
    pa.string_view().id: pa.string(),
    pa.large_binary().id: pa.binary(),
    pa.binary_view().id: pa.binary(),
}


def narrow_schema(schema: Any) -> Any:
    """Give text, bytes and lists their plain types, at any depth."""
    return pa.schema([field.with_type(_narrow(field.type)) for field in schema], schema.metadata)


def narrow_batches(batch: Any, schema: Any, part_bytes: int) -> Iterator[Any]:
    """Cast a batch to a narrow schema, in parts that offsets of 32 bits can reach."""
    if batch.schema == schema:
        yield batch
        return
    rows = max(1, part_bytes * len(batch) // max(1, batch.get_total_buffer_size()))
    for start in range(0, len(batch), rows):
        parts = zip(batch.slice(start, rows).columns, schema.types, strict=True)
        yield pa.record_batch([_cast(column, kind) for column, kind in parts], schema=schema)


def _cast(array: Any, kind: Any) -> Any:
    # A slice keeps the offsets of its whole array. The copy counts them from zero.
    return array if array.type == kind else pa.concat_arrays([array]).cast(kind)


def require_known_types(schema: Any) -> None:
    """Refuse a type that older pyarrow reads but has no class for, such as intervals of months."""
    for field in schema:
        try:
            pa.nulls(0, field.type)
        except KeyError:
            raise ValueError(f"pyarrow {pa.__version__} lacks the type {field.type}") from None


def validate(batch: Any) -> None:
    """Check a batch, since Arrow trusts offsets, and a damaged one would crash the process.

    Writers store values that Arrow's full check rejects, such as a date with a time of day or a
    decimal with too many digits. They do no harm, so those columns are checked as plain bytes.
    """
    batch.validate()
    for column in batch.columns:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            column.view(_unconstrained(column.type)).validate(full=True)


def timestamps(batch: Any) -> Iterator[NDArray[np.int64]]:
    """Give the counts of each array of timestamps in a batch from Parquet, without the nulls."""
    arrays = list(batch.columns)
    while arrays:
        array = arrays.pop()
        if types.is_timestamp(array.type):
            yield np.asarray(array.drop_null().view(pa.int64()))
        elif types.is_struct(array.type):
            arrays += array.flatten()
        elif types.is_nested(array.type):
            arrays.append(array.values)


def _narrow(kind: Any) -> Any:
    if types.is_large_list(kind):
        kind = pa.list_(kind.value_field)
    return _NARROW.get(kind.id) or _with_parts(kind, _narrow)


def _unconstrained(kind: Any) -> Any:
    if types.is_date64(kind) or types.is_time(kind) or types.is_decimal(kind):
        return pa.binary(kind.byte_width)
    return _with_parts(kind, _unconstrained)


def _with_parts(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Change the types inside a list, a struct, a map or a dictionary."""
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, change(kind.value_type), kind.ordered)
    fields = [kind.field(number) for number in range(kind.num_fields)]
    changed = [field.with_type(change(field.type)) for field in fields]
    if changed == fields:
        return kind
    if types.is_struct(kind):
        return pa.struct(changed)
    if types.is_map(kind):
        return pa.map_(*changed[0].type, keys_sorted=kind.keys_sorted)
    if types.is_fixed_size_list(kind):
        return pa.list_(changed[0], kind.list_size)
    if types.is_large_list(kind):
        return pa.large_list(changed[0])
    return pa.list_(changed[0]) if types.is_list(kind) else kind
