"""Modules and optimizers that hold a process group. pytest starts this file as the two ranks."""

import pickle
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

import eqreg
from eqreg_torch import diff_replicas
from tests.support import run_two_ranks


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))


def sharded(strategy, **settings):
    from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

    model = FullyShardedDataParallel(
        network(),
        sharding_strategy=ShardingStrategy[strategy],
        device_id=torch.device("cpu"),
        **settings,
    )
    model(torch.eye(2)).sum().backward()
    return model


def outcomes(rank):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    own = [dist.new_group([member]) for member in range(2)][rank]
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(network(), own)
    zero = ZeroRedundancyOptimizer(network().parameters(), torch.optim.SGD, lr=0.1)
    whole = sharded("NO_SHARD")
    found = {
        "own groups": diff_replicas(synced),
        "members": diff_replicas([own]),
        "unlike groups": eqreg.diff(
            *(nn.SyncBatchNorm(1, process_group=g) for g in (own, dist.group.WORLD))
        ),
        "bare groups": eqreg.diff([own, dist.new_group()], [dist.group.WORLD] * 2),
        "zero": diff_replicas(zero, ignore="optim"),
        "fsdp": diff_replicas(whole),
        "fsdp twins": eqreg.diff(sharded("FULL_SHARD"), sharded("FULL_SHARD")),
        "shards": diff_replicas(sharded("FULL_SHARD")),
        "wrapped": eqreg.diff(
            nn.parallel.DistributedDataParallel(network()), network(), check_types=False
        ),
    }
    synced[0].bias.data += rank
    zero.param_groups[0]["lr"] += rank
    next(whole.parameters()).data[0] += rank
    found |= {
        "drifted module": diff_replicas(synced),
        "drifted zero": diff_replicas(zero, ignore="optim"),
        "drifted fsdp": diff_replicas(whole),
    }
    return {name: paths(outcome) for name, outcome in found.items()}


def paths(outcome):
    diffs = outcome.values() if isinstance(outcome, dict) else [outcome]
    return [str(each.path) for diff in diffs for each in diff]


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named lo")
def test_groups_among_settings(tmp_path):
    run_two_ranks(__file__, tmp_path)
    assert pickle.loads((tmp_path / "0").read_bytes()) == {
        "own groups": [],
        "members": ["[0]"],
        "unlike groups": ["process_group.size"],
        "bare groups": ["[0]"],
        "zero": [],
        "fsdp": [],
        "fsdp twins": [],
        "shards": ["_fsdp_wrapped_module._flat_param"],
        "wrapped": [],
        "drifted module": ["['0'].bias"],
        "drifted zero": ["param_groups[0].lr"],
        "drifted fsdp": ["_fsdp_wrapped_module._flat_param"],
    }


if __name__ == "__main__":
    number, folder = int(sys.argv[1]), Path(sys.argv[2])
    dist.init_process_group(
        "gloo", init_method=(folder / "store").as_uri(), rank=number, world_size=2
    )
    (folder / str(number)).write_bytes(pickle.dumps(outcomes(number)))
    dist.barrier()
    dist.destroy_process_group()
