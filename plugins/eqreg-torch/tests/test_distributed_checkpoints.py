"""Checkpoints that real gloo ranks wrote, read back with no process group."""

import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch.distributed.checkpoint.filesystem import SerializationFormat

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
    dcp.save(state | {"model": model}, checkpoint_id=f"{name}{size}.alone", use_collectives=False)
    own = {"seed": rank * len(name), "sum": torch.tensor(rank * len(name))}
    dcp.save(own, checkpoint_id=f"{name}{size}.own", use_collectives=False)
    safe = dcp.filesystem.SerializationFormat.SAFETENSORS
    writer = dcp.FileSystemWriter(f"{name}{size}.safe", serialization_format=safe)
    dcp.save(state | {"model": model}, storage_writer=writer)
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
    with pytest.raises(eqreg.ComparisonError, match="leave nothing"):  # And nothing is unreadable.
        paths("same2", "whole.pt", ignore="*")
    found = eqreg.diff_files("same2", "whole.pt")
    assert {(each.kind, "same2/__" in each.message) for each in found} == {("unreadable", True)}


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
    dcp.save({"x": Payload()}, checkpoint_id="value", no_dist=True)
    file = Path("same1/.metadata")
    metadata = pickle.loads(file.read_bytes())
    metadata.version = Payload()
    file.write_bytes(pickle.dumps(metadata))
    for folder in ("value", "same1"):
        assert "--allow-pickle" in cli("diff", folder, folder, "--no-equal-nan")[1]
    assert not Path("ran").exists()
    assert cli("diff", "same1", "whole.pt", "--allow-pickle")[0] == 0


@pytest.mark.parametrize("form", ["alone", "safe"])
def test_saves_without_collectives_and_in_safetensors(form):
    eqreg.assert_equal(eqreg.load(f"same2.{form}"), STATE)
    assert paths(f"same1.{form}", f"same2.{form}") == paths(f"same2.{form}", "same2") == []
    assert paths(f"same2.{form}", f"changed2.{form}") == ["model.rows"]


def test_ranks_that_disagree_are_each_compared():
    assert paths("same2.own", "changed2.own") == ["seed['rank 1']", "sum['rank 1']"]
    assert paths("same1.own", "same2.own") == ["seed", "sum"]


def test_a_rank_that_left_no_metadata_is_named(cli):
    Path("same2.own/__1.metadata").unlink()
    assert "__1.metadata: No such file" in cli("diff", "whole.pt", "same2.own")[1]


def test_safetensors_data_that_are_cut_short(cli):
    writer = dcp.FileSystemWriter("a", serialization_format=SerializationFormat.SAFETENSORS)
    dcp.save({"w": torch.ones(2)}, storage_writer=writer)
    file = Path("a/__0_0.distcp")
    file.write_bytes(file.read_bytes()[:-1])
    assert f"{file}: it is cut short" in cli("fingerprint", "a")[1]


def test_metadata_from_an_older_torch_and_from_windows():
    from torch.distributed._shard.sharded_tensor.metadata import TensorProperties

    file = Path("same2/.metadata")
    metadata = pickle.loads(file.read_bytes())
    metadata.state_dict_metadata["model.rows"].properties = TensorProperties(torch.float32)
    metadata.storage_meta.checkpoint_id = PureWindowsPath("C:/runs")
    metadata.framework_data = {"stages": 2}
    del metadata.version
    file.write_bytes(pickle.dumps(metadata, 2).replace(b"PureWindowsPath", b"WindowsPath"))
    found = eqreg.diff_files("same2", "whole.pt")
    assert (len(found), found.skipped) == (0, (f"{file}: the field 'framework_data'",))


def against_its_distributed_form(whole, saved, **options):
    torch.save(whole, "a.pt")
    dcp.save(saved, checkpoint_id="b", no_dist=True)
    found = paths("a.pt", "b", **options)
    assert len(paths("b", "a.pt", **options)) == len(found)
    return found


def test_an_optimizer_before_and_after_its_first_step():
    weight = torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.Adam([weight])
    weight.grad = torch.ones(2)
    fresh = optimizer.state_dict()
    optimizer.step()
    stepped = optimizer.state_dict()
    assert against_its_distributed_form(fresh, fresh) == []
    assert against_its_distributed_form(stepped, stepped) == []
    assert against_its_distributed_form(stepped, fresh) == ["state"]
    assert against_its_distributed_form(fresh, stepped) == ["state['0']"]


@pytest.mark.parametrize(
    "value",
    [
        {None: 1, 2.5: 2, (0, 1): 3, True: {7: 4}},
        {"hooks": {"pre": {}, "post": [{}, [{}]]}, "kept": []},
        [{}, {3: torch.ones(1)}, {"deep": {}}, [], {}],
        ({0: {}}, {}),
    ],
)
def test_what_saving_flattens_is_storage(value):
    assert against_its_distributed_form({"x": value}, {"x": value}) == []
    assert against_its_distributed_form({"m.x": value}, {"x": value}, strip_prefix="m.") == []


@pytest.mark.parametrize(
    ("whole", "saved"),
    [
        ({0: 1}, {0: 2}),
        ({0: 1, "0": 1}, {"0": 1}),
        ({0: 2, "0": 1}, {"0": 2}),
        ({1: 1}, {True: 1}),
        ({"k": 1, "a": []}, {"k": 1}),
        ({"k": 1, "a": None}, {"k": 1}),
        ({"k": 1, "a": ({},)}, {"k": 1}),
        ({"a": {}}, {"a": 0}),
        ([{"k": 1}, {}, 2], [{"k": 1}]),
        ([{}, {"k": 1}], [{"k": 1}]),
        ({1: {"k": 1}}, [{}, {"k": 1}]),
        ({0: {"k": 1}}, [{"k": 1}]),
        (({0: 1},), ({"0": 1},)),
        (({"a": {}},), ({},)),
    ],
)
def test_what_saving_keeps_apart_stays_apart(whole, saved):
    assert against_its_distributed_form({"x": whole}, {"x": saved})


def test_equal_values_with_no_recorded_tie_earn_a_hint():
    weight = torch.arange(6.0).reshape(2, 3)
    dcp.save({"embed.weight": weight, "head.weight": weight}, checkpoint_id="a", no_dist=True)
    save_file({"embed.weight": weight}, "b.safetensors")
    [found] = eqreg.diff_files("a", "b.safetensors")
    assert "same values as ['embed.weight'] on the right" in found.message
