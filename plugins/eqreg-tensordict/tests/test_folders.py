import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tensordict import NonTensorData, NonTensorStack, TensorDict, lazy_stack, tensorclass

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


@pytest.mark.parametrize("name", ["x.memmap", "n/y.memmap", "rows.memmap", "rows.shape.memmap"])
def test_bytes_after_a_tensor_are_compared(cli, name):
    for side in "abc":
        batch().save(side)
    assert not eqreg.diff_files("a", "b")
    for side in "bc":
        with Path(side, name).open("ab") as file:
            file.write(side.encode() * 8)
    for side in "ac":
        assert [each.path[0] for each in eqreg.diff_files(side, "b")] == [name]


def test_a_folder_that_was_saved_over_a_larger_one_opens(cli):
    for length in (9, 2):
        (saved := TensorDict(x=torch.ones(length).bfloat16(), on=torch.tensor(True))).save("a")
    eqreg.assert_equal(eqreg.load("a"), saved)
    save_file(saved.to_dict(), "b.safetensors")
    found = eqreg.diff_files("a", "b.safetensors")
    assert not found
    assert found.skipped[-1].endswith("14 bytes after the tensor in x.memmap")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["data.bin", "../../elsewhere", "pickle.pkl"])
def test_a_pickle_is_known_by_its_use_and_not_by_its_name(cli, name):
    stack = NonTensorStack(NonTensorData(Payload()), NonTensorData(1))
    TensorDict(s=stack, batch_size=[2]).save("a")
    meta = Path("a/s/meta.json")
    Path("a/s/pickle.pkl").rename(f"a/s/{name}")
    meta.write_text(json.dumps(json.loads(meta.read_text()) | {"data": name}))
    status, text = cli("fingerprint", "a")
    assert (status, "--allow-pickle" in text, Path("ran").exists()) == (2, True, False)


def test_a_payload_that_names_a_file_is_only_text(cli):
    saved = TensorDict(origin="meta.json", data=torch.ones(1))
    saved.save("a")
    Path("a/unrelated.pkl").touch()
    eqreg.assert_equal(eqreg.load("a"), saved)


@pytest.mark.parametrize("key", ["shape", "device"])
@pytest.mark.parametrize("value", [torch.ones(2), {"x": torch.ones(2)}], ids=["tensor", "nested"])
def test_an_entry_that_the_metadata_overwrites_is_refused(tmp_path, key, value):
    TensorDict({key: value}, [2]).save(tmp_path)
    with pytest.raises(ValueError, match=f"{key}.* would go unread"):
        eqreg.load(tmp_path)


def test_a_lost_member_of_a_stack_is_refused(tmp_path):
    lazy_stack([TensorDict(x=torch.ones(1)) for _ in range(3)]).save(tmp_path)
    shutil.rmtree(tmp_path / "1")
    with pytest.raises(ValueError, match="1 is missing"):
        eqreg.load(tmp_path)


def test_an_encoded_name_is_read_or_refused(cli):
    TensorDict(key=torch.ones(2)).save("a")
    Path("a/key.memmap").rename("a/loss%2Fkl.memmap")
    Path("a/meta.json").write_text(Path("a/meta.json").read_text().replace('"key"', '"loss/kl"'))
    status, text = cli("fingerprint", "a")
    whole = eqreg.fingerprint(TensorDict({"loss/kl": torch.ones(2)}))
    assert (whole if status == 0 else "drops the entry 'loss/kl'") in text


@tensorclass
class Step:
    reward: torch.Tensor


def test_tensors_without_elements_survive_inside_stacks_and_tensorclasses(tmp_path):
    members = [TensorDict(x=torch.ones(n)) for n in (0, 1)]
    saved = TensorDict(stack=lazy_stack(members), step=Step(torch.ones(0)))
    saved.save(tmp_path)
    eqreg.assert_equal(eqreg.load(tmp_path), saved)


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
