"""The C extension against the plain walk. An editable install builds it beside its source."""

import copy
import gc
import itertools
import math
import pickle
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from eqreg import _native
from tests import strategies
from tests.benchmarks import workloads
from tests.support import ROOT, run, seeded, verdict

pytestmark = pytest.mark.skipif(not _native.extension, reason="the C extension is not built")

NUMBERS = (np.bool, np.int64, np.float32, np.float64)
SQUARE = np.arange(4, dtype="i4").reshape(2, 2)

# Many of these are equal by ==, or have the same bytes.
LOOKALIKES = [
    *(0, False, 0.0, -0.0, 1, True, 1.0, 2**70, 2**70 + 1, math.nan, math.inf, None),
    *("", "a", "é", "\U0001f600", b"", b"a", bytearray(b"a"), np.str_("a"), [], (), {}),
    *("ab", "\u6261", "\u6261\0", "a\0"),
    *(cls(value) for cls in NUMBERS for value in (0, 1)),
    *(np.float32("nan"), np.timedelta64(1, "s"), np.timedelta64(1000, "ms")),
    *(SQUARE, SQUARE.T, SQUARE.T.copy(), SQUARE.ravel(), SQUARE.reshape(1, 4), SQUARE[:, :1]),
    *(SQUARE.view(dtype) for dtype in ("u4", "f4", ">i4", "S4", "V4")),
    SQUARE.view(("i4", [("low", "i2"), ("high", "i2")])),
    SQUARE.view(np.dtype("i4", metadata={"enum": {"a": 0}})),
    *(np.zeros(shape) for shape in [(), (1,), (0,), (0, 2), (2, 0)]),
    *(np.array([math.nan]), np.array([1], "m8[s]"), np.array([1], "m8[ms]"), np.array([1], object)),
    *(np.ma.array([1], mask=hidden) for hidden in (False, True)),
    *({key: 0} for key in (1, True, 1.0, "a", np.str_("a"), (1,), (True,), math.nan)),
    *({"x": 1, "y": True}, {"y": 1, "x": True}, {"y": True, "x": 1}),
]


def twin_of(value):
    """Copy a value, and unlike `deepcopy`, also its floats, strings, keys and dtypes."""
    return pickle.loads(pickle.dumps(value))


def confirms(a, b):
    return _native.extension.confirm(a, b, np.ndarray, NUMBERS)


def outcome(a, b, **options):
    try:
        return eqreg.equal(a, b, **options), list(eqreg.diff(a, b, **options))
    except eqreg.ComparisonError as error:
        return str(error)


def assert_changes_nothing(a, b, **options):
    found = outcome(a, b, **options)
    with patch.object(_native, "extension", None):
        assert found == outcome(a, b, **options)


def _side_by_side(pairs):
    items = st.lists(pairs, max_size=3).map(lambda both: [[x[n] for x in both] for n in (0, 1)])
    shapes = st.sampled_from(
        [
            list,
            tuple,
            strategies.object_array,
            lambda items: dict(zip(("a", 1000, None), items, strict=False)),
            lambda items: [*range(1020), *items],  # An attempt runs out among the items.
        ]
    )
    return st.builds(lambda shape, sides: tuple(map(shape, sides)), shapes, items)


_lookalikes = st.sampled_from(LOOKALIKES)
_twins = (_lookalikes | strategies.nests).map(lambda value: (value, copy.deepcopy(value)))
near_twins = st.recursive(
    _twins | _lookalikes.map(lambda x: (x, twin_of(x))) | st.tuples(_lookalikes, _lookalikes),
    _side_by_side,
    max_leaves=6,
)


@seeded
@given(near_twins, strategies.switches)
def test_it_changes_no_verdict_report_or_error(pair, options):
    assert_changes_nothing(*pair)
    assert_changes_nothing(*pair, **options)


PLACES = ["**.a", "**.x", "*[*].a", "*[1]", "steps[*][0]", "steps", "steps[1]", "**[0]", "**.*"]
THERE = [
    {"where": "mask"},
    {"where": [True, False]},
    {"equal_nan": False},
    {"atol": 1},
    {"unordered": True},
    {"convert": repr},
    {"rename": {"y": "x"}},
]
_places = st.sampled_from(PLACES)
by_place = st.fixed_dictionaries(
    {},
    optional={
        "ignore": _places,
        "only": _places,
        "rename": st.sampled_from([{"y": "x"}, {"a": "x"}, {"z": "x"}]),
        "at": st.dictionaries(_places, st.sampled_from(THERE), max_size=2),
    },
)


