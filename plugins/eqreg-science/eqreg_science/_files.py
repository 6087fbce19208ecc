"""Opens HDF5 files. Their datasets are read in blocks, as they are compared."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any


def load_hdf5(path: Path, *, mmap: bool = False) -> object:
    """Open a file, or a copy of it in memory. It is closed once nothing refers to its members."""
    try:
        import h5py
    except ImportError as error:
        raise ValueError("reading it needs h5py, which is not installed") from error
    from eqreg_science._hdf5_links import limit_repeats, remember_named_files

    path.open("rb").close()  # h5py's own error for a file that cannot be opened names no file.
    path = path.absolute()  # The files that it names are found beside it, from any working folder.
    file = h5py.File(path if mmap else _copy_in_memory(path), "r")
    if not mmap:
        remember_named_files(file)
    limit_repeats(file)
    return file


def _copy_in_memory(path: Path) -> Any:
    import h5py

    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_fapl_core(backing_store=False)
    access.set_file_image(path.read_bytes())
    name = f"{path} (copy {secrets.token_hex(4)})"  # HDF5 wants a name that no file has.
    return h5py.h5f.open(os.fsencode(name), h5py.h5f.ACC_RDONLY, access)
