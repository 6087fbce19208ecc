"""Teaches eqreg all of NumPy. Installing it is enough: it has no functions of its own."""

__all__: list[str] = []
