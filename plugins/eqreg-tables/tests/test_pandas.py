import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, python, verdict

pd = pytest.importorskip("pandas")

NAN = float("nan")
# For each dtype, values that all differ.
TYPED = [
    ("float32", [0.0, 1.0, NAN]),
    ("int64", [2**53, 2**53 + 1]),
    ("bool", [False, True]),
    ("complex128", [0, 1j]),
    ("object", [None, NAN, pd.NA, 1, 1.0, "1", (1, 2)]),
    ("Int64", [0, 2**53, 2**53 + 1, None]),
    ("Float32", [0.0, 1.0, None]),
    ("boolean", [False, True, None]),
    ("str", ["", "nan", None]),
    ("string[python]", ["", "<NA>", None]),
    ("datetime64[ns]", [0, 1, None]),
    ("datetime64[ns, UTC]", [0, 1, None]),
    ("timedelta64[ns]", [0, 1, None]),
    ("period[D]", ["2020-01-01", "2020-01-02", None]),
    ("interval[float64, right]", [pd.Interval(0, 1), pd.Interval(0, 2), None]),
    ("Sparse[float64]", [0.0, 1.0, NAN]),
    (pd.CategoricalDtype(["a", "b"]), ["a", "b", None]),
    (pd.CategoricalDtype([0, 1]), [0, 1, None]),
    (pd.CategoricalDtype(pd.interval_range(0, 2)), [pd.Interval(0, 1), pd.Interval(1, 2), None]),
    ("float64[pyarrow]", [0.0, 1.0, None]),
]


def in_frame(series):
    return pd.DataFrame({"x": series})


@pytest.mark.parametrize("hold", [in_frame, pd.Index, lambda series: series.array])
@pytest.mark.parametrize(("dtype", "values"), TYPED, ids=lambda each: str(each)[:30])
def test_every_dtype_keeps_the_laws(dtype, values, hold):
    cells = [[values[0], each] for each in values] + [[]]
    check_laws([hold(pd.Series(each, dtype=dtype)) for each in cells], plugin="tables")


@pytest.mark.parametrize(("dtype", "values"), TYPED, ids=lambda each: str(each)[:30])
def test_every_dtype_gives_its_rows_in_any_order(dtype, values):
    a, b = (pd.Series(each, dtype=dtype) for each in (values, values[::-1]))
    assert verdict(a, b, unordered=True)
    assert verdict(in_frame(a), in_frame(b), unordered=True)
    assert not verdict(a, pd.Series([values[0], *values[:-1]], dtype=dtype), unordered=True)


def test_names_dtypes_and_labels_are_data():
    frame = pd.DataFrame({"a": [1, 2]})
    noted = frame.copy()
    noted.attrs["unit"] = "m"
    check_laws(
        [
            frame,
            noted,
            frame.astype("int32"),
            frame.astype("Int64"),
            frame.astype("category"),
            frame.astype(pd.CategoricalDtype([1, 2, 3])),
            frame.astype(pd.CategoricalDtype([1, 2], ordered=True)),
            frame.astype(pd.CategoricalDtype([2, 1], ordered=True)),
            frame.rename(columns={"a": 0}),
            frame.rename(columns={"a": 0.0}),
            frame.rename_axis("step"),
            frame.rename_axis(columns="metric"),
            frame.set_flags(allows_duplicate_labels=False),
            frame.set_axis([1, 2]),
            frame.set_axis([0.0, 1.0]),
            frame.set_axis(["p", "q"]),
            frame.assign(index=["p", "q"]),
            frame.assign(index=["p", "q"]).set_axis(["p", "q"]),
            frame.set_axis(pd.MultiIndex.from_tuples([("p", 0), ("p", 1)])),
            frame.set_axis(pd.MultiIndex.from_tuples([("p", 0), ("p", None)])),
            frame[["a", "a"]],
            frame[[]],
            frame.a,
            frame.a.rename("b"),
            frame.a.set_axis([1, 2]),
        ]
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (pd.Categorical(["a", None], ["a", "b"]), pd.Categorical(["a", None], ["b", "a"])),
        (pd.RangeIndex(1, 3), pd.Index([1, 2])),
        (pd.Series([5, 6]), pd.Series([5, 6], [0, 1])),
        (
            pd.MultiIndex([["a", "b"], [7]], [[0, 1], [0, 0]]),
            pd.MultiIndex([["z", "b", "a"], [7]], [[2, 1], [0, 0]]),
        ),
        (
            pd.arrays.IntegerArray(np.array([1, 5]), np.array([False, True])),
            pd.arrays.IntegerArray(np.array([1, 6]), np.array([False, True])),
        ),
        (pd.Series(["a", None], dtype="string[python]"), pd.Series(["a", None], dtype="string")),
    ],
)
def test_storage_leaves_no_trace(a, b):
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)


