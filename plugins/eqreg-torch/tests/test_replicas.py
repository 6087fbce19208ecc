"""Each scenario runs on every rank of a real gloo group: pytest starts this file as the ranks."""

import copy
import itertools
import os
import pickle
import subprocess
import sys
import threading
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce
from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import eqreg
from eqreg_torch import assert_replicas_equal, diff_replicas, sharded_checksums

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
    return diff_replicas([trained(), odd, lambda x: x * len(odd)])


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
    return diff_replicas([threading.Lock()] if rank else [])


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
def nothing_to_compare(rank):
    model = fully_shard(torch.nn.Linear(4, 4), mesh=init_device_mesh("cpu", (2,)))
    return [
        attempt(assert_replicas_equal, model),
        attempt(assert_replicas_equal, model.state_dict()),
        attempt(assert_replicas_equal, {"w": torch.ones(1)}, ignore="w"),
        attempt(assert_replicas_equal, {"w": torch.ones(1, device="meta")}),
        attempt(assert_replicas_equal, {"w": torch.ones(1)}, atol=1, at={"typo": {"atol": 0}}),
        attempt(assert_replicas_equal, {"w": torch.full((2,), torch.nan)}, atol=1),
        attempt(assert_replicas_equal, {"w": torch.ones(2) * rank}, where=torch.zeros(2)),
    ]


@scenario()
def pending_collectives(rank):
    time.sleep(0.5 * rank)  # The first rank looks before the second has sent anything.
    a, b, c = (
        all_reduce(torch.ones(4) + extra * rank, "sum", dist.group.WORLD) for extra in (0, 5, 0)
    )
    twos = torch.full((4,), 2.0)
    return eqreg.equal(a, b), eqreg.equal(a, twos), eqreg.fingerprint(c) == eqreg.fingerprint(twos)


@scenario()
def hung_on_wrappers(rank):
    found = []
    fsdp = partial(FullyShardedDataParallel, device_id=torch.device("cpu"))
    for wrap in (torch.nn.parallel.DistributedDataParallel, fsdp):
        wrapper = wrap(torch.nn.Linear(2, 2))
        wrapper.temperature = float(rank)
        found.append(diff_replicas(wrapper, ignore=["module", "_fsdp_wrapped_module"]))
    return found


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


@scenario()
def holders_of_process_groups(rank):
    group, host = dist.new_group([0, 1]), torch.device("cpu")
    norm = torch.nn.SyncBatchNorm(3, process_group=group)
    flat = FullyShardedDataParallel(
        trained()[0], group, ShardingStrategy.NO_SHARD, device_id=host, use_orig_params=True
    )
    zero = ZeroRedundancyOptimizer(norm.parameters(), torch.optim.Adam, group)
    nest = {"norm": norm, "flat": flat, "zero": zero}
    healthy = {name: attempt(diff_replicas, each) for name, each in nest.items()}
    norm.weight.data[0] += rank
    next(flat.parameters()).data[0] += rank
    return healthy, {name: attempt(diff_replicas, each) for name, each in nest.items()}


@scenario()
def newer_options(rank):
    one = torch.ones(100)
    value = {"step": torch.nextafter(one, one + rank), "few": one.clone(), f"own{rank}": 1}
    value["few"][0] += rank
    settings = [
        {"only": "step", "ulps": 1},
        {"only": "step"},
        {"only": "few", "max_mismatch": 0.01},
        {"only": "own*", "rename": {r"\d": ""}},
    ]
    refused = [
        {"only": "typo"},
        {"at": {"w": {"convert": abs}}},
        {"at": {"w": {"unordered": True}}},
        {"at": {"w": {"where": "w"}}},
    ]
    return (
        [diff_replicas(value, **options) for options in settings],
        [attempt(diff_replicas, {"w": one}, **options) for options in refused],
    )


@scenario()
def opaque_tensors(rank):
    class Sizes(eqreg.Comparator):
        def equal(self, a, b, options):
            return len(a) == len(b)

    registry = eqreg.Registry()
    registry.register(torch.Tensor, Sizes())
    return diff_replicas([torch.ones(2) * rank, torch.ones(2 + rank)], registry=registry)


