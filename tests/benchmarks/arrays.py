"""The contests of statistics and allowances."""

from functools import partial

import numpy as np
import torch

import eqreg
from tests.benchmarks import workloads
from tests.benchmarks.contests import Contest, changed


def noisy_weights(scale):
    rng = torch.Generator().manual_seed(1)
    weights = workloads.state_dict(12 * scale)
    return weights, {
        name: (value + 0.004 * torch.randn(value.shape, generator=rng)).bfloat16()
        for name, value in weights.items()
    }


def five_reductions(a, b):
    figures = []
    for name, value in a.items():
        x, y = value.float().flatten(), b[name].float().flatten()
        gap = x - y
        size = gap.abs()
        cosine = torch.cosine_similarity(x, y, dim=0)
        figures.append([size.max(), size.mean(), gap.mean(), gap.norm() / x.norm(), cosine])
    return not torch.tensor(figures)[:, 0].any()


def by_share(a, b):
    return bool(np.mean(~np.isclose(a, b, rtol=1e-5, atol=0)) <= 1e-3)


def few_outliers(array):
    array[::10_000] += 1
    return array


CONTESTS = [
    Contest(
        "stats of state_dict",
        noisy_weights,
        lambda a, b: not eqreg.stats(a, b).diff,
        {"five torch reductions": (five_reductions, 1)},
        verdict=False,
    ),
    Contest(
        "large_array, max_mismatch",
        changed(few_outliers),
        partial(eqreg.equal, rtol=1e-5, max_mismatch=1e-3),
        {"mean of np.isclose": (by_share, 1)},
    ),
]
