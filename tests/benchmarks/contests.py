"""What the benchmark times: each goal's inputs, its baseline, and the peers that can do the job."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import compyre
import coola.equality
import numpy as np
import torch
import tree
from deepdiff import DeepDiff
from gymnasium.utils.env_checker import data_equivalence
from tensordict import TensorDict

import eqreg
import eqreg_tensordict
from tests.benchmarks import workloads


class Contest(NamedTuple):
    name: str
    make: Callable  # Takes a scale, where 1 is the stated size, and gives two inputs.
    ours: Callable
    goals: dict  # A baseline's name -> the function, and how many times faster eqreg should be.
    peers: tuple = ()
    verdict: bool = True


def twice(make, size):
    return lambda scale: (make(size * scale), make(size * scale))


def changed(change):
    def make(scale):
        a = workloads.large_array(256 * scale)
        return a, change(a.copy())

    return make


def first_differs(array):
    array[0] += 1
    return array


def last_differs(scale):
    a, b = twice(workloads.rollout, 1000)(scale)
    b[-1][-1]["t"] += 1
    return a, b


def passes(check):
    def run(a, b):
        try:
            check(a, b)
        except AssertionError:
            return False
        return True

    return run


def memcmp(a, b):
    pointers = (ctypes.c_void_p(each.ctypes.data) for each in (a, b))
    return ctypes.CDLL(None).memcmp(*pointers, ctypes.c_size_t(a.nbytes)) == 0


def by_tree(a, b):
    tree.assert_same_structure(a, b)
    return all(map(np.array_equal, tree.flatten(a), tree.flatten(b)))


def by_torch(a, b):
    return all(torch.equal(a[key], b[key]) for key in a)


def by_rows(a, b):
    return all(
        all(map(torch.equal, x.unbind(), b[key].unbind()))
        if x.is_nested
        else torch.equal(x, b[key])
        for key, x in a.items()
    )


def chunks(scale):
    batch = workloads.jagged_batch(1024 * scale)
    return eqreg_tensordict.chunk(batch, 8), batch


def concat_by_rows(pieces, whole):
    def join(parts):
        if not parts[0].is_nested:
            return torch.cat(parts)
        return torch.nested.as_nested_tensor(
            [row for part in parts for row in part.unbind()], layout=torch.jagged
        )

    return TensorDict(
        {key: join([piece[key] for piece in pieces]) for key, _ in whole.items()}, whole.batch_size
    )


def observations(scale):
    if scale == 1:
        return workloads.observation(), workloads.observation()
    return tuple({key: workloads.observation(key) for key in range(scale)} for _ in range(2))


PEERS = {
    "torch.testing.assert_close": passes(partial(torch.testing.assert_close, rtol=0, atol=0)),
    "dm-tree + np.array_equal": by_tree,
    "DeepDiff": lambda a, b: not DeepDiff(a, b),
    "coola": coola.equality.objects_are_equal,
    "compyre": passes(compyre.assert_equal),
}
GENERAL = tuple(PEERS)
GYMNASIUM = "Gymnasium data_equivalence"
exactly = partial(data_equivalence, exact=True)

CONTESTS = [
    Contest("observation", observations, eqreg.equal, {GYMNASIUM: (exactly, 20)}, GENERAL),
    Contest(
        "rollout", twice(workloads.rollout, 1000), eqreg.equal, {GYMNASIUM: (exactly, 30)}, GENERAL
    ),
    Contest(
        "rollout, assert_close",
        twice(workloads.rollout, 1000),
        passes(eqreg.assert_close),
        {GYMNASIUM: (exactly, 30)},
    ),
    Contest(
        "rollout, last differs",
        last_differs,
        eqreg.equal,
        {GYMNASIUM: (exactly, 30)},
        verdict=False,
    ),
    Contest(
        "chats",
        twice(workloads.chats, 4096),
        eqreg.equal,
        {"plain == on lists": (lambda a, b: a.tolist() == b.tolist(), 0.7)},
        GENERAL,
    ),
    Contest(
        "large_array",
        changed(lambda array: array),
        eqreg.equal,
        {
            "np.array_equal(equal_nan=True)": (partial(np.array_equal, equal_nan=True), 6),
            "memcmp": (memcmp, 1),
        },
        GENERAL,
    ),
    Contest(
        "large_array, first differs",
        changed(first_differs),
        eqreg.equal,
        {"np.array_equal": (np.array_equal, 100)},
        verdict=False,
    ),
    Contest(
        "large_array, rtol=1e-5",
        changed(lambda array: array * np.float32(1 + 1e-6)),
        partial(eqreg.equal, rtol=1e-5),
        {"np.allclose(equal_nan=True)": (partial(np.allclose, rtol=1e-5, equal_nan=True), 3)},
    ),
    Contest(
        "large_array, diff of all",
        changed(lambda array: array + 1),
        lambda a, b: not eqreg.diff(a, b),
        {"torch.testing.assert_close": (passes(torch.testing.assert_close), 2)},
        verdict=False,
    ),
    Contest(
        "state_dict",
        twice(workloads.state_dict, 12),
        eqreg.equal,
        {"torch.equal loop": (by_torch, 3)},
        GENERAL,
    ),
    Contest(
        "jagged_batch",
        twice(workloads.jagged_batch, 1024),
        eqreg.equal,
        {"torch.equal by row": (by_rows, 15)},
        GENERAL,
    ),
    Contest(
        "concat of 8 chunks",
        chunks,
        lambda pieces, whole: eqreg_tensordict.concat(pieces),
        {"unbind + as_nested_tensor": (concat_by_rows, 5)},
    ),
]
