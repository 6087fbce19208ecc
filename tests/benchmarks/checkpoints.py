"""Measures the anonymous memory that `eqreg diff` needs for two large files, on Linux.

Run it as `python -m tests.benchmarks.checkpoints`.
"""

import contextlib
import io
import json
import multiprocessing
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file

from eqreg._cli.main import main

SAVERS = {
    "pt": torch.save,
    "safetensors": save_file,
    "npz": lambda tensors, path: np.savez(path, **tensors),
    "compressed.npz": lambda tensors, path: np.savez_compressed(path, **tensors),
}


def anonymous_bytes():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_growth(function):
    """Sample anonymous memory while a function runs. It sees torch's allocations too."""
    start = peak = anonymous_bytes()
    worker = threading.Thread(target=function)
    worker.start()
    while worker.is_alive():
        peak = max(peak, anonymous_bytes())
        time.sleep(0.001)
    return peak - start


def measure(folder, suffix, mebibytes):
    """Compare two checkpoints of four tensors, which differ in every value of one."""
    paths = [str(Path(folder, f"{name}.{suffix}")) for name in "ab"]
    for path, last in zip(paths, (3.0, 4.0), strict=True):
        values = (0.0, 1.0, 2.0, last)
        SAVERS[suffix](
            {f"w{n}": torch.full((mebibytes << 6, 1024), x) for n, x in enumerate(values)}, path
        )
    return growth_of_diff(paths, f"w3    {mebibytes << 16:,} of {mebibytes << 16:,} values differ")


def measure_distributed(folder, mebibytes):
    """Compare two distributed checkpoints of 64 tensors."""
    paths = [str(Path(folder, name)) for name in "ab"]
    for path in paths:
        tensor = torch.ones(mebibytes << 2, 1024)
        dcp.save({f"w{n}": tensor for n in range(64)}, checkpoint_id=path, no_dist=True)
    return growth_of_diff(paths, "no differences")


def measure_json_lines(folder, mebibytes):
    """Compare two logs of chats, about 1 KiB each, which differ in their last row."""
    paths = [str(Path(folder, f"{name}.jsonl")) for name in "ab"]
    turns = [{"role": role, "content": "word " * 92} for role in ("user", "assistant")]
    for path, last in zip(paths, "12", strict=True):
        with Path(path).open("w") as file:
            for index in range(mebibytes << 10):
                print(json.dumps({"id": index, "reward": 0.5, "chat": turns}), file=file)
            print(last, file=file)
    return growth_of_diff(paths, "1 != 2")


def growth_of_diff(paths, expected):
    """Measure in a new process, since this one would reuse the memory that it has freed."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(growth_here, (paths, expected))


def growth_here(paths, expected):
    with contextlib.redirect_stdout(io.StringIO()) as report:
        growth = peak_growth(lambda: main(["diff", *paths]))
    assert expected in report.getvalue()
    return growth


if __name__ == "__main__":
    for suffix in SAVERS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"two 2 GiB {suffix} files: {measure(folder, suffix, 2048) / 2**20:.0f} MiB")
    for title, function, size in (
        ("2 GiB distributed checkpoints", measure_distributed, 2048),
        ("1 GiB JSON Lines files", measure_json_lines, 1024),
    ):
        with tempfile.TemporaryDirectory() as folder:
            print(f"two {title}: {function(folder, size) / 2**20:.0f} MiB")
