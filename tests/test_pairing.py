"""`only`, `rename`, `align_by`, `convert` and masks by path."""

from collections import namedtuple
from math import nan

import numpy as np
import pytest

import eqreg
from eqreg import ComparisonError
from tests.specimens import ById, Plain, Point
from tests.strategies import object_array
from tests.support import findings, verdict


@pytest.mark.parametrize(
    ("a", "b", "only", "expected"),
    [
        ({"x": 1, "y": 1}, {"x": 1, "y": 2, "z": 3}, "x", []),
        ({"x": 1, "y": 1}, {"x": 2, "y": 2}, ["x"], [("x", "value")]),
        ({"m": {"w": 1}}, {}, "m.w", [("m.w", "extra")]),
        ({"m": {"w": 1}}, {"m": None}, "m.w", [("m.w", "extra")]),
        ({"m": {"w": 1}}, {"m": [1]}, "**.w", [("m.w", "extra")]),
        ({"w": 1, "m": {"b": 1}, "s": {1}}, {"w": 1, "n": [2], "s": {2}}, "**.w", []),
        ([{"w": 1}, {"b": 1}], ({"w": 1},), "[*].w", []),
        ([{"w": 1}], [{"w": 1}, {"w": 2}], "[*].w", [("[1].w", "missing")]),
        (Plain(w=1, b=1), Point(1, 2), "w", [("w", "extra")]),
        ({"m": {"w": 1, "b": 1}}, {"m": {"w": 1}}, "m", [("m.b", "extra")]),
    ],
)
def test_only(a, b, only, expected):
    assert findings(a, b, only=only, check_key_order=True) == expected
    assert verdict(a, b, only=only) is not bool(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"only": "typo"},
        {"only": ["x", "typo"]},
        {"only": "x", "ignore": "x"},
        {"only": "y.z", "ignore": "y"},
    ],
)
@pytest.mark.parametrize("function", [eqreg.equal, eqreg.diff, eqreg.assert_close])
def test_only_cannot_pass_by_reaching_nothing(function, options):
    value = {"x": np.ones(2), "y": {"z": 1}}
    with pytest.raises(ComparisonError, match="reaches nothing"):
        function(value, value, **options)


def test_ignore_beats_only_and_a_difference_beats_a_typo():
    a, b = ({"m": {"w": 1, "t": t}} for t in (1, 2))
    assert verdict(a, b, only="m", ignore="m.t")
    assert eqreg.diff(a, b, only=["m", "typo"]).unmatched == ("typo",)


def test_rename_works_at_any_depth_on_both_sides_before_patterns():
    a, b = [({"module.h.0": 1, 3: Plain(gamma=1)},)], [({"layers.0": 2, 3: Plain(weight=1)},)]
    rename = {r"^module\.": "", r"^h\.(\d+)": r"layers.\1", "gamma": "weight"}
    assert findings(a, b, rename=rename) == [("[0][0]['layers.0']", "value")]
    assert verdict(a, b, rename=rename, ignore="**['layers.0']")
    assert not verdict(
        {"x": {"a": 1}, "a": 1}, {"x": {"b": 1}, "b": 1}, at={"x": {"rename": {"a": "b"}}}
    )


def test_keys_that_collide_are_an_error():
    with pytest.raises(ComparisonError, match="'a1' and 'a2' would both become 'a'"):
        eqreg.equal({"a1": 1, "a2": 2}, {"a": 2}, rename={r"\d": ""})


def test_convert_holds_at_its_own_place():
    def upright(quaternion):
        return quaternion * np.sign(quaternion[0])

    assert verdict({"q": np.ones(4)}, {"q": -np.ones(4)}, at={"q": {"convert": upright}})
    assert verdict([[2], [1]], [[1], [2]], convert=sorted)
    assert not verdict([[1, 2]], [[2, 1]], convert=sorted)
    assert findings({"q": [1]}, {}, at={"q": {"convert": sorted}}) == [("q", "extra")]
    assert verdict(None, None, convert=lambda value: value)


def test_a_convert_that_works_in_place_is_an_error():
    with pytest.raises(ComparisonError, match="in place"):
        eqreg.equal([1], [2], convert=list.sort)


def records(uids, scores):
    return [{"uid": uid, "score": score} for uid, score in zip(uids, scores, strict=True)]


