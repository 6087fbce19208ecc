"""Teaches eqreg pandas, Arrow, Polars and Hugging Face datasets. Installing it is enough."""

__all__: list[str] = []
