"""Teaches eqreg PyTorch, and splits, joins and checks what torch holds."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["chunk_nested", "concat_nested"]

if TYPE_CHECKING:
    from eqreg_torch._batching import chunk_nested, concat_nested
else:

    def __getattr__(name: str) -> object:
        """Import torch only when a function is asked for, not during plugin discovery."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("eqreg_torch._batching"), name)
