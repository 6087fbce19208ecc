import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws

ARRAYS = {
    "plain": np.arange(6.0).reshape(2, 3),
    "fortran": np.arange(6).reshape(2, 3).T,
    "scalar": np.array(1.5),
    "empty": np.zeros((0, 3)),
    "text": np.array(["é"]),
    "records": np.ones(2, [("步", ">i2"), ("x", "f4", (2,))]),
    "padded": np.ones(2, np.dtype([(("τ", "λ"), "u1"), ("\\步", [("μ", "f8")])], align=True)),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives_load_as_dicts(tmp_path, save):
    with (tmp_path / "A.NPZ").open("wb") as file:
        save(file, **ARRAYS)
    eqreg.assert_equal(eqreg.load(tmp_path / "A.NPZ"), ARRAYS)


@pytest.mark.parametrize("name", ARRAYS)
def test_single_arrays(tmp_path, name):
    np.save(tmp_path / "a.npy", ARRAYS[name])
    eqreg.assert_equal(eqreg.load(tmp_path / "a.npy"), ARRAYS[name])


def test_different_formats_compare_by_content(cli):
    np.savez("a.npz", x=np.eye(2))
    for last, status in ((1, 0), (2, 1)):
        Path("b.json").write_text(json.dumps({"x": [[1, 0], [0, last]]}))
        assert cli("diff", "a.npz", "b.json")[0] == status


def test_objects_need_the_flag(cli):
    np.savez("a.npz", x=np.array([{"k": 1}]), y=np.ones(1))
    status, text = cli("diff", "a.npz", "a.npz")
    assert (status, "--allow-pickle" in text) == (2, True)
    assert cli("diff", "a.npz", "a.npz", "--allow-pickle")[0] == 0


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
@pytest.mark.parametrize("kept", [0, 5, 100, -9])
def test_truncated_files(cli, name, kept):
    (np.save if name == "a.npy" else np.savez)(name, np.ones(99))
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    status, text = cli("fingerprint", name)
    assert (status, text.startswith(f"eqreg: {name}: ")) == (2, True)


@pytest.mark.parametrize("descr", ["<f8", "|V0"])
def test_a_tiny_file_that_declares_an_enormous_array(cli, descr):
    with Path("a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": descr, "fortran_order": False, "shape": (10**13,)}
        )
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("a.npy")
    for name in ("a.npy", "a.npz"):
        assert "cannot hold" in cli("fingerprint", name)[1]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_bad_checksum_is_refused(cli, save):
    save("a.npz", x=np.random.default_rng(0).integers(256, size=999, dtype="u1"))
    data = bytearray(Path("a.npz").read_bytes())
    data[600] ^= 1
    Path("a.npz").write_bytes(data)
    assert "damaged" in cli("fingerprint", "a.npz")[1]


def test_laws():
    objects = np.array([None, {"k": np.nan}])
    masked = [np.ma.array([1.0, 2.0], mask=mask) for mask in ([0, 1], [1, 0])]
    others = [
        np.dtype("f4"),
        np.datetime64("NaT", "s"),
        np.random.default_rng(0),
        np.random.RandomState(0),
    ]
    check_laws([*ARRAYS.values(), objects, *masked, *others], plugin="numpy")


def test_a_second_array_in_one_file_is_not_passed_over(cli):
    with Path("a.npy").open("wb") as file:
        np.save(file, np.ones(1))
        np.save(file, np.zeros(1))
    assert "follow its first array" in cli("fingerprint", "a.npy")[1]


def test_a_second_archive_in_one_file_is_not_passed_over(cli):
    with Path("a.npz").open("wb") as file:
        np.savez(file, x=np.ones(1))
        np.savez(file, y=np.zeros(1))
    assert "would go uncompared" in cli("fingerprint", "a.npz")[1]
