"""Tells noise from bugs in log-probabilities, and teaches eqreg GGUF files and tokenizers."""

__all__: list[str] = []