def whole_tensors():
    rng = torch.Generator().manual_seed(0)
    shapes = [(7, 301), (1, 5), (3, 1), (5, 3, 130), (0, 4)]
    tensors = [torch.randn(shape, generator=rng).bfloat16() for shape in shapes]
    return [*tensors, torch.arange(-20, 15).reshape(5, 7), tensors[0].float() * 1j, tensors[0] > 0]


def over_every_layout(*sizes):
    """List the layouts under which the checksums are not those of the whole tensors."""
    mesh, whole = init_device_mesh("cpu", sizes), whole_tensors()
    wrong = []
    for how in itertools.product([Replicate(), Shard(0), Shard(1)], repeat=len(sizes)):
        sharded = [distribute_tensor(each, mesh, how, src_data_rank=None) for each in whole]
        nest = {"sharded": sharded, "plain": np.ones(2), "step": 3}
        if sharded_checksums(nest) != eqreg.checksums(nest | {"sharded": whole}):
            wrong.append(str(how))
    return wrong


@scenario()
def checksums_on_a_line(rank):
    return over_every_layout(2)


@scenario(ranks=4)
def checksums_on_a_grid(rank):
    return over_every_layout(4) + over_every_layout(2, 2)


@scenario(ranks=4)
def checksums_of_a_trainer(rank):
    """Hold FSDP2, alone, with replicas and over tensor parallelism, to a plain copy."""
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(7, 12), torch.nn.Linear(12, 5))
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    models = [copy.deepcopy(plain) for _ in range(4)]
    for model in models[2:]:
        parallelize_module(model, grid["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    for model, mesh in zip(models, (init_device_mesh("cpu", (4,)), grid, grid["dp"]), strict=False):
        fully_shard(model, mesh=mesh)
    expected = eqreg.checksums(plain.state_dict())
    healthy = [sharded_checksums(model.state_dict()) == expected for model in models]
    if rank == 1:
        models[0][1].weight.data.to_local().view(torch.int32)[0, 0] ^= 1
    found = eqreg.diff(sharded_checksums(models[0].state_dict()), expected)
    return healthy, [each.path for each in found]


@scenario(ranks=4)
def checksums_of_part_of_the_world(rank):
    whole, pair = torch.arange(5.0), dist.new_group([2, 3])
    mesh = torch.distributed.DeviceMesh("cpu", [2, 3])
    sharded = distribute_tensor(whole, mesh, [Shard(0)], src_data_rank=None)
    everywhere = distribute_tensor(whole, init_device_mesh("cpu", (4,)), [Shard(0)])
    outcome = [None]
    if rank > 1:
        outcome = [[attempt(sharded_checksums, each, group=pair) for each in (sharded, everywhere)]]
    dist.broadcast_object_list(outcome, 3)
    return sharded_checksums(sharded), *outcome[0]


@scenario(ranks=4)
def checksums_that_cannot_be_told(rank):
    freed = spread(1, Shard(0), Shard(0))
    if rank == 2:
        freed.to_local().untyped_storage().resize_(0)
    mesh = init_device_mesh("cpu", (4,))
    lopsided = DTensor.from_local(
        torch.ones([1, 3, 2, 2][rank]), mesh, [Shard(0)], shape=(8,), stride=(1,)
    )
    values = {
        "Partial": spread(1, Partial(), Shard(0)),
        "replicas disagree at w,": spread(rank == 3, Replicate(), Shard(0)),
        "disagree at w,": spread([1, 2, 2, 1][rank], Replicate(), Shard(0)),
        "disagree at w[1],": [1, torch.tensor(rank == 1)],
        "disagree at w.extra,": {"k": 1} | ({"extra": 1} if rank == 2 else {}),
        "at w: on rank 1, a _thread.lock is opaque": threading.Lock() if rank == 1 else 0,
        "at w: on rank 2, the storage": freed,
        "shard of shape (1,)": lopsided,
        "a DTensor in a key": {spread(1, Shard(0), Shard(0))},
    }
    errors = {words: attempt(sharded_checksums, {"w": value}) for words, value in values.items()}
    return {words: f"{type(error).__name__}: {error}" for words, error in errors.items()}


@scenario()
def checksums_move_little(rank):
    mesh, sizes = init_device_mesh("cpu", (2,)), []
    weights = {name: distribute_tensor(torch.ones(300, 300), mesh, [Shard(0)]) for name in "ab"}

    def counting(tensor, group, real=dist.all_reduce):
        sizes.append(tensor.nbytes)
        return real(tensor, group=group)

    nest = dict(sorted((weights | {"rank": rank}).items(), reverse=rank == 1))
    with pytest.MonkeyPatch.context() as patch, torch.device("meta"):
        patch.setattr(dist, "all_reduce", counting)
        found = sharded_checksums(nest, ignore="rank")
        return sizes, found, diff_replicas(weights | {"whole": torch.ones(1, device="cpu")})


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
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


def test_a_check_that_compared_nothing_does_not_pass(outcome):
    errors = outcome["nothing_to_compare"]
    assert list(map(type, errors)) == [eqreg.ComparisonError] * 7
    assert "no shard has a replica" in str(errors[0])


def test_a_pending_collective_is_its_result(outcome):
    assert outcome["pending_collectives"] == (False, True, True)


def test_a_wrapper_has_what_was_hung_on_it_and_not_its_rank(outcome):
    assert list(map(summary, outcome["hung_on_wrappers"])) == [{1: [("temperature", "value")]}] * 2


def test_data_parallel_wrappers(outcome):
    assert list(map(summary, outcome["wrapped"])) == [{}, {1: [("module['0'].bias", "value")]}]
    assert list(map(summary, outcome["fully_sharded"])) == [{}, {3: [("bias", "value")]}]


def test_a_subgroup(outcome):
    assert summary(outcome["subgroup"]) == {2: [("<root>", "value")]}


def test_a_process_group_among_the_settings_is_no_obstacle(outcome):
    healthy, drifted = outcome["holders_of_process_groups"]
    assert healthy["norm"] == healthy["flat"] == {}
    assert summary(drifted["norm"]) == {1: [("weight", "value")]}
    assert any("weight" in path for path, _ in summary(drifted["flat"])[1])
    assert len(drifted["zero"][1]) > len(healthy["zero"].get(1, ()))


def test_the_options_that_an_outline_can_serve(outcome):
    found, refused = outcome["newer_options"]
    assert list(map(summary, found)) == [{}, {1: [("step", "value")]}, {}, {}]
    for error, words in zip(refused, ["typo", "convert", "unordered", "where"], strict=True):
        assert isinstance(error, eqreg.ComparisonError)
        assert words in str(error)


def test_a_comparator_that_only_judges_tensors(outcome):
    assert summary(outcome["opaque_tensors"]) == {1: [("[1]", "value")]}


def test_checksums_are_the_same_under_any_layout(outcome):
    assert outcome["checksums_on_a_line"] == outcome["checksums_on_a_grid"] == []


def test_checksums_name_the_weight_that_a_sync_got_wrong(outcome):
    assert outcome["checksums_of_a_trainer"] == ([True] * 4, [("['1.weight']",)])


def test_checksums_need_a_group_that_covers_the_mesh(outcome):
    from_the_world, from_the_pair, from_too_few = outcome["checksums_of_part_of_the_world"]
    assert from_the_world == from_the_pair == eqreg.checksums(torch.arange(5.0))
    assert "only 2 of the 4 shards" in str(from_too_few)


def test_checksums_that_cannot_be_told_are_an_error_on_every_rank(outcome):
    for words, error in outcome["checksums_that_cannot_be_told"].items():
        assert error.startswith("ComparisonError: ")
        assert words in error


def test_checksums_take_one_small_all_reduce(outcome):
    expected = eqreg.checksums({name: torch.ones(300, 300) for name in "ab"})
    assert outcome["checksums_move_little"] == ([96], expected, {})


if __name__ == "__main__":
    rank, ranks, folder = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    dist.init_process_group("gloo", (folder / "store").as_uri(), timedelta(seconds=90), ranks, rank)
    outcomes = {name: attempt(function, rank) for name, function in SCENARIOS[ranks].items()}
    (folder / str(rank)).write_bytes(pickle.dumps(outcomes))
    dist.barrier()
    dist.destroy_process_group()
