"""Decides whether the kernels are used. Once one has failed, none is used again."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from torch.torch_version import TorchVersion

_OLDEST_TRITON = "3.4"  # Earlier ones compile none of the kernels.

_failures: list[str] = []


class KernelError(Exception):
    """A kernel cannot be loaded, compiled or trusted."""


def by_kernels(launcher: str, work: object) -> Any:
    """Call the function that `launcher` names, or give None if the kernels are not to be used."""
    is_disabled = os.environ.get("EQREG_DISABLE_KERNELS", "") not in ("", "0")
    if _failures or is_disabled or not _has_triton():
        return None
    try:
        return _load(launcher)(work)
    except KernelError as error:
        _failures.append(str(error))
    warnings.warn(
        f"eqreg reads GPU tensors with slower torch operations, since {_failures[0]}. "
        "Set EQREG_DISABLE_KERNELS=1 to use those from the start",
        RuntimeWarning,
        stacklevel=2,
    )
    return None


@cache
def _has_triton() -> bool:
    try:
        return bool(TorchVersion(import_module("triton").__version__) >= _OLDEST_TRITON)
    except Exception:  # A broken install may raise anything, and is as good as none.
        return False


@cache
def _load(launcher: str) -> Callable[[object], object]:
    try:
        function: Callable[[object], object] = resolve_name(f"{__package__}.{launcher}")
    except Exception as error:
        raise KernelError(f"a kernel cannot load ({type(error).__name__}: {error})") from error
    return function