def columns(uids, scores):
    return {"uid": np.array(list(uids), object), "score": np.array(scores, float), "step": 7}


FORMS = {
    "records": (records, "[2].score"),
    "objects": (lambda *data: tuple(Plain(**row) for row in records(*data)), "[2].score"),
    "object array": (lambda *data: object_array(records(*data)), "[2].score"),
    "lists": (lambda uids, scores: {"uid": list(uids), "score": scores}, "score[2]"),
    "arrays": (columns, "score"),
    "structured": (
        lambda *data: np.array(list(zip(*data, strict=True)), [("uid", "U1"), ("score", "f8")]),
        "score",
    ),
}


@pytest.mark.parametrize(("make", "path"), FORMS.values(), ids=FORMS)
def test_align_by(make, path):
    a = make("abcb", [0.0, 1.0, 2.0, 3.0])
    assert verdict(a, make("cbab", [2.0, 1.0, 0.0, 3.0]), align_by="uid")
    assert not verdict(a, make("cbab", [2.0, 3.0, 0.0, 1.0]), align_by="uid")
    assert not verdict(a, make("", []), align_by="uid")

    dropped, added, changed = eqreg.diff(a, make("bczb", [1.0, 2.5, 0.0, 3.0]), align_by="uid")
    assert (dropped.path, dropped.kind, added.path, added.kind) == ((0,), "extra", (2,), "missing")
    assert ("'a'" in dropped.message, "'z'" in added.message) == (True, True)
    assert str(changed.path) == path
    assert "first" not in changed.details or changed.details["first"]["index"] == [2]
    assert findings(a, make("bcb", [1.0, 2.0, 3.0]), align_by="uid") == [("[0]", "extra")]


def test_align_by_several_keys_in_a_subtree_and_not_below():
    def make(order):
        rows = {"ids": {"env": np.array([0, 0, 1]), "t": np.array([0.0, nan, 0.0])}}
        batch = {"ids": {k: v[order] for k, v in rows["ids"].items()}}
        return {"batch": batch | {"obs": (np.eye(3)[order],) * 2}, "log": [1, 2, 3]}

    at = {"batch": {"align_by": ["ids.env", "ids.t"]}}
    assert verdict(make([0, 1, 2]), make([2, 1, 0]), at=at)
    inner = [[{"uid": 0, "parts": records(uids, [0, 0])}] for uids in ("ab", "ba")]
    assert not verdict(*inner, align_by="uid")


def masked(order, hidden=0.0, mask=((1, 0), (1, 1), (0, 1))):
    values = np.where(mask, np.arange(6.0).reshape(3, 2), hidden)
    batch = {"uid": np.arange(3), "mask": np.array(mask), "logp": values}
    return {"batch": {key: each[list(order)] for key, each in batch.items()}}


def test_where_by_path_or_as_integers():
    a, b = masked(range(3)), masked(range(3), hidden=9.0)
    for where in ("batch.mask", eqreg.Path(("batch", "mask")), a["batch"]["mask"]):
        assert verdict(a, b, at={"batch.logp": {"where": where}})
    assert verdict(a, b, only="batch.logp", where="batch.mask")
    b["batch"]["logp"][0, 0] = 5
    assert not verdict(a, b, at={"batch.logp": {"where": "batch.mask"}})


@pytest.mark.parametrize(
    ("where", "words"),
    [("batch.typo", "'uid', 'mask'"), ("batch.logp", "0 and 1"), ("batch.uid", "0 and 1")],
)
def test_a_path_that_is_no_mask(where, words):
    with pytest.raises(ComparisonError, match=words):
        eqreg.equal(masked(range(3)), masked(range(3)), at={"batch.logp": {"where": where}})


def test_masks_that_differ_cannot_tell():
    with pytest.raises(ComparisonError, match="same mask"):
        eqreg.equal(masked([0, 1, 2]), masked([2, 1, 0]), only="batch.logp", where="batch.mask")


