import enum
from math import nan

import numpy as np
import pytest

import eqreg
from eqreg import Path
from tests.strategies import object_array
from tests.support import findings, verdict

pytestmark = pytest.mark.usefixtures("either_path")

Agent = enum.Enum("Agent", "SCOUT")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"atoll": 1}, TypeError, "unknown option 'atoll'"),
        ({"atol": -1}, ValueError, "not negative"),
        ({"rtol": nan}, ValueError, "finite"),
        ({"atol": "1"}, TypeError, "number"),
        ({"atol": True}, TypeError, "number"),
        ({"equal_nan": "no"}, TypeError, "True or False"),
        ({"where": 3}, TypeError, "boolean array"),
        ({"registry": {}}, TypeError, "Registry"),
        ({"ignore": 3}, TypeError, "pattern"),
        ({"ignore": iter(["a"])}, TypeError, "pattern"),
        ({"ignore": [3]}, TypeError, "pattern"),
        ({"ignore": ""}, ValueError, "everything"),
        *[
            ({"ignore": text}, ValueError, "cannot read")
            for text in ("a..b", "a[", "a.", "a[]", "a[0]b", "a[1:]")
        ],
        ({"at": {"a": 1}}, TypeError, "maps patterns"),
        ({"at": {"a": {"ignore": "b"}}}, TypeError, "unknown option"),
        ({"at": {"a": {"where": np.ones(2, complex)}}}, TypeError, "boolean"),
    ],
)
def test_senseless_options_raise_before_any_shortcut(options, error, words):
    with pytest.raises(error, match=words):
        eqreg.equal(None, None, **options)


@pytest.mark.parametrize("limit", [0, -1, 1.5, True])
def test_senseless_limit(limit):
    with pytest.raises((TypeError, ValueError), match="limit"):
        eqreg.diff(1, 1, limit=limit)


def nest(path, leaf):
    for key in reversed(path):
        leaf = {key: leaf}
    return leaf


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("obs.image", ("obs", "image", 3), True),
        ("obs.image", ("obs.image",), True),
        ("**.bias", ("fc.bias",), True),
        ("**.bias", ("model", "blocks.0.fc.bias"), True),
        ("**.bias", ("fc.bias.scale",), False),
        ("**.fc.*", ("blocks.0.fc.bias",), True),
        ("lm_head.*", ("lm_head.weight",), True),
        ("lm_head.*", ("lm_head.0.weight",), False),
        ("lm_head.**", ("lm_head.0.weight",), True),
        ("*.bias", ("a.b.bias",), False),
        ("loss", ("loss.kl",), False),
        ("loss.kl", ("loss.kl.mean",), False),
        ("kl.mean", ("loss.kl.mean",), False),
        ("a.b.c", ("a.b", "c"), True),
        ("a.b.c", ("a", "b.c"), True),
        ("blocks[0].w*", ("blocks.0.weight",), True),
        ("blocks[0].w*", ("blocks.1.weight",), False),
        ("a['b']", ("a.b",), False),
        (Path(("a", "b")), ("a.b",), False),
        ("obs.image", ("obs", "images"), False),
        ("steps[*].info", ("steps", 4, "info"), True),
        ("steps.*.info", ("steps", 4, "info"), True),
        ("*.info", ("steps", 4, "info"), False),
        ("model['encoder.*.bias']", ("model", "encoder.0.fc.bias"), True),
        ('model["a.b"]', ("model", "axb"), False),
        ("metrics.time/*", ("metrics", "time/step"), True),
        ("a?", ("ab",), False),
        ("**.timestamp", ("timestamp",), True),
        ("**.timestamp", ("a", 0, "timestamp"), True),
        ("a.**.b.**.c", ("a", "b", "b", 1, "c"), True),
        ("[('agent',0)]", (("agent", 0),), True),
        ("[<Agent.SCOUT: 1>]", (Agent.SCOUT,), True),
        ("[1]", ("1",), False),
        ("[1]", (True,), False),
        (Path(("a*",)), ("ab",), False),
        (Path(("a.b", 0)), ("a.b", 0), True),
    ],
)
def test_patterns(pattern, path, matches):
    a, b = (nest(path, value) | {"other": 0} for value in (1, 2))
    assert verdict(a, b, ignore=[pattern]) is matches


def test_ignore_covers_what_one_side_lacks():
    assert verdict({"a": 1, "t": 5}, {"a": 1}, ignore="t")
    assert verdict([1, 2], [1], ignore="[1]")
    assert not verdict([1, 2, 3], [1], ignore="[1]")
    assert verdict(
        {"t": 0, "a": 1, "b": 2}, {"a": 1, "b": 2, "t": 0}, ignore="t", check_key_order=True
    )


