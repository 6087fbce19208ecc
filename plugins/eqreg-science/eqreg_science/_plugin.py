"""The entry point. It names things, and imports none of them."""

import eqreg


@eqreg.hookimpl
def eqreg_register(registry: eqreg.Registry) -> None:
    """Register the classes of SciPy, xarray and h5py, and the arrays that they unpack to."""
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil"):
        for kind in ("array", "matrix"):
            registry.register(f"scipy.sparse.{layout}_{kind}", "eqreg_science._sparse:SparseArrays")

    registry.register(
        ["xarray.Variable", "xarray.IndexVariable"], "eqreg_science._xarray:Variables"
    )
    registry.register("xarray.DataArray", "eqreg_science._xarray:DataArrays")
    registry.register("xarray.Dataset", "eqreg_science._xarray:Datasets")
    registry.register("xarray.DataTree", "eqreg_science._xarray:Trees")
    registry.register("xarray.Coordinates", "eqreg_science._xarray:Coordinates")

    registry.register(["h5py.Group", "h5py.File"], "eqreg_science._hdf5:Groups")
    registry.register("h5py.Dataset", "eqreg_science._hdf5:Datasets")
    registry.register("h5py.Datatype", "eqreg_science._hdf5:Datatypes")
    registry.register("eqreg_science._hdf5.Unreadable", "eqreg_science._hdf5:Unreadables")

    registry.register("eqreg_science._values.Values", "eqreg_science._values:Arrays")


@eqreg.hookimpl
def eqreg_loaders() -> dict[str, str]:
    """Name the reader of HDF5 files."""
    return dict.fromkeys([".h5", ".hdf5"], "eqreg_science._files:load_hdf5")