@pytest.mark.parametrize(
    "options",
    [
        {"align_by": "batch.uid", "at": {"batch.logp": {"where": "batch.mask"}}},
        {"at": {"batch": {"align_by": "uid"}}, "where": "batch.mask", "only": "batch.logp"},
    ],
)
def test_a_mask_by_path_moves_with_its_rows(options):
    a, b = masked([0, 1, 2]), masked([2, 0, 1], hidden=9.0)
    assert verdict(a, b, **options)
    assert findings(a, masked([2, 1], hidden=9.0), **options)[0][1] == "extra"
    b["batch"]["logp"][0, 1] = 0
    assert not verdict(a, b, **options)


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (records("ab", [0, 1]), {"align_by": "id"}, "every record"),
        (records("ab", [0, 1]), {"align_by": "uid", "ignore": "[0].score"}, "by its number"),
        ([1, 2], {"unordered": True, "at": {"[0]": {"atol": 1}}}, "by its number"),
        (columns("ab", [0, 1]), {"align_by": "uid", "ignore": "uid[0]"}, "by its number"),
        (columns("ab", [0, 1]), {"align_by": "step"}, "no rows"),
        (columns("ab", [0, 1]), {"align_by": "uid", "at": {"score": {"where": [1, 0]}}}, "path"),
        (np.ones(2), {"at": {"": {"unordered": True, "where": [True, False]}}}, "path"),
        (3, {"align_by": "uid"}, "this int"),
    ],
)
def test_what_cannot_be_paired(value, options, words):
    with pytest.raises(ComparisonError, match=words):
        eqreg.equal(value, value, **options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"only": []}, ValueError),
        ({"at": {"x": {"only": "y"}}}, TypeError),
        ({"rename": {"(": ""}}, ValueError),
        ({"rename": {"a": r"\1"}}, ValueError),
        ({"rename": ["a"]}, TypeError),
        ({"align_by": "uid", "unordered": True}, ValueError),
        ({"convert": "sorted"}, TypeError),
        ({"at": {"x": {"where": [0, 2]}}}, ValueError),
        ({"ulps": 1.5}, TypeError),
        ({"max_mismatch": 1}, ValueError),
    ],
)
def test_senseless_options_raise_at_once(options, error):
    with pytest.raises(error):
        eqreg.check_options(**options)


def test_a_column_that_cannot_be_gathered_is_never_compared_as_it_stands():
    class Fixed(eqreg.ArrayComparator):
        def to_numpy(self, array):
            return array

        def take(self, array, rows):
            return None

    registry = eqreg.Registry()
    registry.register(np.ndarray, Fixed())
    a, b = ({"uid": uid, "x": np.arange(2)} for uid in ([0, 1], [1, 0]))
    with pytest.raises(ComparisonError, match="cannot be gathered"):
        eqreg.equal(a, b, align_by="uid", registry=registry)
    assert not verdict(a | {"x": range(2)}, b | {"x": range(2)}, align_by="uid")
    with pytest.raises(ComparisonError, match="rows or columns"):
        eqreg.equal(a | {"x": tuple(np.eye(2))}, b | {"x": tuple(np.eye(2))}, align_by="uid")


def test_tensordicts_are_batches():
    torch, td = pytest.importorskip("torch"), pytest.importorskip("tensordict")

    def batch(order, hidden=0.0, stops=(1, 2)):
        mask = torch.tensor([[1, 0], [1, 1]])
        entries = {"mask": mask, "x": torch.tensor([[1, hidden], [3, 4]])}
        made = td.TensorDict({key: each[order] for key, each in entries.items()}, [len(order)])
        made["uid"] = td.NonTensorStack(*(f"u{row}" for row in order))
        return made.set_non_tensor("stops", list(stops))

    for pairing in ({"align_by": "uid"}, {"unordered": True}):
        assert verdict(batch([0, 1]), batch([1, 0], 9.0), at={"x": {"where": "mask"}}, **pairing)
        assert not verdict(batch([0, 1]), batch([1, 0], stops=(2, 1)), **pairing)
        assert findings(batch([0, 1]), batch([1]), **pairing) == [("[0]", "extra")]
    members = [td.TensorDict(v=torch.ones(2, width), batch_size=[2]) for width in (1, 2)]
    assert not verdict(td.lazy_stack(members, 1), td.lazy_stack(members[::-1], 1), unordered=True)


@pytest.mark.parametrize(
    ("whole", "only"), [(np.ones(2), "*[0]"), (range(2), "*.*"), (ById(1, "a"), "*.uid")]
)
def test_only_does_not_pass_over_a_leaf_that_it_leads_into(whole, only):
    value = {"whole": whole, "list": [0], "dict": {"uid": 0}}
    with pytest.raises(ComparisonError, match="compared whole"):
        eqreg.equal(value, value, only=only)


