"""Opens HDF5 files. Their datasets are read in blocks, as they are compared."""

from __future__ import annotations

import os
import secrets
from pathlib import Path


def load_hdf5(path: Path, *, mmap: bool = False) -> object:
    """Open a file, or a copy of it in memory. It is closed once nothing refers to its members."""
    try:
        import h5py
    except ImportError as error:
        raise ValueError("reading it needs h5py, which is not installed") from error
    path.open("rb").close()  # h5py's own error for a file that cannot be opened names no file.
    if mmap:
        return h5py.File(path.absolute(), "r")  # The files that it names are found beside it.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_fapl_core(backing_store=False)
    access.set_file_image(path.read_bytes())
    # HDF5 wants a name that no file has, and looks beside it for the files that this one names.
    name = f"{path.absolute()} (copy {secrets.token_hex(4)})"
    return h5py.File(h5py.h5f.open(os.fsencode(name), h5py.h5f.ACC_RDONLY, access))
