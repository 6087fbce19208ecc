"""Tracks down why two runs of an environment with the same seed part."""

import gymnasium as gym
import numpy as np

import eqreg
from eqreg_gymnasium import assert_deterministic


class Gusts(gym.Wrapper):
    """CartPole with a gust of wind on every 25th step."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))
        self.steps = 0

    def gust(self):
        return np.random.default_rng().normal()  # The bug: reset(seed=...) does not seed this.

    def step(self, action):
        self.steps += 1
        if self.steps % 25 == 0:
            self.unwrapped.state[1] += self.gust()
        return self.env.step(action)


class SeededGusts(Gusts):
    """The same, with the environment's own generator."""

    def gust(self):
        return self.np_random.normal()


try:
    assert_deterministic(Gusts, seed=0, steps=200)
except eqreg.MismatchError as error:
    print(error)

assert_deterministic(SeededGusts, seed=0, steps=200)
print("\nWith self.np_random, 200 steps are identical.")