def test_options_combine():
    assert not verdict({np.str_("a"): 1}, {"a": 1}, rename={"z": "y"})
    assert verdict(
        {"w": 1, "n": [1, 2]}, {"w": 1, "n": [1]}, only="**.w", at={"n": {"unordered": True}}
    )
    a, b = records("XY", [0, 1]), records("yx", [1, 0])
    assert verdict(a, b, align_by="uid", at={"[*].uid": {"convert": str.lower}})
    a, b = columns("ab", [0, 1]) | {"tags": [1, 2, 3]}, columns("ba", [1, 0]) | {"tags": [3, 2, 1]}
    assert verdict(a, b, align_by="uid", at={"tags": {"unordered": True}})

    def flip(batch):
        return {key: column[::-1] for key, column in batch.items()}

    a, b = ({"m": np.array([1, 0]), "x": np.array([first, 2.0])} for first in (1, 9))
    assert not verdict(a, b, convert=flip, at={"x": {"where": "m"}})


def test_a_mask_does_not_hide_a_missing_row():
    assert not verdict(np.arange(3), [0, 1], check_types=False, at={"": {"where": [1, 1, 0]}})


def test_the_message_names_check_types_where_only_classes_differ():
    for a, b in ((np.int64(3), 3), ([1], (1,))):
        assert "check_types=False" in str(eqreg.diff(a, b))
    assert "check_types" not in str(eqreg.diff([1], (2,)))


def test_an_assert_carries_its_message():
    with pytest.raises(eqreg.MismatchError, match=r"^step 3: 1 difference"):
        eqreg.assert_close(1, 2, msg="step 3")


@pytest.mark.parametrize("allowance", [{"rel_l2": 0.1}, {"max_mismatch": 0.3}])
def test_unordered_keeps_the_allowance_of_arrays_that_match_as_they_stand(allowance):
    assert verdict(
        np.array([1.0, 2, 3, 0]), np.array([1.0, 2, 3, 1e-9]), unordered=True, **allowance
    )


def test_a_time_is_one_key_in_any_unit():
    times = np.array(["2020", "2021", "NaT"], "M8[us]")
    a, b = {"t": times}, {"t": times.astype("M8[ns]")[::-1].copy()}
    assert verdict(a, b, align_by="t", check_dtype=False)
    b["t"][1] += 1
    assert findings(a, b, align_by="t", check_dtype=False) == [("[1]", "extra"), ("[1]", "missing")]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x[:], lambda x: {"values": [x]}])
def test_convert_may_fill_one_buffer_for_both_sides(wrap):
    buffer = np.zeros(3)

    def fill(values):
        buffer[:] = values
        return wrap(buffer)

    assert not verdict(np.ones(3), np.zeros(3), convert=fill)
    assert verdict(np.ones(3), np.ones(3), convert=fill)


def test_only_reaches_a_namedtuples_items_beside_a_tuple():
    pair = namedtuple("Pair", "x y")(1, 2)
    assert verdict(pair, (1, 3), only="[0]", check_types=False)
    assert not verdict(pair, (2, 2), only="[0]", check_types=False)


def test_a_pattern_reaches_a_label_or_a_cell_beside_nulls():
    pd = pytest.importorskip("pandas")
    a, b = (pd.Series([n, None], [5, n], "Int64") for n in (1, 2))
    assert verdict(a, b, ignore=["index[1]", "values[0]"])
    assert findings(a, b, only="values.*") == [("values[0]", "value")]


def test_stored_columns_and_sparse_arrays_give_their_rows(tmp_path):
    pd, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")

    def saved(value):
        eqreg.save(value, tmp_path / "a.eqreg")
        return eqreg.load(tmp_path / "a.eqreg")

    assert verdict(
        sparse.csr_array(np.eye(3)), saved(sparse.csr_array(np.eye(3)[::-1])), unordered=True
    )
    a, b = saved(pd.Series([1.0, 2.0])), saved(pd.Series([7.0, 9.0]))
    assert not verdict(a, b, convert=np.asarray)
    assert verdict(a, pd.Series([1.0, 2.0]), convert=np.asarray)
    with pytest.raises(ComparisonError, match="no array"):
        eqreg.equal(*(saved(pd.DataFrame({"x": [n]})) for n in (1, 2)), convert=np.asarray)
