import argparse
import json
import os
import pickle
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn

import eqreg
from eqreg.testing import check_laws
from tests.support import MIB, ROOT, python


def tied():
    torch.manual_seed(0)
    model = nn.ModuleDict({"embed": nn.Embedding(9, 4), "head": nn.Linear(4, 9)})
    model["head"].weight = model["embed"].weight
    return model


def test_an_ordinary_training_checkpoint_loads_without_pickle(tmp_path):
    model = tied()
    optimizer = torch.optim.Adam(model.parameters())
    model["head"].bias.sum().backward()
    optimizer.step()
    checkpoint = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "rng": [np.random.RandomState(0).get_state(), np.random.default_rng(0).bit_generator.state],
        "more rng": [random.getstate(), torch.get_rng_state()],
        "args": argparse.Namespace(out=Path("runs"), version=torch.__version__),
        "best": [np.float32(0.5), np.zeros(0), np.array(["a"]), b""],
        "sparse": torch.eye(2).to_sparse(),
    }
    allowed = set(map(str, torch.serialization.get_safe_globals()))
    for name, zipped in (
        ("A.PTH", True),
        ("legacy.bin", False),
        ("a.pth.tar", True),
        ("a.pkl", True),
        ("a.pickle", True),
    ):
        torch.save(checkpoint, tmp_path / name, _use_new_zipfile_serialization=zipped)
        eqreg.assert_equal(eqreg.load(tmp_path / name), checkpoint)
    assert set(map(str, torch.serialization.get_safe_globals())) == allowed


def test_jagged_tensors_load_in_a_fresh_process(tmp_path):
    tensor = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], layout=torch.jagged)
    torch.save(tensor, tmp_path / "a.pt")
    assert python(
        "import eqreg; print(eqreg.fingerprint(eqreg.load('a.pt')))", cwd=tmp_path
    ) == eqreg.fingerprint(tensor)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_loading_runs_no_code_unless_allowed(cli):
    torch.save({"x": Payload()}, "a.pt")
    status, text = cli("fingerprint", "a.pt")
    assert (status, "mkdir" in text, "--allow-pickle" in text) == (2, True, True)
    assert not Path("ran").exists()
    assert cli("fingerprint", "a.pt", "--allow-pickle")[0] == 0
    assert Path("ran").exists()


def test_loading_from_threads_beside_a_users_own_safe_globals(tmp_path):
    arrays = [np.arange(3) for _ in range(50)]
    torch.save(arrays, tmp_path / "a.pt")

    def load(turn):
        if turn % 2:
            return eqreg.equal(eqreg.load(tmp_path / "a.pt"), arrays)
        with pytest.raises(pickle.UnpicklingError):  # It lacks the dtypes, which only we allow.
            torch.load(tmp_path / "a.pt")
        return True

    theirs = [np.ndarray, np.empty(0).__reduce__()[0]]
    with torch.serialization.safe_globals(theirs), ThreadPoolExecutor(4) as pool:
        assert all(pool.map(load, range(80)))
        assert set(theirs) <= set(torch.serialization.get_safe_globals())


