"""Times diff_envs on CartPole beside a loop that only steps both environments.

python -m tests.benchmarks.environments
"""

import statistics
import time
from functools import partial

import gymnasium as gym
import numpy as np

from eqreg_gymnasium import diff_envs
from tests.support import peak_bytes

STEPS = 5000
ROUNDS = 15
GOAL = 2

cartpole = partial(gym.make, "CartPole-v1")


def step_both(choose):
    a, b = cartpole(), cartpole()
    a.reset(seed=0)
    b.reset(seed=0)
    for action in choose(a.action_space):
        _, _, terminated, truncated, _ = a.step(action)
        b.step(action)
        if terminated or truncated:
            a.reset()
            b.reset()


def lockstep(steps=STEPS, **options):
    assert not diff_envs(cartpole, cartpole, seeds=[0], steps=steps, **options)


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


if __name__ == "__main__":
    drawn = list(np.random.default_rng(0).integers(2, size=STEPS))
    baselines = {
        "actions drawn beforehand": partial(step_both, lambda space: drawn),
        "action_space.sample()": partial(
            step_both, lambda space: (space.sample() for _ in range(STEPS))
        ),
    }
    ours = {
        "diff_envs": lockstep,
        "diff_envs with atol and ignore": partial(lockstep, atol=1e-6, ignore="info"),
    }
    rounds = [
        {name: seconds(function) for name, function in (baselines | ours).items()}
        for _ in range(ROUNDS)
    ]
    for name in ours:
        print(f"{name}: {statistics.median(r[name] for r in rounds) / STEPS * 1e6:.0f} µs a step")
        for baseline in baselines:
            ratio = statistics.median(each[name] / each[baseline] for each in rounds)
            verdict = "met" if ratio <= GOAL else "MISSED"
            print(f"  {ratio:.2f} times a loop with {baseline:<28}goal {GOAL}: {verdict}")
    space = cartpole().action_space
    for name, function in (
        ("diff_envs", lockstep),
        ("a list of the actions alone", lambda steps: [space.sample() for _ in range(steps)]),
    ):
        few, many = (peak_bytes(partial(function, steps)) for steps in (STEPS, 5 * STEPS))
        print(f"{name}: memory grows by {(many - few) / (4 * STEPS):.0f} bytes a step")
