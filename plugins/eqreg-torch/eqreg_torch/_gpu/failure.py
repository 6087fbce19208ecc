"""Decides, once for the process, whether the kernels are used."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

_failures: list[str] = []


class KernelError(Exception):
    """A kernel cannot be loaded, compiled or trusted."""


def by_kernels(launcher: str, work: object) -> Any:
    """Call the function that `launcher` names, or give None if the kernels have ever failed."""
    if _failures:
        return None
    try:
        return _load(launcher)(work)
    except KernelError as error:
        _failures.append(str(error))
    warnings.warn(
        f"eqreg reads GPU tensors with slower torch operations, since {_failures[0]}",
        RuntimeWarning,
        stacklevel=2,
    )
    return None


@cache
def _load(launcher: str) -> Callable[[object], object]:
    try:
        function: Callable[[object], object] = resolve_name(f"{__package__}.{launcher}")
    except Exception as error:  # Triton is missing, or is a release that cannot read the kernels.
        raise KernelError(f"Triton cannot be loaded ({type(error).__name__}: {error})") from error
    return function
