import datetime as dt
import decimal
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, seeded, verdict

pa = pytest.importorskip("pyarrow")

NAN = float("nan")
POINT = pa.struct({"x": pa.float32(), "tag": pa.string()})
# For each type, two values that differ.
TYPED = [
    (pa.bool_(), False, True),
    (pa.int8(), 0, -1),
    (pa.int64(), 2**53, 2**53 + 1),
    (pa.uint64(), 0, 2**64 - 1),
    (pa.float16(), np.float16(0), np.float16(NAN)),
    (pa.float32(), 0.0, NAN),
    (pa.float64(), 0.0, NAN),
    (pa.decimal128(5, 2), decimal.Decimal(0), decimal.Decimal("0.01")),
    (pa.date32(), 0, 1),
    (pa.date64(), 0, 86_400_000),
    (pa.time32("s"), 0, 1),
    (pa.time64("ns"), 0, 1),
    (pa.duration("ns"), 0, 1),
    (pa.timestamp("s"), 0, 10**12),
    (pa.timestamp("ns"), 0, 1),
    (pa.timestamp("ns", "UTC"), 0, 1),
    (pa.month_day_nano_interval(), (1, 0, 0), (0, 30, 0)),
    (pa.string(), "", "\0"),
    (pa.large_string(), "", "None"),
    (pa.string_view(), "", "a string that is too long to be inlined"),
    (pa.binary(), b"", b"\0"),
    (pa.binary(2), b"\0\0", b"\0a"),
    (pa.uuid(), bytes(16), b"a" * 16),
    (pa.dictionary(pa.int8(), pa.string()), "", "a"),
    (pa.dictionary(pa.int8(), pa.float64()), 0.0, NAN),
    (pa.run_end_encoded(pa.int32(), pa.float64()), 0.0, NAN),
    (pa.list_(pa.float64()), [], [None]),
    (pa.large_list(pa.float32()), [0.0, None], [0.0, NAN]),
    (pa.list_view(pa.int8()), [0], [0, 0]),
    (pa.list_(pa.int8(), 2), [0, 0], [0, None]),
    (pa.list_(pa.list_(pa.int8())), [[1], []], [[], [1]]),
    (pa.list_(pa.timestamp("ns")), [0], [1]),
    (pa.list_(pa.string_view()), ["a", None], [None, "a"]),
    (pa.map_(pa.string(), pa.float64()), [("a", NAN)], [("b", NAN)]),
    (POINT, {"x": None, "tag": None}, {"x": 0.0, "tag": None}),
    (pa.list_(POINT), [None], [{"x": None, "tag": None}]),
]


def rechunked(array):
    """Store the same values in other chunks, at other offsets."""
    padded = pa.concat_arrays([array, array])
    return pa.chunked_array([padded[:1], padded[:0], padded[len(array) + 1 :]])


@pytest.mark.parametrize(("kind", "x", "y"), TYPED, ids=lambda each: str(each)[:40])
def test_every_type_keeps_the_laws_however_it_is_chunked(kind, x, y):
    cells = [[x, y], [x, x], [x, None], [y, None], []]
    check_laws([pa.array(each, kind) for each in cells], plugin="tables", copy=rechunked)


@pytest.mark.parametrize(("kind", "x", "y"), TYPED, ids=lambda each: str(each)[:40])
def test_every_type_gives_its_rows_in_any_order(kind, x, y):
    def table(*cells):
        return pa.table({"uid": [repr(cell) for cell in cells], "value": pa.array(cells, kind)})

    assert verdict(table(x, None, y), table(y, x, None), unordered=True)
    assert verdict(table(x, None, y), table(y, x, None), align_by="uid")
    assert not verdict(table(x, None, x), table(x, None, None), unordered=True)


def test_types_and_names_are_data():
    arrays = [pa.array([None], kind) for kind, _, _ in TYPED]
    assert len(set(map(eqreg.fingerprint, arrays))) == len(arrays)
    check_laws(
        [
            pa.table({"a": [1]}),
            pa.table({"b": [1]}),
            pa.table({"a": [1.0]}),
            pa.table({"a": [1], "b": [1]}),
            pa.table([[1], [2]], names=["a", "a"]),
            pa.table([[2], [1]], names=["a", "a"]),
            pa.table([[1], [2]], names=["a", "a#2"]),
            pa.table({"a": [1]}, metadata={"split": "test"}),
            pa.table([[1]], pa.schema([pa.field("a", pa.int64(), metadata={"unit": "m"})])),
            pa.table({"a": [1]}).select([]),
            pa.table({}),
        ],
        copy=lambda table: table.select(range(table.num_columns)),
    )


