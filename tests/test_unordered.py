"""`unordered`: its verdict against a full search, its reports, and its work on large inputs."""

import dataclasses
import random
from collections import namedtuple
from decimal import Decimal
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqreg
from eqreg import ComparisonError
from eqreg._pairing import matching
from tests.strategies import Box, object_array, similar_nests, switches
from tests.support import findings, seeded, verdict


def records(uids, scores):
    return [{"uid": uid, "score": score} for uid, score in zip(uids, scores, strict=True)]


@pytest.mark.parametrize(
    ("a", "b", "options", "expected"),
    [
        ([1, True, nan, [2]], [[2], nan, True, 1], {}, True),
        ([1, 1, 2], [1, 2, 2], {}, False),
        ([1], [1.0], {}, False),
        ([1, 2], (2.0, 1.0), {"check_types": False}, True),
        ([[1, 2]], [[2, 1]], {}, False),
        ([nan], [nan], {"equal_nan": False}, False),
        ([len, abs], [abs, len], {}, True),
        ([1.0, 2.0], [1.0, 0.0], {"atol": 1}, True),  # Taking out the twins first would fail.
        (records("ab", [0, 1]), records("ba", [5, 6]), {"ignore": "[*].score"}, True),
        (records("ab", [0, 1]), records("ba", [5, 6]), {"only": "[*].uid"}, True),
        (records("ab", [0, 1]), records("ba", [2, 1]), {"at": {"*.score": {"atol": 1}}}, True),
        (np.array([[0.0, nan], [2, 3]]), np.array([[2, 3], [-0.0, nan]]), {}, True),
        (np.eye(2), np.eye(2)[::-1] + 0.1, {"atol": 0.2}, True),
        (np.array([[1, 2]]), np.array([[2, 1]]), {}, False),
        (np.ones(2), np.ones(2, "f4"), {}, False),
        (object_array([1, True]), object_array([True, 1]), {}, True),
    ],
)
def test_unordered(a, b, options, expected):
    assert verdict(a, b, unordered=True, **options) is expected


def test_unordered_reports_the_items_without_a_partner():
    assert findings(list("abc"), list("cza"), unordered=True) == [
        ("[1]", "extra"),
        ("[1]", "missing"),
    ]


def full_search(count, matches):
    """Tell whether every row can have a partner of its own, by trying every pair."""
    edges = [[j for j in range(count) if matches(i, j)] for i in range(count)]
    owners = {}

    def place(row, seen):
        for other in edges[row]:
            if other not in seen:
                seen.add(other)
                if other not in owners or place(owners[other], seen):
                    owners[other] = row
                    return True
        return False

    return all(place(row, set()) for row in range(count))


@seeded
@given(st.lists(st.tuples(similar_nests, similar_nests), max_size=3), switches)
def test_any_nests_pair_as_in_a_full_search(pairs, options):
    options.pop("ignore", None)
    options.setdefault("equal_nan", True)  # Stated, it lets a pass rest on NaNs alone.
    a, b = [x for x, _ in pairs], [y for _, y in pairs]
    expected = full_search(len(a), lambda i, j: eqreg.equal(a[i], b[j], **options))
    assert verdict(a, b, unordered=True, **options) is expected


Point = namedtuple("Point", "x y")

