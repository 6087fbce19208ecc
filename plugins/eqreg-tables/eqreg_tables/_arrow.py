"""Reads Arrow arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from eqreg_tables._column import Column, Lists, Rows

_TEXT = frozenset(
    each().id for each in (pa.string, pa.large_string, pa.binary, pa.large_binary)
) | {pa.binary(1).id}
_UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_PART_BYTES = 1 << 26

# Writers record versions and layouts under these keys.
_WRITERS = (b"content_defined_chunking", b"ARROW:schema", b"PARQUET:", b"_PL_")


def user_metadata(owner: Any) -> dict[bytes, bytes]:
    """Give the metadata of a schema or a field, without what writers note about storage."""
    entries = sorted((owner.metadata or {}).items())
    return {key: text for key, text in entries if not key.startswith(_WRITERS)}


def arrow_column(data: Any) -> Column:
    """Wrap an array or a chunked array."""
    orders = list(_orders(data)) if "ordered=1" in str(data.type) else []
    column = ArrowColumn(data, type_name(data.type) + "".join(map(repr, orders)))
    if isinstance(data.type, pa.FixedShapeTensorType):  # No option waives a shape.
        return column.with_meta(cell_shape=data.type.shape, cell_axes=data.type.permutation)
    return column


class ArrowColumn(Column):
    """An array or a chunked array."""

    @property
    def is_flat(self) -> bool:
        return _numpy_dtype(self.data.type) is not None

    @property
    def is_aware(self) -> bool:
        return getattr(self.data.type, "tz", None) is not None

    @property
    def is_list(self) -> bool:
        return _is_list(self.data.type)

    @property
    def nbytes(self) -> int:
        size = self.data.get_total_buffer_size()
        if types.is_dictionary(self.data.type) and len(self):
            entries = _joined(self.data[:1]).dictionary
            size += len(self) * entries.get_total_buffer_size() // max(1, len(entries))
        return int(size)

    def nulls(self) -> NDArray[np.bool_] | None:
        return np.asarray(self.data.is_null()) if self.data.null_count else None

    def to_numpy(self) -> NDArray[Any]:
        array = _joined(self.data)
        dtype = np.dtype(_numpy_dtype(array.type))
        if types.is_boolean(array.type):
            return np.asarray(array.fill_null(False) if array.null_count else array)
        # Read as integers, since Arrow lacks some kernels for float16, and rounds some times.
        bits = array.view(pa.from_numpy_dtype(np.dtype(f"i{array.type.byte_width}")))
        values = np.asarray(bits.fill_null(0) if bits.null_count else bits)
        return values.astype(dtype) if types.is_temporal(array.type) else values.view(dtype)

    def parts(self) -> Lists | dict[str, Column] | list[object]:
        array = self.data
        if self.is_list:
            lengths = np.asarray(pc.list_value_length(array), np.int64)
            return Lists(lengths, arrow_column(pc.list_flatten(array)))
        if types.is_struct(array.type):
            names = [field.name for field in array.type]
            if len(set(names)) < len(names):
                names = [f"{name}#{number}" for number, name in enumerate(names, 1)]
            return dict(zip(names, map(arrow_column, array.flatten()), strict=True))
        if types.is_union(array.type):
            return [{cell.type_code: cell.as_py()} for cell in array]
        return list(array.to_pylist())

    def decoded(self) -> Column:
        array = _joined(self.data)
        while (plain := _decode(array)) is not array:
            array = plain
        return ArrowColumn(array, type_name(array.type))

    def same_text(self, other: Column, /) -> bool:
        is_text = isinstance(other, ArrowColumn) and self.data.type.id in _TEXT
        return is_text and bool(self.data.equals(other.data))

    def take(self, rows: Rows, /) -> Column:
        return replace(self, data=gather(self.data, rows))


def gather(data: Any, rows: Rows) -> Any:
    """Take rows, also of the types that Arrow has no kernel for, such as string views."""
    try:
        return data.take(rows)
    except pa.ArrowNotImplementedError:
        whole = _joined(data)
        return pa.concat_arrays([whole[:0], *(whole.slice(row, 1) for row in rows.tolist())])
    except pa.ArrowInvalid:
        # Arrow joins the chunks first, and offsets of 32 bits overflow at 2 GiB.
        if not isinstance(data, pa.ChunkedArray):
            raise
        step = max(1, _PART_BYTES * len(data) // max(1, data.nbytes))
        parts = (rows[start : start + step] for start in range(0, len(rows), step))
        return pa.chunked_array([_gather_by_chunk(data, part) for part in parts], data.type)


def _gather_by_chunk(data: Any, rows: Rows) -> Any:
    order = np.argsort(rows)
    starts = np.cumsum([0, *map(len, data.chunks)])[:-1]
    shares = np.split(rows[order], np.searchsorted(rows[order], starts[1:]))
    chunks = zip(data.chunks, shares, starts, strict=True)
    pieces = [chunk.take(share - start) for chunk, share, start in chunks]
    return pa.concat_arrays(pieces).take(np.argsort(order))


def _joined(data: Any) -> Any:
    if not isinstance(data, pa.ChunkedArray):
        return data
    return data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()


def _decode(array: Any) -> Any:
    """Undo one layer of encoding, or give the array itself if it has none."""
    kind = array.type
    if types.is_dictionary(kind):
        return _decode(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        return pc.run_end_decode(array)
    if isinstance(kind, pa.BaseExtensionType):
        return array.storage
    if types.is_map(kind):
        return array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    return array.cast(_UNVIEWED[kind.id]) if kind.id in _UNVIEWED else array


def _is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field")


def _numpy_dtype(kind: Any) -> np.dtype[Any] | None:
    if types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_duration(kind) or types.is_time(kind):
        return np.dtype(f"m8[{kind.unit}]")
    if types.is_date(kind):
        return np.dtype("M8[D]" if types.is_date32(kind) else "M8[ms]")
    if types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    return np.dtype(str(kind)) if types.is_integer(kind) or types.is_boolean(kind) else None


def type_name(kind: Any) -> str:
    """Name a type without its storage: the width of codes, and what a list calls its items."""
    family = str(kind).partition("<")[0]
    if isinstance(kind, pa.BaseExtensionType):
        parameters = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else kind
        return f"{kind.extension_name}<{type_name(kind.storage_type)}, {parameters}>"
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return f"{family}<{type_name(kind.value_type)}>"
    if types.is_map(kind):
        return f"map<{_field_type(kind.key_field)}, {_field_type(kind.item_field)}>"
    if _is_list(kind):
        size = f"[{kind.list_size}]" if types.is_fixed_size_list(kind) else ""
        return f"{family}<{_field_type(kind.value_field)}>{size}"
    if types.is_struct(kind):
        return f"struct<{', '.join(f'{each.name}: {_field_type(each)}' for each in kind)}>"
    return f"float{kind.bit_width}" if types.is_floating(kind) else str(kind)


def _field_type(field: Any) -> str:
    """Name a nested type with its metadata, which is all that an unknown extension leaves."""
    return f"{type_name(field.type)}{user_metadata(field) or ''}"


def _orders(data: Any) -> Iterator[list[object]]:
    """Give the categories of each ordered dictionary, at any depth."""
    if types.is_dictionary(data.type):
        if data.type.ordered:
            chunks = data.chunks if isinstance(data, pa.ChunkedArray) else [data]
            yield (
                pa.chunked_array([chunk.dictionary for chunk in chunks], data.type.value_type)
                .unique()
                .to_pylist()
            )
    elif types.is_struct(data.type):
        for field in data.flatten():
            yield from _orders(field)
    elif _is_list(data.type):
        yield from _orders(pc.list_flatten(data))
    elif types.is_map(data.type):
        yield from _orders(_decode(_joined(data)))
