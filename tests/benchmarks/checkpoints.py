"""Measures the anonymous memory that `eqreg diff` needs for two large checkpoints, on Linux.

Run it as `python -m tests.benchmarks.checkpoints`.
"""

import contextlib
import io
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import torch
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
    with contextlib.redirect_stdout(io.StringIO()) as report:
        growth = peak_growth(lambda: main(["diff", *paths]))
    assert f"w3    {mebibytes << 16:,} of {mebibytes << 16:,} values differ" in report.getvalue()
    return growth


if __name__ == "__main__":
    for suffix in SAVERS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"two 2 GiB {suffix} files: {measure(folder, suffix, 2048) / 2**20:.0f} MiB")
