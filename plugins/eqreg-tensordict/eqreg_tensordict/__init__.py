"""Teaches eqreg TensorDicts, and splits, joins and merges them without loss."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

__all__ = ["chunk", "concat", "union"]

if TYPE_CHECKING:
    from eqreg_tensordict._chunk import chunk
    from eqreg_tensordict._concat import concat
    from eqreg_tensordict._union import union
else:

    def __getattr__(name: str) -> object:
        """Import tensordict only when a function is asked for, not during plugin discovery."""
        if name in __all__:
            return resolve_name(f"{__name__}._{name}:{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
