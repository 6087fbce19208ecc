"""Widens what torch's restricted unpickler accepts, for eqreg's own calls alone."""

from __future__ import annotations

import argparse
import pathlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from torch import _weights_only_unpickler
from torch.torch_version import TorchVersion


def _blank_array(*_: object) -> object:
    return np.empty(0)


def _no_bytes() -> bytes:
    return b""


def _harmless_globals() -> dict[str, object]:
    """Name what ordinary training checkpoints hold besides tensors: RNG states and settings."""
    dtypes = [type(np.dtype(code)) for code in np.typecodes["All"] if code not in "OV"]
    classes = [*dtypes, np.dtype, argparse.Namespace, frozenset, TorchVersion]
    allowed: dict[str, object] = {f"{cls.__module__}.{cls.__qualname__}": cls for cls in classes}
    for core in ("numpy.core", "numpy._core"):
        allowed[f"{core}.multiarray._reconstruct"] = _blank_array
        allowed[f"{core}.multiarray.scalar"] = np.float64(0).__reduce__()[0]
    for module in ("pathlib", "pathlib._local"):  # Python 3.13 alone has the second.
        for name in ("PosixPath", "PurePosixPath", "PureWindowsPath"):
            allowed[f"{module}.{name}"] = getattr(pathlib, name)
    return allowed | {
        # A file may fill in an array, but not call ndarray: that would turn bytes into pointers.
        "numpy.ndarray": _blank_array,
        "a name\nthat no file can spell": np.ndarray,
        "builtins.bytes": _no_bytes,
    }


_HARMLESS = _harmless_globals()
_widened = ContextVar("widened", default=False)
# A torch without this private function still loads tensors, and refuses what would be added here.
_allowed_by_user: Callable[[], dict[str, object]] = getattr(
    _weights_only_unpickler, "_get_user_allowed_globals", dict
)


def _allowed_here() -> dict[str, object]:
    allowed = _allowed_by_user()
    return allowed | _HARMLESS if _widened.get() else allowed


# torch's own `safe_globals` edits one set for the whole process. Other threads would gain our
# entries and lose their own, and chance would decide between two entries of one name.
_weights_only_unpickler._get_user_allowed_globals = _allowed_here


@contextmanager
def harmless_globals() -> Iterator[None]:
    """Let `torch.load` build NumPy values, namespaces and paths, in this thread only."""
    token = _widened.set(True)
    try:
        yield
    finally:
        _widened.reset(token)
