"""Times eqreg beside each baseline, in turns in one process. Arguments pick contests by prefix."""

import statistics
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch

import eqreg
from tests.benchmarks import arrays, checksums, contests, engine, libraries, workloads
from tests.benchmarks.checkpoints import peak_growth
from tests.benchmarks.contests import PEERS, by_rows
from tests.support import MIB, peak_bytes, python

CONTESTS = [
    each for part in (contests, engine, arrays, checksums, libraries) for each in part.CONTESTS
]
ROUNDS = 9
MIN_SAMPLE_SECONDS = 0.05
SLOW_SECONDS = 2


def seconds(function, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - start) / repeats


def calibrate(function):
    """Find how many calls fill a sample, and how long each takes."""
    repeats = 1
    while (each := seconds(function, repeats)) * repeats < MIN_SAMPLE_SECONDS:
        repeats *= 2
    return repeats, each


def in_turns(functions, rounds=ROUNDS):
    """Give each function's median time. Taking turns spreads any drift over all of them."""
    plans = {name: calibrate(function) for name, function in functions.items()}
    samples = {name: [each] if each > SLOW_SECONDS else [] for name, (_, each) in plans.items()}
    for _ in range(rounds):
        for name, (repeats, each) in plans.items():
            if each <= SLOW_SECONDS:
                samples[name].append(seconds(functions[name], repeats))
    return {name: statistics.median(each) for name, each in samples.items()}


def verdict_of(function, a, b):
    outcome = function(a, b)
    return bool(outcome) if isinstance(outcome, (bool, np.bool_)) else by_rows(outcome, b)


def can_do(function, a, b, expected):
    try:
        return verdict_of(function, a, b) is expected
    except Exception:
        return False


def extra_mebibytes(function):
    """tracemalloc sees Python and NumPy exactly; sampling the process sees torch too."""
    return max(peak_bytes(function), peak_growth(function)) / MIB


def run(contest):
    a, b = contest.make(1)
    entrants = {"eqreg": contest.ours} | {
        name: baseline for name, (baseline, _) in contest.goals.items()
    }
    for name, function in entrants.items():
        assert verdict_of(function, a, b) is contest.verdict, f"{name} is wrong on {contest.name}"
    able = {
        name: PEERS[name] for name in contest.peers if can_do(PEERS[name], a, b, contest.verdict)
    }
    times = in_turns(
        {name: partial(function, a, b) for name, function in (entrants | able).items()}
    )
    ours = times.pop("eqreg")
    small = partial(contest.ours, a, b)
    scaling = in_turns({1: small, 10: partial(contest.ours, *contest.make(10))}, rounds=3)
    print(
        f"\n{contest.name}: {ours * 1e3:.4g} ms, {extra_mebibytes(small):.1f} MiB extra, "
        f"{scaling[10] / scaling[1]:.1f} times as long at ten times the size"
    )
    for name in dict.fromkeys([*contest.goals, *contest.peers]):
        ratio = f"{times[name] / ours:8.2f} times faster" if name in times else "  cannot do it"
        _, goal = contest.goals.get(name, (None, None))
        note = (
            f"   goal {goal:.3g}: {'met' if times[name] / ours >= goal else 'MISSED'}"
            if goal
            else ""
        )
        print(f"  {name:<32}{ratio}{note}")


def memory(folder):
    print("\npeak extra MiB for 256 MiB arrays: equal with a tolerance, diff, fingerprint")
    a = workloads.large_array().reshape(8192, -1)
    np.save(folder / "a.npy", a)
    b = a + 1
    forms = {
        "contiguous": (a, b),
        "transposed": (a.T, b.T),
        "broadcast": (np.broadcast_to(a[0], a.shape), np.broadcast_to(b[0], a.shape)),
        "memory-mapped": (np.load(folder / "a.npy", mmap_mode="r"), b),
        "bfloat16 tensor, transposed": [torch.from_numpy(each).bfloat16().T for each in (a, b)],
    }
    for name, (x, y) in forms.items():
        calls = (
            partial(eqreg.equal, x, y, atol=2),
            partial(eqreg.diff, x, y),
            partial(eqreg.fingerprint, x),
        )
        print(f"  {name:<32}" + "".join(f"{extra_mebibytes(call):8.1f}" for call in calls))


def overheads():
    array, rollout = workloads.large_array(), workloads.rollout()
    times = in_turns(
        {"array": partial(eqreg.fingerprint, array), "rollout": partial(eqreg.fingerprint, rollout)}
    )
    print(
        f"\nfingerprint: {array.nbytes / times['array'] / 2**30:.1f} GiB/s on large_array, "
        f"{times['rollout'] * 1e3:.0f} ms for rollout"
    )
    code = "import time; t = time.perf_counter(); import eqreg; eqreg.equal([1], [1])"
    code += "; print(time.perf_counter() - t)"
    start_up = statistics.median(float(python(code)) for _ in range(ROUNDS))
    print(f"import eqreg and a first comparison: {start_up * 1e3:.0f} ms")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for contest in CONTESTS:
        if contest.name.startswith(tuple(sys.argv[1:]) or ""):
            run(contest)
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            memory(Path(scratch))
        overheads()
