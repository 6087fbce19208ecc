"""Each scenario runs on every rank of a real gloo group: pytest starts this file as the ranks."""

import os
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh

import eqreg
from eqreg_torch import assert_replicas_equal, diff_replicas

SCENARIOS = {2: {}, 4: {}}


def scenario(ranks=2):
    def add(function):
        SCENARIOS[ranks][function.__name__] = function
        return function

    return add


def trained(flip=False, width=8):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(width, width), torch.nn.TransformerEncoderLayer(4, 2, 4)
    )
    optimizer = torch.optim.Adam(model.parameters())
    model[0].bias.sum().backward()
    optimizer.step()
    model[0].weight.data.view(torch.int32)[3, 5] ^= flip
    return model, optimizer


def traffic(value):
    """Count the bytes of the objects that this rank hands to torch.distributed."""
    sent = []
    hooks = {
        "all_gather_object": 1,
        "gather_object": 0,
        "broadcast_object_list": 0,
        "send_object_list": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, position in hooks.items():

            def counting(*arguments, real=getattr(dist, name), position=position):  # noqa: B008
                sent.append(len(pickle.dumps(arguments[position])))
                return real(*arguments)

            patch.setattr(dist, name, counting)
        diff_replicas(value)
    totals = [None] * dist.get_world_size()
    dist.all_gather_object(totals, sum(sent))
    return sum(totals)


@scenario()
def same(rank):
    odd = [torch.ones(2).to(torch.float8_e5m2), np.array(["a", None]), torch.Generator(), {1}, len]
    return diff_replicas([trained(), odd])


@scenario()
def flipped(rank):
    model, optimizer = trained(flip=rank == 1)
    return diff_replicas(model), diff_replicas(optimizer), diff_replicas(model, atol=1e-6)


@scenario()
def wrapped(rank):
    parallel = torch.nn.parallel.DistributedDataParallel(trained()[0])
    healthy = diff_replicas(parallel)
    parallel.module[0].bias.data[0] += rank
    return healthy, diff_replicas(parallel)


@scenario()
def asserted(rank):
    assert_replicas_equal({"w": torch.ones(2), "rank": rank}, ignore="rank")
    assert_replicas_equal({"w": torch.ones(2, dtype=torch.int16) * rank})


@scenario()
def structures(rank):
    values = [
        {"a": [torch.ones(1)], "b": [], "c": torch.ones(1), "d": np.ones(1), "only": torch.ones(1)},
        {"a": [torch.ones(1)] * 2, "b": (), "c": torch.ones(2), "d": torch.ones(1)},
    ]
    return diff_replicas(values[rank])


@scenario()
def strict_nan(rank):
    return diff_replicas([torch.tensor(torch.nan), torch.ones(1)], equal_nan=False)


@scenario()
def comparator_raises(rank):
    registry = eqreg.Registry()
    registry.register(range, eqreg.compare_as(lambda value: 1 / (1 - rank)))
    return diff_replicas({"k": range(2)}, registry=registry)


@scenario()
def first_rank_fails_midway(rank):
    return diff_replicas([torch.ones(2) * rank] * 2, at={"[1]": {"where": [True]}})


@scenario()
def unpicklable(rank):
    return diff_replicas([lambda: 0] if rank else [])


@scenario()
def bytes_moved(rank):
    equal = [traffic(trained(width=width)) for width in (8, 2048)]
    buffer = torch.zeros(1 << 22)
    buffer[0] = rank
    drifted = traffic({"small": buffer[:1000], "large": buffer[1000:]})
    print(f"bytes for equal replicas: {equal}; with one small leaf adrift: {drifted}")
    return equal, drifted


def spread(local, *placements):
    mesh = init_device_mesh("cpu", (2,) * len(placements))
    return DTensor.from_local(torch.full((2,), float(local)), mesh, placements, run_check=False)


@scenario()
def dtensors(rank):
    return diff_replicas({"copy": spread(rank, Replicate()), "shard": spread(rank, Shard(0))})


@scenario()
def equal_on_one_rank(rank):
    whole = [spread(value, Replicate()) for value in (1, 1, 2)]
    parts = [[spread(1, placement) for _ in range(2)] for placement in (Shard(0), Partial())]
    outcomes = [None]
    if rank == 0:
        outcomes = [[eqreg.equal(whole[0], other) for other in whole[1:]]]
        outcomes[0] += [type(attempt(eqreg.equal, *pair)) for pair in parts]
    dist.broadcast_object_list(outcomes)
    return outcomes[0]


@scenario(ranks=4)
def hybrid_shards(rank):
    healthy = spread(rank % 2, Replicate(), Shard(0))
    return diff_replicas(healthy), diff_replicas(
        spread(rank % 2 + (rank == 3), Replicate(), Shard(0))
    )


@scenario(ranks=4)
def fully_sharded(rank):
    torch.manual_seed(0)
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    model = fully_shard(torch.nn.Linear(4, 4), mesh=mesh)
    healthy = diff_replicas(model)
    model.bias.data.to_local()[0] += rank == 3
    return healthy, diff_replicas(model)


@scenario(ranks=4)
def subgroup(rank):
    group, outcome = dist.new_group([1, 2, 3]), [None]
    if rank:
        outcome = [diff_replicas(torch.tensor([rank == 2]), group=group)]
    dist.broadcast_object_list(outcome, 3)
    return outcome[0]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (eqreg.ComparisonError, eqreg.MismatchError) as error:
        return error


def launch(ranks, folder):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    commands = [[sys.executable, __file__, str(rank), str(ranks), folder] for rank in range(ranks)]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(timeout=200) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    first, *others = (pickle.loads((folder / str(rank)).read_bytes()) for rank in range(ranks))
    for other in others:
        eqreg.assert_equal(other, first)
    return first


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """The result of each scenario, checked to be the same on every rank."""
    return launch(2, tmp_path_factory.mktemp("two")) | launch(4, tmp_path_factory.mktemp("four"))


def summary(drifted):
    return {rank: [(str(each.path), each.kind) for each in diff] for rank, diff in drifted.items()}


def test_equal_replicas(outcome):
    assert outcome["same"] == {}


def test_one_flipped_bit(outcome):
    model, optimizer, tolerant = outcome["flipped"]
    assert summary(model) == {1: [("['0'].weight", "value")]}
    assert model[1][0].details["first"]["index"] == [3, 5]
    assert summary(optimizer) == {1: [("param_groups[0].params[0]", "value")]}
    assert tolerant == {}


def test_the_assertion(outcome):
    assert str(outcome["asserted"]).startswith("rank 1 differs")
    assert outcome["asserted"].diff[0].path == ("w",)


def test_different_structures(outcome):
    expected = [("a", "length"), ("b", "type"), ("c", "shape"), ("d", "type"), ("only", "extra")]
    assert summary(outcome["structures"]) == {1: expected}


def test_equal_fingerprints_do_not_settle_nan(outcome):
    assert summary(outcome["strict_nan"]) == {1: [("[0]", "value")]}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("comparator_raises", "at k: on rank 1"),
        ("first_rank_fails_midway", "mask"),
        ("unpicklable", "at [0]: on rank 1"),
    ],
)
def test_an_error_on_one_rank_reaches_all(outcome, name, words):
    assert isinstance(outcome[name], eqreg.ComparisonError)
    assert words in str(outcome[name])


