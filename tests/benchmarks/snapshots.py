"""The size of snapshots, and the CPU time to save and load them, beside pickle and Arrow."""

import pickle
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import minigrid  # noqa: F401  (it registers its environments)
import numpy as np
import pyarrow as pa

import eqreg
from eqreg_gymnasium import record


def cartpole():
    return record(gym.make("CartPole-v1"), seed=0, steps=20_000)


def frames():
    env = gym.make("MiniGrid-DoorKey-8x8-v0", render_mode="rgb_array")
    env.reset(seed=0)
    env.action_space.seed(0)
    return [(env.step(env.action_space.sample()), env.render())[1] for _ in range(300)]


def table():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 100, 20_000)
    columns = {
        "tokens": [rng.integers(0, 50_000, n, "i4") for n in lengths],
        "log_probs": [rng.random(n, "f4") for n in lengths],
        "uid": [rng.bytes(8).hex() if n > 9 else None for n in lengths],
        "score": [rng.random() if n % 2 else None for n in lengths],
    }
    return pa.table(columns)


def seconds(function, *arguments):
    """Take the best of three."""
    samples = []
    for _ in range(3):
        start = time.process_time()
        function(*arguments)
        samples.append(time.process_time() - start)
    return min(samples)


def run(folder):
    path = folder / "value.eqreg"
    print(f"\n{'snapshots':<12}{'kB':>8}{'baseline kB':>14}{'save s':>9}{'load s':>9}")
    for make in (cartpole, frames, table):
        value = make()
        baseline = value.nbytes if make is table else len(pickle.dumps(value))
        saving, loading = seconds(eqreg.save, value, path), seconds(eqreg.load, path)
        sizes = f"{path.stat().st_size / 1e3:8,.0f}{baseline / 1e3:14,.0f}"
        print(f"  {make.__name__:<10}{sizes}{saving:9.2f}{loading:9.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch))