def rewritten(name, old, new):
    with zipfile.ZipFile(name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(name, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data.replace(old, new))


@pytest.mark.parametrize("allow_pickle", [False, True])
def test_a_path_that_python_3_13_pickled(cli, allow_pickle):
    torch.save(Path("runs"), "a.pt")
    rewritten("a.pt", b"cpathlib\n", b"cpathlib._local\n")
    assert eqreg.load("a.pt", allow_pickle=allow_pickle) == Path("runs")


@pytest.mark.parametrize("allow_pickle", [False, True])
def test_a_path_that_windows_pickled(cli, allow_pickle):
    torch.save(PureWindowsPath("C:/runs"), "a.pt")
    rewritten("a.pt", b"PureWindowsPath", b"WindowsPath")
    assert eqreg.load("a.pt", allow_pickle=allow_pickle) == PureWindowsPath("C:/runs")


@pytest.mark.parametrize("mmap", [False, True])
def test_an_archive_without_checksums(cli, mmap):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.arange(3), "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    eqreg.assert_equal(eqreg.load("a.pt", mmap=mmap), torch.arange(3))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_later_pickle_protocol_is_named(cli, zipped):
    torch.save(torch.ones(1), "a.pt", pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    assert "pickle protocol 4" in cli("fingerprint", "a.pt")[1]
    assert cli("fingerprint", "a.pt", "--allow-pickle")[0] == 0


def test_a_dtype_that_torch_lacks_is_named(cli):
    header = json.dumps({"w": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]}}).encode()
    Path("a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(3))
    text = cli("fingerprint", "a.safetensors")[1]
    assert ("F6_E2M3" in text, "damaged" in text) == (True, False)


def test_a_tie_that_save_model_recorded_under_a_name_of_its_own(cli):
    model = nn.ModuleDict({"a": nn.Linear(2, 2), "b": nn.Sequential(nn.Linear(2, 2))})
    model["b"].table = model["a"].weight
    save_model(model, "a.safetensors")
    eqreg.assert_equal(eqreg.load("a.safetensors"), dict(model.state_dict()))


def test_a_tie_that_save_model_recorded_is_in_the_fingerprint(cli):
    save_model(tied(), "a.safetensors")
    assert cli("fingerprint", "a.safetensors") == (0, eqreg.fingerprint(tied().state_dict()) + "\n")


def test_a_legacy_file_whose_data_ends_like_a_zip(cli):
    data = torch.tensor([*b"PK\x05\x06", *bytes(18)], dtype=torch.uint8)
    torch.save(data, "a.pt", _use_new_zipfile_serialization=False)
    assert zipfile.is_zipfile("a.pt")
    eqreg.assert_equal(eqreg.load("a.pt"), data)


@pytest.mark.parametrize("flags", [[], ["--allow-pickle"]])
def test_a_torchscript_archive_is_called_that(cli, flags):
    torch.jit.script(nn.Linear(1, 1)).save("a.pt")
    assert "it is a TorchScript archive" in cli("fingerprint", "a.pt", *flags)[1]


def test_devices_are_checked_or_refused(cli):
    for name in ("cpu.pt", "cuda.pt"):
        torch.save(torch.ones(1), name)
    rewritten("cuda.pt", b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")
    assert cli("diff", "cpu.pt", "cuda.pt")[0] == 0
    assert cli("diff", "cpu.pt", "cpu.pt", "--check-device")[0] == 0
    for flags in ("--check-device", "--at ** check_device=true"):
        status, text = cli("diff", "cpu.pt", "cuda.pt", *flags.split())
        assert (status, "cuda:0" in text) == (2, True)


def test_the_model_in_a_checkpoint_against_its_export(cli):
    model = tied()
    weights = {f"module._orig_mod.{key}": value for key, value in model.state_dict().items()}
    torch.save({"model": weights, "step": 7}, "train.pt")
    save_model(model.bfloat16(), "export.safetensors")
    command = "diff train.pt export.safetensors --select-a model"
    command += " --strip-prefix module. --strip-prefix _orig_mod."
    assert "dtype float32 != bfloat16" in cli(*command.split())[1]
    assert cli(*command.split(), "--no-check-dtype")[0] == 1
    assert cli(*command.split(), "--no-check-dtype", "--rtol", "auto")[0] == 0


def test_only_real_ties_are_forgiven(cli):
    weights = tied().state_dict()
    stored = {key: value for key, value in weights.items() if key != "head.weight"}
    torch.save(weights, "tied.pt")
    torch.save(stored, "lacking.pt")
    torch.save(weights | {"head.weight": weights["head.weight"] + 1}, "untied.pt")
    save_file(stored, "once.safetensors")
    assert (
        cli("diff", "tied.pt", "once.safetensors")[0]
        == cli("diff", "once.safetensors", "tied.pt")[0]
        == 0
    )
    assert "head.weight" in cli("diff", "untied.pt", "once.safetensors")[1]
    assert cli("diff", "tied.pt", "lacking.pt")[0] == 1


def test_sharded_hugging_face_folders(cli):
    transformers = pytest.importorskip("transformers")
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=8, n_head=2))
    model.save_pretrained("whole")
    model.save_pretrained("sharded", max_shard_size="3KB")
    torch.save(model.state_dict(), "model.pt")
    assert cli("diff", "whole", "sharded")[0] == cli("diff", "model.pt", "sharded")[0] == 0
    index = json.loads(Path("sharded/model.safetensors.index.json").read_text())
    shard = index["weight_map"]["transformer.ln_f.bias"]
    Path("sharded", shard).unlink()
    assert cli("diff", "whole", "sharded") == (
        2,
        f"eqreg: sharded/{shard}: No such file or directory\n",
    )


def test_a_recompressed_archive_is_not_mapped(tmp_path):
    torch.save(torch.arange(999), tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as old,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    eqreg.assert_equal(eqreg.load(tmp_path / "b.pt"), torch.arange(999))


@pytest.mark.parametrize(("name", "save"), [("a.pt", torch.save), ("a.safetensors", save_file)])
@pytest.mark.parametrize("kept", [0, 3, 300, -9])
def test_truncated_files(cli, name, save, kept):
    save({"w": torch.ones(999)}, name)
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    status, text = cli("diff", name, name)
    assert (status, text.startswith(f"eqreg: {name}: ")) == (2, True)


def test_a_tiny_file_that_declares_an_enormous_tensor(cli):
    torch.save({"w": [torch.ones(1).expand(10**11)]}, "a.pt")
    assert "the limit is 1 GiB" in cli("diff", "a.pt", "a.pt")[1]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
@pytest.mark.parametrize("suffix", ["pt", "safetensors", "npz"])
def test_checkpoints_are_mapped(tmp_path, suffix):
    code = "from tests.benchmarks.checkpoints import measure\n"
    code += f"print(measure({str(tmp_path)!r}, {suffix!r}, 192))"
    assert int(python(code, cwd=ROOT).split()[-1]) < 48 * MIB


def test_laws():
    rows = [torch.ones(1), torch.full((2,), torch.nan)]
    specimens = [
        *rows,
        torch.ones(1).bfloat16(),
        torch.ones(1, device="meta"),
        torch.eye(2).to_sparse_csr(),
        torch.quantize_per_tensor(torch.ones(1), 0.5, 0, torch.qint8),
        *(torch.nested.nested_tensor(each, layout=torch.jagged) for each in (rows, rows[::-1])),
        torch.nested.nested_tensor(rows),
        tied(),
        torch.optim.SGD(tied().parameters()),
        torch.Generator(),
        torch.int8,
    ]
    check_laws(specimens, plugin="torch", copy=lambda value: pickle.loads(pickle.dumps(value)))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_second_save_in_one_file_is_not_passed_over(cli, zipped):
    with Path("a.pt").open("wb") as file:
        for value in (torch.zeros(2), torch.ones(2)):
            torch.save(value, file, _use_new_zipfile_serialization=zipped)
    assert cli("fingerprint", "a.pt")[0] == 2
