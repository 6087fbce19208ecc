"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register tokenizers, and the values that a GGUF file loads as."""
    registry.register("tokenizers.Tokenizer", "eqreg_llm._tokenizers:Tokenizers")
    registry.register("eqreg_llm._gguf.Metadata", "eqreg_llm._gguf:Settings")
    registry.register("eqreg_llm._gguf.Quantized", "eqreg_llm._gguf:Codes")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the reader of GGUF files."""
    return {".gguf": eqreg.Loader("eqreg_llm._gguf:load_gguf", self_contained=True)}
