import io
import sys

import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import MIB, findings, peak_bytes, run, verdict

h5py = pytest.importorskip("h5py")

RECORD = np.dtype([("step", "i4"), ("pose", "f4", 2), ("note", h5py.string_dtype())])


def file(attrs=(), **members):
    made = h5py.File(io.BytesIO(), "w")
    made.update(members)
    made.attrs.update(attrs)
    return made


def copied(original):
    """Copy into another file, where everything has another address."""
    made = file(original.attrs, padding=np.zeros(100))
    for name in original:
        original.copy(name, made)
    del made["padding"]
    return made


def test_members_dtypes_and_attributes_are_data():
    noted = file(x=[1.0, np.nan])
    noted["x"].attrs["unit"] = "m"
    check_laws(
        [
            file(),
            noted,
            file(x=[1.0, np.nan]),
            file(y=[1.0, np.nan]),
            file(x=[1.0, 2.0]),
            file(x=np.float32([1, 2])),
            file(x=1.0),
            file(x=np.zeros((0, 2))),
            file(x="a"),
            file(x="b"),
            file(x=["a", "b"]),
            file(x=[["a", "b"]]),
            file(x=np.array([b"a", b"b"])),
            file(x=np.array([(1, (2, 3), "a")], RECORD)),
            file(x=np.array([(1, (2, 4), "a")], RECORD)),
            file(x=np.array([(1, (2, 3), "b")], RECORD)),
            file(x=np.array([0], h5py.enum_dtype({"left": 0, "right": 1}))),
            file(x=np.array([0], h5py.enum_dtype({"left": 1, "right": 0}))),
            file(x=h5py.Empty("f4")),
            file(x=h5py.Empty("f8")),
            file(x=RECORD),
            file(x=np.dtype("f4")),
            file(**{"attrs/seed": 1}),
            file({"seed": 1}, **{"attrs/seed": 1}),
            file({"seed": 1}),
            file({"seed": 2}),
            file({"seed": ["a", "b"]}),
            file({"seed": np.bytes_("a")}),
            file({"seed": h5py.Empty("f4")}),
        ],
        plugin="science",
        copy=copied,
    )


def test_paths_name_members_fields_and_attributes():
    def log(seed, y):
        made = file(**{"run/steps": np.array([(1, (2, y), "a")], RECORD)})
        made["run"].attrs["seed"] = seed
        return made

    assert findings(log(1, 3), log(2, 4)) == [
        ("run.steps.pose", "value"),
        ("run.attrs.seed", "value"),
    ]
    assert verdict(log(1, 3), log(2, 4), ignore="**.attrs", atol=1)
    assert verdict(file(x=[1, 2]), {"x": np.array([1, 2])}, check_types=False)


@pytest.mark.parametrize("shape", [(200_000,), (3, 70_000), (300, 30, 30), (1, 2, 70_000)])
@pytest.mark.parametrize("storage", [{}, {"chunks": True}, {"compression": "lzf", "dtype": ">i4"}])
def test_chunks_and_compression_are_storage(shape, storage):
    values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    stored = file().create_dataset("x", data=values, **storage)
    assert verdict(stored, values, check_types=False)
    assert eqreg.fingerprint(stored) == eqreg.fingerprint(file(x=values)["x"])
    values.flat[-2] = 0
    (difference,) = eqreg.diff(stored, file(x=values)["x"])
    assert difference.details["first"]["index"] == [*(n - 1 for n in shape[:-1]), shape[-1] - 2]


def test_links_are_followed_and_cycles_end():
    def looped(value):
        made = file(**{"group/x": value})
        made["group/parent"] = made
        made["alias"] = h5py.SoftLink("/group/x")
        return made

    assert verdict(looped(1), looped(1))
    assert not verdict(looped(1), looped(2))
    assert verdict(file(x=1, y=h5py.SoftLink("/x")), file(x=1, y=1))
    broken = [file(x=h5py.SoftLink("/nowhere")) for _ in range(2)]
    with pytest.raises(eqreg.ComparisonError, match=r"at x: .*nowhere"):
        eqreg.equal(*broken)
    assert verdict(*broken, ignore="x")


