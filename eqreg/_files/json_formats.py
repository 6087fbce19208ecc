"""JSON and JSON Lines, plain or gzipped."""

from __future__ import annotations

import gzip
import io
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path

from eqreg._files.trouble import decoding
from eqreg._model.lazy import LazyList

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_TEXT_READ_WHOLE = 1 << 21
_BLOCK = 1 << 20
_MAX_UNPACKED_MIB = 256
_MAX_RATIO = 100


def exact_number(text: str) -> float | Decimal:
    """Read a float. One that would become infinite or zero stays a `Decimal`, to keep its value."""
    number = float(text)
    if number and math.isfinite(number):
        return number
    exact = Decimal(text)
    return number if exact.is_nan() or exact == number else exact


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a repeated key: keeping the last value would hide a difference in the first."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return mapping


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=exact_number).decode
# Two streams are read in turns, so a line that both have becomes one object, which the walk need
# not open. Rows that a user is given must not be shared so.
_decode_once = lru_cache(maxsize=1)(_decode)


def load_json(path: Path) -> object:
    """Read one JSON document."""
    _refuse_enormous(path)
    with _open(path) as file:
        data = file.read()
    try:
        with decoding():
            return json.loads(data, object_pairs_hook=_without_repeats, parse_float=exact_number)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        raise ValueError(
            f"line {error.lineno}: a second value follows. For JSON Lines, the format is jsonl"
        ) from error


def load_json_lines(path: Path, *, may_stream: bool) -> list[object] | LazyList:
    """Read a JSON document from each line that is not blank, or stream those of a large file."""
    _refuse_enormous(path)
    count = size = 0
    for _, line in _lines(path) if may_stream else ():
        count += 1
        size += len(line)
    if size <= _MAX_TEXT_READ_WHOLE:
        return list(_rows(path, _decode))
    return LazyList(count, partial(_rows, path, _decode_once))


def _rows(path: Path, decode: Callable[[str], object]) -> Iterator[object]:
    for number, line in _lines(path):
        try:
            yield decode(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON value ({error.msg})") from error
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from error


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with decoding(), io.TextIOWrapper(_open(path), encoding="utf-8-sig") as lines:
        yield from (each for each in enumerate(lines, 1) if not each[1].isspace())


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if _is_packed(path) else path.open("rb")


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def _refuse_enormous(path: Path) -> None:
    """Unpack a file without keeping it, since a megabyte of gzip can stand for a gigabyte."""
    if not _is_packed(path):
        return
    with path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as file:
        while file.read(_BLOCK):
            if file.tell() > max(_MAX_UNPACKED_MIB << 20, _MAX_RATIO * packed.tell()):
                raise ValueError(
                    f"it unpacks to over {_MAX_UNPACKED_MIB} MiB at over {_MAX_RATIO} to 1, which "
                    "is the limit. If that is meant, unpack it first"
                )
