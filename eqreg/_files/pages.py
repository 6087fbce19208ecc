"""Writes the page of a report, in place of no file but an earlier page."""

from __future__ import annotations

from pathlib import Path
from typing import IO

from eqreg._snapshots.replacing import check_replaceable, replacing

_START_SIZE = 1 << 12


def check_page(path: Path) -> None:
    """Raise `FileExistsError` if writing a page would lose a file of another kind."""
    if not _is_stream(path):
        check_replaceable(path, "the page of a report", _is_page)


def write_page(path: Path, html: str) -> None:
    """Write a page to a file, a pipe or a device."""
    check_page(path)
    with path.open("wb") if _is_stream(path) else replacing(path) as file:
        file.write(html.encode())


def _is_page(file: IO[bytes]) -> bool:
    start = file.read(_START_SIZE)
    return start.startswith(b"<!doctype html>") and b'class="eqreg"' in start


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()
