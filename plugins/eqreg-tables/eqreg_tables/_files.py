"""Reads Parquet and Arrow files, or maps them so that their size does not matter."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from mmap import ACCESS_READ
from mmap import mmap as map_file
from pathlib import Path
from typing import IO, Any

_BATCH_BYTES = 1 << 22
_BATCH_ROWS = 1 << 16
_SAMPLE_ROWS = 256
_BUFFER_BYTES = 1 << 16


def load_parquet(path: Path, *, mmap: bool = False) -> object:
    """Decode a Parquet file. To be mapped, it goes a batch at a time to a temporary Arrow file."""
    _require_arrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    with (
        path.open("rb") as source,
        pq.ParquetFile(
            source, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        schema, batches = file.schema_arrow, _parquet_batches(file)
        return _spool(schema, batches) if mmap else pa.Table.from_batches(batches, schema)


def load_arrow(path: Path, *, mmap: bool = False) -> object:
    """Read an Arrow file or stream. To be mapped, a compressed one goes to a temporary file."""
    _require_arrow()
    import pyarrow as pa

    with path.open("rb") as file:
        content = _map(file) if mmap else pa.py_buffer(file.read())
    schema, batches = _open_arrow(content)
    if not mmap:
        return pa.Table.from_batches(batches, schema)
    if not all(_lies_in(batch, content) for batch in batches):
        return _spool(*_open_arrow(content))
    return pa.Table.from_batches(_open_arrow(content)[1], schema)


def _require_arrow() -> None:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise ValueError("reading it needs pyarrow, which is not installed") from error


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


def _open_arrow(content: Any) -> tuple[Any, Iterator[Any]]:
    """Give the schema and the batches. Either format goes by any of the suffixes."""
    import pyarrow as pa

    if content[:6].to_pybytes() == b"ARROW1":
        file = pa.ipc.open_file(content)
        return file.schema, _validated(map(file.get_batch, range(file.num_record_batches)))
    source = pa.BufferReader(content)
    stream = pa.ipc.open_stream(source)
    return stream.schema, _validated(_to_the_end(stream, source))


def _to_the_end(stream: Any, source: Any) -> Iterator[Any]:
    yield from stream
    if surplus := source.size() - source.tell():
        raise ValueError(f"{surplus:,} bytes follow its first table")


def _validated(batches: Iterable[Any]) -> Iterator[Any]:
    """Check each batch, since Arrow trusts offsets, and a damaged one would crash the process."""
    for batch in batches:
        batch.validate(full=True)
        yield batch


def _lies_in(batch: Any, content: Any) -> bool:
    buffers = (each for column in batch.columns for each in column.buffers() if each and each.size)
    return all(0 <= each.address - content.address < content.size for each in buffers)


def _spool(schema: Any, batches: Iterable[Any]) -> Any:
    import pyarrow as pa

    with tempfile.TemporaryFile() as scratch:
        # As a stream, since a file may not change its dictionaries from batch to batch.
        with pa.ipc.new_stream(scratch, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        scratch.flush()
        return pa.ipc.open_stream(_map(scratch)).read_all()


def _map(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.py_buffer(map_file(file.fileno(), 0, access=ACCESS_READ))