def test_only_leaves_that_differ_move(outcome):
    (small, large), drifted = outcome["bytes_moved"]
    assert small == large < 200
    assert 4000 < drifted < 20_000


def test_dtensors(outcome):
    assert summary(outcome["dtensors"]) == {1: [("copy", "value")]}
    assert outcome["equal_on_one_rank"] == [
        True,
        False,
        eqreg.ComparisonError,
        eqreg.ComparisonError,
    ]
    assert list(map(summary, outcome["hybrid_shards"])) == [{}, {3: [("<root>", "value")]}]


def test_data_parallel_wrappers(outcome):
    assert list(map(summary, outcome["wrapped"])) == [{}, {1: [("module['0'].bias", "value")]}]
    assert list(map(summary, outcome["fully_sharded"])) == [{}, {3: [("bias", "value")]}]


def test_a_subgroup(outcome):
    assert summary(outcome["subgroup"]) == {2: [("<root>", "value")]}


if __name__ == "__main__":
    rank, ranks, folder = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    dist.init_process_group("gloo", (folder / "store").as_uri(), timedelta(seconds=90), ranks, rank)
    outcomes = {name: attempt(function, rank) for name, function in SCENARIOS[ranks].items()}
    (folder / str(rank)).write_bytes(pickle.dumps(outcomes))
    dist.barrier()
    dist.destroy_process_group()
