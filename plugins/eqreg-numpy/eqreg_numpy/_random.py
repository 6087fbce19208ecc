"""Random generators, which are equal when they will draw and spawn the same."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from eqreg import Comparator, Node, Options


class Generators(Comparator):
    """Generator, RandomState, bit generators and SeedSequence. No tolerance loosens a state."""

    def reads(self, registered: type, /) -> Collection[str]:
        return ()

    def unpack(self, rng: Any, options: Options, /) -> Node:
        if isinstance(rng, np.random.RandomState):
            return Node((), meta={"state": rng.get_state(legacy=False)})  # With its spare Gaussian.
        if isinstance(rng, np.random.SeedSequence):
            # The pool is the entropy after mixing, so 5, [5] and np.int64(5) are one seed.
            key, spawned = tuple(map(int, rng.spawn_key)), rng.n_children_spawned
            return Node((), meta={"pool": rng.pool, "spawn_key": key, "spawned": spawned})
        bits = rng.bit_generator if isinstance(rng, np.random.Generator) else rng
        return Node({"seed_seq": bits.seed_seq}, meta={"state": bits.state}, attrs=True)
