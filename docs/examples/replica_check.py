"""Finds one flipped bit among the replicas of a model in two processes."""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

from eqreg_torch import diff_replicas


def train(rank, rendezvous):
    """Build the same model on each rank, and corrupt one copy."""
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
    if rank == 1:
        model[0].weight.data.view(torch.int32)[3, 5] ^= 1
    drifted = diff_replicas(model)
    if rank == 0:
        for other, diff in drifted.items():
            print(f"rank {other}: {diff}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.uname().sysname == "Linux" else "lo0"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (Path(folder, "store").as_uri(),), nprocs=2)
