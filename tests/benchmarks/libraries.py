"""The contests of the plugins for tables and JAX, against each library's own test helpers."""

from functools import partial

import chex
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pandas.testing
import polars as pl
import polars.testing

import eqreg
from tests.benchmarks.contests import Contest, passes

RTOL = 1e-5


def floats(frame):
    """A million rows, in which every value is a little off."""

    def make(scale):
        values = np.random.default_rng(0).random(1_000_000 * scale)
        return frame({"reward": values}), frame({"reward": values * (1 + RTOL / 10)})

    return make


def log_probs(scale):
    values = np.random.default_rng(0).random((100_000 * scale, 16))
    return tuple(
        pl.DataFrame({"log_probs": each}).cast(pl.List(pl.Float64))
        for each in (values, values * (1 + RTOL / 10))
    )


def shuffled(scale):
    rows, rng = 20_000 * scale, np.random.default_rng(0)
    frame = pd.DataFrame({"uid": [f"u{row}" for row in range(rows)], "reward": rng.random(rows)})
    return frame, frame.sample(frac=1, random_state=0, ignore_index=True)


def sorted_first(a, b):
    a, b = (each.sort_values("uid", ignore_index=True) for each in (a, b))
    pandas.testing.assert_frame_equal(a, b, check_exact=True)


def parameters(scale):
    rng = np.random.default_rng(0)
    layers = [rng.random((512, 512), np.float32) for _ in range(48 * scale)]
    return tuple(
        {f"layer_{n}": {"kernel": jnp.array(each * factor)} for n, each in enumerate(layers)}
        for factor in (1, np.float32(1 + RTOL / 10))
    )


close = partial(eqreg.equal, rtol=RTOL)
by_pandas = passes(partial(pandas.testing.assert_frame_equal, rtol=RTOL, atol=0))
by_polars = passes(partial(polars.testing.assert_frame_equal, rel_tol=RTOL, abs_tol=0))
by_chex = passes(partial(chex.assert_trees_all_close, rtol=RTOL))
BY_SORTING = {"sort_values + pandas.testing": (passes(sorted_first), None)}

CONTESTS = [
    Contest("pandas floats", floats(pd.DataFrame), close, {"pandas.testing": (by_pandas, 10)}),
    Contest("polars floats", floats(pl.DataFrame), close, {"polars.testing": (by_polars, None)}),
    Contest("polars lists", log_probs, close, {"polars.testing": (by_polars, None)}),
    Contest("pandas align_by", shuffled, partial(eqreg.equal, align_by="uid"), BY_SORTING),
    Contest("pandas unordered", shuffled, partial(eqreg.equal, unordered=True), BY_SORTING),
    Contest("jax parameters", parameters, close, {"chex": (by_chex, None)}),
]
