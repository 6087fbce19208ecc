"""The file itself: a zip of one JSON document and any number of npy files."""

from __future__ import annotations

import io
import json
import math
import os
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from mmap import ACCESS_READ
from mmap import mmap as map_file
from pathlib import Path
from typing import IO

from eqreg._model.foreign import Array
from eqreg._snapshots.replacing import check_replaceable

DOCUMENT = "snapshot.json"
MAX_INFLATED = 1 << 30
"""The most bytes that the compressed members of one file hold. Further ones are written raw."""

_ALIGNMENT = 64  # That of npy, so that a mapped array is as fast as any other.
_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of a name and of extra fields.
_NPY_PREFIX = struct.Struct("<8xH")  # It ends with the length of the rest of the header.
_ZIP64_FIELD = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935  # The one that Android's zipalign uses.
_UNIX = 3
_READ_SIZE = 1 << 20
_LARGE_FLOATS = 1 << 16
_LARGE = 1 << 22
_ZIP_MAGIC = b"PK\x03\x04"
_XOR = ".xor.npy"
_FIRST_NAMES = (b"arrays/0.npy", b"arrays/0.xor", DOCUMENT.encode())
_END_SIZE = 256  # It holds the last line of the zip's directory, which names the document.


class ArchiveWriter:
    """Adds members whose bytes depend on nothing but their content."""

    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile) -> None:
        self._file, self._archive = file, archive
        self._failure: OSError | None = None
        self._inflated = 0

    def add_array(
        self,
        dtype: str,
        shape: tuple[int, ...],
        blocks: Iterable[bytes | bytearray],
        size: int,
        holds_floats: bool,
    ) -> str:
        """Write an array of `size` bytes from its blocks in row-major order, and name its member.

        Large floats stay raw, as does any large array whose start does not shrink to half: zlib
        would take long to gain little, and a raw array can be mapped.
        """
        header, rest = _spell_header(dtype, shape), iter(blocks)
        first = next(rest)
        shrinks = not (holds_floats and size > _LARGE_FLOATS)
        if shrinks and size > _LARGE:
            sample = first[:_READ_SIZE]
            shrinks = 2 * len(zlib.compress(sample, 1)) < len(sample)
        shrinks = shrinks and self._may_compress(len(header) + size)
        data: Iterable[bytes | bytearray] = chain([first], rest)
        name = f"arrays/{len(self._archive.filelist)}.npy"
        if shrinks and size and are_frames(dtype, shape):
            name, data = name.replace(".npy", _XOR), _changes(data, size // shape[0])
        self._add(name, chain([header], data), shrinks)
        return name

    def add_document(self, text: bytes) -> None:
        """Write the JSON document."""
        self._add(DOCUMENT, [text], self._may_compress(len(text)))

    def raise_failure(self) -> None:
        """Raise the error of the system that stopped a member, if one did."""
        if self._failure:
            raise self._failure from None

    def _may_compress(self, size: int) -> bool:
        """Count a member against the limit, if it fits."""
        fits = self._inflated + size <= MAX_INFLATED
        self._inflated += size * fits
        return fits

    def _add(self, name: str, chunks: Iterable[bytes | bytearray], compress: bool) -> None:
        info = zipfile.ZipInfo(name)  # Its date is 1980.
        info.create_system, info.external_attr = _UNIX, 0o644 << 16
        header = _LOCAL_HEADER.size + len(name) + _PADDING_FIELD.size + _ZIP64_FIELD
        padding = -(self._file.tell() + header) % _ALIGNMENT
        if compress:
            info.compress_type, padding = zipfile.ZIP_DEFLATED, 0
        info.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
        try:
            with self._archive.open(info, "w", force_zip64=True) as member:
                member.writelines(chunks)
        except OSError as error:
            self._failure = error
            raise


def are_frames(dtype: str, shape: tuple[int, ...]) -> bool:
    """Tell a stack of images, of which each may be much like the one before."""
    return dtype == "|u1" and len(shape) == 4


def _changes(blocks: Iterable[bytes | bytearray], stride: int) -> Iterator[bytes]:
    """Give each byte's XOR with that of the image before, which is too far back for zlib."""
    import numpy as np

    earlier = bytearray(stride)
    for block in blocks:
        earlier += block
        size = len(block)
        yield (np.frombuffer(earlier[:size], "u1") ^ np.frombuffer(block, "u1")).tobytes()
        del earlier[:size]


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


class PastLimitError(Exception):
    """A file would take more memory to decompress than any that eqreg writes."""


class ArchiveReader:
    """Checks every member against its CRC, and reads or maps the arrays."""

    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile, *, mmap: bool) -> None:
        self._file, self._archive = file, archive
        members = archive.infolist()
        # zipfile would read only the last of two saves that were written to one file.
        is_first = min(info.header_offset for info in members) == 0
        if not is_first or len({*archive.namelist()}) != len(members):
            raise ValueError("the file holds more than one snapshot's data")
        packed = [info for info in members if info.compress_type != zipfile.ZIP_STORED]
        if any(info.compress_type != zipfile.ZIP_DEFLATED for info in packed):
            raise ValueError("it is compressed, but not by zlib")
        if (size := sum(info.file_size for info in packed)) > MAX_INFLATED:
            raise PastLimitError(
                f"it would decompress to {size:,} bytes, and the limit is {MAX_INFLATED:,}"
            )
        text = io.BytesIO()
        self._copy(archive.getinfo(DOCUMENT), text)
        self.document: object = json.loads(text.getvalue())
        self._maps: dict[str, tuple[map_file, int]] = {}
        if mmap:
            self._map([info for info in members if info.filename != DOCUMENT])

    def array(self, name: str) -> Array:
        """Give an npy member as an array of its own or, if the file is mapped, a read-only view."""
        import numpy as np

        info = self._archive.getinfo(name)
        with self._archive.open(info) as member:
            header = member.read(_NPY_PREFIX.size)
            header += member.read(*_NPY_PREFIX.unpack(header))
            shape, dtype = _parse_header(header)
            if len(header) + math.prod(shape) * dtype.itemsize != info.file_size:
                raise ValueError(f"{name} does not have the size that its header states")
            if name in self._maps:
                mapped, start = self._maps[name]
                array = np.ndarray(shape, dtype, mapped, start + len(header))
            else:
                array = np.ndarray(shape, dtype)
                flat = array.reshape(-1).view(np.uint8).data
                for start in range(0, len(flat), _READ_SIZE):  # A short read raises here.
                    flat[start : start + _READ_SIZE] = member.read(_READ_SIZE)
        if name.endswith(_XOR) and array.size:  # Only one table names it, so this is done once.
            for before, image in pairwise(array):
                np.bitwise_xor(before, image, out=image)
        array.flags.writeable = name not in self._maps
        return array

    def _map(self, members: list[zipfile.ZipInfo]) -> None:
        """Map raw members in place, and the others in a temporary file, to bound the memory."""
        file, inflated = self._file, {}
        whole = map_file(file.fileno(), 0, access=ACCESS_READ)
        with tempfile.TemporaryFile() as spill:
            for info in members:
                if info.compress_type == zipfile.ZIP_STORED:
                    self._copy(info, None)
                    lengths = _LOCAL_HEADER.unpack_from(whole, info.header_offset)
                    start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
                    self._maps[info.filename] = whole, start
                else:
                    inflated[info.filename] = spill.seek(-spill.tell() % _ALIGNMENT, os.SEEK_CUR)
                    self._copy(info, spill)
            if inflated:
                spill.flush()
                mapped = map_file(spill.fileno(), 0)
                self._maps |= {name: (mapped, start) for name, start in inflated.items()}

    def _copy(self, info: zipfile.ZipInfo, target: IO[bytes] | None) -> None:
        """Read a member to its end, where its CRC is checked, in parts of a bounded size."""
        with self._archive.open(info) as member:
            while chunk := member.read(_READ_SIZE):
                if target:
                    target.write(chunk)
            if member.tell() != info.file_size:
                raise ValueError(f"{info.filename} is cut short")


def _spell_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    import numpy as np

    stream = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


def _parse_header(header: bytes) -> tuple[tuple[int, ...], Array]:
    import numpy as np

    stream = io.BytesIO(header)
    version = np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if version != (1, 0) or is_fortran or dtype.hasobject:
        raise ValueError("an array is not plain row-major data in version 1.0 of npy")
    return shape, dtype
