import math

import ml_dtypes
import numpy as np
import pytest

import eqreg
from tests.support import verdict

ONES = np.ones(10)
BF16 = ml_dtypes.bfloat16


def moved(count, to=2.0):
    return np.array([to] * count + [1.0] * (10 - count))


def steps(count, start=1.0, dtype="f4"):
    value = np.array([start], dtype)
    return (value.view(f"i{value.itemsize}") + count).view(dtype)


VERDICTS = {
    "a share is met exactly": (ONES, moved(3), {"max_mismatch": 0.3}, True),
    "one value too many": (ONES, moved(4), {"max_mismatch": 0.3}, False),
    "the share is of the kept": (
        ONES, moved(1), {"max_mismatch": 0.3, "at": {"": {"where": np.arange(10) < 3}}}, False,
    ),
    "and not of the hidden": (
        *(np.ma.array(x, mask=np.arange(10) > 1) for x in (ONES, moved(1))),
        {"max_mismatch": 0.3}, False,
    ),
    "a NaN is never forgiven": (ONES, moved(1, np.nan), {"max_mismatch": 0.9}, False),
    "nor is an infinity": (ONES, moved(1, np.inf), {"rel_l2": 0.9}, False),
    "every allowance must hold": (ONES, moved(1), {"max_mismatch": 0.5, "rel_l2": 0.01}, False),
    "matching values need none": (ONES, moved(9), {"atol": 1, "rel_l2": 0.01}, True),
    "integers have a share": (np.arange(4), np.array([0, 1, 2, 9]), {"max_mismatch": 0.25}, True),
    "booleans too": (ONES > 1, moved(1) > 1, {"max_mismatch": 0.1}, True),
    "integers have no norm": (np.array([900]), np.array([901]), {"rel_l2": 0.5}, False),
    "text has no share": (np.array([*"abc"]), np.array([*"abd"]), {"max_mismatch": 0.9}, False),
    "a list is no array": (ONES.tolist(), moved(1).tolist(), {"max_mismatch": 0.9}, False),
    "a gap too small to square": (np.array([1, 0.0]), np.array([1, 5e-324]), {"rel_l2": 0}, False),
    "steps of a Python float": (1.0, 1 + 2**-51, {"ulps": 2}, True),
    "one step more": (1.0, 1 + 2**-51, {"ulps": 1}, False),
    "steps across zero": (steps(1, 0.0), -steps(1, 0.0), {"ulps": 2}, True),
    "steps of bfloat16": (steps(0, dtype=BF16), steps(2, dtype=BF16), {"ulps": 1}, False),
    "steps of the coarser": (
        steps(0, dtype=BF16), steps(2**16), {"ulps": 1, "check_dtype": False}, True,
    ),
    "no step to infinity": (np.float32([3.4028235e38]), np.float32([np.inf]), {"ulps": 9}, False),
    "any number of steps": (np.array([1e308]), np.array([-1e308]), {"ulps": 10**30}, True),
    "integers take no steps": (np.array([1]), np.array([2]), {"ulps": 9}, False),
    "complex parts": (complex(math.inf, 1), complex(math.inf, 1 + 2**-52), {"ulps": 1}, True),
}  # fmt: skip


@pytest.mark.parametrize(("a", "b", "options", "expected"), VERDICTS.values(), ids=VERDICTS)
def test_verdicts(a, b, options, expected):
    assert verdict(a, b, **options) is expected


@pytest.mark.parametrize(
    ("options", "line"),
    [
        (
            {"max_mismatch": 0.1},
            "max_mismatch=0.1 is exceeded 3 times; max_mismatch=0.3 would pass",
        ),
        ({"rel_l2": 0.39}, "rel_l2=0.39 is exceeded by 0.0074; rel_l2=0.398 would pass"),
        ({"ulps": 2**22}, "ulps=4194304 is exceeded 2 times; ulps=8388608 would pass"),
    ],
)
def test_a_failure_says_what_would_pass(options, line):
    a, b = ONES.astype("f4"), moved(3).astype("f4")
    assert eqreg.diff(a, b, **options)[0].message.splitlines()[1] == line
    name, value = line.split()[-3].split("=")
    assert eqreg.equal(a, b, **{name: type(options[name])(value)})


