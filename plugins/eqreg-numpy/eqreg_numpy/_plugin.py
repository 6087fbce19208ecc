"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register NumPy's arrays, scalars, dtypes and generators."""
    registry.register(["numpy.ndarray", "numpy.memmap"], "eqreg_numpy._arrays:Arrays")
    registry.register("numpy.ma.MaskedArray", "eqreg_numpy._masked:MaskedArrays")
    registry.register("eqreg_numpy._masked.Visible", "eqreg_numpy._masked:VisibleValues")
    registry.register("numpy.dtype", "eqreg_numpy._dtypes:Dtypes")
    for name in ("datetime64", "timedelta64", "void"):
        registry.register(f"numpy.{name}", "eqreg_numpy._arrays:Scalars")
    for name in ("Generator", "RandomState", "BitGenerator", "SeedSequence"):
        registry.register(f"numpy.random.{name}", "eqreg_numpy._random:Generators")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, str]:
    """Name the readers of NumPy's files."""
    return {".npy": "eqreg_numpy._files:load_npy", ".npz": "eqreg_numpy._files:load_npz"}
