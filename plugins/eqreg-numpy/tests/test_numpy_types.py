import copy
import datetime as dt

import ml_dtypes
import numpy as np
import pytest
from numpy import nan
from numpy.dtypes import StringDType

import eqreg
from tests.strategies import object_array
from tests.support import findings, verdict

ANY_TYPE, ANY_DTYPE = {"check_types": False}, {"check_dtype": False}
PADDED = np.dtype([("a", "u1"), ("b", "f8")], align=True)
LONG = np.longdouble(1) + np.finfo(np.longdouble).eps


class Quantity(np.ndarray):
    pass


def quantity(unit):
    array = np.ones(2).view(Quantity)
    array.unit = unit
    return array


def padded(filler):
    array = np.full(PADDED.itemsize, filler, "u1").view(PADDED)
    array[0] = (1, nan)
    return array


def masked_record(hidden, shown):
    return np.ma.array([(hidden, shown)], dtype="i4,f4", mask=[(True, False)])


def boxed(value):
    array = np.empty((), object)
    array[()] = value
    return array


def after(rng, step):
    step(rng)
    return rng


def spare_gaussian(value):
    rng = np.random.RandomState(0)
    rng.set_state((*rng.get_state()[:3], 1, value))
    return rng


SAME = {
    "byte order": (np.array([1.5], ">f4"), np.array([1.5], "<f4"), {}),
    "strides": (np.arange(6).reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3)), {}),
    "string width": (np.array(["a", ""], "U1"), np.array(["a", ""], ">U9"), {}),
    "bytes width": (np.array([b"a"], "S1"), np.array([b"a"], "S9"), {}),
    "padding": (padded(0), padded(255), {}),
    "record scalars": (padded(0)[0], padded(255)[0], {}),
    "bool bytes": (np.uint8([1, 0]).view(bool), np.uint8([7, 0]).view(bool), {}),
    "NaN payloads": (np.uint32([0x7FC00000]).view("f4"), np.uint32([0xFFC00001]).view("f4"), {}),
    "signed zero": (np.array([0.0, 0j]), -np.array([0.0, 0j]), {}),
    "int4 high bits": (
        np.uint8([1]).view(ml_dtypes.int4),
        np.uint8([0xF1]).view(ml_dtypes.int4),
        {},
    ),
    "long double": (np.array([LONG, nan]), np.array([LONG, -nan]), {}),
    "many axes": (np.ones((1,) * 40), np.ones((1,) * 40), {}),
    "matrix": (*(np.array([[1, None]]).view(np.matrix) for _ in range(2)), {}),
    "NaT": (np.array(["NaT"], "M8[s]"), np.array(["NaT"], "M8[s]"), {}),
    "NaT scalars": (np.timedelta64("NaT", "s"), np.timedelta64("NaT", "s"), {}),
    "time units": (np.array(["2020"], "M8[D]"), np.array(["2020"], "M8[ns]"), ANY_DTYPE),
    "raw bytes": (np.void(b"ab"), np.void(b"ab"), {}),
    "long long": (np.longlong(1), np.int64(1), {}),
    "StringDType": (*(np.array([["x" * 99]], StringDType()) for _ in range(2)), {}),
    "StringDType meets fixed": (np.array(["a"], StringDType()), np.array(["a"]), ANY_DTYPE),
    "objects meet numbers": (np.array([1, 2], object), np.array([1, 2]), ANY_DTYPE),
    "objects with tolerance": (object_array([[1.0]]), object_array([[1.1]]), {"atol": 0.2}),
    "0-d objects": (boxed([nan]), boxed([nan]), {}),
    "0-d object meets scalar": (boxed("a"), "a", ANY_TYPE),
    "no mask": (np.ma.array([1]), np.ma.array([1], mask=[False], fill_value=7), {}),
    "all masked": (np.ma.array([1], mask=True), np.ma.array([2], mask=True), {}),
    "masked objects": (*(np.ma.array([x, "b"], object, mask=[1, 0]) for x in (1, None)), {}),
    "masked records": (masked_record(1, nan), masked_record(2, nan), {}),
    "masked scalars": (*(list(np.ma.array([1, x], mask=[0, 1])) for x in (2, 3)), {}),
    "masked rows": (masked_record(1, nan)[0], masked_record(2, nan)[0], {}),
    "masked text": (*(np.ma.array(["a", x], mask=[0, 1]) for x in ("b", "long")), {}),
    "masked when types are off": (*(np.ma.array([1, x], mask=[0, 1]) for x in (2, 3)), ANY_TYPE),
    "long long dtype": (np.dtype("q"), np.dtype("i8"), {}),
    "masked meets plain": (np.ma.array([1]), np.array([1]), ANY_TYPE),
    "units": (quantity("m"), quantity("m"), {}),
    "array meets lists": (np.eye(2, dtype="f4"), [[1, 0], (0, 1.0)], ANY_TYPE),
    "text array meets list": (np.array(["a"]), ["a"], ANY_TYPE),
    "0-d meets scalar": (np.array(2, "u1"), 2.0, ANY_TYPE),
    "scalars meet": (np.int8(2), np.float32(2), ANY_TYPE),
    "time meets date": (np.datetime64("2020-01-02"), dt.date(2020, 1, 2), ANY_TYPE),
    "dtypes": (np.dtype("f4"), np.dtype(np.float32), {}),
    "generators": (np.random.default_rng(1), np.random.default_rng(1), {}),
    "legacy generators": (np.random.RandomState(1), np.random.RandomState(1), {}),
}