def test_a_reference_is_the_name_of_its_target():
    def scaled(name, stop=1):
        made = file(x=[1, 2], seconds=[0, 1], steps=[0, 1])
        made[name].make_scale()
        made["x"].dims[0].attach_scale(made[name])
        made["refs"] = np.array([made[name].ref, h5py.Reference()], h5py.ref_dtype)
        made.attrs["region"] = made["x"].regionref[:stop]
        return made

    assert verdict(scaled("steps"), scaled("steps"))
    assert not verdict(scaled("steps")["refs"], scaled("seconds")["refs"])
    assert not verdict(scaled("steps"), scaled("steps", 2))


def test_a_closed_file_is_refused():
    a, b = file(x=1), file(x=2)
    a.close()
    b.close()
    with pytest.raises(eqreg.ComparisonError, match="closed"):
        eqreg.equal(a, b)


@pytest.mark.parametrize("chunks", [None, (64, 1024)])
def test_a_dataset_is_read_in_blocks(chunks, tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as made:
            made.create_dataset("x", (8192, 1024), "f8", chunks=chunks)[-1, -1] = name == "a"
    a, b = (eqreg.load(tmp_path / f"{name}.h5") for name in "ab")
    assert findings(a, b) == [("x", "value")]
    assert peak_bytes(lambda: eqreg.diff(a, b)) < 8 * MIB


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "cut.HDF5"
    with h5py.File(path, "w") as made:
        made["x"] = np.zeros(1000)
    for content in (path.read_bytes()[:-100], b"", b"not HDF5"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"cut\.HDF5"):
            eqreg.load(path)


def test_a_dataset_that_minari_wrote(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    gymnasium = pytest.importorskip("gymnasium")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def collect(name, last_seed):
        env = minari.DataCollector(gymnasium.make("CartPole-v1"), data_format="hdf5")
        for seed in (0, last_seed):
            env.reset(seed=seed)
            for action in (0, 1, 1):
                env.step(action)
        env.create_dataset(name)
        env.close()
        return tmp_path / name / "data/main_data.hdf5"

    first, again, other = collect("a-v0", 1), collect("b-v0", 1), collect("c-v0", 2)
    command = (sys.executable, "-m", "eqreg", "diff", first)
    run(*command, again)
    assert "main_data.hdf5'].episode_1.observations" in str(
        eqreg.diff_files(first.parent, other.parent)
    )
    assert findings(eqreg.load(first), eqreg.load(other)) == [
        ("episode_1.observations", "value"),
        ("episode_1.attrs.seed", "value"),
    ]


def test_the_enum_of_an_attribute_is_data():
    def flagged(name, value=1):
        made = file()
        made.attrs.create("state", value, dtype=h5py.enum_dtype({name: 1, "off": 0}, "i1"))
        return made

    assert verdict(flagged("on"), flagged("on"))
    assert not verdict(flagged("on"), flagged("broken"))
    assert not verdict(flagged("on"), flagged("on", 0))


def test_what_an_array_of_objects_holds_is_its_dtype():
    dtypes = [h5py.vlen_dtype("i4"), h5py.vlen_dtype("f4"), h5py.string_dtype(), h5py.ref_dtype]
    files = [file(x=np.empty(0, dtype)) for dtype in dtypes]
    check_laws(files, copy=copied)
    assert verdict(*files[:2], check_dtype=False)


def test_a_reference_to_a_nameless_dataset_is_its_content():
    nameless = [file().create_dataset(None, data=value) for value in (1, 1, 2)]
    for dataset in nameless:
        dataset.file.attrs["target"] = dataset.ref
    a, b, c = (dataset.file for dataset in nameless)
    assert verdict(a, b)
    assert not verdict(a, c)


def test_a_virtual_dataset_without_its_source_is_refused(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as part:
        part["x"] = [1, 2]
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:] = h5py.VirtualSource("part.h5", "x", (2,))
    with h5py.File(tmp_path / "whole.h5", "w") as whole:
        whole.create_virtual_dataset("x", layout)

    assert verdict(eqreg.load(tmp_path / "whole.h5"), file(x=[1, 2]))
    (tmp_path / "part.h5").unlink()
    with pytest.raises(eqreg.ComparisonError, match=r"part\.h5, which is missing"):
        eqreg.equal(eqreg.load(tmp_path / "whole.h5"), file(x=[0, 0]))


def test_a_dataset_of_zeros_and_ones_is_a_mask():
    a, b, c = (file(mask=[1, 0], x=x) for x in ([1.0, 2.0], [1.0, 3.0], [0.0, 2.0]))
    for where in ("mask", a["mask"]):
        assert verdict(a, b, at={"x": {"where": where}})
        assert not verdict(a, c, at={"x": {"where": where}})
