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
