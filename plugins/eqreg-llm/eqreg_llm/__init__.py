"""Tells noise from bugs in log-probabilities, and teaches eqreg GGUF files and tokenizers."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

__all__ = ["LogprobDiff", "diff_logits", "diff_logprobs"]

if TYPE_CHECKING:
    from eqreg_llm._api import diff_logits, diff_logprobs
    from eqreg_llm._report import LogprobDiff
else:

    def __getattr__(name: str) -> object:
        """Import NumPy only when a function is asked for, not during plugin discovery."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return resolve_name(f"{__name__}._api:{name}")

    def __dir__() -> list[str]:
        return __all__
