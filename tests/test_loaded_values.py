"""What `load` gives does not depend on its file afterwards, in any format."""

import os
from pathlib import Path

import numpy as np
import pytest
from pytest import importorskip  # noqa: PT013

import eqreg


def tensors(array):
    return {"w": importorskip("torch").from_numpy(array)}


def table(array):
    return importorskip("pyarrow").table({"w": array})


def save_shards(path, array):
    importorskip("safetensors.torch").save_file(tensors(array), path.with_name("1.safetensors"))
    path.write_text('{"weight_map": {"w": "1.safetensors"}}')


def save_tensordict(path, array):
    tensordict = importorskip("tensordict")
    member = tensordict.TensorDict(tensors(array))
    nest = {"inner": member, "stack": tensordict.lazy_stack([member.clone(), member.clone()])}
    tensordict.TensorDict(nest).save(path)


def save_hdf5(path, array):
    with importorskip("h5py").File(path, "w") as file:
        file["w"] = array


WRITERS = {
    "a.eqreg": lambda path, array: eqreg.save(array, path),
    "a.npy": np.save,
    "a.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "a.pt": lambda path, array: importorskip("torch").save(tensors(array), path),
    "a.safetensors": lambda path, array: importorskip("safetensors.torch").save_file(
        tensors(array), path
    ),
    "model.safetensors.index.json": save_shards,
    "tensordict": save_tensordict,
    "a.parquet": lambda path, array: importorskip("pyarrow.parquet").write_table(
        table(array), path
    ),
    "a.arrow": lambda path, array: importorskip("pyarrow.feather").write_feather(
        table(array), path, "uncompressed"
    ),
    "a.h5": save_hdf5,
}


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
@pytest.mark.parametrize("name", WRITERS)
def test_a_loaded_value_outlives_its_file(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, np.arange(5000.0))
    expected = eqreg.fingerprint(eqreg.load(path, mmap=True))
    value = eqreg.load(path)
    held = [os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()]
    assert str(tmp_path) not in Path("/proc/self/maps").read_text() + "".join(held)
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_bytes(bytes(file.stat().st_size))
    assert eqreg.fingerprint(value) == expected


@pytest.mark.parametrize("name", ["a.eqreg", "a.npy"])
def test_a_loaded_array_can_be_changed_and_saved_back(tmp_path, name):
    WRITERS[name](tmp_path / name, np.zeros(5000))
    array = eqreg.load(tmp_path / name)
    array += 1
    WRITERS[name](tmp_path / name, array)
    assert eqreg.load(tmp_path / name).sum() == 5000
