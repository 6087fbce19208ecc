import json
import math
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import eqreg
from tests.exact import assert_row_is_exact, noisy_pairs
from tests.support import MIB, peak_bytes, seeded


def only_row(a, b, **options):
    (row,) = eqreg.stats(a, b, **options)
    return row


@seeded
@given(st.lists(noisy_pairs(), min_size=4, max_size=4))
def test_arrays_agree_with_exact_arithmetic(examples):
    for a, b, keep, options in examples:
        assert_row_is_exact((a, b, keep), (a, b, keep), options)


def test_which_leaves_get_a_row():
    def value(step):
        return {
            "same": np.ones(3),
            "moved": np.ones(3) + step,
            "counts": np.arange(3),
            "names": np.array([f"n{step}"]),
            "loss": 1.0 + step,
            "lr": 0.5,
            "nan": math.nan,
            "reward": np.float32(step),
            "done": np.float32(0),
            "epoch": step,
            "records": np.array([(step, 2.0)], "f4, f4"),
        }

    a, b = value(0), value(1)
    b["same"] = a["same"]
    found = eqreg.stats(a, b)
    assert [str(row.path) for row in found] == [
        "same", "moved", "counts", "loss", "reward", "records.f0", "records.f1",
    ]  # fmt: skip
    assert found.diff == eqreg.diff(a, b)
    assert len(eqreg.stats(a, a)) == 5


@seeded
@given(st.floats(), st.floats(), st.integers(0, 2), st.sampled_from([0, 0.25]))
def test_a_float_is_measured_as_an_array_of_one(x, y, ulps, rtol):
    options = {"ulps": ulps, "rtol": rtol, "equal_nan": True}
    for other in (y, math.nextafter(x, y)):
        rows = eqreg.stats(x, other, **options)
        twin = only_row(np.array(x), np.array(other), **options)
        assert len(rows) == bool(twin.max_abs or twin.nonfinite)
        assert eqreg.equal(x, other, **options) == twin.passed
        for row in rows:
            for name in ("mismatches", "nonfinite", "max_abs", "bias", "rel_l2", "max_ulps"):
                assert getattr(row, name) == pytest.approx(getattr(twin, name), rel=1e-12, abs=0)


@seeded
@given(hnp.array_shapes(max_dims=4, max_side=40), st.integers(0, 99))
def test_places_and_maps_match_whole_array_arithmetic(shape, seed):
    rng = np.random.default_rng(seed)
    shape = (*shape[:3], 5) if seed % 2 else shape[:3]
    a = rng.standard_normal(shape)
    b = a + rng.standard_normal(shape) * (rng.random(shape) < rng.random() ** 12)
    b.flat[rng.integers(a.size)] += 1
    gaps, found = abs(a - b), eqreg.stats(a, b)
    row, details = found[0], found.diff[0].details
    assert (row.max_abs, gaps[row.max_index]) == (gaps.max(), gaps.max())
    assert row.bias == pytest.approx((a - b).mean())
    assert details["box"] == [[axis.min(), axis.max() + 1] for axis in np.nonzero(gaps)]

    table = gaps.reshape(math.prod(shape[: row.map.split]), -1)
    for axis, step in enumerate((row.map.down, row.map.across)):
        table = np.maximum.reduceat(table, range(0, table.shape[axis], step), axis)
    assert np.array_equal(row.map.gaps, table)


def test_one_bad_value_in_millions_shows_on_a_small_map():
    a = np.zeros((3, 1500, 1100), "f4")
    b = a.copy()
    b[2, 1499, 7], b[0, 0, 1099] = 0.5, np.nan
    gaps = np.array(only_row(a, b).map.gaps)
    assert gaps.shape == (64, 62)
    assert (gaps[-1, 0], gaps[0, -1], np.count_nonzero(gaps)) == (0.5, math.inf, 2)


def test_sums_neither_overflow_nor_lose_small_terms():
    huge = only_row(np.full(200_000, 1e308), np.full(200_000, -0.5e308))
    assert (huge.mean_abs, huge.rel_l2, huge.cosine) == pytest.approx((1.5e308, 1.5, -1))
    tiny = only_row(np.full(9, 4e-320), np.full(9, 2e-320))
    assert (tiny.rel_l2, tiny.cosine) == pytest.approx((0.5, 1))
    assert only_row(np.float32([1e30, 3, -1e30]), np.zeros(3, "f4")).bias == 1
    many = only_row(np.ones(3_000_000, "f2"), np.zeros(3_000_000, "f2"))
    assert (many.mean_abs, many.bias) == (1, 1)
    mixed = only_row(np.array([2**53 + 1]), np.array([2.0**53]), check_dtype=False)
    assert mixed.max_abs == 1
    wide = only_row(np.array([2**63 - 1, 2**62]), np.array([-(2**63), 2**62 + 1]))
    assert (wide.max_abs, wide.mismatches, wide.max_ulps) == (2.0**64, 2, None)


