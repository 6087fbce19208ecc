"""Reads the runs that are given as the paths of logs."""

from __future__ import annotations

import pathlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from eqreg._files.loading import load
from eqreg._runs.steps import Options

EVENTS = ".tfevents"
TABLES = frozenset({".csv", ".tsv", EVENTS})
"""The formats that load as a dict of lists, with None where a row has no value."""

Table = dict[str, list[Any]]


def format_of(path: pathlib.Path, stated: str | None) -> str:
    """Give the suffix that a log is read by."""
    if stated:
        return "." + stated.lower().removeprefix(".")
    has_events = _event_folders(path) if path.is_dir() else _is_event_file(path)
    return EVENTS if has_events else path.suffix.lower()


def read_log(path: pathlib.Path, reading: Options, note_skipped: Callable[[str], None]) -> Any:
    """Give what a file or a folder holds, reading as little of it as can be."""

    def read(source: pathlib.Path) -> Any:
        return load(source, lazy=True, note_skipped=note_skipped, **reading)

    if not path.is_dir():
        return read(path)
    if folders := _event_folders(path):
        held = (each for folder in dict.fromkeys([path, *folders]) for each in folder.iterdir())
        for each in sorted(held):
            if not (each in folders or _is_event_file(each)):
                note_skipped(each.relative_to(path).as_posix())
        if len(folders) == 1:  # Its name is often a date, which no two runs share.
            return read(folders[0])
        return _joined({f"{x.name}/" * (x != path): read(x) for x in folders})
    try:
        return read(path)
    except ValueError as error:
        if "unknown format" not in str(error):
            raise
        raise ValueError(
            f"{path}: the folder is no journal, and holds no numbered checkpoints, event files "
            "or Parquet parts. Name a log in it"
        ) from error


def add_empty_columns(a: Table, b: Table) -> None:
    """Make a column that one log lacks differ only from the row at which the other begins it."""
    for ours, theirs in ((a, b), (b, a)):
        length = max(map(len, ours.values()), default=0)
        ours.update({name: [None] * length for name in theirs if name not in ours})


def _is_event_file(path: pathlib.Path) -> bool:
    return EVENTS in path.name.lower() and path.is_file()


def _event_folders(top: pathlib.Path) -> list[pathlib.Path]:
    """Keras, and torch's ``add_scalars``, write the curves of one run into subfolders."""
    folders = [top, *sorted(filter(pathlib.Path.is_dir, top.iterdir()))]
    return [folder for folder in folders if any(map(_is_event_file, folder.iterdir()))]


def _joined(tables: Mapping[str, Table]) -> Table:
    """Join tables of scalars by step, and put each one's prefix before its tags."""
    rows: dict[tuple[Any, int], dict[str, object]] = defaultdict(dict)
    for prefix, table in tables.items():
        seen: Counter[object] = Counter()
        for index, step in enumerate(table["step"]):
            seen[step] += 1
            row = rows[step, seen[step]]
            for tag, column in table.items():
                name = tag if tag == "step" else prefix + tag
                if name != "step" and name in row:
                    raise ValueError(f"two event folders give the column {name!r}. Name one folder")
                row[name] = column[index]
    names = dict.fromkeys(name for row in rows.values() for name in row)
    # The mark of a log that was cut off is text, and stays last.
    order = sorted(rows, key=lambda key: (isinstance(key[0], str), key))
    return {name: [rows[key].get(name) for key in order] for name in names or ["step"]}