@seeded
@given(st.lists(st.tuples(_lookalikes, st.booleans()), min_size=1, max_size=3), by_place)
def test_guides_change_no_verdict_report_or_error(leaves, options):
    def nest(change):
        first = [({"a": SQUARE, "x": [SQUARE]}, SQUARE), ({"y": SQUARE}, SQUARE)] * 2
        later = [({"a": x, "x": [x]}, change(x) if is_changed else x) for x, is_changed in leaves]
        return {"mask": np.array([True, False]), "steps": [*first, *later, ({"x": 1, "y": 1}, 1)]}

    assert_changes_nothing(nest(lambda x: x), nest(lambda x: x), **options)
    assert_changes_nothing(nest(lambda x: x), twin_of(nest(lambda x: [x])), **options)


def test_it_confirms_no_two_lookalikes_that_differ():
    pairs = itertools.product(LOOKALIKES, map(twin_of, LOOKALIKES))
    confirmed = [(a, b) for a, b in pairs if confirms([a], [b])]
    assert len(confirmed) > len(LOOKALIKES) // 2
    with patch.object(_native, "extension", None):
        assert [(a, b) for a, b in confirmed if not eqreg.equal(a, b)] == []


@seeded
@given(near_twins)
def test_its_search_for_floats_changes_no_outcome(pair):
    value = pair[0]
    for nest in ([value, math.nan], [1, value, math.nan], {"a": value}):
        assert_changes_nothing(nest, copy.deepcopy(nest), atol=0.5)


@pytest.mark.parametrize(
    "value",
    [*LOOKALIKES, np.array([math.nan], ">f8"), np.array([1, math.nan], "f4")[::-1][:1]],
    ids=repr,
)
def test_it_finds_no_number_that_is_not_there(value):
    nest = ["text", [value], math.nan]
    assert_changes_nothing(nest, twin_of(nest), atol=0.5)


def python_calls(function, *arguments, **options):
    events = []
    function(*arguments, **options)  # Classes are resolved at their first use.
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        function(*arguments, **options)
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.mark.parametrize("function", [eqreg.equal, eqreg.assert_close])
@pytest.mark.parametrize("make", [workloads.rollout, workloads.chats])
def test_python_opens_no_item(make, function):
    assert python_calls(function, make(500), make(500)) < 1000


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": "**.t"},
        {"only": "steps[*][0]"},
        {"rename": {r"^module\.": ""}},
        {"at": {"steps[*][0].joints": {"where": "mask"}}},
    ],
    ids=str,
)
def test_python_opens_only_the_first_steps_under_patterns(options):
    def calls(steps):
        a, b = ({"mask": np.arange(7) > 0, "steps": workloads.rollout(steps)} for _ in range(2))
        return python_calls(eqreg.equal, a, b, **options)

    assert calls(200) < calls(10) + 100


def test_a_difference_at_the_end_opens_only_its_own_step():
    a, b = workloads.rollout(500), workloads.rollout(500)
    b[-1][0]["joints"]["torque"][0] += 1
    assert python_calls(eqreg.equal, a, b) < 500
    assert [str(each.path) for each in eqreg.diff(a, b)] == ["[499][0].joints.torque"]


def test_containers_that_it_gave_up_in_are_not_tried_again():
    a, b, doubts = [[[1]]], [[[2]]], []
    find = _native.extension.next_unconfirmed
    assert find(iter([(0, a, b)]), True, None, (), doubts)
    assert doubts == [a[0][0], a[0]]
    assert find(iter([(0, a[0], twin_of(a[0]))]), True, None, (), doubts)
    assert doubts == [a[0][0]]


def test_a_large_array_is_read_only_where_the_walk_will_not_come_back_to_it():
    a, b = np.ones((2, 1 << 16))
    assert confirms(a, b)
    assert not confirms([a], [b])


class Never(eqreg.Comparator):
    def equal(self, a, b, options):
        return False


@pytest.mark.parametrize(
    "value", [1000, 0.5, "text", b"bytes", [1], (1,), {"a": 1}, np.ones(2), np.float32(1)], ids=repr
)
def test_it_steps_aside_for_a_users_comparator(value):
    registry = eqreg.Registry()
    registry.register(type(value), Never())
    a, b = ([twin_of(value)] if type(value) is not list else (twin_of(value),) for _ in range(2))
    assert verdict(a, b)
    assert not verdict(a, b, registry=registry)