@pytest.mark.parametrize("dtype", ["c8", "c16", "g", "G", ">f4", ml_dtypes.float8_e4m3fnuz])
def test_rarer_dtypes(dtype):
    a, b = np.array([1, 2, 0]).astype(dtype), np.array([1, 4, 0]).astype(dtype)
    row = only_row(a, b)
    assert (row.max_abs, row.max_index, row.mean_abs) == (2, (1,), 2 / 3)
    assert row.rel_l2 == pytest.approx(2 / 17**0.5)
    assert eqreg.equal(a, b, ulps=row.max_ulps)
    assert not eqreg.equal(a, b, ulps=row.max_ulps - 1)


def test_masks_patterns_and_moved_rows():
    a = {"id": np.array([7, 8, 9]), "x": np.array([[1.0, 1], [2, 2], [3, 3]]), "t": np.zeros(1)}
    b = {"id": np.array([9, 8]), "x": np.array([[3, 3.5], [2, 2]]), "t": np.ones(1)}
    found = eqreg.stats(a, b, align_by="id", ignore="t")
    assert (found[1].max_index, found[1].count) == ((2, 1), 4)
    assert (found.diff[-1].details["rows"], found.diff[-1].details["first"]["index"]) == (
        [2],
        [2, 1],
    )
    masked = only_row(a["x"], a["x"] * 2, at={"": {"where": np.array([True, True, False])}})
    assert (masked.count, masked.max_abs, masked.mean_abs) == (4, 2, 1.5)


def test_rows_outlast_the_limit_of_the_diff():
    a = {"steps": [np.zeros(2) for _ in range(1010)], "name": "a"}
    b = {"steps": [np.full(2, step + 1.0) for step in range(1010)], "name": "b"}
    found = eqreg.stats(a, b)
    assert (len(found), found.diff.truncated, str(found.diff[-1].path)) == (1010, True, "name")
    assert [row.path[1] for row in found if row.map] == list(range(12))  # All are as bad.
    assert found.sorted_by("max_abs")[0].max_abs == 1010


def test_a_series_leaves_room_for_other_pictures():
    a = {"steps": [np.ones(2)] * 40, "frame": np.ones(2)}
    b = {"steps": [np.full(2, step + 2.0) for step in range(40)], "frame": np.ones(2) + 1e-9}
    assert [row.path[-1] for row in eqreg.stats(a, b) if row.map] == [*range(29, 40), "frame"]


def test_sorting_and_json():
    a = {name: np.array([1.0, 2.0]) for name in ("same", "low", "turned", "nan")}
    b = dict(zip(a, np.array([[1, 2], [9, 18], [2, -1], [1, np.nan]]), strict=True))
    found = eqreg.stats(a, b)
    assert [row.path[0] for row in found.sorted_by("cosine")][:2] == ["nan", "turned"]
    assert [row.path[0] for row in found.sorted_by("bias")] == ["nan", "low", "turned", "same"]
    with pytest.raises(ValueError, match="choose from count"):
        found.sorted_by("path")
    report = json.loads(found.to_json(), parse_constant=pytest.fail)
    assert (report["rows"][1]["keys"], report["rows"][1]["max_index"]) == (["low"], [1])
    assert report["diff"] == json.loads(found.diff.to_json())
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["HWC", "CHW"])
def test_the_worst_image_of_a_batch_gets_thumbnails(axes):
    a = np.zeros((4, 200, 300, 3), "u1")
    a[..., 0] = 200
    b = a.copy()
    b[1, 0, 0, 0], b[2, 199, 4, 1] = 190, 99
    small = only_row(a.transpose(axes), b.transpose(axes)).thumbnails
    assert (small.index, small.height, small.width, small.left[:3]) == ((2,), 67, 100, b"\xc8\0\0")
    assert np.flatnonzero(np.frombuffer(small.difference, "u1")).tolist() == [66 * 100 + 1]
    assert only_row(a[0, :, :, 0] * 1.0, a[0, :, :, 0] * 2.0).thumbnails is None


def test_statistics_keep_no_input_and_take_bounded_memory(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    a = np.broadcast_to(np.float32(1), (2048, 2048))
    b = np.full((2048, 2048), 2, "f4").T
    assert peak_bytes(lambda b=b: eqreg.stats(a, b, rtol=0.1, ulps=1)) < 32 * MIB
    alive, found = weakref.ref(b), eqreg.stats([a], [b])
    del b
    assert alive() is None
    assert found[0].mismatches == 2048**2
