"""A report on many differences fits on one screen, and still shows the worst."""

import json
from math import inf, nan
from string import ascii_lowercase

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from tests.support import seeded

NAMES = [first + second for first in "abcdefgh" for second in "stuvwxyz"]


def lines(a, b, **options):
    shown = str(eqreg.diff(a, b, **options)).splitlines()
    assert len(shown) <= 24
    return [" ".join(line.split()) for line in shown]


def test_a_group_shows_its_first_and_worst_member_and_counts_nans_apart():
    a = [np.zeros(2) for _ in range(800)]
    b = [row + 1e-9 for row in a]
    b[700][1] = 15.75
    b[30][:] = nan
    b[40][0] = inf
    assert lines(a, b)[2:] == [
        "[*] (800 times; first at [0]) 2 of 2 values differ (100%)",
        "first [0] 0.0 != 1e-09 gap 1e-09",
        "worst at [700]: [1] 0.0 != 15.75 gap 15.75",
        "3 NaN or inf, in 2 of them; first at [30]",
    ]


def test_an_infinity_does_not_hide_the_largest_gap_beside_it():
    a = [np.zeros(2), np.zeros(2)]
    assert "15.75" in str(eqreg.diff(a, [np.ones(2), np.array([inf, 15.75])]))


def test_a_group_of_numbers():
    assert lines([0.0] * 5, [1.0, nan, 5.0, -inf, 2.0])[2:] == [
        "[*] (5 times; first at [0]) 0.0 != 1.0 gap 1",
        "worst at [2]: 0.0 != 5.0 gap 5",
        "2 NaN or inf, in 2 of them; first at [1]",
    ]
    assert lines([0, 0, 0], [1, 10**400, 5])[3].startswith("worst at [1]")


def test_the_worst_of_masks_has_the_most_differences():
    masks = [np.arange(9) < count for count in (1, 7, 2)]
    assert lines([np.zeros(9, bool)] * 3, masks)[-1].startswith("worst at [1]: 7 of 9 values")


def test_a_truncated_report_warns_of_worse():
    assert "may be worse" in lines([0, 0, 0], [1, 1, 9], limit=2)[0]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"state": x}], ids=["root", "wrapped"])
def test_each_subtree_keeps_a_line_when_places_are_cut(wrap):
    a, b = ({"model": dict.fromkeys(NAMES, value), "rng": value} for value in (1, 2))
    b["model"]["gz"] = 55
    *_, model, rng = (line.replace("state.", "") for line in lines(wrap(a), wrap(b)))
    assert model == "model 64 differences; worst at model.gz: 1 != 55 gap 54"
    assert rng == "rng 1 difference: 1 != 2 gap 1"


@seeded
@given(st.lists(st.integers(1, 9), min_size=1, max_size=26), st.data())
def test_the_worst_shows_wherever_it_is_and_so_does_each_subtree_that_fits(sizes, data):
    a, b = (
        {
            f"tree_{letter}": {name: [value] * 2 for name in NAMES[:size]}
            for letter, size in zip(ascii_lowercase, sizes, strict=False)
        }
        for value in (0.0, 1.0)
    )
    tree = b[data.draw(st.sampled_from(list(b)))]
    tree[data.draw(st.sampled_from(list(tree)))][1] = 15.75
    shown = lines(a, b)
    assert "15.75" in "".join(shown)
    if len(sizes) <= 21:
        assert all(any(line.startswith(name) for line in shown) for name in a)


def test_a_missing_key_is_not_the_first_to_be_cut():
    a, b = (dict.fromkeys(NAMES, np.full(2, value)) for value in (0, 1))
    assert any(line.startswith("lost 1 difference: only") for line in lines(a | {"lost": 0}, b))


def test_what_was_skipped_shows_even_without_differences():
    found = eqreg.Diff(skipped=["optimizer.pt", "a\nb"])
    assert not found
    assert str(found) == "no differences\nnot compared: optimizer.pt, a\\nb"
    assert json.loads(found.to_json())["skipped"] == ["optimizer.pt", "a\nb"]
    assert found != eqreg.Diff()
    assert str(eqreg.Diff(skipped=NAMES)).splitlines()[3:] == ["    bu, bv, bw, bx, by and 49 more"]


def entries(a, b, **options):
    return str(eqreg.diff(a, b, **options)).splitlines()[2:]


def test_a_group_claims_only_what_holds_for_every_member():
    left = [np.ones(1, "f4")] * 3
    half, double = entries(left, [np.ones(1, dtype) for dtype in ("f2", "f8", "f2")])
    assert ("2 times" in half, "float16" in half, "float64" in double) == (True, True, True)
    remedied, other = entries([1, 1, 1], [1.0, 1.0, 2.0])
    assert ("2 times" in remedied, "check_types" in remedied) == (True, True)
    assert "check_types" not in other


def test_only_the_indices_that_vary_become_stars():
    a, b = ({f"layers.{n}.experts.3.w": value for n in (10, 2)} for value in (0, 1))
    (line,) = entries(a, b)
    assert line.startswith("['layers.*.experts.3.w'] (2 times; first at ['layers.2.experts.3.w'])")


def test_one_change_of_dtype_in_many_tensors_is_one_line():
    a, b = ({name: np.ones(2, dtype) for name in "abcdefghijkl"} for dtype in ("f4", "f2"))
    assert entries(a, b) == ["a and 11 more    dtype float32 != float16"]
    assert len(entries(a, b | {"c": np.ones(2)})) == 2


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (["temp0.95", "temp0.7"], 2),
        (["lr_0.001/loss", "lr_0.01/loss"], 2),
        (["p1.5_run", "p1.25_run"], 2),
        (["temp0.95.json", "temp0.7.json"], 2),
        (["temp0.7/step_1", "temp0.7/step_2"], 1),
        (["layer1.0.weight", "layer1.1.weight"], 1),
        (["0.0.weight", "0.1.weight"], 1),
        (["blocks.0.1", "blocks.1.2"], 1),
    ],
)
def test_a_fraction_in_a_name_is_no_index(names, places):
    a, b = (dict.fromkeys(names, value) for value in (0.5, 1.5))
    assert len(entries(a, b)) == places
    assert ("starts at" in str(eqreg.stats(a, b))) is (places == 1)


def test_names_sort_as_people_count(tmp_path):
    names = ["checkpoint-4", "checkpoint-10", "temp0.15", "temp0.7"]
    for side in "ab":
        for name in names:
            (tmp_path / side / name).mkdir(parents=True)
            (tmp_path / side / name / "x.json").write_text(f'"{side}"')
    found = eqreg.diff_files(tmp_path / "a", tmp_path / "b")
    assert [each.path[0] for each in found] == [f"{name}/x.json" for name in names]
    assert "'checkpoint-4', 'checkpoint-10'" in str(eqreg.diff(set(names), set()))
