"""A pass must have compared something, and an option acts where it was named."""

import copy
import threading
from functools import partial
from unittest import mock

import numpy as np
import pytest

import eqreg
from tests.support import verdict

NAN = np.full(40, np.nan)
BLANK, SOME = np.zeros(2, bool), np.array([False, True])


def masked(mask):
    return {"p": np.ones(2), "mask": mask, "step": 1}


EMPTY = {
    "all is ignored": ({"t": 1, "info": {"t": 2}}, {"ignore": "**.t"}, "leave nothing"),
    "every item is ignored": ([1.0, 2.0], {"ignore": "[*]"}, "leave nothing"),
    "the root is ignored": (1, {"ignore": "<root>"}, "leave nothing"),
    "all that is selected is ignored": (
        {"a": {"t": 1}, "b": 1},
        {"only": "a", "ignore": "a.t"},
        "leave nothing",
    ),
    "a blank mask": (masked(0), {"at": {"p": {"where": BLANK}}}, "false everywhere"),
    "one of floats": (np.ones(2), {"where": np.zeros(2)}, "false everywhere"),
    "one by its path": (masked(BLANK), {"at": {"p": {"where": "mask"}}}, "the mask mask"),
    "NaN under a tolerance": ({"x": NAN, "n": np.arange(2), "k": "a"}, {"atol": 1}, "NaN"),
    "a lone NaN": ([np.nan, 1], {"rel_l2": 0.1}, "NaN"),
    "NaN under at": ({"x": NAN}, {"at": {"x": {"ulps": 1}}}, "NaN"),
    "NaN wherever the mask holds": (np.array([0, np.nan]), {"atol": 1, "where": SOME}, "NaN"),
    "NaN once converted": ("x", {"atol": 1, "convert": lambda text: NAN}, "NaN"),
    "NaN beside what is ignored": ({"x": NAN, "t": 1.0}, {"atol": 1, "ignore": "t"}, "NaN"),
    "NaN beside a float that is exact": ({"x": NAN, "lr": 0.1}, {"at": {"x": {"atol": 1}}}, "NaN"),
    "NaN beside a setting": ([partial(max, default=0.1), NAN], {"atol": 1}, "NaN"),
    "NaN beside a hidden value": (np.ma.array([0, np.nan], mask=~SOME), {"atol": 1}, "NaN"),
    "a mask on a list": ({"p": [1.0, 2.0], "x": NAN}, {"at": {"p": {"where": SOME}}}, "none at p"),
    "a mask on scalars": ({"a": 1.0, "b": "x"}, {"where": "mask"}, "covers arrays"),
    "a typo that tightens": ({"r": 1.0}, {"atol": 1, "at": {"rs": {"atol": 0}}}, "'rs'"),
    "one inside a looser part": (
        {"o": {"x": 1.0}},
        {"at": {"o": {"atol": 1}, "o.y": {"atol": 0}}},
        "'o.y'",
    ),
    "one that checks more": ({"r": 1}, {"at": {"rs": {"check_device": True}}}, "'rs'"),
    "unordered on columns": ({"x": [1, 2]}, {"unordered": True}, "declares none"),
    "the same in at": ({"b": {"x": [1]}}, {"at": {"b": {"unordered": True}}}, "declares none"),
}
SOUND = {
    "really empty": ({}, {"ignore": "t"}),
    "an empty list beside what is ignored": ({"a": [], "t": 1}, {"ignore": "t"}),
    "the length, where items are ignored by number": ([1.0, 2.0], {"ignore": ["[0]", "[1]"]}),
    "an empty array under a mask": (np.ones(0), {"where": np.ones(0, bool)}),
    "NaN with no tolerance": (NAN, {}),
    "NaN that is expected": (NAN, {"atol": 1, "equal_nan": True}),
    "one late number": (np.append(np.tile(NAN, 5000), 1), {"atol": 1}),
    "no floats": (["a", 1], {"atol": 1}),
    "a mask with one flag": (masked(SOME), {"at": {"p": {"where": "mask"}}}),
    "a mask beside scalars": ({"n": 1, "p": [np.ones(2)]}, {"where": SOME}),
    "a mask on an empty batch": ({"p": [], "n": 1}, {"at": {"p": {"where": SOME}}}),
    "a mask on what is converted": ([1.0, 2.0], {"where": SOME, "convert": np.asarray}),
    "a wildcard for a mask": ({"n": 1}, {"at": {"*": {"where": SOME}}}),
    "a typo that loosens": ({"r": 1.0}, {"at": {"rs": {"atol": 1}}}),
    "a tighter part of what is ignored": (
        {"o": {"x": 1.0}, "r": 1.0},
        {"atol": 1, "ignore": "o", "at": {"o.x": {"atol": 0}}},
    ),
    "a wildcard": ({"n": 1, "b": {"x": 1}}, {"at": {"*": {"unordered": True}}}),
    "one for align_by": ({"n": 1, "b": {"uid": [1]}}, {"at": {"*": {"align_by": "uid"}}}),
}


