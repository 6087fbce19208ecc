"""Widens what torch's restricted unpickler accepts, for eqreg's own calls alone."""

from __future__ import annotations

import argparse
import pathlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from torch import _weights_only_unpickler
from torch.torch_version import TorchVersion

# Only its own system can build a concrete path, so one from another system becomes a pure path.
PATHS: dict[str, object] = {
    f"{module}.{name}": cls
    for module in ("pathlib", "pathlib._local")  # Python 3.13 alone has the second.
    for name, cls in {
        "PosixPath": pathlib.PurePosixPath,
        "WindowsPath": pathlib.PureWindowsPath,
        "PurePosixPath": pathlib.PurePosixPath,
        "PureWindowsPath": pathlib.PureWindowsPath,
        type(pathlib.Path()).__name__: type(pathlib.Path()),
    }.items()
}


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
    return allowed | {
        **PATHS,
        # A file may fill in an array, but not call ndarray: that would turn bytes into pointers.
        "numpy.ndarray": _blank_array,
        "a name\nthat no file can spell": np.ndarray,
        "builtins.bytes": _no_bytes,
    }


_HARMLESS = _harmless_globals()
_widened = ContextVar("widened", default=False)


@cache
def _hook_into_torch() -> None:
    """Wrap the private function that lists the user's safe globals. Other callers see no change.

    The public `safe_globals` will not do, since it edits one set for the whole process: other
    threads would gain our entries and lose their own, and chance would decide between two entries
    of one name. A torch without the function still loads tensors, and refuses what we would add.
    """
    if allowed_by_user := getattr(_weights_only_unpickler, "_get_user_allowed_globals", None):
        _weights_only_unpickler._get_user_allowed_globals = lambda: (
            allowed_by_user() | (_HARMLESS if _widened.get() else {})
        )


@contextmanager
def harmless_globals() -> Iterator[None]:
    """Let `torch.load` build NumPy values, namespaces and paths, in this thread only."""
    _hook_into_torch()
    token = _widened.set(True)
    try:
        yield
    finally:
        _widened.reset(token)