def test_binned_values_have_a_fingerprint():
    a, b = (pd.cut(pd.Series([0.5, x, None]), [0, 1, 2]) for x in (1.25, 1.5))
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)


def test_missing_markers():
    def frame(hole):
        return pd.DataFrame({"answer": pd.Series(["yes", hole], dtype=object), "score": [0.5, NAN]})

    assert verdict(frame(None), frame(None))
    assert findings(frame(None), frame(NAN)) == [("answer[1]", "type")]
    assert verdict({"a": pd.NA, "t": pd.NaT}, {"a": pd.NA, "t": pd.NaT})
    assert verdict(pd.NA, pd.NA, equal_nan=False)
    assert not verdict({"t": pd.NaT}, {"t": pd.NaT}, equal_nan=False)
    times = pd.Series([pd.NaT], dtype="datetime64[s, UTC]")
    assert not verdict(times, times.copy(), equal_nan=False)
    nan, null = (pd.arrays.FloatingArray(np.array([NAN]), np.array([x])) for x in (False, True))
    assert not verdict(nan, null)


@pytest.mark.parametrize(
    "hold",
    [
        lambda index: index,
        lambda index: pd.Series(0, index),
        lambda index: pd.DataFrame({"x": 0}, index),
    ],
)
@pytest.mark.parametrize("labels", [pd.Index, lambda each: pd.MultiIndex.from_arrays([each, each])])
def test_no_tolerance_loosens_a_label(hold, labels):
    for a, b in (([1, 2], [1, 3]), ([0.5, 1.0], [0.5, 1.0 + 1e-12])):
        assert not verdict(hold(labels(a)), hold(labels(b)), atol=5, max_mismatch=0.9)


def test_a_path_names_column_row_and_field():
    def frame(role, reward, label):
        chats = [[], [{"role": role}]]
        return pd.DataFrame({"chat": chats, "reward": [0.0, reward]}, index=["p", label])

    a, b = frame("user", 1.0, "q"), frame("tool", 1.5, "r")
    assert findings(a, b) == [
        ("chat[1][0].role", "value"),
        ("reward", "value"),
        ("index[1]", "value"),
    ]
    assert verdict(a, b, ignore=["chat", "index"], atol=0.5)
    assert findings(a.reward, b.reward) == [("values", "value"), ("index[1]", "value")]


def test_check_dtype_and_default_tolerances():
    plain = pd.Series([1, 2])
    for dtype in ("float32", "Int8", "Float64", "object", "category", "int64[pyarrow]"):
        assert not verdict(plain, plain.astype(dtype))
        assert verdict(plain, plain.astype(dtype), check_dtype=False)
        assert not verdict(plain + 1, plain.astype(dtype), check_dtype=False)
    for dtype in ("float32", "Float32", "float32[pyarrow]", "Sparse[float32]"):
        eqreg.assert_close(pd.Series([1.0], dtype=dtype), pd.Series([1.000005], dtype=dtype))
    big = pd.Series([151643, None], dtype="Int64")
    assert not verdict(big, big + 1, rtol=0.1)


class Run(pd.DataFrame):
    _metadata = ("seed",)


