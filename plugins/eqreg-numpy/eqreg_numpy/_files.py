"""Reads npy and npz files, or maps them so that their size does not matter."""

from __future__ import annotations

import io
import math
import pickle
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from mmap import ACCESS_READ
from mmap import mmap as Map  # noqa: N812
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_ZIP_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and the extra field.
_HEADER_LENGTH = struct.Struct("<I")
_MAX_HEADER_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 20


def load_npy(path: Path, *, allow_pickle: bool = False, mmap: bool = False) -> NDArray[Any]:
    """Read or map one array."""
    with path.open("rb") as file:
        return _read_array(_map(file) if mmap else file, path.stat().st_size, allow_pickle)


def load_npz(
    path: Path, *, allow_pickle: bool = False, mmap: bool = False
) -> dict[str, NDArray[Any]]:
    """Read or map every array of an archive."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        if min((member.header_offset for member in archive.infolist()), default=0):
            raise ValueError("other data comes before its last archive, and would go uncompared")
        members = [member for member in archive.infolist() if not member.is_dir()]
        streams = _mapped_members(file, archive, members) if mmap else map(archive.open, members)
        arrays = {
            member.filename.removesuffix(".npy"): _read_array(
                stream, member.file_size, allow_pickle
            )
            for member, stream in zip(members, streams, strict=True)
        }
    if len(arrays) < len(members):
        raise ValueError("two of its arrays have the same name")
    return arrays


def _mapped_members(
    file: IO[bytes], archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> Iterator[Map]:
    """Give one map, set to each member in turn. Compressed ones go to a temporary file."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        mapped, starts = _unpack(archive, members)
    else:
        mapped = _map(file)
        starts = [_checked_start(mapped, member) for member in members]
    for start in starts:
        mapped.seek(start)
        yield mapped


def _map(file: IO[bytes]) -> Map:
    return Map(file.fileno(), 0, access=ACCESS_READ)


def _checked_start(mapped: Map, member: zipfile.ZipInfo) -> int:
    """Find a stored member's bytes. Mapping them bypasses `zipfile`, and so its checksum."""
    header = member.header_offset
    start = header + _ZIP_HEADER.size + int(sum(_ZIP_HEADER.unpack_from(mapped, header)))
    if zlib.crc32(memoryview(mapped)[start : start + member.file_size]) != member.CRC:
        raise ValueError(f"it is damaged: {member.filename} has a bad checksum")
    return start


def _unpack(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]) -> tuple[Map, list[int]]:
    needed = sum(member.file_size for member in members)
    if needed > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ValueError(f"it unpacks to {needed:,} bytes, more than TMPDIR has room for")
    starts = []
    with tempfile.TemporaryFile() as scratch:
        for member in members:
            starts.append(scratch.seek(-scratch.tell() % npy.ARRAY_ALIGN, 1))
            with archive.open(member) as packed:
                shutil.copyfileobj(packed, scratch)
        scratch.flush()
        return _map(scratch), starts


def _read_array(stream: Any, size: int, allow_pickle: bool) -> NDArray[Any]:
    """Read the array in the next `size` bytes. That of a map is a view of it."""
    end = stream.tell() + size
    shape, fortran_order, dtype = _read_header(stream)
    if dtype.hasobject:
        if not allow_pickle:
            raise pickle.UnpicklingError(f"it holds an array of dtype {dtype}")
        pickled = io.BytesIO(stream.read(end - stream.tell()))
        array: NDArray[Any] = pickle.load(pickled)
        _refuse_surplus(len(pickled.read()))
        return array
    held = end - stream.tell()
    if math.prod(shape) * max(dtype.itemsize, 1) > held:
        raise ValueError(f"it is cut short: {held:,} bytes cannot hold {dtype} of shape {shape}")
    _refuse_surplus(held - math.prod(shape) * dtype.itemsize)
    order: Literal["F", "C"] = "F" if fortran_order else "C"
    if isinstance(stream, Map):
        return np.ndarray(shape, dtype, stream, stream.tell(), order=order)
    array = np.ndarray(shape, dtype, order=order)
    content = array.ravel(order).view(np.uint8)
    for start in range(0, held, _BLOCK_BYTES):  # A zip would otherwise hold a second copy.
        block = content[start : start + _BLOCK_BYTES]
        if stream.readinto(block) < len(block):
            raise ValueError("it is cut short")
    return array


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = npy.read_magic(stream)
    if version == (1, 0):
        return npy.read_array_header_1_0(stream, max_header_size=_MAX_HEADER_BYTES)
    if version == (3, 0):
        # It is version 2 in UTF-8, and has no public reader. Escapes spell the same literal.
        text = stream.read(_HEADER_LENGTH.unpack(stream.read(_HEADER_LENGTH.size))[0]).decode()
        header = text.encode("ascii", "backslashreplace")
        stream = io.BytesIO(_HEADER_LENGTH.pack(len(header)) + header)
    elif version != (2, 0):
        raise ValueError(f"it has version {version[0]}.{version[1]} of the npy format, not 1 to 3")
    return npy.read_array_header_2_0(stream, max_header_size=_MAX_HEADER_BYTES)


def _refuse_surplus(count: int) -> None:
    if count:
        raise ValueError(f"{count:,} bytes follow its first array; save several arrays as npz")
