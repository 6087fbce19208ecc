"""Plain pickles, which are read only on request, since reading one can run any code."""

from __future__ import annotations

import pickle
from pathlib import Path


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        """Python 3.13 alone keeps paths in a private module."""
        return super().find_class("pathlib" if module == "pathlib._local" else module, name)


def load_pickle(path: Path, *, allow_pickle: bool) -> object:
    """Read one pickled value."""
    if not allow_pickle:
        raise pickle.UnpicklingError("it is a pickle")
    with path.open("rb") as file:
        # Python 2 kept text and the data of arrays in one type, and Latin-1 loses none of it.
        value = _Unpickler(file, encoding="latin1").load()
        if surplus := path.stat().st_size - file.tell():
            raise ValueError(
                f"{surplus:,} bytes follow its first pickle, and would go uncompared. "
                "If torch.save wrote it, give pt as its format"
            )
    return value
