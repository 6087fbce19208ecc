"""Reads Parquet and Arrow files, or maps them so that their size does not matter."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from mmap import ACCESS_READ
from mmap import mmap as map_file
from pathlib import Path
from typing import IO, Any

import numpy as np

_BATCH_BYTES = 1 << 22
_BATCH_ROWS = 1 << 16
_SAMPLE_ROWS = 256
_BUFFER_BYTES = 1 << 16
_LARGEST_TIME = 2**63 - 1

_Notes = dict[bytes, bytes]


def load_parquet(path: Path, *, mmap: bool = False) -> object:
    """Decode a Parquet file. To be mapped, it goes a batch at a time to a temporary Arrow file."""
    with _using_arrow(), path.open("rb") as source:
        file = _open_parquet(source, _int96_unit(source))
        # The schema that Arrow stores in the footer need not repeat the footer's other entries.
        footer = dict(file.metadata.metadata or {})
        footer.pop(b"ARROW:schema", None)
        schema = _with_notes(file.schema_arrow, footer)
        return _table(schema, _parquet_batches(file), spooled=mmap)


def load_arrow(path: Path, *, mmap: bool = False) -> object:
    """Read an Arrow file or stream. To be mapped, one that is decoded goes to a temporary file."""
    with _using_arrow(), path.open("rb") as file:
        import pyarrow as pa

        from eqreg_tables._layouts import narrow_schema, require_known_types, validate

        content = _map(file) if mmap else pa.py_buffer(file.read())
        schema, batches = _open_arrow(content)
        require_known_types(schema)
        is_decoded = narrow_schema(schema) != schema
        notes: _Notes = {}
        kept = []
        for number, (batch, own) in enumerate(batches):
            validate(batch)
            notes |= {b"batch %d: %s" % (number, key): text for key, text in (own or {}).items()}
            is_decoded = is_decoded or not _lies_in(batch, content)
            if not (mmap and is_decoded):
                kept.append(batch)
        schema = _with_notes(schema, notes)
        if mmap and is_decoded:
            return _table(schema, (batch for batch, _ in _open_arrow(content)[1]), spooled=True)
        return _table(schema, kept, spooled=False)


@contextmanager
def _using_arrow() -> Iterator[None]:
    """Tell a feature that pyarrow lacks from damage."""
    try:
        import pyarrow as pa
    except ImportError as error:
        raise ValueError("reading it needs pyarrow, which is not installed") from error
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise ValueError(f"it uses what pyarrow {pa.__version__} lacks: {error}") from error


def _with_notes(schema: Any, notes: Mapping[bytes, bytes]) -> Any:
    """Add a file's own metadata to its schema's. Where the two disagree, both are kept."""
    merged = dict(schema.metadata or {})
    for key, text in notes.items():
        if merged.setdefault(key, text) != text:
            merged[key + b" (footer)"] = text
    return schema.with_metadata(merged) if merged else schema


def _open_parquet(source: IO[bytes], int96_unit: str) -> Any:
    import pyarrow.parquet as pq

    source.seek(0)
    if source.read(4) == b"PARE":
        raise ValueError("it is encrypted Parquet. Compare the tables that pyarrow decrypts")
    return pq.ParquetFile(
        source,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _int96_unit(source: IO[bytes]) -> str:
    """Choose a unit that holds all of a file's INT96 times, which pyarrow would wrap or round.

    Nanoseconds reach from 1677 to 2262, and a time that is read in milliseconds never wraps.
    """
    from eqreg_tables._layouts import timestamps

    paths = [
        each.path for each in _open_parquet(source, "ns").schema if each.physical_type == "INT96"
    ]
    if not paths:
        return "ns"
    readings = (
        _open_parquet(source, unit).iter_batches(_BATCH_ROWS, columns=paths, use_threads=False)
        for unit in ("ms", "ns")
    )
    farthest, has_nanoseconds = 0, False
    for batches in zip(*readings, strict=True):
        for coarse, fine in zip(*map(timestamps, batches), strict=True):
            # Older pyarrow writes a time before 1970 with a negative time of day. That reads
            # rightly in nanoseconds alone, and otherwise as 2**64 of them later.
            is_early = (fine < 0) & (fine % 1000 == 0) & (coarse > 0) & (coarse <= 2**64 // 10**6)
            farthest = max(farthest, int(np.abs(coarse[~is_early]).max(initial=0)))
            # Both terms wrap alike, so their difference is what lies below a millisecond.
            has_nanoseconds |= bool(((fine - coarse * 10**6) % 1000).any())
    if farthest < _LARGEST_TIME // 10**6:
        return "ns"
    if farthest < _LARGEST_TIME // 10**3 and not has_nanoseconds:
        return "us"
    raise ValueError("its INT96 times span more than 64 bits can hold at their precision")


def _parquet_batches(file: Any) -> Iterator[Any]:
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        if not group.num_rows:
            continue
        # The recorded size counts a prompt that repeats just once, so a few rows are weighed too.
        sample = next(file.iter_batches(_SAMPLE_ROWS, [number], use_threads=False))
        sampled = sample.get_total_buffer_size() // max(1, len(sample))
        row_bytes = max(1, sampled, group.total_byte_size // group.num_rows)
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        yield from file.iter_batches(rows, [number], use_threads=False)


def _open_arrow(content: Any) -> tuple[Any, Iterator[tuple[Any, _Notes | None]]]:
    """Give the schema, and each batch with its own metadata. Any format goes by any suffix."""
    import pyarrow as pa

    source = pa.BufferReader(content)
    magic = content[:6].to_pybytes()
    if magic.startswith(b"FEA1"):
        from pyarrow import feather

        with warnings.catch_warnings():  # That the version is old is no news to act on here.
            warnings.simplefilter("ignore", DeprecationWarning)
            table = feather.read_table(source)
        return table.schema, ((batch, None) for batch in table.to_batches())
    if magic == b"ARROW1":
        file = pa.ipc.open_file(source)
        schema = _with_notes(file.schema, getattr(file, "metadata", None) or {})
        return schema, map(file.get_batch_with_custom_metadata, range(file.num_record_batches))
    stream = pa.ipc.open_stream(source)
    return stream.schema, _to_the_end(stream, source)


def _to_the_end(stream: Any, source: Any) -> Iterator[Any]:
    yield from stream.iter_batches_with_custom_metadata()
    if surplus := source.size() - source.tell():
        raise ValueError(f"{surplus:,} bytes follow its first table")


def _lies_in(batch: Any, content: Any) -> bool:
    buffers = (each for column in batch.columns for each in column.buffers() if each and each.size)
    return all(0 <= each.address - content.address < content.size for each in buffers)


def _table(schema: Any, batches: Iterable[Any], *, spooled: bool) -> Any:
    """Join batches in the layout that all writers' files share, in memory or in a mapped file."""
    import pyarrow as pa

    from eqreg_tables._layouts import narrow_batches, narrow_schema

    schema = narrow_schema(schema)
    parts = (part for batch in batches for part in narrow_batches(batch, schema, _BATCH_BYTES))
    if not spooled:
        return pa.Table.from_batches(parts, schema)
    with tempfile.TemporaryFile() as scratch:
        # As a stream, since a file may not change its dictionaries from batch to batch.
        with pa.ipc.new_stream(scratch, schema) as writer:
            for part in parts:
                writer.write_batch(part)
        scratch.flush()
        return pa.ipc.open_stream(_map(scratch)).read_all()


def _map(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.py_buffer(map_file(file.fileno(), 0, access=ACCESS_READ))
