"""Teaches eqreg SciPy's sparse arrays, xarray and HDF5. Installing it is enough."""

__all__: list[str] = []
