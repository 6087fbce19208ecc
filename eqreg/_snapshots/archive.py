"""The file itself: an uncompressed zip of one JSON document and any number of npy files."""

from __future__ import annotations

import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from mmap import ACCESS_READ
from mmap import mmap as map_file
from pathlib import Path
from typing import IO

from eqreg._model.foreign import Array
from eqreg._snapshots.replacing import check_replaceable, replacing

DOCUMENT = "snapshot.json"

_ALIGNMENT = 64  # That of npy, so that a mapped array is as fast as any other.
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of a name and of extra fields.
_NPY_PREFIX = struct.Struct("<8xH")  # It ends with the length of the rest of the header.
_ZIP64_FIELD = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935  # The one that Android's zipalign uses.
_UNIX = 3
_READ_SIZE = 1 << 20
_ZIP_MAGIC = b"PK\x03\x04"
_FIRST_NAMES = (b"arrays/0.npy", DOCUMENT.encode())
_END_SIZE = 256  # It holds the last line of the zip's directory, which names the document.


class ArchiveWriter:
    """Adds members whose bytes depend on nothing but their content."""

    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile) -> None:
        self._file, self._archive = file, archive
        self._failure: OSError | None = None

    def add_array(self, dtype: str, shape: tuple[int, ...], blocks: Iterable[bytes]) -> str:
        """Write an array from its blocks in row-major order, and give its member's name."""
        name = f"arrays/{len(self._archive.filelist)}.npy"
        self._add(name, chain([_spell_header(dtype, shape)], blocks))
        return name

    def add_document(self, chunks: Iterable[str]) -> None:
        """Write the JSON document."""
        self._add(DOCUMENT, map(str.encode, chunks))

    def raise_failure(self) -> None:
        """Raise the error of the system that stopped a member, if one did."""
        if self._failure:
            raise self._failure from None

    def _add(self, name: str, chunks: Iterable[bytes]) -> None:
        info = zipfile.ZipInfo(name)  # Its date is 1980.
        info.create_system, info.external_attr = _UNIX, 0o644 << 16
        header = _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD
        padding = -(self._file.tell() + header) % _ALIGNMENT
        info.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
        try:
            with self._archive.open(info, "w", force_zip64=True) as member:
                member.writelines(chunks)
        except OSError as error:
            self._failure = error
            raise


@contextmanager
def writing(path: Path) -> Iterator[ArchiveWriter]:
    """Write an archive, which takes the place of the file at `path` only once it is whole."""
    check_snapshot(path)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        yield ArchiveWriter(file, archive)


def check_snapshot(path: Path) -> None:
    """Raise `FileExistsError` if writing a snapshot would lose a file of another kind."""
    check_replaceable(path, "a snapshot", _is_snapshot)


def _is_snapshot(file: IO[bytes]) -> bool:
    """Know a snapshot by either of its ends, so that one which is damaged can be saved anew."""
    header, name = file.read(_LOCAL_HEADER.size), file.read(len(_FIRST_NAMES[0]))
    if _ZIP_MAGIC.startswith(header[:4]) and any(each.startswith(name) for each in _FIRST_NAMES):
        return True
    file.seek(max(0, file.seek(0, os.SEEK_END) - _END_SIZE))
    return DOCUMENT.encode() + _PADDING_ID.to_bytes(2, "little") in file.read()


class ArchiveReader:
    """Checks every member against its CRC, and reads or maps the arrays."""

    def __init__(self, file: io.BufferedReader, *, mmap: bool) -> None:
        with zipfile.ZipFile(file) as archive:
            self._members = {info.filename: info for info in archive.infolist()}
            # zipfile would read only the last of two saves that were written to one file.
            is_first = min(info.header_offset for info in archive.infolist()) == 0
            if not is_first or len(self._members) != len(archive.infolist()):
                raise ValueError("the file holds more than one snapshot's data")
            for info in self._members.values():
                if info.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{info.filename} is compressed, so it cannot be mapped")
                with archive.open(info) as member:
                    while member.read(_READ_SIZE):
                        pass
            self.document: object = json.loads(archive.read(DOCUMENT))
        self._file = file
        self._map = map_file(file.fileno(), 0, access=ACCESS_READ) if mmap else None

    def array(self, name: str) -> Array:
        """Give an npy member as an array of its own or, if the file is mapped, a read-only view."""
        import numpy as np

        file, info = self._file, self._members[name]
        file.seek(info.header_offset)
        start = file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        prefix = file.read(_NPY_PREFIX.size)
        shape, dtype = _parse_header(prefix + file.read(*_NPY_PREFIX.unpack(prefix)))
        if file.tell() + math.prod(shape) * dtype.itemsize != start + info.file_size:
            raise ValueError(f"{name} does not have the size that its header states")
        if self._map:
            return np.ndarray(shape, dtype, self._map, file.tell())
        array = np.ndarray(shape, dtype)
        if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
            raise ValueError(f"{name} is cut short")
        return array


@lru_cache(maxsize=256)  # A rollout has the same few headers thousands of times.
def _spell_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    import numpy as np

    stream = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


@lru_cache(maxsize=256)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], Array]:
    import numpy as np

    stream = io.BytesIO(header)
    version = np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if version != (1, 0) or is_fortran or dtype.hasobject:
        raise ValueError("an array is not plain row-major data in version 1.0 of npy")
    return shape, dtype