def test_null_is_not_nan_and_matches_itself():
    nan, null = (pa.table({"reward": [1.0, hole]}) for hole in (NAN, None))
    assert findings(nan, null) == [("reward[1]", "type")]
    assert verdict(nan, pa.table({"reward": [1.0, NAN]}))
    assert not verdict(nan, nan, equal_nan=False)
    assert verdict(null, pa.table({"reward": [1.0, None]}), equal_nan=False)
    assert verdict(nan, null, at={"reward": {"where": np.array([True, False])}})


def test_what_lies_under_a_null_is_storage():
    def hiding(value):
        mask = pa.array([False, True])
        return pa.table(
            {
                "flat": pa.array(np.array([1, value]), mask=np.array([False, True])),
                "struct": pa.StructArray.from_arrays([[1, value]], ["x"], mask=mask),
                "list": pa.ListArray.from_arrays([0, 1, 2], [1, value], mask=mask),
            }
        )

    assert verdict(hiding(5), hiding(6))
    assert eqreg.fingerprint(hiding(5)) == eqreg.fingerprint(hiding(6))


def test_codes_are_storage_and_an_order_of_categories_is_data():
    def coded(codes, categories, width="int8", **keywords):
        return pa.DictionaryArray.from_arrays(pa.array(codes, width), categories, **keywords)

    a, b = coded([0, 1, None], ["x", "y"]), coded([2, 0, 1], ["y", None, "x", "z"], "int32")
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    assert not verdict(coded([0], ["x", "y"]), coded([0], ["y", "x"]))
    up, down = coded([0], ["x", "y"], ordered=True), coded([1], ["y", "x"], ordered=True)
    assert findings(up, down) == [("<root>", "dtype")]
    assert not verdict(*(pa.ListArray.from_arrays([0, 1], each) for each in (up, down)))


def test_a_union_tells_its_members_apart():
    def union(code):
        return pa.UnionArray.from_sparse(pa.array([code], "int8"), [pa.array([1]), pa.array([1])])

    check_laws([union(0), union(1)])


def test_a_path_names_column_row_and_field():
    def table(x, role, last):
        return pa.table(
            {
                "chat": [[], [{"role": "user"}, {"role": role}]],
                "log_probs": [[-0.5], [-1.5, last]],
                "point": pa.array([None, {"x": x, "tag": "a"}], POINT),
                "reward": [None, last],
            }
        )

    a = table(1.0, "tool", -2.0)
    assert findings(a, table(1.5, "user", -2.25)) == [
        ("chat[1][1].role", "value"),
        ("log_probs[1]", "value"),
        ("point[1].x", "value"),
        ("reward", "value"),
    ]
    assert verdict(a, table(1.25, "tool", -2.25), atol=0.25)
    assert verdict(a, table(1.5, "user", -2.0), ignore="**.role", at={"point[*].x": {"atol": 1}})
    assert eqreg.diff(a, table(1.0, "tool", 0.0))[-1].details["first"]["index"] == [1]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"x": x}])
@pytest.mark.parametrize("ignore", [(), "**.nothing"])
def test_the_default_tolerance_and_check_dtype_reach_inside(wrap, ignore):
    def array(number):
        return pa.array([wrap(number), None])

    single, near = array(np.float32(1)), array(np.float32(1.000005))
    eqreg.assert_close(single, near, ignore=ignore)
    assert not verdict(array(1.0), array(1.000005), rtol=None, atol=None, ignore=ignore)
    for other in (array(1.0), array(1)):
        assert not verdict(single, other, ignore=ignore)
        assert verdict(single, other, check_dtype=False, ignore=ignore)
    assert not verdict(single, array(2), check_dtype=False, ignore=ignore)


def test_an_aware_time_never_equals_a_naive_one():
    def at(zone, unit="s"):
        return pa.array([dt.datetime(2020, 1, 1)], pa.timestamp(unit, zone))

    assert not verdict(at("UTC"), at("Asia/Tokyo"))
    assert verdict(at("UTC"), at("Asia/Tokyo", "ns"), check_dtype=False)
    assert not verdict(at("UTC"), at(None), check_dtype=False)


def test_a_batch_is_a_table_and_columns_are_keys():
    table = pa.table({"a": [1, 2], "b": ["x", None]})
    assert verdict(table, table.to_batches()[0])
    assert verdict(table, table.select(["b", "a"]))
    assert not verdict(table, table.select(["b", "a"]), check_key_order=True)
    assert verdict(table, {"a": np.array([1, 2]), "b": ["x", None]}, check_types=False)
    assert not verdict(pa.array([1, None]), np.array([1, 0]), check_types=False)
    assert findings(table, table[:1]) == [("<root>", "meta")]


@pytest.mark.parametrize("flag", [int, bool])
def test_a_column_is_a_mask_for_another(flag):
    def table(x):
        return pa.table(
            {
                "done": [flag(1), flag(0)],
                "reward": [1.0, x],
                "mask": [[flag(1), flag(0)], [flag(1)]],
                "log_probs": [[-0.5, x], [-1.5]],
            }
        )

    at = {"reward": {"where": "done"}, "log_probs": {"where": "mask"}}
    assert verdict(table(1.0), table(2.0), at=at)
    assert verdict(table(1.0), table(2.0).take([1, 0]), at=at, align_by="done")
    assert not verdict(table(1.0), table(2.0), at={**at, "log_probs": {"where": "done"}})


