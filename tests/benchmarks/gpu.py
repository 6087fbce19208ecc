"""Speed and extra memory on a CUDA device, beside what one would write by hand.

Run it with ``python -m tests.benchmarks.gpu``. It needs about 12 GiB of device memory.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist

import eqreg
from eqreg_torch import diff_replicas
from tests.support import MIB

MAX_EXTRA_MIB = 64
CLOSE, LOOSE = {"rtol": 1e-5, "atol": 1e-8}, {"rtol": 0.05, "atol": 1e-3}


class Race(NamedTuple):
    name: str
    ours: Callable
    truth: bool  # What `ours` must give, as a bool.
    baseline: str
    theirs: Callable
    goal: float | None = None  # How many times faster eqreg should be.


def fails(a, b, **options):
    try:
        torch.testing.assert_close(a, b, **options)
    except AssertionError:
        return True
    return False


def loop(check, left, right, **options):
    return all(check(left[key], right[key], **options) for key in left)


def large_tensors(device, side=16384):
    a = torch.randn(side * side, device=device)
    same, near, far, one = a.clone(), a * (1 + 1e-6), a + 1, a.clone()
    one[-5] += 1
    copy = "one copy", partial(same.copy_, a), 1 / 1.5
    equal, close = partial(eqreg.equal, a, same), partial(eqreg.equal, a, near, **CLOSE)
    yield Race("1 GiB equal", equal, True, *copy)
    yield Race("1 GiB close", close, True, *copy)
    yield Race("1 GiB close", close, True, "allclose", partial(torch.allclose, a, near, **CLOSE), 4)
    yield Race("1 GiB stats", partial(eqreg.stats, a, near, **CLOSE), True, *copy)
    for name, b, goal in (("all differ", far, 5), ("one differs", one, None)):
        ours, theirs = (partial(each, a, b, **CLOSE) for each in (eqreg.diff, fails))
        yield Race(f"1 GiB diff, {name}", ours, True, "assert_close", theirs, goal)

    x, y = a.view(side, -1).T, same.view(side, -1).T.contiguous()
    ours, theirs = (partial(each, x, y) for each in (eqreg.equal, torch.equal))
    yield Race("1 GiB transposed against plain", ours, True, "torch.equal", theirs)
    half, host = a.bfloat16(), a.cpu()
    yield Race(
        "1 GiB against bfloat16",
        partial(eqreg.equal, a, half, check_dtype=False, rtol=None, atol=None),
        True,
        "allclose",
        lambda: torch.allclose(a, half.float(), rtol=1.6e-2, atol=1e-5),
    )
    yield Race(
        "1 GiB against the host's",
        partial(eqreg.equal, a, host),
        True,
        "upload, torch.equal",
        lambda: torch.equal(a, host.to(device)),
    )
    yield Race("1 GiB fingerprint", partial(eqreg.fingerprint, a), True, "download", a.cpu)


def logits(device, vocabulary=32000):
    a = torch.randn(8, 512, vocabulary, device=device).bfloat16()
    b = (a * (1 + 0.004 * torch.randn(a.shape, device=device))).bfloat16()
    for name, x, y, goal in (("bfloat16 logits", a, b, 4), ("two rows", a[0, :2], b[0, :2], None)):
        ours, theirs = (partial(each, x, y, **LOOSE) for each in (eqreg.equal, torch.allclose))
        yield Race(f"{name} close", ours, True, "allclose", theirs, goal)
    mask = torch.rand(8, 512, device=device) > 0.2
    yield Race(
        "bfloat16 logits, masked",
        partial(eqreg.equal, a, b, at={"": {"where": mask}}, **LOOSE),
        True,
        "index, allclose",
        lambda: torch.allclose(a[mask], b[mask], **LOOSE),
        4,
    )


def state_dicts(device, width=1536, inner=8960):
    """The blocks of a transformer of 1.3 billion parameters: 336 tensors, 2.4 GiB."""
    shapes = [(width, width), (256, width), (inner, width), (width,), (256,)] * 2
    shapes += [(width, inner), (width,)]
    left = {
        f"layers.{layer}.{part}": torch.randn(shape, device=device).bfloat16()
        for layer in range(28)
        for part, shape in enumerate(shapes)
    }
    same, moved = ({key: each * factor for key, each in left.items()} for factor in (1, 1.004))
    small = {f"k{number}": torch.randn(4096, 16, device=device) for number in range(64)}
    twin = {key: each.clone() for key, each in small.items()}
    for name, a, b, check, options, goal in (
        ("weights equal", left, same, torch.equal, {}, 2),
        ("weights close", left, moved, torch.allclose, LOOSE, 5),
        ("64 small tensors", small, twin, torch.equal, {}, 2),
    ):
        ours, theirs = partial(eqreg.equal, a, b, **options), partial(loop, check, a, b, **options)
        yield Race(name, ours, True, f"loop of {check.__name__}", theirs, goal)

    copy = "one copy", partial(torch._foreach_copy_, list(same.values()), list(left.values()))
    yield Race("weights, stats", partial(eqreg.stats, left, moved), True, *copy)
    yield Race("weights, checksums", partial(eqreg.checksums, left), True, *copy)
    yield Race("weights, replica check", partial(diff_replicas, left), False, *copy, 1 / 5)


def seconds(call):
    call()
    samples = []
    while len(samples) < 2 or (sum(samples) < 1 and len(samples) < 200):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def run(race):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert bool(race.ours()) is race.truth, f"eqreg is wrong on {race.name}"
    extra = (torch.cuda.max_memory_allocated() - before) / MIB
    ours = seconds(race.ours)
    ratio = seconds(race.theirs) / ours
    line = f"{race.name:<32}{ours * 1e3:9.3f} ms {extra:5.0f} MiB"
    line += f"{ratio:8.2f} times the speed of {race.baseline}"
    if race.goal:
        line += f"; goal {race.goal:.2g}: {'met' if ratio >= race.goal else 'MISSED'}"
    print(line + ("; too much memory" if extra >= MAX_EXTRA_MIB else ""), flush=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a CUDA device")
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    torch.manual_seed(0)
    torch.cuda.set_device(0)
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group("nccl", Path(folder, "store").as_uri(), world_size=1, rank=0)
        for workload in (large_tensors, logits, state_dicts):
            for each in workload("cuda"):
                run(each)
        dist.destroy_process_group()
