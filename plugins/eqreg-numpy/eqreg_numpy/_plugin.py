"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register NumPy's arrays, scalars, dtypes and generators."""
    registry.register(["numpy.ndarray", "numpy.memmap"], "eqreg_numpy._arrays:Arrays")
    for name in ("MaskedArray", "mvoid", "core.MaskedConstant"):
        registry.register(f"numpy.ma.{name}", "eqreg_numpy._masked:MaskedArrays")
    registry.register("numpy.dtype", "eqreg_numpy._dtypes:Dtypes")
    for twins in (("Int64", "LongLong"), ("UInt64", "ULongLong")):
        registry.register(
            [f"numpy.dtypes.{name}DType" for name in twins], "eqreg_numpy._dtypes:Dtypes"
        )
    for name in ("datetime64", "timedelta64", "void"):
        registry.register(f"numpy.{name}", "eqreg_numpy._arrays:Scalars")
    for name in ("Generator", "RandomState", "BitGenerator", "SeedSequence"):
        registry.register(f"numpy.random.{name}", "eqreg_numpy._random:Generators")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, eqreg.Loader]:
    """Name the readers of NumPy's files."""
    return {
        f".{suffix}": eqreg.Loader(f"eqreg_numpy._files:load_{suffix}", self_contained=True)
        for suffix in ("npy", "npz")
    }
