"""Reads a folder of Parquet parts as the one table that they were cut from."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eqreg_tables._files import load_parquet

# The names that Spark, Dask, pyarrow, DuckDB and Hugging Face give, with the part's number.
_PART = re.compile(
    r"(?:part[-._]|data_|[\da-f]{32}-|(?P<split>.*-)(?=\d+-of-\d+))(?P<number>\d+)(\D.*)?",
    re.IGNORECASE,
)
_PER_PART = (b"pandas", b"huggingface")


def list_parts(path: Path) -> list[Path] | None:
    """List the parts beside one, or below a partition and its siblings, in their order.

    Files such as ``train.parquet`` and ``test.parquet`` are tables of their own, and no parts.
    """
    pattern = "*=*/**/*.parquet" if path.is_dir() else "*.parquet"
    matches = {file: _PART.fullmatch(file.stem) for file in path.parent.glob(pattern)}
    numbers = {file: int(match["number"]) for file, match in matches.items() if match}
    splits = {match["split"] for match in matches.values() if match}
    if len(numbers) < len(matches) or len(splits) != 1 or not (path.is_dir() or path in numbers):
        return None
    return sorted(numbers, key=lambda file: (file.parent, numbers[file], file.name))


def table_path(path: Path) -> Path:
    """Name the table without the random names of its parts."""
    return path.with_name("parts.parquet")


def load_parts(path: Path, *, mmap: bool = False) -> object:
    """Join the parts. The names of partitions, such as ``split=dev``, become columns of text."""
    tables = [_load_part(file, path.parent, mmap) for file in list_parts(path) or []]
    import pyarrow as pa

    # Joining keeps the metadata of the first part only.
    notes = dict(tables[0].schema.metadata or {})
    for number, table in enumerate(tables):
        if not table.schema.equals(tables[0].schema):
            raise ValueError(f"part {number} has other columns or dtypes than the first")
        for key, text in (table.schema.metadata or {}).items():
            if key not in _PER_PART and notes.get(key) != text:
                notes[b"part %d: %s" % (number, key)] = text
    return pa.concat_tables(tables).replace_schema_metadata(notes or None)


def _load_part(file: Path, top: Path, mmap: bool) -> Any:
    try:
        table: Any = load_parquet(file, mmap=mmap)
    except Exception as error:
        error.filename = file  # type: ignore[attr-defined]
        raise
    import pyarrow as pa

    for folder in file.parent.relative_to(top).parts:
        name, _, text = map(unquote, folder.partition("="))
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(text, len(table)))
    return table