def test_nans_and_infinities_are_counted_apart():
    (found,) = eqreg.diff(np.zeros(5), np.array([1, np.inf, np.nan, 3, 0]), max_mismatch=0.9)
    assert found.message.splitlines() == [
        "4 of 5 values differ (80.0%); 2 NaN or infinite",
        "no tolerance or allowance forgives a NaN or an infinity",
        "first    [0]   0.0 != 1.0    gap 1",
        "largest  [3]   0.0 != 3.0    gap 3",
        "NaN/inf  [1]   0.0 != inf",
    ]
    assert (found.details["nonfinite"], eqreg.diff(1.0, math.nan)[0].details["nonfinite"]) == (2, 1)


def test_a_box_shows_where_it_says_more_than_rows():
    a = np.zeros((210, 160, 3), "u1")
    sprite, lines = a.copy(), a.copy()
    sprite[130:158, 140:144] = lines[[3, 9]] = 1
    assert "(0.3%), within [130:158, 140:144, :]\n" in eqreg.diff(a, sprite)[0].message
    assert "in rows 3, 9\n" in eqreg.diff(a, lines)[0].message


REFERENCE = np.random.default_rng(0).standard_normal(1000)
NOISE = np.random.default_rng(1).standard_normal(1000) * 1e-3


def fails(check, *values, **options):
    with pytest.raises(eqreg.MismatchError) as caught:
        check(*values, **options)
    return str(caught.value)


def test_no_worse_holds_each_array_to_its_own_baseline():
    def outputs(first, second):
        return {"out": REFERENCE + first * NOISE, "grad": REFERENCE + second * NOISE, "n": 3}

    baseline, reference = outputs(1, 10), outputs(0, 0)
    eqreg.assert_no_worse(outputs(-1.9, 19), baseline, reference=reference)
    report = fails(eqreg.assert_no_worse, outputs(3, 3), baseline, reference=reference, msg="fused")
    assert report.startswith("fused: against the reference, on the left: 1 difference")
    assert "is 3 times the baseline's" in report
    assert "factor=3.01 would pass" in report
    eqreg.assert_no_worse(outputs(3, 3), baseline, reference=reference, factor=3.01)
    assert "3" in fails(eqreg.assert_no_worse, {**baseline, "n": 4}, baseline, reference=reference)
    assert "baseline is unlike" in fails(eqreg.assert_no_worse, baseline, {}, reference=reference)


def test_no_worse_judges_a_shared_container_at_each_of_its_paths():
    def off(error):
        return {"x": REFERENCE + error}

    reference = [off(0)] * 2
    eqreg.assert_no_worse([off(1), off(1)], [off(1)] * 2, reference=reference)
    report = fails(eqreg.assert_no_worse, [off(1)] * 2, [off(1), off(0.1)], reference=reference)
    assert "[1].x" in report
    cycles = actual, baseline, exact = off(1), off(1), off(0)
    for each in cycles:
        each["self"] = each
    eqreg.assert_no_worse(actual, baseline, reference=exact)


def test_no_worse_checks_both_measures():
    baseline, outlier = REFERENCE + NOISE, REFERENCE.copy()
    outlier[5] += 0.02
    assert "rel_l2" not in fails(eqreg.assert_no_worse, outlier, baseline, reference=REFERENCE)
    assert "max_abs" not in fails(
        eqreg.assert_no_worse, REFERENCE + 3e-3, baseline, reference=REFERENCE
    )
    outlier[5] = np.nan
    assert "NaN" in fails(eqreg.assert_no_worse, outlier, outlier, reference=REFERENCE)


@pytest.mark.parametrize("dtype", ["f4", "f2", BF16, ml_dtypes.float8_e4m3fn])
def test_no_worse_allows_rounding_and_the_tolerance(dtype):
    rounded = REFERENCE.astype(dtype)
    eqreg.assert_no_worse(rounded, REFERENCE, reference=REFERENCE)
    off = (rounded.view(f"i{rounded.itemsize}") + 1).view(dtype)
    assert fails(eqreg.assert_no_worse, off, REFERENCE, reference=REFERENCE)
    assert fails(eqreg.assert_no_worse, off, rounded, reference=rounded)
    eqreg.assert_no_worse(off, REFERENCE, reference=REFERENCE, atol=0.5)


