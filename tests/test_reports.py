import gc
import json
import pickle
import sys
import weakref
from math import inf, nan

import numpy as np
import pytest

import eqreg
from tests.benchmarks import workloads
from tests.support import findings, run


def test_the_text_of_a_report():
    def batch(role):
        prompts = [[{"role": "system"}, {"role": role if row > 6 else "user"}] for row in range(9)]
        return {"batch": {"log_probs": np.zeros((64, 1024), "f4")}, "prompts": prompts}

    a, b = batch("user"), batch("tool")
    b["batch"]["log_probs"][[17, 18, 40, 41], 3:106] = -0.4375
    b["batch"]["log_probs"][40, 91] = -3.5
    assert str(eqreg.diff(a, b, atol=1e-3)).splitlines() == [
        "3 differences in 2 places",
        "",
        (
            "batch.log_probs    412 of 65,536 values differ (0.6%), in rows 17, 18, 40 and 1 more"
            ", within [17:42, 3:106]"
        ),
        "                   first    [17, 3]    0.0 != -0.4375    gap 0.4375, allowed 0.001",
        "                   largest  [40, 91]   0.0 != -3.5    gap 3.5, allowed 0.001",
        "prompts[*][1].role (2 times; first at prompts[7][1].role)    'user' != 'tool'",
    ]


def test_kinds():
    a = {
        "t": 1,
        "v": 1,
        "n": [1],
        "s": {1},
        "h": np.ones(1),
        "d": np.ones(1),
        "o": {1: 1, 2: 2},
        "l": 0,
    }
    b = {
        "t": "",
        "v": 2,
        "n": [],
        "s": {2},
        "h": np.ones(2),
        "d": np.ones(1, "f4"),
        "o": {2: 2, 1: 1},
        "r": 0,
    }
    assert [kind for _, kind in findings(a, b, check_key_order=True)] == [
        *("type", "value", "length", "members", "shape", "dtype", "key_order", "extra", "missing")
    ]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (workloads.rollout(500), workloads.rollout(501)[1:]),
        tuple({f"key{n}x" * 99: "long" * 999 + last for n in range(3000)} for last in "ab"),
    ],
    ids=["rollout", "long keys"],
)
def test_thousands_of_differences_fit_on_one_screen(a, b):
    found = eqreg.diff(a, b)
    lines = str(found).splitlines()
    assert (len(found), found.truncated) == (1000, True)
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 240
    assert "more follow" in lines[0]


def test_truncated_only_when_more_follow():
    assert not eqreg.diff([1, 1], [2, 2], limit=2).truncated
    assert eqreg.diff([1, 1, 1], [2, 2, 2], limit=2).truncated


def test_layers_are_grouped_into_a_pattern_that_pastes_back():
    a, b = ({f"blocks.{n}.bias": value for n in range(12)} for value in (0, 1))
    assert "['blocks.*.bias'] (12 times" in str(eqreg.diff(a, b))
    assert eqreg.equal(a | {"step": 1}, b | {"step": 1}, ignore="['blocks.*.bias']")


def test_long_strings_show_where_they_part():
    [found] = eqreg.diff("x" * 9000 + "cat" + "y" * 99, "x" * 9000 + "car" + "y" * 99)
    assert found.details["index"] == 9002
    assert "xcaty" in found.message
    assert "xcary" in found.message


def test_patterns_that_matched_nothing_are_named():
    found = eqreg.diff({"a": 1, "b": 1}, {"a": 2}, ignore=["b", "typo"], at={"c.d": {"atol": 1}})
    assert str(found).endswith("patterns that matched nothing: typo, c.d")


class Hostile:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text.strip()


def test_values_stay_text_and_a_broken_repr_is_survived():
    text = str(eqreg.diff({"\x1b[2J\n": Hostile("\x1b[31m\r."), "b": Hostile(None)}, {}))
    assert all(line.isprintable() for line in text.split("\n"))
    assert "Hostile" in text


def test_json_is_strict_and_versioned():
    a = {"x": np.array([nan, 1.0]), ("k", 0): "\ud800", 3: 10**5000}
    b = {"x": np.array([0.0, inf]), ("k", 0): "é", 3: 0}
    text = eqreg.diff(a, b).to_json()
    report = json.loads(text.encode("ascii"), parse_constant=pytest.fail)
    assert {key: report[key] for key in ("version", "equal", "truncated", "unmatched")} == {
        "version": 1,
        "equal": False,
        "truncated": False,
        "unmatched": [],
    }
    assert [each["keys"] for each in report["differences"]] == [["x"], [{"repr": "('k', 0)"}], [3]]
    assert report["differences"][0]["details"] == {
        "count": 2,
        "total": 2,
        "nonfinite": 2,
        "box": [[0, 2]],
        "first_nonfinite": {"index": [0], "left": "nan", "right": "0.0"},
        "first": {"index": [0], "left": "nan", "right": "0.0"},
        "largest": {"index": [1], "left": "1.0", "right": "inf"},
    }


def test_a_diff_holds_no_input_and_pickles():
    array = np.zeros(3)
    alive = weakref.ref(array)
    found = eqreg.diff({"a": array, "b": array}, {"a": np.ones(3), lambda: 0: 1})
    del array
    gc.collect()
    assert alive() is None
    error = pickle.loads(pickle.dumps(eqreg.MismatchError(found, "context")))
    assert error.diff[:2] == found[:2]
    assert str(error).startswith("context: 3 differences")


def test_pytest_shows_the_report_and_not_our_frames(tmp_path):
    (tmp_path / "test_it.py").write_text("import eqreg\ndef test(): eqreg.assert_close([1], [2])")
    output = run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path, check=False).stdout
    assert "[0]    1 != 2" in output
    assert "_api.py" not in output


def test_values_that_look_alike_are_told_apart():
    long = ["x" * 100 + middle + "y" * 100 for middle in "ab"]
    assert "xay" in str(eqreg.diff(np.array(long[:1]), np.array(long[1:])))
    assert "numpy.float32" in str(eqreg.diff(np.float32, np.float64))
    assert findings({np.str_("a"): 1}, {"a": 1}) == [("[np.str_('a')]", "extra"), ("a", "missing")]


def test_pytest_shows_the_report_of_a_diff_that_an_assert_tests(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import eqreg\n"
        "def test_call(): assert not eqreg.diff({'a': 1, 'b': 'call'}, {'a': 2, 'b': 0})\n"
        "def test_name():\n"
        "    other = eqreg.diff({'a': 1, 'b': 'unrelated'}, {'a': 2, 'b': 0})\n"
        "    found = eqreg.diff({'a': 1, 'b': 'name'}, {'a': 2, 'b': 0})\n"
        "    assert not found, 'my message'\n"
    )
    output = run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path, check=False).stdout
    assert "b    'call' != 0" in output
    assert "b    'name' != 0" in output
    assert "AssertionError: my message" in output
    assert "'unrelated' != 0" not in output