def test_a_column_of_lists_is_one_array_for_an_allowance():
    a, b = (pa.array([[0.0] * 9, [], [last]]) for last in (1.0, 2.0))
    assert verdict(a, b, max_mismatch=0.2)
    assert not verdict(a, b, max_mismatch=0.05)
    assert [(row.count, row.mismatches) for row in eqreg.stats(a, b)] == [(10, 1)]


def test_nulls_do_not_dilute_an_allowance():
    a, b = (pa.array([*[None] * 9, last]) for last in (1.0, 2.0))
    assert not verdict(a, b, max_mismatch=0.5)


def test_an_allowance_covers_a_whole_column():
    values = np.zeros(100_000)
    changed = values.copy()
    changed[:900] = 1
    for mask in (None, np.arange(len(values)) == 5000):
        a, b = (pa.table({"x": pa.array(each, mask=mask)}) for each in (values, changed))
        assert verdict(a, b, max_mismatch=0.01)
        assert not verdict(a, b, max_mismatch=0.005)
        assert [row.mismatches for row in eqreg.stats(a, b)] == [900]


@pytest.mark.parametrize("wrap", [str, lambda x: [x], lambda x: {"x": x}])
def test_a_difference_is_found_in_the_last_block(wrap):
    cells = [wrap(number) for number in range(20_000)]
    a, b = pa.array(cells), pa.array([*cells[:-1], wrap(-1)])
    assert [each.path[0] for each in eqreg.diff(a, b)] == [19_999]


numbers = st.none() | st.sampled_from([0.0, -0.0, 0.5, 2.0, NAN, math.inf])
records = st.none() | st.fixed_dictionaries({"x": st.none() | st.lists(numbers, max_size=2)})
columns = st.lists(st.none() | st.lists(records, max_size=2), min_size=2, max_size=2)


@seeded
@given(columns, columns, st.sampled_from([0, 1]), st.booleans(), st.booleans())
def test_a_nested_column_compares_as_its_python_values(a, b, atol, equal_nan, same):
    options = {"atol": atol, "equal_nan": equal_nan}
    kind = pa.list_(pa.struct({"x": pa.list_(pa.float64())}))
    left, right = pa.array(a, kind), pa.array(a if same else b, kind)
    expected = eqreg.equal(left.to_pylist(), right.to_pylist(), **options)
    assert verdict(left, rechunked(right), **options) == expected


@pytest.mark.parametrize("key", ["unit", "pandas_split", "huggingface", "ARROW:extension:metadata"])
def test_metadata_are_data_at_any_depth(key):
    def holders(text):
        field = pa.field("x", pa.int8(), metadata={key: text})
        nested = [pa.struct([field]), pa.list_(field), pa.map_(pa.string(), field)]
        schemas = [pa.schema([field]), pa.schema([], {key: text})]
        schemas += [pa.schema({"x": kind}) for kind in nested]
        tables = [pa.table([pa.nulls(1, kind) for kind in each.types], each) for each in schemas]
        return [field, *schemas, *tables]

    for a, same, other in zip(holders("m"), holders("m"), holders("km"), strict=True):
        assert verdict(a, same)
        assert not verdict(a, other)


def test_the_order_of_categories_in_a_map_is_data():
    def ranked(*labels):
        values = pa.DictionaryArray.from_arrays([0], labels, ordered=True)
        return pa.MapArray.from_arrays([0, 1], pa.array(["k"]), values)

    assert verdict(ranked("a", "b", "c"), ranked("a", "b", "c"))
    assert not verdict(ranked("a", "b", "c"), ranked("a", "c", "b"))


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("s", "UTC"), pa.duration("us")])
def test_the_time_that_numpy_reads_as_nat_is_no_null(kind):
    assert not verdict(pa.array([-(2**63)], kind), pa.array([None], kind))


def test_the_shape_of_a_tensor_counts_without_its_dtype():
    def tensors(*shape, dtype="f8"):
        return pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones(shape, dtype))

    assert verdict(tensors(1, 2, 3), tensors(1, 2, 3, dtype="f4"), check_dtype=False)
    assert not verdict(tensors(1, 2, 3), tensors(1, 3, 2), check_dtype=False)


def test_a_time_of_day_is_no_duration():
    time, span = pa.time64("us"), pa.duration("us")
    assert not verdict(pa.array([5], time), pa.array([5], span), check_dtype=False)
    assert not verdict(
        pa.array([[5]], pa.list_(time)), pa.array([[5]], pa.list_(span)), check_dtype=False
    )
    assert verdict(pa.array([5], time), pa.array([5000], pa.time64("ns")), check_dtype=False)
