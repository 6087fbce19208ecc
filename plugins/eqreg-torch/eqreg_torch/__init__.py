"""Teaches eqreg PyTorch, splits and joins nested tensors, and checks replicas."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

__all__ = ["assert_replicas_equal", "chunk_nested", "concat_nested", "diff_replicas"]

if TYPE_CHECKING:
    from eqreg_torch._batching import chunk_nested, concat_nested
    from eqreg_torch._replicas import assert_replicas_equal, diff_replicas
else:

    def __getattr__(name: str) -> object:
        """Import torch only when a function is asked for, not during plugin discovery."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "_batching" if name.endswith("nested") else "_replicas"
        return resolve_name(f"{__name__}.{module}:{name}")
