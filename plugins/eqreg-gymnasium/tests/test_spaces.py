import copy
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    GraphInstance,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Sequence,
    Text,
    Tuple,
)
from gymnasium.vector.utils import batch_space
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from eqreg.testing import check_laws
from eqreg_gymnasium import diff_samples
from tests.support import findings, seeded, verdict

small = st.integers(1, 2)
boxes = st.builds(
    Box,
    st.just(0),
    small,
    st.sampled_from([(), (2,), (1, 2)]),
    st.sampled_from([np.float32, np.uint8]),
)
discretes = st.builds(Discrete, small, start=small)
flat = (
    boxes
    | discretes
    | st.builds(MultiDiscrete, st.lists(small, min_size=1, max_size=2))
    | st.builds(MultiBinary, small)
)
any_space = st.recursive(
    flat
    | st.builds(Text, small)
    | st.builds(Graph, boxes | discretes, st.none() | discretes)
    | st.builds(Sequence, flat, stack=st.just(True)),
    lambda inner: st.one_of(
        st.builds(Tuple, st.lists(inner, max_size=2)),
        st.builds(OneOf, st.lists(inner, min_size=1, max_size=2)),
        st.builds(Dict, st.dictionaries(st.sampled_from("ab"), inner)),
        st.builds(Sequence, inner, stack=st.booleans()),
    ),
    max_leaves=4,
)


@seeded
@given(any_space)
def test_a_copy_is_equal_whatever_its_rng_did(space):
    twin = pickle.loads(pickle.dumps(space))
    twin.seed(1)
    assert verdict(space, twin)
    assert verdict(batch_space(space, 2), batch_space(twin, 2))
    assert eqreg.fingerprint(space) == eqreg.fingerprint(twin)


@seeded
@given(any_space, any_space)
def test_spaces_differ_when_their_descriptions_do(a, b):
    same = verdict(a, b, atol=9)
    assert same is (eqreg.fingerprint(a) == eqreg.fingerprint(b))
    assert same is (repr(a) == repr(b))


def plain(value):
    """Write a sample as a user would, in lists and Python numbers."""
    if isinstance(value, GraphInstance):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


@seeded
@given(any_space, st.booleans())
def test_samples(space, batched):
    space = batch_space(space, 2) if batched else space
    space.seed(0)
    a, b = space.sample(), space.sample()
    assert verdict(a, copy.deepcopy(a))
    assert not diff_samples(space, a, plain(a))
    assert bool(diff_samples(space, a, b)) is not verdict(a, b)


class Ring(spaces.Space):
    def __init__(self, radius, seed):
        super().__init__((2,), np.float32, seed)
        self.radius = radius


class Units(Box):
    def __init__(self, unit, seed):
        super().__init__(0, 1, seed=seed)
        self.unit = unit


@pytest.mark.parametrize("make", [Ring, Units])
def test_a_users_own_space(make):
    assert verdict(make(1, seed=1), make(1, seed=2))
    assert verdict(make(1, seed=1), make(1, seed=None))
    assert not verdict(make(1, seed=1), make(2, seed=1))


def test_reading_creates_no_rng():
    a, b = Dict(a=Discrete(2)), Dict(a=Discrete(2))
    assert verdict(a, b)
    assert a["a"]._np_random is None


def test_what_gymnasiums_own_eq_gets_wrong():
    assert not verdict(Box(0, 1_000_000, dtype=np.int64), Box(0, 1_000_005, dtype=np.int64), atol=9)
    assert not verdict(Box(0, np.inf, dtype=np.int32), Box(0, 2**31 - 1, dtype=np.int32))
    assert verdict(MultiBinary(2), MultiBinary([2]))
    assert not verdict(Tuple([Discrete(2)]), OneOf([Discrete(2)]), check_types=False)
    pairs = [("a", Discrete(2)), ("b", Discrete(2))]
    assert findings(Dict(pairs), Dict(pairs[::-1])) == [("<root>", "key_order")]
    assert findings(Dict(pairs), Dict(pairs[1:])) == [("a", "extra")]


