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


def all_but_the_first(spell):
    """Ignore each child by a pattern of its own, but one, since a pass must compare something."""
    return lambda a, b: eqreg.equal(a, b, ignore=[spell.format(n) for n in range(1, len(a))])


def long_key(scale):
    return tuple({"a_" * 10 * scale: 1} for _ in range(2))


def masked_rollout(steps):
    return {"mask": np.arange(7) > 0, "steps": workloads.rollout(steps)}


def records(scale):
    rows = [{"uid": f"u{row}", "score": row / 2} for row in range(2000 * scale)]
    return rows, [dict(rows[row]) for row in np.random.default_rng(0).permutation(len(rows))]


def noisy_floats(scale):
    values = np.arange(600.0 * scale)
    return values.tolist(), (values[::-1] + 1e-9).tolist()


def embeddings(scale):
    rows = np.random.default_rng(0).random((5000 * scale, 64), np.float32)
    return rows, rows[::-1].copy()


def by_lexsort(a, b):
    return np.array_equal(a[np.lexsort(a.T)], b[np.lexsort(b.T)])


def tree(depth, leaf):
    kids = [{"name": "leaf", "kids": []}, tree(depth - 1, leaf)] if depth else []
    return {"name": depth or leaf, "kids": kids}


ROLLOUTS = twice(workloads.rollout, 1000)
FLOATS = [[1.5 + row * 0 for row in range(20_000)] for _ in range(2)]
in_any_order = partial(eqreg.equal, unordered=True)

CONTESTS = [
    Contest(
        "rollout, ignore='**.x'",
        ROLLOUTS,
        partial(eqreg.equal, ignore="**.x"),
        {GYMNASIUM: (exactly, 10)},
    ),
    Contest(
        "rollout, rename",
        ROLLOUTS,
        partial(eqreg.equal, rename={r"^module\.": ""}),
        {"eqreg without it": (eqreg.equal, 1 / 2), GYMNASIUM: (exactly, None)},
    ),
    Contest(
        "rollout, a mask by path",
        twice(masked_rollout, 1000),
        partial(eqreg.equal, at={"steps[*][0].joints": {"where": "mask"}}),
        {"eqreg without it": (eqreg.equal, 1 / 2), GYMNASIUM: (exactly, None)},
    ),
    Contest("rollout, fingerprint", ROLLOUTS, same_fingerprint, {GYMNASIUM: (exactly, 0.4)}),
    Contest(
        "a list of NaNs",
        nans,
        partial(eqreg.equal, atol=1e-6, equal_nan=True),
        {"eqreg on numbers": (lambda a, b: eqreg.equal(*FLOATS, atol=1e-6), 1 / 20)},
    ),
    Contest(
        "jagged rows, ignore='**.t'",
        short_rows,
        partial(eqreg.equal, ignore="**.t"),
        {"eqreg without it": (eqreg.equal, 1 / 5)},
    ),
    Contest("a pattern for each key", many_keys, all_but_the_first("k{}"), {}),
    Contest("a pattern at any depth for each key", many_keys, all_but_the_first("**.k{}"), {}),
    Contest(
        "a pattern for each index", twice(lambda n: [0.0] * n, 100), all_but_the_first("[{}]"), {}
    ),
    Contest("stars on a long key", long_key, partial(eqreg.equal, ignore="*_*_*_*_*x"), {}),
    Contest("records, align_by", records, partial(eqreg.equal, align_by="uid"), {}),
    Contest("records, unordered", records, in_any_order, {}),
    Contest("floats, unordered", noisy_floats, partial(in_any_order, atol=1e-6), {}),
    Contest("embeddings, unordered", embeddings, in_any_order, {"np.lexsort": (by_lexsort, 1 / 5)}),
    Contest(
        "a tree, unordered at every level",
        lambda scale: (tree(10 * scale, "a"), tree(10 * scale, "b")),
        partial(eqreg.equal, at={"**.kids": {"unordered": True}}),
        {},
        verdict=False,
    ),
]
