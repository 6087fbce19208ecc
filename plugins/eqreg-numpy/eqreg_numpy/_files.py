"""Reads npy and npz files by mapping them, so that their size does not matter."""

from __future__ import annotations

import math
import mmap
import pickle
import shutil
import struct
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_ZIP_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the name and the extra field.
_MAX_HEADER_BYTES = 1 << 20


def load_npy(path: Path, *, allow_pickle: bool = False) -> NDArray[Any]:
    """Map one array."""
    with path.open("rb") as file:
        mapped = _map(file)
        return _array_at(mapped, 0, len(mapped), allow_pickle)


def load_npz(path: Path, *, allow_pickle: bool = False) -> dict[str, NDArray[Any]]:
    """Map every array of an archive. Compressed ones are first unpacked into a temporary file."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            mapped, starts = _unpack(archive, members)
        else:
            mapped = _map(file)
            starts = [_data_offset(mapped, member.header_offset) for member in members]
    arrays = {
        member.filename.removesuffix(".npy"): _array_at(
            mapped, start, member.file_size, allow_pickle
        )
        for member, start in zip(members, starts, strict=True)
    }
    if len(arrays) < len(members):
        raise ValueError("two of its arrays have the same name")
    return arrays


def _map(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _data_offset(mapped: mmap.mmap, header: int) -> int:
    return header + _ZIP_HEADER.size + int(sum(_ZIP_HEADER.unpack_from(mapped, header)))


def _unpack(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> tuple[mmap.mmap, list[int]]:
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


def _array_at(mapped: Any, start: int, size: int, allow_pickle: bool) -> NDArray[Any]:
    mapped.seek(start)
    version = npy.read_magic(mapped)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(mapped, max_header_size=_MAX_HEADER_BYTES)
    if dtype.hasobject:
        if not allow_pickle:
            raise pickle.UnpicklingError(f"it holds an array of dtype {dtype}")
        array: NDArray[Any] = pickle.load(mapped)
        _refuse_surplus(start + size - mapped.tell())
        return array
    if version >= (3, 0):  # Its field names are UTF-8, which the older reader took for Latin-1.
        dtype = np.dtype([(name.encode("latin-1").decode(), *rest) for name, *rest in dtype.descr])
    held = start + size - mapped.tell()
    if math.prod(shape) * max(dtype.itemsize, 1) > held:
        raise ValueError(f"it is cut short: {held:,} bytes cannot hold {dtype} of shape {shape}")
    _refuse_surplus(held - math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, mapped, mapped.tell(), order="F" if fortran_order else "C")


def _refuse_surplus(count: int) -> None:
    if count:
        raise ValueError(f"{count:,} bytes follow its first array; save several arrays as npz")
