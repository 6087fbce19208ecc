import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, verdict

xr = pytest.importorskip("xarray")


def depth(values=(1.0, np.nan), xs=(0.0, 1.0), limits=(0, 9)):
    attrs = {"limits": np.array(limits)}
    return xr.DataArray(list(values), {"x": list(xs)}, "x", "depth", attrs)


def test_values_coordinates_names_and_attributes_are_data():
    dataset = depth().to_dataset()
    check_laws(
        [
            depth(),
            depth(values=(2.0, np.nan)),
            depth(values=("a", "b")),
            depth(values=("a", None)),
            depth(xs=(0.0, 2.0)),
            depth(xs=("a", "b")),
            depth(xs=np.array([0, 1], "M8[ns]")),
            depth(limits=(0, 5)),
            depth().drop_attrs(),
            depth().drop_vars("x"),
            depth().rename("height"),
            depth().rename(x="y"),
            depth().expand_dims("t"),
            depth().expand_dims("t").T,
            depth().expand_dims(t=[5]).stack(both=["t", "x"]),
            depth()[0],
            depth().variable,
            depth().coords,
            dataset,
            dataset.set_coords("depth"),
            dataset.assign_attrs(title="a"),
            dataset.assign(attrs=dataset.depth),
            dataset.assign(attrs=dataset.depth).assign_attrs(title="a"),
            xr.DataTree.from_dict({"a": dataset}),
            xr.DataTree.from_dict({"b": dataset}),
            xr.DataTree.from_dict({"a": dataset.assign_attrs(title="a")}),
        ],
        plugin="science",
    )


def test_paths_name_variables_coordinates_and_attributes():
    a, b = depth().to_dataset(), depth((2.0, np.nan), (0.0, 2.0), (0, 5)).to_dataset()
    assert findings(a, b) == [
        ("depth.values", "value"),
        ("depth.attrs.limits", "value"),
        ("coords.x", "value"),
    ]
    assert verdict(a, b, atol=1, ignore="**.attrs", at={"coords": {"atol": 1}})
    assert findings(a, a.assign_attrs(history="today")) == [("attrs.history", "missing")]


def test_a_grid_without_variables_is_its_coordinates_and_attributes():
    def grid(xs, limits):
        return xr.Dataset(coords={"x": xs}, attrs={"limits": np.array(limits)})

    found = findings(grid([0.0, 1.0], [0, 9]), grid([5.0, 6.0, 7.0], [0, 5]))
    assert found == [("coords.x", "shape"), ("attrs.limits", "value")]


def test_an_encoding_is_storage():
    encoded = depth()
    encoded.encoding["zlib"] = True
    assert verdict(depth(), encoded)
    assert eqreg.fingerprint(depth()) == eqreg.fingerprint(encoded)
    assert not verdict(depth(), encoded, check_private=True)


def test_a_duck_array_is_left_to_its_own_comparator():
    strict = pytest.importorskip("array_api_strict")
    check_laws([xr.Variable("x", strict.asarray([value])) for value in (1.0, 2.0)])


def test_rows_pair_by_a_coordinate():
    dataset = depth().drop_attrs().to_dataset()
    assert verdict(dataset, dataset.isel(x=[1, 0]), align_by="coords.x")


@pytest.mark.parametrize("height", [2, 3])
@pytest.mark.parametrize("dtype", [int, object])
@pytest.mark.parametrize("saved", [False, True])
def test_align_by_goes_by_the_dimension_of_its_key(tmp_path, height, dtype, saved):
    def kept(value):
        eqreg.save(value, tmp_path / "a.eqreg")
        return eqreg.load(tmp_path / "a.eqreg") if saved else value

    cells = np.arange(3 * height).reshape(3, height).astype(dtype)
    xs = np.array([5, 6, 7], dtype)
    grid = xr.Dataset({"v": (("x", "y"), cells), "w": ("y", cells[0])}, {"x": xs})
    assert verdict(kept(grid), grid.isel(x=[2, 0, 1]), align_by="coords.x")
    assert not verdict(kept(grid), grid.assign_coords(x=xs[::-1]), align_by="coords.x")
    for turned in (grid.transpose(), grid.v.T):
        with pytest.raises(eqreg.ComparisonError, match="'x' is a later one"):
            eqreg.equal(kept(turned), turned.assign_coords(x=xs[::-1]), align_by="coords.x")


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.to_dataset(name="v")])
def test_only_at_lets_a_tolerance_reach_coordinates(form):
    a, b = (form(xr.DataArray([x], {"lr": [x]})) for x in (1e-4, 1e-5))
    assert findings(a, b, atol=1e-3) == [("coords.lr", "value")]
    assert not verdict(a.coords, b.coords, atol=1e-3)
    assert verdict(a, b, atol=1e-3, at={"coords.lr": {"atol": 1e-3}})
