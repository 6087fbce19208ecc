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


def shuffled(scale, rows=20_000):
    rows, rng = rows * scale, np.random.default_rng(0)
    frame = pd.DataFrame({"uid": [f"u{row}" for row in range(rows)], "reward": rng.random(rows)})
    return frame, frame.sample(frac=1, random_state=0, ignore_index=True)


def noisy(rows):
    def make(scale):
        a, b = shuffled(scale, rows)
        return a, b.assign(reward=b.reward + 1e-9)

    return make


def totals(scale):
    rows = np.arange(600 * scale)
    frame = pl.DataFrame({"group": rows // 2, "total": rows + 0.5})
    return frame, frame.reverse().with_columns(pl.col("total") + 1e-9)


def one_null(scale):
    values = pl.Series(np.random.default_rng(0).random(1_000_000 * scale))
    return (values * (1 + RTOL / 10)).to_frame(), values.scatter(len(values) - 1, None).to_frame()


def sorted_first(a, b, **options):
    a, b = (each.sort_values("uid", ignore_index=True) for each in (a, b))
    pandas.testing.assert_frame_equal(a, b, **options)


def parameters(scale):
    rng = np.random.default_rng(0)
    layers = [rng.random((512, 512), np.float32) for _ in range(48 * scale)]
    return tuple(
        {f"layer_{n}": {"kernel": jnp.array(each * factor)} for n, each in enumerate(layers)}
        for factor in (1, np.float32(1 + RTOL / 10))
    )


close = partial(eqreg.equal, rtol=RTOL)
in_any_order = partial(eqreg.equal, unordered=True, atol=1e-6)
by_pandas = passes(partial(pandas.testing.assert_frame_equal, rtol=RTOL, atol=0))
by_polars = passes(partial(polars.testing.assert_frame_equal, rel_tol=RTOL, abs_tol=0))
by_chex = passes(partial(chex.assert_trees_all_close, rtol=RTOL))


def by_sorting(goal, **options):
    return {"sort_values + pandas.testing": (passes(partial(sorted_first, **options)), goal)}


CONTESTS = [
    Contest("pandas floats", floats(pd.DataFrame), close, {"pandas.testing": (by_pandas, 10)}),
    Contest("polars floats", floats(pl.DataFrame), close, {"polars.testing": (by_polars, None)}),
    Contest("polars lists", log_probs, close, {"polars.testing": (by_polars, None)}),
    Contest(
        "pandas align_by",
        shuffled,
        partial(eqreg.equal, align_by="uid"),
        by_sorting(1, check_exact=True),
    ),
    Contest("pandas unordered", noisy(20_000), in_any_order, by_sorting(0.5, rtol=0, atol=1e-6)),
    Contest("pandas unordered, 60 rows", noisy(60), in_any_order, {}),
    Contest("polars unordered, a key that repeats", totals, in_any_order, {}),
    Contest(
        "pandas unordered, 100,000 rows",
        noisy(100_000),
        in_any_order,
        by_sorting(0.5, rtol=0, atol=1e-6),
    ),
    Contest(
        "polars, one null", one_null, close, {"polars.testing": (by_polars, None)}, verdict=False
    ),
    Contest("jax parameters", parameters, close, {"chex": (by_chex, None)}),
]
