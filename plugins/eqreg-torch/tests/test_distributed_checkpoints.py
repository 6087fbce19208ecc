"""Checkpoints that real gloo ranks wrote, read back with no process group."""

import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import eqreg
from tests.support import python, run

WRITER = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

rank, size = map(int, sys.argv[1:])
dist.init_process_group("gloo", init_method=f"file://{__file__}.{size}", rank=rank, world_size=size)
mesh = init_device_mesh("cpu", (size,))
state = torch.load("whole.pt")
places = {"rows": Shard(0), "columns": Shard(1), "tiny": Shard(0), "copied": Replicate()}
for name in ("same", "changed"):
    model = {k: distribute_tensor(x.clone(), mesh, [places[k]]) for k, x in state["model"].items()}
    dcp.save(state | {"model": model}, checkpoint_id=f"{name}{size}")
    torch.save(model, f"{name}{size}.rank{rank}.pt")
    state["model"]["rows"][-1, 0] += 1
dist.destroy_process_group()
"""
STATE = {
    "model": {
        "rows": torch.arange(15.0).reshape(5, 3),
        "columns": torch.arange(14).reshape(2, 7).bfloat16(),
        "tiny": torch.ones(1),
        "copied": torch.ones(2),
    },
    "groups": [{"lr": 0.1, "betas": (0.9, 0.99), "step": torch.tensor(3)}],
    "nothing": torch.ones(0, 2),
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torch.save(STATE, folder / "whole.pt")
    (folder / "writer.py").write_text(WRITER)

    def start(rank, size):
        run(sys.executable, "writer.py", rank, size, cwd=folder, GLOO_SOCKET_IFNAME="lo")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(start, (0, 0, 1), (1, 2, 2)))
    return folder


@pytest.fixture(autouse=True)
def copies(written, cli):
    shutil.copytree(written, ".", dirs_exist_ok=True)


def paths(a, b, **options):
    return [str(each.path) for each in eqreg.diff_files(a, b, **options)]


def test_any_world_size_against_another_or_one_file(cli):
    assert paths("same1", "same2") == paths("same2", "whole.pt", check_types=True) == []
    assert paths("same1", "changed2") == paths("whole.pt", "changed2") == ["model.rows"]
    assert paths("same2", "changed2", select_a="model", select_b="model") == ["rows"]
    eqreg.assert_equal(eqreg.load("same2"), STATE)
    assert cli("fingerprint", "same2") == (0, eqreg.fingerprint(STATE) + "\n")
    assert not torch.distributed.is_initialized()


def test_within_a_run_folder():
    shutil.copytree("same1", "a/weights")
    shutil.copytree("changed2", "b/weights")
    Path("b/weights/notes.txt").touch()
    assert paths("a", "b") == ["weights.model.rows", "['weights/notes.txt']"]


def test_only_what_is_compared_is_read():
    for file in Path("same2").glob("*.distcp"):
        file.write_bytes(bytes(file.stat().st_size))
    assert paths("same2", "whole.pt", ignore="*") == []
    with pytest.raises(eqreg.ComparisonError, match=r"same2/__\d_0\.distcp"):
        paths("same2", "whole.pt")


def test_the_file_of_one_rank():
    assert paths("same2.rank0.pt", "changed2.rank0.pt") == []
    assert paths("same2.rank1.pt", "changed2.rank1.pt") == ["rows.local"]
    assert paths("same2.rank0.pt", "same2.rank1.pt") == ["rows", "columns", "tiny"]
    assert (
        python("import eqreg; print(eqreg.load('same2.rank1.pt')['rows'].to_local().shape[0])")
        == "2"
    )


def test_a_lost_or_short_file_is_named(cli):
    file = Path("same2/__1_0.distcp")
    file.write_bytes(file.read_bytes()[:-1])
    assert f"{file} is cut short" in cli("diff", "same1", "same2")[1]
    file.unlink()
    assert f"{file}: No such file" in cli("diff", "same1", "same2")[1]


@pytest.mark.parametrize("kept", [[0], [0, 0], [0, 1, 1]])
def test_shards_must_cover_a_tensor_once(cli, kept):
    file = Path("same2/.metadata")
    metadata = pickle.loads(file.read_bytes())
    entry = metadata.state_dict_metadata["model.rows"]
    entry.chunks = [entry.chunks[index] for index in kept]
    file.write_bytes(pickle.dumps(metadata))
    assert "model.rows leave a gap or overlap" in cli("fingerprint", "same2")[1]


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_neither_the_metadata_nor_a_value_runs_code(cli):
    from torch.distributed.checkpoint import save

    save({"x": Payload()}, checkpoint_id="value", no_dist=True)
    file = Path("same1/.metadata")
    metadata = pickle.loads(file.read_bytes())
    metadata.version = Payload()
    file.write_bytes(pickle.dumps(metadata))
    for folder in ("value", "same1"):
        assert "--allow-pickle" in cli("diff", folder, folder, "--no-equal-nan")[1]
    assert not Path("ran").exists()
    assert cli("diff", "same1", "whole.pt", "--allow-pickle")[0] == 0