@pytest.mark.parametrize("nan", [math.nan, np.array([math.nan])], ids=repr)
def test_it_steps_aside_where_nan_differs_from_itself(nan):
    assert not verdict([[nan]], [[nan]], equal_nan=False)
    assert not verdict({"a": [nan]}, {"a": [nan]}, at={"a": {"equal_nan": False}})


def cycle():
    value = [1.5]
    value += [value, {"again": value}]
    return value


def chain(leaf=0):
    for _ in range(3000):
        leaf = [leaf]
    return leaf


def lattice(leaf=0):
    for _ in range(200):
        leaf = [leaf, leaf]
    return leaf


@pytest.mark.parametrize("make", [cycle, chain, lattice])
def test_it_leaves_cycles_depth_and_shared_graphs_to_the_walk(make):
    assert not confirms(make(), make())
    assert eqreg.equal(make(), make())
    assert not eqreg.equal([make(), 1], [make(), 2])


@pytest.mark.parametrize("container", [list, lambda items: dict(enumerate(items))])
def test_containers_may_be_emptied_under_it(container):
    class Emptying:
        __hash__ = None

        def __eq__(self, other):
            a.clear()
            b.clear()
            return True

    a, b = (container([Emptying(), [0.5] * 9, "x" * 99]) for _ in range(2))
    assert not _native.extension.confirm([a, 1], [b, 2], None, (Emptying,))


def test_another_thread_may_change_the_containers():
    a, b = ({"rows": [[n + 0.5] for n in range(50)]} for _ in range(2))

    def change():
        for turn in range(5000):
            a["rows"][:] = [[n + 0.5] for n in range(turn % 51)]
            a[turn] = turn
            del a[turn]

    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            assert not confirms([a, 1], [b, 2])
            assert _native.extension.find_number([a, 0.5], None, ())
        changing.result()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_ctrl_c_ends_a_long_comparison():
    a, b = (
        np.broadcast_to(strategies.object_array([[0.5] * 99]), 10**12) for _ in range(2)
    )  # It would take days.
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            eqreg.equal(a, b)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_it_keeps_no_value_alive():
    array = np.ones(3)
    alive = weakref.ref(array)
    assert not eqreg.equal([[[[array, 1]]]], [[[[array.copy(), 2]]]])
    del array
    assert alive() is None


def test_reference_counts_and_memory_stay_as_they_were():
    class Raising:
        __hash__ = None

        def __eq__(self, other):
            raise ValueError

    left, right = ([twin_of(each) for each in LOOKALIKES] for _ in range(2))
    pairs = [(0, [{"key": (a,)}], [{"key": (b,)}]) for a in left for b in right]
    pairs.append((0, cycle(), cycle()))
    failing = [(0, [{"key": Raising()}], [{"key": Raising()}])]
    guide = [{"x": None}, False, (2,)]
    guide[0] |= {0: guide, "key": guide}
    watched = [
        guide,
        *left,
        *right,
        *pairs,
        *itertools.chain(*pairs, *failing),
        np.True_,
        np.False_,
    ]
    watched += [each.dtype for each in left + right if isinstance(each, np.ndarray)]
    watched = [each for each in watched if type(each) is not int]  # The counts are ints too.

    def exercise():
        for each in (True, guide):
            rest, doubts = iter(pairs), []
            while _native.extension.next_unconfirmed(rest, each, np.ndarray, NUMBERS, doubts):
                pass
        for _, a, b in pairs:
            confirms(a, b)
            _native.extension.find_number(a, np.ndarray, NUMBERS)
        for _ in range(1000):
            with pytest.raises(ValueError, match=r"^$"):
                _native.extension.next_unconfirmed(iter(failing), True, None, (Raising,), [])

    def census():
        exercise()
        gc.collect()
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, watched)])

    _, before, after = census(), census(), census()
    assert after[0] - before[0] < 100
    assert np.array_equal(before[1:], after[1:])


def test_it_touches_no_freed_memory():
    """Python's debugging allocator fills what is freed, and checks the ends of each block."""
    chosen = "emptied or another_thread or reference_counts"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    assert "4 passed" in run(*command, cwd=ROOT, PYTHONMALLOC="debug").stdout
