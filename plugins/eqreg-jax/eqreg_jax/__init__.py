"""Teaches eqreg JAX arrays, keys and pytrees, Flax and Optax. Installing it is enough."""

__all__: list[str] = []
