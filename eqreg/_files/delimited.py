"""CSV and TSV, as programs and spreadsheets save them. A file is a dict of its columns."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from eqreg._files.core_formats import cut_off, exact_number
from eqreg._files.trouble import decoding

_DELIMITERS = ",;\t"
_SAMPLE_ROWS = 50
# A leading zero or plus marks a code, such as 007, and that is no number.
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,999})", re.ASCII)
_FLOAT = re.compile(
    r"-?((0|[1-9]\d*|(?=\.\d))(\.\d*(e[-+]?\d{1,9})?|e[-+]?\d{1,9})|inf|infinity|nan)",
    re.ASCII | re.IGNORECASE,
)
_DECIMAL_COMMA = re.compile(r"-?(0|[1-9]\d*),\d+(e[-+]?\d{1,9})?", re.ASCII | re.IGNORECASE)
_WORDS = {"": None, "true": True, "false": False}

_EMPTY_CELL = [""]
"""A row that is only ``""``, as a table of one column writes a missing value."""

_Row = tuple[int, list[str]]


def load_delimited(
    path: Path, *, may_stream: bool, note_skipped: Callable[[str], None]
) -> dict[str, list[object]]:
    """Read each cell as a number, a boolean, None or text, whatever else is in its column."""
    delimiter = max(_DELIMITERS, key=lambda each: _fit(path, each))
    rows = list(_rows(path, delimiter))
    if any(len(cells) > 1 for _, cells in rows):
        rows = [row for row in rows if row[1] != _EMPTY_CELL]
    if not (rows and rows[0][1]):
        raise ValueError("it has no rows")
    rows = _below_title(rows, note_skipped)
    if all(name.startswith(" ") for name in rows[0][1][1:]):  # Spaces belong to the separator.
        rows = [(line, row[:1] + [x.removeprefix(" ") for x in row[1:]]) for line, row in rows]
    names = rows[0][1]
    if all(isinstance(_cell(name), (int, float)) for name in names):  # It has no header.
        names = [f"column {number}" for number in range(1, len(names) + 1)]
    else:
        del rows[0]
    is_cut = rows and len(rows[-1][1]) < len(names) and not _ends_its_line(path)
    cut = rows.pop() if is_cut else None
    for line, cells in rows:
        if len(cells) != len(names):
            raise ValueError(
                f"line {line:,} has {len(cells)} cells where the first row has {len(names)}. "
                "Remove any title above the header, and quote cells that hold the separator"
            )
    read = _reader_of_cells(rows, delimiter)
    columns = [[read(cells[index]) for _, cells in rows] for index in range(len(names))]
    if cut:
        line, cells = cut
        whole = [*map(read, cells[:-1]), *[None] * len(names)][: len(names) - 1]
        mark = cut_off(repr(cells), line, may_stream, note_skipped)
        for column, cell in zip(columns, [*whole, mark], strict=True):
            column.append(cell)
    return _named(names, columns)


def _rows(path: Path, delimiter: str) -> Iterator[_Row]:
    """Give each row that is not blank, with the number of its last line."""
    with decoding(), path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, strict=True)
        try:
            for cells in reader:
                if cells == _EMPTY_CELL or any(map(str.strip, cells)):
                    yield reader.line_num, cells
        except csv.Error as error:
            if "end of data" not in str(error) or _ends_its_line(path):
                raise ValueError(f"line {reader.line_num:,}: {error}") from None
            yield reader.line_num, []  # It is cut off between quotes.


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() in b"\r\n"


def _fit(path: Path, delimiter: str) -> tuple[int, int]:
    """Rank a separator by how many of the first rows it cuts alike, and into how many cells."""
    widths: Counter[int] = Counter()
    with suppress(ValueError):
        for _, cells in islice(_rows(path, delimiter), _SAMPLE_ROWS):
            widths[len(cells)] += 1
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count, width) if width > 1 else (0, 0)


def _below_title(rows: list[_Row], note_skipped: Callable[[str], None]) -> list[_Row]:
    """Pass over comments, and lines with one cell above a header that has several."""
    for start, (_, cells) in enumerate(rows[:_SAMPLE_ROWS]):
        if any(cells[1:]) and not (cells[0].startswith("#") and len(cells[0]) > 1):
            if start and not isinstance(_cell(cells[0]), (int, float)):
                note_skipped(f"the title above line {rows[start][0]:,}")
                return rows[start:]
            break
    return rows


def _reader_of_cells(rows: list[_Row], delimiter: str) -> Callable[[str], object]:
    """Spreadsheets that write a decimal comma put semicolons between cells."""
    texts = (text for _, cells in rows for text in cells)
    if delimiter != ";" or not any(map(_DECIMAL_COMMA.fullmatch, texts)):
        return _cell

    def read(text: str) -> object:
        if _DECIMAL_COMMA.fullmatch(text):
            return _cell(text.replace(",", "."))
        return text if "." in text else _cell(text)  # Here 1.000 may be a thousand.

    return read


def _cell(text: str) -> object:
    word = text.strip(" ")
    if _INTEGER.fullmatch(word):
        return int(word)
    if _FLOAT.fullmatch(word):
        return exact_number(word)
    return _WORDS.get(text.lower(), text)


def _named(names: list[str], columns: list[list[object]]) -> dict[str, list[object]]:
    """Leave out the columns that a spreadsheet pads with, which have no name and no value."""
    table: dict[str, list[object]] = {}
    for name, column in zip(names, columns, strict=True):
        if name or any(cell is not None for cell in column):
            if name in table:
                raise ValueError(f"two columns are named {name!r}. Is a title above the header?")
            table[name] = column
    return table