def test_precedence():
    a, b = {"o": {"x": 1.0, "y": 1.0}}, {"o": {"x": 1.5, "y": 1.5}}
    assert findings(a, b, at={"o.x": {"atol": 0}, "o": {"atol": 1}}) == [("o.x", "value")]
    assert findings(a, b, at={"o.x": {"atol": 0}, "o.*": {"atol": 1}}) == [("o.x", "value")]
    assert not verdict(a, b, at={"o": {"atol": 0}, "**": {"atol": 1}})
    assert verdict(a | {"n": 0}, b | {"n": 0}, at={"o.x": {"atol": 0}}, ignore="o")
    assert verdict(a, b, at={"o": {"atol": 1}, "o.x": {"equal_nan": False}})


def test_a_shared_pair_is_compared_under_each_set_of_options():
    x, y = [1.0], [1.5]
    assert findings({"a": x, "b": x}, {"a": y, "b": y}, at={"a": {"atol": 1}}) == [
        ("b[0]", "value")
    ]
    assert findings({"a": x, "b": x}, {"a": y, "b": y}, ignore="a[0]") == [("b[0]", "value")]


def test_one_object_is_no_shortcut_past_stricter_options_below():
    value = {"a": {"b": nan}}
    assert not verdict(value, value, at={"a.b": {"equal_nan": False}})


def test_assert_close_picks_by_dtype():
    eqreg.assert_close(np.float32([1]), np.float32([1 + 5e-6]))
    eqreg.assert_close(np.float16([1]), np.float32([1.0005]), check_dtype=False)
    eqreg.assert_close(0.1 + 0.2, 0.3)
    for a, b in [(np.float64([1]), np.float64([1 + 5e-6])), (10**9, 10**9 + 1)]:
        with pytest.raises(eqreg.MismatchError):
            eqreg.assert_close(a, b)
    with pytest.raises(eqreg.MismatchError):
        eqreg.assert_close(0.1 + 0.2, 0.3, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 4), (2, 3, 70_000)])
def test_where_covers_leading_axes(shape):
    a, b = np.zeros(shape), np.zeros(shape)
    b[1, 2] = nan
    mask = np.array([[True, True, True], [True, True, False]])
    assert verdict({"x": a}, {"x": b}, at={"x": {"where": mask}})
    assert verdict({"x": a}, {"x": b}, at={"x": {"where": [True, False]}})
    [found] = eqreg.diff({"x": a}, {"x": b}, at={"x": {"where": [False, True]}})
    assert (found.details["count"], found.details["total"]) == (a[1, 2].size, a[1].size)


def test_where_reaches_into_object_arrays():
    a, b = object_array([np.zeros(2), "x"]), object_array([np.array([0.0, 1.0]), "y"])
    assert findings(a, b, at={"": {"where": [True, False]}}) == [("[0]", "value")]
    assert verdict(a, b, at={"": {"where": [[True, False], [False, False]]}}, ignore="[1]")


@pytest.mark.parametrize("make", [lambda: np.zeros((2, 3)), lambda: np.zeros((2, 3), object)])
@pytest.mark.parametrize("mask", [[True], [True] * 3, np.ones((2, 1), bool)])
def test_a_mask_that_does_not_fit_never_broadcasts(make, mask):
    with pytest.raises(eqreg.ComparisonError, match=r"at x.*mask"):
        eqreg.equal({"x": make()}, {"x": make()}, at={"x": {"where": mask}})


def test_union_merges_without_touching_its_inputs():
    def column():
        rows = object_array([{"grid": np.full((2, 2), nan)}, None])
        rows[1] = rows
        return rows

    a, b = {"rows": column(), "a": 1}, {"b": 2, "rows": column()}
    merged = eqreg.union(a, b)
    assert list(merged) == ["rows", "a", "b"]
    assert merged["rows"] is a["rows"]
    assert (list(a), list(b)) == (["rows", "a"], ["b", "rows"])


def test_union_names_the_key_and_the_row():
    with pytest.raises(eqreg.MismatchError, match=r"uid\[1\] +'b' != 'c'"):
        eqreg.union({"uid": object_array("ab")}, {"uid": object_array("ac")})
    with pytest.raises(eqreg.MismatchError):
        eqreg.union({1: "a"}, {True: "a"})
    with pytest.raises(TypeError, match="mappings"):
        eqreg.union([], {})
    assert eqreg.union({"t": 1.0}, {"t": 1.5}, atol=1) == {"t": 1.0}