DIFFERENT = {
    "same bytes, other dtype": (np.zeros(2, "i4"), np.zeros(2, "f4"), {}),
    "same bytes, other shape": (np.zeros((2, 3)), np.zeros((3, 2)), {}),
    "same buffer, transposed": (np.arange(4).reshape(2, 2), np.arange(4).reshape(2, 2).T, {}),
    "empty shapes": (np.zeros((0, 2), object), np.zeros((0, 3), object), {}),
    "same NaN bytes": (np.array([nan]), np.array([nan]), {"equal_nan": False}),
    "wrapping gap": (np.int64([2**63 - 1]), np.int64([-(2**63)]), {"atol": 1}),
    "wrapping sign": (np.uint64([2**64 - 1]), np.int64([-1]), ANY_DTYPE),
    "float16 infinity": (np.float16(np.inf), 1e10, ANY_TYPE),
    "complex NaN": (np.array([complex(nan, 1)]), np.array([complex(2, nan)]), {}),
    "long double": (np.array([LONG]), np.ones(1, np.longdouble), {}),
    "long strings": (*(np.array([c * 99], StringDType()) for c in "ab"), {}),
    "strings after a NUL": (*(np.array([f"a\0{c}"], StringDType()) for c in "bc"), {}),
    "time and object number": (np.array([5], "M8[ns]"), np.array([5], object), ANY_DTYPE),
    "0-d time and object number": (np.array(5, "M8[ns]"), np.array(5, object), ANY_DTYPE),
    "NaT and None": (np.array(["NaT"], "M8[s]"), np.array([None]), ANY_DTYPE),
    "0-d and dict": (np.array(1), {(): 1}, ANY_TYPE),
    "patterns stop at masked values": (np.ma.array([1]), np.ma.array([2]), {"ignore": "**.data"}),
    "patterns stop at masks": (
        *(np.ma.array([0], mask=[x]) for x in (0, 1)),
        {"ignore": "**.mask"},
    ),
    "masked zeros": (np.ma.array([0], mask=True), np.array([0]), ANY_TYPE),
    "masks when types are off": (*(np.ma.array([0, 0], mask=[x, 1]) for x in (0, 1)), ANY_TYPE),
    "text and bytes": (np.array(["a"]), np.array([b"a"]), ANY_DTYPE),
    "text and numbers": (np.array(["1"]), np.array([1]), ANY_DTYPE),
    "time overflow": (
        np.datetime64("3000-01-01"),
        np.datetime64(int(np.datetime64("3000-01-01", "s").astype(int)) * 10**9 - 2**65, "ns"),
        ANY_DTYPE,
    ),
    "time remainder": (np.datetime64("2020-01-01"), np.datetime64("2020-01-01T00:01"), ANY_DTYPE),
    "years and days": (np.array([1], "m8[Y]"), np.array([365], "m8[D]"), ANY_DTYPE),
    "times and atol": (np.timedelta64(1, "s"), np.timedelta64(2, "s"), {"atol": 5}),
    "time and number": (np.timedelta64(1, "ns"), 1, ANY_TYPE),
    "NaT when asked": (*(np.array(["NaT"], "M8[s]") for _ in range(2)), {"equal_nan": False}),
    "field names": (np.zeros(1, [("a", "i4")]), np.zeros(1, [("b", "i4")]), ANY_DTYPE),
    "field dtypes": (np.zeros(1, [("a", "i4")]), np.zeros(1, [("a", "f4")]), {}),
    "objects do not broadcast": (object_array([np.array([1])]), object_array([1]), ANY_TYPE),
    "objects and numbers": (np.array([1], object), np.array([1]), {}),
    "masked records": (masked_record(1, 1), masked_record(1, 2), {}),
    "masked against plain": (np.ma.array([1], mask=True), np.array([1]), ANY_TYPE),
    "masked units": (np.ma.array(quantity("m")), np.ma.array(quantity("s")), {}),
    "units": (quantity("m"), quantity("s"), {}),
    "subclass": (quantity("m"), np.ones(2), {}),
    "float64 and float": (np.float64(1), 1.0, {}),
    "scalar and 0-d": (np.float64(1), np.array(1.0), {}),
    "array and longer list": (np.ones(1), [1, 1], ANY_TYPE),
    "0-d and list": (np.array(1), [1], ANY_TYPE),
    "dtypes": (np.dtype("M8[s]"), np.dtype("M8[ms]"), {}),
    "seeds": (np.random.default_rng(1), np.random.default_rng(2), {"atol": 2**200}),
    "spawns": (
        np.random.default_rng(1),
        after(np.random.default_rng(1), lambda rng: rng.spawn(1)),
        {},
    ),
    "spare Gaussian": (spare_gaussian(0.5), spare_gaussian(0.6), {"atol": 1}),
}