def test_a_report_names_the_bound():
    [found] = eqreg.diff(Dict(x=Box(0, 1, (99,))), Dict(x=Box(0, 2, (99,))))
    assert (found.path, found.details["name"], found.details["count"]) == (("x",), "high", 99)


SPACE = Dict(arm=Tuple([Box(-1, 1, (2,)), Discrete(5)]))


@pytest.mark.parametrize(
    ("value", "path"),
    [
        (None, "<root>"),
        ({}, "arm"),
        ({"arm": ([0, 0], 3), "leg": 1}, "leg"),
        ({"arm": ([0, 0],)}, "arm"),
        ({"arm": ([0], 3)}, "arm[0]"),
        ({"arm": ([[0], 0], 3)}, "arm[0]"),
        ({"arm": (["0", "0"], 3)}, "arm[0]"),
        ({"arm": ([0, 0], 3.5)}, "arm[1]"),
        ({"arm": ([0, 0], [3])}, "arm[1]"),
        ({"arm": ([0, 0], 2**63)}, "arm[1]"),
    ],
)
def test_a_malformed_sample_is_reported_even_against_itself(value, path):
    assert [(str(each.path), each.kind) for each in diff_samples(SPACE, value, value)] == [
        (path, "form")
    ]
    assert [str(each.path) for each in diff_samples(SPACE, {"arm": ([0, 0], 3)}, value)] == [path]
    beside = Tuple([SPACE, Discrete(2)])
    place = {"<root>": "[0]"}.get(path, f"[0].{path}")
    assert not diff_samples(beside, (value, 1), (value, 1), ignore=place)


def test_casting_never_hides_a_difference():
    assert diff_samples(Box(0, 1), np.array([0.1]), np.array([0.1 + 1e-12]))
    assert diff_samples(Box(0, 9, dtype=np.uint8), [1], [257])
    assert diff_samples(Box(0, 9, dtype=np.uint8), [1], [1.5])
    assert diff_samples(Box(0, 1, dtype=np.float64), np.array([2**53]), np.array([2**53 + 1]))
    assert diff_samples(Box(0, 1), [1e40], [1e50])
    assert not diff_samples(Sequence(Box(0, 1), stack=True), [], np.zeros((0, 1), "f4"))
    assert not diff_samples(Box(0, 1), [np.nan], np.float32([np.nan]))
    assert not diff_samples(Box(0, 1), [0.1], [0.2], atol=0.2)


def test_laws():
    two = Discrete(2)
    simple = [
        two,
        Discrete(2, start=1),
        Box(0, 1),
        Box(0, 2),
        MultiBinary(2),
        MultiDiscrete([2]),
        Text(2),
    ]
    nested = [Tuple([two]), OneOf([two]), Dict(a=two), Sequence(two), Graph(two, None), Ring(1, 0)]
    check_laws(simple + nested, plugin="gymnasium")


def test_pinned_fingerprints():
    assert (
        eqreg.fingerprint(Dict(a=Box(0, 1), b=Tuple([Discrete(2), Text(2)])))
        == "v1:31f6740105ff13a7b6784f1f94aa2cf6"
    )


@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        (spaces.Space, ((), np.int8)),
        (spaces.Box, (0, 1)),
        (spaces.Discrete, (2,)),
        (spaces.MultiDiscrete, ([2],)),
        (spaces.MultiBinary, (2,)),
        (spaces.Text, (2,)),
        (spaces.Tuple, ([spaces.Discrete(2)],)),
        (spaces.Dict, ({"a": spaces.Discrete(2)},)),
        (spaces.Sequence, (spaces.Discrete(2),)),
        (spaces.Graph, (spaces.Discrete(2), spaces.Discrete(2))),
        (spaces.OneOf, ([spaces.Discrete(2)],)),
    ],
)
def test_a_subclass_adds_just_its_own_attributes_and_check_private_the_generator(base, arguments):
    subclass = type("Subclass", (base,), {})
    a, b = subclass(*arguments, seed=1), subclass(*arguments, seed=2)
    assert verdict(a, b)
    assert not eqreg.view(a).all_attributes()
    assert verdict(a, subclass(*arguments, seed=1), check_private=True)
    assert not verdict(a, b, check_private=True)
    a._unit, b._unit = "m", "s"
    assert not verdict(a, b)
