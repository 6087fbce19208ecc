"""Compares files by their bytes."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import BinaryIO

from eqreg._files.trouble import LFS_POINTER, is_lfs_pointer
from eqreg._model.difference import Difference
from eqreg._model.text import excerpt, parting

_BLOCK = 1 << 20
_CONTEXT = 1 << 10


def first_unlike_byte(a: Path, b: Path) -> int | None:
    """Find where two files part, if they do."""
    offset = 0
    with a.open("rb") as left, b.open("rb") as right:
        while (x := left.read(_BLOCK)) == (y := right.read(_BLOCK)):
            if not x:
                return None
            offset += len(x)
    return offset + parting(x, y)


def same_bytes(a: Path, b: Path) -> bool:
    """Tell whether two files are identical. Two links to one file, as in a cache, are not read."""
    if a.stat().st_size != b.stat().st_size:
        return False
    return a.samefile(b) or first_unlike_byte(a, b) is None


def diff_bytes(a: Path, b: Path) -> list[Difference]:
    """Describe the first difference, if there is one: for text its line, or else its offset."""
    offset = None if a.samefile(b) else first_unlike_byte(a, b)
    if offset is None:
        return []
    sizes = a.stat().st_size, b.stat().st_size
    details: dict[str, object] = {"offset": offset, "left_size": sizes[0], "right_size": sizes[1]}
    with a.open("rb") as left, b.open("rb") as right:
        if _is_text(left) and _is_text(right):
            number, x, y = (
                _line_number(left, offset),
                _line_at(left, offset),
                _line_at(right, offset),
            )
            shown = [
                excerpt(line, parting(x, y)) if line else "the end of the file" for line in (x, y)
            ]
            details |= {"line": number, "left": shown[0], "right": shown[1]}
            message = f"line {number:,}: {shown[0]} != {shown[1]}"
        else:
            message = f"bytes differ from offset {offset:,}"
            message += f"; size {sizes[0]:,} != {sizes[1]:,}" * (sizes[0] != sizes[1])
    for side, file in (("left", a), ("right", b)):
        message += f"\nthe {side} is {LFS_POINTER}" * is_lfs_pointer(file)
    return [Difference(kind="bytes", message=message, details=details)]


def _is_text(file: BinaryIO) -> bool:
    start = file.read(_CONTEXT)
    try:
        return "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False


def _line_number(file: BinaryIO, offset: int) -> int:
    file.seek(0)
    blocks = (file.read(min(_BLOCK, offset - start)) for start in range(0, offset, _BLOCK))
    return 1 + sum(block.count(b"\n") for block in blocks)


def _line_at(file: BinaryIO, offset: int) -> str:
    """Give the line around an offset, with its ending, since that may be what differs."""
    start = file.seek(max(0, offset - _CONTEXT))
    before = file.read(offset - start).rpartition(b"\n")[2]
    return (before + file.readline(_CONTEXT)).decode(errors="backslashreplace")
