"""Opens HDF5 files. Their datasets are read in blocks, as they are compared."""

from __future__ import annotations

from pathlib import Path


def load_hdf5(path: Path) -> object:
    """Open a file for reading. It is closed once nothing refers to it or to its members."""
    try:
        import h5py
    except ImportError as error:
        raise ValueError("reading it needs h5py, which is not installed") from error
    path.open("rb").close()  # h5py's own error for a file that cannot be opened names no file.
    return h5py.File(path, "r")