# Each makes a cell from a small number. Neighbouring numbers match under some of the options.
CELLS = [
    float,
    int,
    str,
    Decimal,
    np.float32,
    lambda n: 1 + n * 2.0**-52,
    lambda n: 2**62 + n,
    lambda n: 10**400 + n,
    lambda n: complex(100, n),
    lambda n: [None, nan, inf, 1e308, 1.7e308][n],
    lambda n: [0, False, 0.0, -0.0, np.int8(0)][n],
    lambda n: [[1, 2], (1, 2), Point(1, 2), np.array([1, 2]), {"x": 1, "y": 2}][n],
    lambda n: [[], None, {}, {"x": 1}, {"z": 1}][n],
    lambda n: [n // 2, n % 2][:: (-1) ** n],
    lambda n: [0.5] * 40 + [float(n)],
    lambda n: ["a"] * 40 + [n],
    lambda n: np.arange(40, dtype="f4") + n,
    lambda n: np.arange(4) == n,
    lambda n: {n},
    lambda n: Box({"x": n * 1.0}),
    lambda n: [[[[[[[[[[[[[[n]]]]]]]]]]]]]],
    lambda n: [{1: 0.5}, {True: 0.5}, {1.0: 1}, {1: 1, "x": 2}, {2: 1}][n],
    lambda n: [1, 1.0, 1 + 0j, complex(nan, 1), complex(inf, 1)][n],
]
OPTIONS = [
    {},
    {"atol": 1},
    {"rtol": 0.01},
    {"rtol": 0.45},
    {"ulps": 1},
    {"atol": None, "rtol": None},
    {"rel_l2": 0.05},
    {"max_mismatch": 0.5},
    {"equal_nan": False},
    {"check_types": False, "check_dtype": False},
    {"check_types": False, "check_dtype": False, "atol": 1},
    {"ignore": "**.x"},
    {"only": ["**.x", "*.id"]},
    {"rename": {"z": "x"}},
    {"at": {"*.p": {"atol": 1}}},
    {"at": {"*.p": {"convert": lambda cell: len(str(cell))}}},
    {"at": {"*.**.p": {"unordered": True}}, "atol": 1},
]


def shuffled_numbers(rng, width):
    """Give two lists of rows, which are the same in another order but for a few small steps."""
    left = [[rng.randrange(5) for _ in range(width)] for _ in range(rng.randrange(1, 8))]
    share = rng.choice([0, 0.1, 0.6])
    steps = lambda: rng.choice([-1, 1]) * (rng.random() < share)  # noqa: E731
    right = [[min(4, max(0, n + steps())) for n in row] for row in left]
    return left, rng.sample(right, len(right))


@settings(seeded, max_examples=2 * seeded.max_examples)
@given(st.integers())
def test_records_pair_as_in_a_full_search(seed):
    rng = random.Random(seed)
    p, q, options = rng.choice(CELLS), rng.choice(CELLS[:3]), rng.choice(OPTIONS)
    a, b = (
        [{"id": "a", "p": p(m), "q": q(n)} for m, n in side] for side in shuffled_numbers(rng, 2)
    )

    sure = {"id": "", "x": 0.5, "p": 0.5}  # A row that is compared keeps a pass from being empty.

    def matches(i, j):
        return eqreg.equal([a[i], sure], [b[j], dict(sure)], **options)

    expected = full_search(len(a), matches)
    a, b = ([*side, dict(sure)] for side in (a, b))
    assert verdict(a, b, unordered=True, **options) is expected


@settings(seeded, max_examples=seeded.max_examples // 3)
@given(st.integers())
def test_the_rows_of_tables_pair_as_in_a_full_search(seed):
    pa, rng = pytest.importorskip("pyarrow"), random.Random(seed)
    cells = [
        *CELLS[:6],
        lambda n: [None, nan, inf, 1.0, 2.0][n],
        lambda n: [float(n)] * (1 + n // 3),
        lambda n: [None, [], [None], [1.0], [2.0]][n],
        lambda n: {"x": float(n), "y": str(n // 3)},
        lambda n: np.datetime64(n, "ns"),
    ]
    makers, options = rng.choices(cells, k=2), rng.choice(OPTIONS[:6])
    a, b = (
        pa.table(
            {
                name: pa.array([make(n) for n in range(5)]).take(list(column))
                for name, make, column in zip("pq", makers, zip(*side, strict=True), strict=True)
            }
            | {"r": np.ones(len(side))}
        )
        for side in shuffled_numbers(rng, 2)
    )
    expected = full_search(len(a), lambda i, j: eqreg.equal(a[i : i + 1], b[j : j + 1], **options))
    assert verdict(a, b, unordered=True, **options) is expected


@settings(seeded, max_examples=seeded.max_examples // 3)
@given(st.integers())
def test_crowded_points_pair_as_in_a_full_search(seed):
    rng = np.random.default_rng(abs(seed))
    a = rng.random((40, rng.choice([1, 2, 3, 40])))
    b = rng.permutation(a) + rng.uniform(-1, 1, a.shape) * rng.choice([1e-9, 0.1, 0.1001, 0.12])
    near = abs(a[:, None] - b).max(axis=2) <= 0.1
    assert verdict(a, b, unordered=True, atol=0.1) is full_search(40, lambda i, j: near[i, j])


def test_the_report_names_the_changed_field_of_the_nearest_row():
    def make(when, size):
        return {"when": when, "size": size, "model": "m", "tools": ["x"]}

    a, b = [make("mon", 1), make("tue", 2), 0], [0, make("fri", 2), make("sat", 1)]
    assert findings(a, b, unordered=True) == [("[0].when", "value"), ("[1].when", "value")]
    unlike = {"when": "sun", "size": 3, "model": "n", "tools": ["y"]}
    assert findings(a, [0, a[1], unlike], unordered=True) == [("[0]", "extra"), ("[2]", "missing")]


def test_many_rows_that_all_changed_go_by_their_key():
    a, b = ([{"run": run, "uid": uid} for uid in range(5000)] for run in "ab")
    assert {each.path[1:] for each in eqreg.diff(a, b[::-1], unordered=True)} == {("run",)}


def test_a_row_without_a_partner_is_shown_by_its_columns():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"uid": ["p", "q"], "score": [0.5, 1.5], "time": [1, 2]})
    (found,) = eqreg.diff(frame, frame[:1], unordered=True, ignore="time")
    assert found.message == "only on the left: the row {'uid': 'q', 'score': 1.5}"


def test_a_row_without_a_partner_shows_no_secret_and_nothing_ignored():
    pd = pytest.importorskip("pandas")
    rows = [{"uid": n, "api_key": f"hunter{n:016}", "note": "private"} for n in range(2)]
    for a, ignore in ((rows, "[*].note"), (pd.DataFrame(rows), "note")):
        text = eqreg.diff(a, a[:1], unordered=True, ignore=ignore).to_json()
        assert ("uid" in text, "hunter" in text, "private" in text) == (True, False, False)
        assert "hunter" not in eqreg.diff(a, a[:1], align_by="api_key").to_json()


def test_a_key_in_a_hidden_field_is_not_shown():
    @dataclasses.dataclass
    class Login:
        code: object = dataclasses.field(repr=False)

    for make in (lambda x: [Login(x)], lambda x: Login(np.array([x]))):
        text = eqreg.diff(make("hunter2"), make("hunter3"), align_by="code").to_json()
        assert ("the row with code <secret>" in text, "hunter" in text) == (True, False)


def test_stored_secrets_pair_with_their_text(tmp_path):
    rows = [{"token": "hf_AbCdEf0123456789xyzQ"}, {"token": "a"}, {"token": "b"}]
    eqreg.save(rows, tmp_path / "rows.eqreg")
    assert verdict(eqreg.load(tmp_path / "rows.eqreg"), rows[::-1], unordered=True, atol=1)


def test_many_text_keys_pair_as_few_do():
    uids = [f"u{n}" for n in range(5000)]
    for ours, theirs, expected in [
        (uids, uids[::-1], []),
        (uids, ["other", *uids[:0:-1]], [("[0]", "extra"), ("[0]", "missing")]),
        ([*uids, -1], [*uids, -2], [("[5000]", "extra"), ("[5000]", "missing")]),
    ]:
        a, b = ({"uid": object_array(side)} for side in (ours, theirs))
        assert findings(a, b, align_by="uid") == expected


def test_an_allowance_forgives_a_row_that_matches_none():
    a = np.arange(10.0)
    b = np.where(a == 3, 99, a)[::-1]
    assert verdict(a, b, unordered=True, max_mismatch=0.1)
    assert not verdict(a, b, unordered=True, max_mismatch=0.09)


@pytest.mark.parametrize("width", [1, 2, 64])
def test_many_rows_with_a_tolerance_need_no_search(width, monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", -79_000)  # It leaves a thousand steps.
    rng = np.random.default_rng(0)
    a = rng.random((20_000, width))
    b = rng.permutation(a) + rng.uniform(-1e-8, 1e-8, a.shape)
    assert eqreg.equal(a, b, unordered=True, atol=0.01)
    b[7, 0] = 2
    assert not eqreg.equal(a, b, unordered=True, atol=0.01)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda rng: rng.random((300, 64)), {"rel_l2": 0.01}),
        (lambda rng: rng.random((300, 64)), {"atol": 0.01, "max_mismatch": 0.01}),
        (lambda rng: np.eye(300), {"atol": 0.01}),
        (lambda rng: np.pad(rng.random((300, 40)), [(0, 0), (40, 0)]), {"atol": 0.1}),
    ],
)
def test_wide_rows_with_noise_need_no_search(make, options, monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", -1100)  # It leaves a hundred steps.
    rng = np.random.default_rng(0)
    a = make(rng)
    b = rng.permutation(a) + rng.uniform(-1e-3, 1e-3, a.shape)
    assert eqreg.equal(a, b, unordered=True, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda n, x: {"chat": [{"text": "the same"}] * 40 + [{"text": str(n)}], "score": x},
        lambda n, x: {0: n + x},
        lambda n, x: {f"token {n} {k}": x for k in range(50)},
        complex,
    ],
)
def test_records_with_noise_need_no_search(make, monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", -400)
    a, b = ([make(n, x) for n in range(100)] for x in (0.0, 1e-9))
    assert eqreg.equal(a, b[::-1], unordered=True, atol=1e-6)


def test_a_mask_inside_the_rows_is_refused_by_name():
    a, b = ([{"x": np.array([n, hidden])} for n in range(3)] for hidden in (7, 8))
    with pytest.raises(ComparisonError, match="Give where as the path"):
        eqreg.equal(a, b[::-1], unordered=True, at={"*.x": {"where": [1, 0]}})


@dataclasses.dataclass
class Opaque:
    number: int


def counting(calls):
    class ByNumber(eqreg.Comparator):
        def equal(self, a, b, options):
            calls.append(None)
            return a.number == b.number

    registry = eqreg.Registry()
    registry.register(Opaque, ByNumber())
    return registry


def test_a_search_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", 100)
    a, b = ([Opaque(n) for n in range(100)] for _ in range(2))
    assert eqreg.equal(a, b, unordered=True, registry=counting([]))
    with pytest.raises(ComparisonError, match="align_by"):
        eqreg.equal(a, b[::-1], unordered=True, registry=counting([]))


@pytest.mark.parametrize("last", [0, 1])
def test_nested_use_is_polynomial_in_depth(last):
    def alike(depth, number, step):  # No part that can be sorted by tells these children apart.
        if not depth:
            return [Opaque(number)] * 2
        return [[Opaque(-1)] * 2, alike(depth - 1, number, step)][::step]

    calls, at = [], {"**.*": {"unordered": True}}
    a, b = alike(14, 0, 1), alike(14, last, -1)
    assert verdict(a, b, unordered=True, at=at, registry=counting(calls)) is (last == 0)
    assert len(calls) < 14**3


def test_a_cycle_and_a_shared_graph_in_a_row_end():
    def make(name):
        shared = [1.0]
        for _ in range(30):
            shared = [shared] * 30
        row = {"shared": shared}
        return row | {"self": row.setdefault("self", row), "name": name}

    a, b = ([make(name) for name in names] for names in ("aab", "baa"))
    assert verdict(a, b, unordered=True, atol=0.1)