@pytest.mark.parametrize(("a", "b", "options"), SAME.values(), ids=SAME)
def test_same(a, b, options):
    assert verdict(a, b, **options)
    assert options or eqreg.fingerprint(a) == eqreg.fingerprint(b)


@pytest.mark.parametrize(("a", "b", "options"), DIFFERENT.values(), ids=DIFFERENT)
def test_different(a, b, options):
    assert not verdict(a, b, **options)
    assert "equal_nan" in options or eqreg.fingerprint(a) != eqreg.fingerprint(b)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint2"])
def test_ml_dtypes(name):
    a, b = (np.array([1, last], getattr(ml_dtypes, name)) for last in (2, 3))
    assert verdict([a, a[1]], [a.copy(), a[1]])
    assert verdict([a, a[1]], [b, b[1]], atol=1)
    assert eqreg.diff(a, b)[0].details["largest"]["gap"] == 1
    assert findings(a, a.astype("f4")) == [("<root>", "dtype")]


def test_memmap_is_an_ndarray(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3))
    assert verdict(np.load(tmp_path / "a.npy", mmap_mode="r"), np.arange(3))


def test_paths_name_rows_and_fields():
    a = np.zeros((2, 2), [("loss", "f4"), ("info", object)])
    b = copy.deepcopy(a)
    b["loss"][1, 0], b["info"][0, 1] = 1, 5
    assert findings(a, b) == [("loss", "value"), ("info[0][1]", "value")]
    assert verdict(a, b, at={"": {"where": np.eye(2, dtype=bool)}})


@pytest.mark.parametrize("options", [{}, ANY_TYPE])
def test_a_0d_array_that_holds_itself(options):
    a, b = boxed(None), boxed(None)
    a[()], b[()] = [a], [b]
    assert verdict(a, b, **options)


def test_a_masked_subclass_counts_its_own_state_and_not_its_storage():
    class Lengths(np.ma.MaskedArray):
        pass

    a, b = Lengths([1.0, 2], mask=[0, 1], fill_value=3), Lengths([1.0, 5], [0, 1], hard_mask=True)
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    a._optinfo["unit"] = "m"
    assert not verdict(a, b)