def run(seed):
    frame = Run({"uid": ["p", "q"]})
    frame.seed = seed
    return frame


@pytest.mark.parametrize("options", [{}, {"align_by": "uid"}, {"unordered": True}])
def test_a_subclass_has_its_own_attributes_compared(options):
    used = run(1)
    used.describe()
    assert verdict(run(1), used, **options)
    assert findings(run(1), run(2), **options) == [("seed", "value")]


def rollouts():
    return pd.DataFrame({"uid": [f"u{n}" for n in range(50)], "reward": np.arange(50) % 2.0})


@pytest.mark.parametrize("options", [{"align_by": "uid"}, {"unordered": True}])
@pytest.mark.parametrize("renumber", [True, False])
def test_rows_pair_in_any_order(options, renumber):
    frame = rollouts()
    shuffled = frame.sample(frac=1, random_state=0, ignore_index=renumber)
    assert not verdict(frame, shuffled)
    assert verdict(frame, shuffled, **options)
    shorter = shuffled[shuffled.uid != "u7"]
    (difference,) = eqreg.diff(
        frame, shorter.reset_index(drop=True) if renumber else shorter, **options
    )
    assert difference.kind == "extra"


def test_labels_travel_with_their_rows():
    frame = rollouts().set_index("uid")
    for value in (frame, frame.reward):
        assert verdict(value, value[::-1], unordered=True)
        assert not verdict(value, value.set_axis(value.index[::-1]), unordered=True)
    assert not verdict(rollouts(), rollouts().set_axis(range(1, 51)), align_by="uid")


def test_pandas_and_polars_need_no_arrow():
    pytest.importorskip("polars")
    code = """
import sys
sys.modules["pyarrow"] = None
import eqreg, pandas, polars
for frame in (pandas.DataFrame, polars.DataFrame):
    a, b = (frame({"a": ["x", None], "b": [[1.0], [x]], "c": [0.5, x]}) for x in (1.0, 2.0))
    print(len(eqreg.diff(a, b)), eqreg.equal(a, b, atol=1))
"""
    assert python(code).split() == ["2", "True"] * 2


def test_a_shuffled_series_matches_as_its_frame_does():
    series = pd.Series([1, 2, 3])
    assert verdict(series, series.iloc[[2, 0, 1]], unordered=True)
    assert not verdict(series, pd.Series([3, 1, 2], [0, 2, 1]), unordered=True)


def test_labels_that_cannot_be_hashed_are_refused():
    with pytest.raises(eqreg.ComparisonError, match="a dict cannot be a label"):
        eqreg.equal(pd.Index([{"a": 1}]), pd.Index([{"b": 1}]))


@pytest.mark.parametrize("maker", ["pandas:array", "polars:Series", "pyarrow:array"])
@pytest.mark.parametrize("flags", [[1, 0], [True, False]])
def test_a_lone_column_is_a_mask(maker, flags):
    library, name = maker.split(":")
    column = getattr(pytest.importorskip(library), name)
    a, b, c = ({"m": column(flags), "x": column(x)} for x in ([1, 2], [1, 3], [0, 2]))
    assert verdict(a, b, at={"x": {"where": "m"}})
    assert not verdict(a, c, at={"x": {"where": "m"}})


def test_a_span_is_the_same_after_it_was_printed():
    fresh, printed = pd.Timedelta("90s"), pd.Timedelta("90s")
    first = eqreg.fingerprint(printed)
    assert str(printed) == "0 days 00:01:30"
    assert verdict(fresh, printed)
    assert eqreg.fingerprint(printed) == first


def test_the_snapshot_of_a_series_has_its_checksums(tmp_path):
    value = {"series": pd.Series([1.5]), "array": pd.array([1]), "frame": pd.DataFrame({"x": [1]})}
    eqreg.save(value, tmp_path / "a.eqreg")
    assert eqreg.checksums(eqreg.load(tmp_path / "a.eqreg")) == eqreg.checksums(value)


