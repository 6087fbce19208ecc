"""Teaches eqreg PyTorch, finds the layer that is to blame, and checks replicas and shards."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

__all__ = [
    "LayerDiff",
    "assert_replicas_equal",
    "chunk_nested",
    "concat_nested",
    "diff_layers",
    "diff_replicas",
    "sharded_checksums",
    "trace",
    "watch",
]

if TYPE_CHECKING:
    from eqreg_torch._batching import chunk_nested, concat_nested
    from eqreg_torch._checksums import sharded_checksums
    from eqreg_torch._layers import LayerDiff, diff_layers, trace
    from eqreg_torch._replicas import assert_replicas_equal, diff_replicas
    from eqreg_torch._watch import watch
else:
    _HOMES = {
        **dict.fromkeys(["chunk_nested", "concat_nested"], "_batching"),
        "sharded_checksums": "_checksums",
        **dict.fromkeys(["LayerDiff", "diff_layers", "trace"], "_layers"),
        **dict.fromkeys(["assert_replicas_equal", "diff_replicas"], "_replicas"),
        "watch": "_watch",
    }

    def __getattr__(name: str) -> object:
        """Import torch only when a function is asked for, not during plugin discovery."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")

    def __dir__() -> list[str]:
        return __all__
