"""The contests of the engine's features, each against the plain case that it should stay near."""

from functools import partial

import numpy as np
import torch

import eqreg
from tests.benchmarks import workloads
from tests.benchmarks.contests import GYMNASIUM, Contest, exactly, twice


def same_fingerprint(a, b):
    """Hash one side, which is the cost that the goal is about."""
    return bool(eqreg.fingerprint(a))


def nans(scale):
    return tuple(np.full(20_000 * scale, np.nan).tolist() for _ in range(2))


def short_rows(scale):
    offsets = torch.arange(20_000 * scale + 1) * 4
    return tuple(
        {"x": torch.nested.nested_tensor_from_jagged(torch.ones(int(offsets[-1])), offsets)}
        for _ in range(2)
    )


def many_keys(scale):
    return tuple({f"k{index}": index for index in range(200 * scale)} for _ in range(2))


def long_key(scale):
    return tuple({"a_" * 10 * scale: 1} for _ in range(2))


def records(scale):
    rows = [{"uid": f"u{row}", "score": row / 2} for row in range(2000 * scale)]
    return rows, [dict(rows[row]) for row in np.random.default_rng(0).permutation(len(rows))]


ROLLOUTS = twice(workloads.rollout, 1000)
FLOATS = [[1.5 + row * 0 for row in range(20_000)] for _ in range(2)]

CONTESTS = [
    Contest(
        "rollout, ignore='**.x'",
        ROLLOUTS,
        partial(eqreg.equal, ignore="**.x"),
        {GYMNASIUM: (exactly, 1.5)},
    ),
    Contest("rollout, fingerprint", ROLLOUTS, same_fingerprint, {GYMNASIUM: (exactly, 0.4)}),
    Contest(
        "a list of NaNs",
        nans,
        partial(eqreg.equal, atol=1e-6),
        {"eqreg on numbers": (lambda a, b: eqreg.equal(*FLOATS, atol=1e-6), 1 / 20)},
    ),
    Contest(
        "jagged rows, ignore='**.t'",
        short_rows,
        partial(eqreg.equal, ignore="**.t"),
        {"eqreg without it": (eqreg.equal, 1 / 5)},
    ),
    Contest(
        "a pattern for each key", many_keys, lambda a, b: eqreg.equal(a, b, ignore=list(a)), {}
    ),
    Contest("stars on a long key", long_key, partial(eqreg.equal, ignore="*_*_*_*_*x"), {}),
    Contest("records, align_by", records, partial(eqreg.equal, align_by="uid"), {}),
    Contest("records, unordered", records, partial(eqreg.equal, unordered=True), {}),
]