@pytest.mark.parametrize(("value", "options", "cause"), EMPTY.values(), ids=EMPTY)
@pytest.mark.parametrize("call", [eqreg.equal, eqreg.diff, eqreg.assert_equal])
def test_an_empty_pass_is_an_error_with_its_cause(call, value, options, cause):
    with pytest.raises(eqreg.ComparisonError, match=cause):
        call(value, copy.deepcopy(value), **options)


@pytest.mark.parametrize(("value", "options"), SOUND.values(), ids=SOUND)
def test_other_passes_stand(value, options):
    assert verdict(value, copy.deepcopy(value), **options)


def test_a_side_that_lacks_what_is_ignored_is_not_really_empty():
    for a, b in (({}, {"t": 1}), ({"t": 1}, {})):
        with pytest.raises(eqreg.ComparisonError):
            eqreg.equal(a, b, ignore="t")


def test_a_difference_is_reported_all_the_same():
    assert not verdict({"x": NAN, "n": 1}, {"x": NAN, "n": 9}, atol=1, at={"typo": {"atol": 0}})


@pytest.mark.parametrize("call", [eqreg.equal, eqreg.diff])
def test_a_mask_that_cannot_act_is_not_passed_over_in_silence(call):
    with pytest.raises(eqreg.ComparisonError, match="covers arrays"):
        call([1.0, 2.0], [0.0, 2.0], where=SOME)
    assert not verdict({"p": np.ones(2)}, {"p": None}, at={"p": {"where": SOME}})


def test_every_assertion_refuses_an_idle_option():
    before, after = ({"head": x, "body": np.full(2, x)} for x in (1.0, 2.0))
    blank, typo = {"body": {"where": BLANK}}, {"body": {"atol": 2}, "body.x": {"atol": 0}}
    for at, cause in ((blank, "false everywhere"), (typo, "stricter")):
        with pytest.raises(eqreg.ComparisonError, match=cause):
            eqreg.assert_changed(before, after, changed="head", at=at)
    with pytest.raises(eqreg.ComparisonError, match="false everywhere"):
        eqreg.union(before, {"body": after["body"]}, at=blank)
    with pytest.raises(eqreg.ComparisonError, match="NaN"):
        eqreg.assert_no_worse(NAN, NAN.copy(), reference=NAN.copy())


def test_meta_tensors_alone_are_no_pass():
    torch = pytest.importorskip("torch")
    a, b = ({"w": torch.empty(2, device="meta")} for _ in "ab")
    for call in (eqreg.equal, eqreg.assert_close):
        with pytest.raises(eqreg.ComparisonError, match="meta device"):
            call(a, b)
    assert verdict(a | {"step": 1}, b | {"step": 1})
    with torch.device("meta"):
        a, b, wider = (torch.nn.Sequential(torch.nn.Linear(2, n)) for n in (2, 2, 3))
    with pytest.raises(eqreg.ComparisonError, match="meta device"):
        eqreg.equal(a, b)
    assert not verdict(a, wider)
    assert verdict(a, b, only="**.in_features")


def test_files_are_judged_as_their_values(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "log.jsonl").write_text('{"loss": NaN}' + "\n" * (name == "a"))
    for options in ({"ignore": "*"}, {"ignore": "**.loss"}, {"atol": 1}):
        with pytest.raises(eqreg.ComparisonError):
            eqreg.diff_files(tmp_path / "a", tmp_path / "b", **options)