def test_sparse_integers_are_not_rounded():
    check_laws([pd.arrays.SparseArray(np.array([n, 0], "u8")) for n in (2**53, 2**53 + 1)])


def test_a_labelled_series_is_a_mask():
    a, b, c = ({"m": pd.Series([1, 0], [7, 8]), "x": np.array(x)} for x in ([1, 2], [1, 3], [0, 2]))
    assert verdict(a, b, at={"x": {"where": "m"}})
    assert not verdict(a, c, at={"x": {"where": "m"}})


def test_the_frequency_of_an_index_is_data(tmp_path):
    days = pd.date_range("2020-01-06", periods=3, freq="D")
    dated, loose = (
        pd.DataFrame({"k": [1, 2, 3]}, x) for x in (days, pd.DatetimeIndex(days.values))
    )
    assert findings(dated, loose) == findings(dated.k, loose.k) == [("index.freq", "extra")]
    assert not verdict(dated.T, loose.T)
    assert verdict(dated, loose, ignore="**.freq")
    assert eqreg.fingerprint(dated) != eqreg.fingerprint(loose)
    assert eqreg.fingerprint(dated, ignore="**.freq") == eqreg.fingerprint(loose)

    eqreg.save(dated, tmp_path / "dated.eqreg")
    for value in (dated, eqreg.load(tmp_path / "dated.eqreg")):
        assert not verdict(value, loose)
        assert verdict(value, dated.iloc[[2, 0, 1]], align_by="k")
        assert verdict(value, dated.iloc[[2, 0, 1]], unordered=True)

    a, b = (pd.bdate_range(days[0], periods=2, freq="C", holidays=[x]) for x in ("2021", "2022"))
    assert findings(a, b) == [("freq", "value")]


@pytest.mark.parametrize("make", [pd.DataFrame, pd.Series, pd.Index])
def test_public_attributes_hung_on_a_frame_are_data(make):
    a, b = make(["x"]), make(["x"])
    getattr(a, "plot", None), getattr(a, "str", None)
    assert verdict(a, b)
    a.unit, b.unit = "m", "s"
    assert findings(a, b) == [("unit", "value")]


def test_only_at_lets_a_tolerance_reach_categories_and_labels(tmp_path):
    a, b = (
        pd.DataFrame({"lr": pd.Categorical(rates), "loss": [1.0, 2 + rates[0]]}, index=rates)
        for rates in ([1e-4, 1e-5], [1e-5, 1e-4])
    )
    eqreg.save(a, tmp_path / "a.eqreg")
    for left in (a, eqreg.load(tmp_path / "a.eqreg")):
        assert [path for path, _ in findings(left, b, atol=1e-3)] == ["lr[0]", "lr[1]", "index"]
        assert verdict(left, b, atol=1e-3, at={"lr": {"atol": 1e-3}, "index": {"atol": 1e-3}})
    assert not verdict(a.lr.array, b.lr.array, atol=1e-3)


def test_a_null_meets_the_missing_value_among_objects():
    nullable = pd.DataFrame({"n": pd.array([4, None], "Int32")})
    loose = {"check_dtype": False, "check_types": False}
    assert verdict(nullable, nullable.astype(object), **loose)
    assert not verdict(nullable, pd.DataFrame({"n": [4, np.nan]}, dtype=object), **loose)
    assert not verdict(pd.NA, None)


def test_nan_against_a_null_is_reported_as_a_number():
    frame = pd.DataFrame({"x": [1.0, np.nan]})
    [found] = eqreg.diff(frame, frame.convert_dtypes(), check_dtype=False, check_types=False)
    assert found.message.startswith("nan != None")
    assert "ndarray" not in found.message


def test_an_attribute_that_hides_a_method_is_data_and_a_sort_order_is_not():
    a, b = pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [1]})
    a.mean, b.mean = 0.0, 5.0
    assert not verdict(a, b)
    assert verdict(*(pd.MultiIndex.from_arrays([[1, 2]], sortorder=n) for n in (None, 0)))
