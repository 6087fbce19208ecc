from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tensordict import NonTensorData, NonTensorStack, TensorDict, lazy_stack

import eqreg
from eqreg.testing import check_laws


def batch(last="b"):
    entries = {
        "x": torch.ones(2, 9),
        "none": torch.ones(2, 0),
        "uid": NonTensorStack(NonTensorData("a"), NonTensorData(last)),
        "n": {"y": torch.arange(2), "task": "math"},
        "lazy": lazy_stack([TensorDict({"z": torch.ones(n)}) for n in (1, 2)]),
        "rows": torch.nested.nested_tensor([torch.ones(1), torch.ones(3)]),
    }
    return TensorDict(entries, [2])


def test_saved_folders(cli):
    batch().save("a")
    batch("c").save("b")
    eqreg.assert_equal(eqreg.load("a"), batch())
    status, text = cli("diff", "a", "b")
    assert (status, "uid[1]" in text) == (1, True)
    assert cli("diff", "a", "b", "--select", "n")[0] == 0


def test_a_folder_against_another_format(cli):
    batch().select("x").save("a")
    save_file({"x": torch.ones(2, 9)}, "b.safetensors")
    assert cli("diff", "a", "b.safetensors")[0] == 0


def test_pickled_payloads_need_the_flag(cli):
    TensorDict({"n": {"k": NonTensorData(range(3))}}).save("a")
    assert "--allow-pickle" in cli("diff", "a", "a")[1]
    assert cli("diff", "a", "a", "--allow-pickle")[0] == 0


@pytest.mark.parametrize("name", ["x.memmap", "n/y.memmap", "rows.memmap", "lazy/1/z.memmap"])
def test_short_and_missing_files_are_refused_and_left_alone(cli, name):
    batch().save("a")
    file = Path("a", name)
    file.write_bytes(b"abc")
    assert f"{file} is cut short" in cli("fingerprint", "a")[1]
    assert file.read_bytes() == b"abc"
    file.unlink()
    assert f"{file} is missing" in cli("fingerprint", "a")[1]


def test_laws():
    specimens = [
        batch(),
        batch("c"),
        batch()["lazy"],
        TensorDict(),
        NonTensorData(1),
        batch().get("uid"),
    ]
    check_laws(specimens, plugin="tensordict", copy=lambda value: value.clone())