@pytest.mark.parametrize(
    ("factor", "error"), [(math.nan, ValueError), (-1, ValueError), ("2", TypeError)]
)
def test_no_worse_checks_its_factor(factor, error):
    with pytest.raises(error, match="factor"):
        eqreg.assert_no_worse(ONES, ONES, reference=ONES, factor=factor)


def test_changed_wants_a_change_under_each_pattern_and_no_other():
    before = {"lora": {"A": ONES, "B": ONES}, "base": ONES, "time": 0}
    after = {"lora": {"A": ONES, "B": moved(1)}, "base": ONES, "time": 1}
    check = eqreg.assert_changed
    check(before, after, changed=["lora", "time"])
    check(before, after, changed="lora.*", ignore="time")
    assert "time" in fails(check, before, after, changed="lora")
    assert "nothing changed under 'lora.A'" in fails(check, before, after, changed=["lora.A", "**"])
    assert "nothing changed" in fails(check, before, after, changed="lora", ignore="time", atol=1)
    with pytest.raises(eqreg.ComparisonError, match="'lorra' reaches nothing"):
        check(before, after, changed=["lorra", "time"])


def test_assert_changed_names_its_own_option_and_takes_no_only():
    with pytest.raises(eqreg.ComparisonError, match="changed='typo'"):
        eqreg.assert_changed({"a": 1}, {"a": 1}, changed="typo")
    with pytest.raises(TypeError, match="no only"):
        eqreg.assert_changed({"a": 1}, {"a": 2}, changed="a", only="b")


def test_no_worse_holds_each_aligned_record_to_its_own_baseline():
    def records(**errors):
        return [{"uid": uid, "x": np.arange(1.0, 7) + error} for uid, error in errors.items()]

    given = {"reference": records(p=0, q=0), "align_by": "uid"}
    eqreg.assert_no_worse(records(q=0.01, p=1), records(p=1, q=0.01), **given)
    with pytest.raises(eqreg.MismatchError):
        eqreg.assert_no_worse(records(q=1, p=0.01), records(p=1, q=0.01), **given)


@pytest.mark.parametrize(
    ("fill", "dtype"),
    [
        (-1e4, "f4"),
        (-1e9, "f4"),
        (-1e12, "f8"),
        (np.finfo("f4").min, "f4"),
        (np.finfo("f2").min, "f2"),
    ],
)
def test_a_shared_fill_does_not_drown_a_norm(fill, dtype):
    a, b = np.ones(100, dtype), -np.ones(100, dtype)
    a[0] = b[0] = fill
    assert not eqreg.equal(a, b, rel_l2=1e-2)
    b[1:] = 1.001
    assert eqreg.equal(a, b, rel_l2=1e-2)
    b[0] = fill / 2
    assert not eqreg.equal(a, b, rel_l2=1e-2)


@pytest.mark.parametrize("fill", [np.nan, -np.inf, -1e9])
def test_what_both_sides_fill_counts_in_no_share(fill):
    a, b = np.full((2, 100), fill)
    a[:4], b[:4] = [1, 2, 3, 4], [1, 2, 3, 5]
    assert not eqreg.equal(a, b, max_mismatch=0.1)
    assert eqreg.equal(a, b, max_mismatch=0.25)


@pytest.mark.parametrize("options", [{}, {"check_types": False}])
def test_rel_l2_reaches_a_lone_float(options):
    other = np.float64 if options else float
    assert eqreg.equal(1.0, other(1.005), rel_l2=0.01, **options)
    assert not eqreg.equal(1.0, other(1.02), rel_l2=0.01, **options)
    assert not eqreg.equal(1000, 1001, rel_l2=0.01, **options)


def test_no_worse_allows_half_a_step_at_the_top_of_a_binade_too():
    reference = np.full(4, 2 - 1.95 * 2.0**-10)
    right = reference.astype("f2")
    wrong = np.nextafter(right, np.float16(3))
    assert fails(eqreg.assert_no_worse, wrong, right, reference=reference)