def test_a_run_is_judged_once():
    options = {"atol": 1, "at": {"p": {"where": "mask"}, "late": {"atol": 0}}}
    steps = [masked(BLANK), masked(SOME), masked(BLANK) | {"late": 1.0}]
    with eqreg.Comparison(**options) as comparison:
        assert not any(comparison.diff(step, copy.deepcopy(step)) for step in steps)
    with pytest.raises(eqreg.ComparisonError, match="late"), eqreg.Comparison(**options) as short:
        assert short.equal(steps[1], copy.deepcopy(steps[1]))


def test_identical_steps_of_a_run_are_still_judged(either_path):
    with pytest.raises(eqreg.ComparisonError), eqreg.Comparison(atol=1) as comparison:
        assert comparison.equal([float("nan")], [float("nan")])
    with eqreg.Comparison(equal_nan=False) as comparison:
        assert not comparison.equal([float("nan")], [float("nan")])
    with eqreg.Comparison(ignore="late") as comparison:
        assert all(comparison.equal(step, dict(step)) for step in ({"x": 1}, {"late": 1}))
        assert not comparison.diff({"x": 1}, {"x": 2}).unmatched


def test_only_does_not_pass_over_an_array_that_one_side_lacks():
    with pytest.raises(eqreg.ComparisonError, match="compared whole"):
        eqreg.equal({"a": [1], "b": np.ones(2)}, {"a": [1]}, only="**[0]")


def test_a_union_may_ignore_all_that_is_shared():
    assert eqreg.union({"t": 1}, {"t": 2, "n": 3}, ignore="t") == {"t": 1, "n": 3}


def test_identity_is_no_change():
    before, after = ({"model": {"w": 1.0, "lock": threading.Lock()}, "n": object()} for _ in "ab")
    with pytest.raises(eqreg.MismatchError, match="nothing changed"):
        eqreg.assert_changed(before, after, changed="model")
    after["model"]["w"] = 2.0
    eqreg.assert_changed(before, after, changed="model")
    with pytest.raises(ValueError, match="at least one"):
        eqreg.assert_changed(before, before, changed=[])


def test_a_compare_as_that_returns_nothing_is_an_error():
    registry = eqreg.Registry()
    registry.register(complex, eqreg.compare_as(lambda number: None))
    with pytest.raises(eqreg.ComparisonError, match="gave None"):
        eqreg.equal(1j, 2j, registry=registry)


def test_stats_are_true_where_values_differ():
    assert eqreg.stats("a", "b")
    assert not eqreg.stats("a", "a")


def test_wildcards_work_inside_like():
    loss = eqreg.like(0.5, atol=0.1)
    expected = eqreg.like({"t": mock.ANY, "loss": loss, "lr": [pytest.approx(0.1, rel=0.1)]})
    assert {"t": np.ones(2), "loss": 0.55, "lr": [0.101]} == expected
    assert expected != {"t": 1, "loss": 0.7, "lr": [0.1]}
    assert expected != {"t": 1, "loss": 0.5, "lr": [0.2]}
    assert expected != {"loss": 0.5, "lr": [0.1]}


def batch(uid, nested):
    return {"uid": np.array(uid), "meta": {"x": nested}}


@pytest.mark.parametrize("nested", [[3, 64, 32], [32, 3, 64]], ids=["as it is", "aligned"])
def test_length_alone_makes_no_column(nested):
    with pytest.raises(eqreg.ComparisonError, match="only its length"):
        eqreg.equal(batch([1, 2, 3], [3, 64, 32]), batch([3, 1, 2], nested), align_by="uid")


def test_where_the_readings_agree_or_chance_is_ruled_out_there_is_a_verdict():
    assert verdict(batch([1, 2], [7, 7]), batch([2, 1], [7, 7]), align_by="uid")
    assert not verdict(batch([1, 2], [7, 8]), batch([2, 1], [7, 9]), align_by="uid")
    assert verdict(batch([1, 2], np.eye(2)), batch([2, 1], np.eye(2)[::-1]), align_by="uid")
    rows = list(range(20))
    assert verdict(batch(rows, rows), batch(rows[::-1], rows[::-1]), align_by="uid")


def test_a_mask_and_a_key_can_have_dotted_names():
    a, b = ({"batch.mask": SOME, "p": np.array([x, 1])} for x in (1, 2))
    assert verdict(a, b, at={"p": {"where": "batch.mask"}})
