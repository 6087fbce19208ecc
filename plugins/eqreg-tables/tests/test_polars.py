import datetime as dt
import decimal

import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, verdict

pl = pytest.importorskip("polars")

NAN = float("nan")
POINT = pl.Struct({"x": pl.Float32, "tag": pl.String})
# For each dtype, two values that differ.
TYPED = [
    (pl.Boolean, False, True),
    (pl.Int64, 2**53, 2**53 + 1),
    (pl.UInt8, 0, 255),
    (pl.Int128, 2**100, 2**100 + 1),
    (pl.Float32, 0.0, NAN),
    (pl.Decimal(5, 2), decimal.Decimal(0), decimal.Decimal("0.01")),
    (pl.Date, 0, 1),
    (pl.Time, 0, 1),
    (pl.Duration("ns"), 0, 1),
    (pl.Datetime("ns"), 0, 1),
    (pl.Datetime("ms", "UTC"), 0, 1),
    (pl.String, "", "\0"),
    (pl.Binary, b"", b"\0"),
    (pl.Categorical, "", "a"),
    (pl.Enum(["a", "b"]), "a", "b"),
    (pl.List(pl.Float64), [], [None]),
    (pl.List(pl.Categorical), ["a"], ["b"]),
    (pl.List(pl.List(pl.Int8)), [[1], []], [[], [1]]),
    (pl.Array(pl.Int8, 2), [0, 0], [0, None]),
    (POINT, {"x": None, "tag": None}, {"x": 0.0, "tag": None}),
    (pl.List(POINT), [None], [{"x": NAN, "tag": None}]),
]


def rechunked(frame):
    return pl.concat(
        [frame[:1], pl.concat([frame, frame]).rechunk()[len(frame) + 1 :]], rechunk=False
    )


@pytest.mark.parametrize(("dtype", "x", "y"), TYPED, ids=lambda each: str(each)[:40])
def test_every_dtype_keeps_the_laws_and_gives_its_rows_in_any_order(dtype, x, y):
    def frame(*cells):
        return pl.Series("x", cells, dtype).to_frame()

    cells = [[x, y], [x, x], [x, None], [y, None], []]
    check_laws([frame(*each) for each in cells], plugin="tables", copy=rechunked)
    assert verdict(frame(x, None, y), frame(y, x, None), unordered=True)
    assert not verdict(frame(x, None, x)["x"], frame(x, None, None)["x"], unordered=True)


def test_names_and_dtypes_are_data():
    many = [str(number) for number in range(200)]
    check_laws(
        [
            pl.Series("a", ["0"]),
            pl.Series("b", ["0"]),
            pl.Series("a", ["0"], pl.Categorical),
            pl.Series("a", ["0"], pl.Enum(many)),
            pl.Series("a", ["0"], pl.Enum([*many[:99], "100", "99", *many[101:]])),
            pl.Series("a", [dt.datetime(2020, 1, 1)]),
            pl.Series("a", [dt.datetime(2020, 1, 1)]).dt.replace_time_zone("UTC"),
            pl.Series("a", [{"x": 1}], pl.Object),
            pl.Series("a", [{"x": 1.0}], pl.Object),
        ],
        copy=pl.Series.clone,
    )


def test_a_tolerance_reaches_into_a_list_column():
    def frame(last):
        return pl.DataFrame({"id": [1, 2], "log_probs": [[-0.5], [-1.5, last]]})

    assert verdict(frame(-2.0), frame(-2.0000001), atol=1e-5)
    assert findings(frame(-2.0), frame(-2.25), atol=1e-5) == [("log_probs[1]", "value")]
    assert verdict(frame(-2.0), frame(-2.0).reverse(), align_by="id")


def test_tables_of_three_libraries_meet_without_the_checks_of_class_and_dtype():
    pytest.importorskip("pyarrow")
    pytest.importorskip("pandas")
    frame = pl.DataFrame({"uid": ["p", None], "reward": [0.5, NAN]})
    for other in (frame.to_arrow(), frame.to_pandas()):
        assert not verdict(frame, other)
        assert verdict(frame, other, check_types=False, check_dtype=False)
        assert not verdict(frame.reverse(), other, check_types=False, check_dtype=False)


def test_a_query_is_not_run():
    with pytest.raises(eqreg.ComparisonError, match="collect"):
        eqreg.equal(pl.LazyFrame({"a": [1]}), pl.LazyFrame({"a": [1]}))
