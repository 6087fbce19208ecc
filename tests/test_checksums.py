import collections
import dataclasses
import itertools
import struct
import threading

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128_intdigest

import eqreg
from tests.support import MIB, peak_bytes, seeded

pytestmark = pytest.mark.usefixtures("either_path")

WRAP = 1 << 64


def checksum(array):
    [text] = eqreg.checksums(array).values()
    return text


def splitmix(number):
    state = (number + 1) * 0x9E3779B97F4A7C15 % WRAP
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % WRAP
    state = (state ^ state >> 27) * 0x94D049BB133111EB % WRAP
    return state ^ state >> 31


def as_documented(array, code):
    """Follow docs/formats.md with Python's own integers. `code` is a format of `struct`."""
    values = array.reshape(-1).tolist()
    if array.dtype.kind == "c":
        values = [part for value in values for part in (value.real, value.imag)]
    raw = struct.pack(f"<{len(values)}{code}", *values)
    words = struct.unpack(f"<{len(raw) // 2}h", raw)
    header = xxh3_128_intdigest(f"{array.dtype} {','.join(map(str, array.shape))}".encode())
    text = "c1:"
    for lane, total in enumerate(divmod(header, WRAP)):
        for position, word in enumerate(words):
            line, column = divmod(position, 256)
            column_key = ((splitmix(4 * column + lane) + WRAP // 2) % WRAP - WRAP // 2) >> 33
            total += word * column_key * splitmix(4 * line + 2 + lane)  # noqa: PLW2901
        text += f"{total % WRAP:016x}"
    return text


CODES = {
    "bool": "h", "int8": "h", "uint8": "h", "int16": "h", "uint16": "H", "int32": "i",
    "uint32": "I", "int64": "q", "uint64": "Q", "bfloat16": "f", "float8_e4m3fn": "f",
    "float16": "f", "float32": "f", "float64": "d", "complex64": "f", "complex128": "d",
}  # fmt: skip


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("shape", [(), (0, 2), (7, 43)], ids=str)
def test_the_format_is_the_documented_one(dtype, shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape) if CODES[dtype] in "fd" else rng.integers(-99, 99, shape)
    array = np.asarray(values).astype(getattr(ml_dtypes, dtype, dtype))
    assert checksum(array) == as_documented(array, CODES[dtype])


def test_the_generator_is_splitmix64():
    assert splitmix(0) == 0xE220A8397B1DCDAF


def test_pinned_values():
    value = {"w": np.arange(6, dtype="f4").reshape(2, 3), "step": 7, "none": [], "s": np.array("a")}
    assert eqreg.checksums(value) == {
        "w": "c1:b80f17b81b8d02ed39ce5a37b42af386",
        "step": "c1:06654fcea2b3de99010219be278e37d8",
        "none": "c1:5474379c35161f89d94e6dd677c5aa21",
        "s": "c1:59b40e6d5eb99ff2e879d365d185124c",
    }


class InBlocks(eqreg.ArrayComparator):
    sliceable = True

    def __init__(self, size):
        self.size = size

    def to_numpy(self, array):
        return array

    def block_size(self, array):
        return self.size


def registry_with(comparator):
    registry = eqreg.Registry()
    registry.register(np.ndarray, comparator)
    return registry


@seeded
@given(st.integers(1, 700), st.sampled_from(["u1", "f4", "i8", "c16"]))
def test_blocks_make_no_difference(size, dtype):
    array = np.arange(1500).astype(dtype).reshape(3, 5, 100)
    assert eqreg.checksums(array, registry=registry_with(InBlocks(size))) == eqreg.checksums(array)


def test_equal_arrays_have_one_checksum_however_they_are_stored():
    a = np.array([[0.0, np.nan], [1.5, np.inf]])
    other_nan = np.array([[-0.0, -np.nan], [1.5, np.inf]])
    stored = [other_nan, a.astype(">f8"), np.asfortranarray(a), np.repeat(a, 2, 1)[:, ::2]]
    assert set(map(checksum, stored)) == {checksum(a)}
    assert checksum(np.uint8([2, 0]).view(bool)) == checksum(np.array([True, False]))
    assert checksum(np.array(["a"], "U9")) == checksum(np.array(["a"]))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "f4", "f8", "g", "c8"])
def test_signs_and_order_count(dtype):
    """Under a sum of whole words, two flipped signs cancel, and so do some swaps."""
    places, seen = [0, 1, 128, 129, 256, 1024], []
    for signs in itertools.product((1, -1), repeat=len(places)):
        array = np.ones(1025, dtype)
        array[places] = signs
        seen.append(checksum(array))
    for order in itertools.permutations(places[:5]):
        array = np.zeros(1025, dtype)
        array[list(order)] = [1, 2, 3, 4, 5]
        seen.append(checksum(array))
    for lane in (slice(3, 19), slice(19, 35)):
        assert len({text[lane] for text in seen}) == len(seen)


@dataclasses.dataclass
class Point:
    x: object


@dataclasses.dataclass
class Other:
    x: object


class Tagged(dict):
    def __init__(self, items, **attributes):
        super().__init__(items)
        vars(self).update(attributes)


@dataclasses.dataclass(frozen=True, repr=False)
class Mute:
    number: int

    def __repr__(self):
        return "Mute"


UNLIKE = [
    None, 1, 1.0, True, "1", [], (), {}, set(), [[]], [1], (1,), {1}, range(1, 2), {0: 1}, {"0": 1},
    {False: 1}, {"x": 1}, {"x": {}}, {"x": []}, {"x": {"y": 1}}, {"x.y": 1}, {"<root>": 1},
    Point(1), Other(1), collections.deque([1]), Tagged({"x": 1}), Tagged({}, x=1),
    Tagged({"x": 1}, x=2), Tagged({"x": 2}, x=1), Tagged({"x": {"p": 1}}, x={"q": 1}),
    Tagged({"x": {"q": 1}}, x={"p": 1}), {Mute(1): 1}, {Mute(2): 1}, {Mute(1): 1, Mute(2): 2},
    {Mute(1): 2, Mute(2): 1}, np.zeros(0), np.zeros(2), np.zeros(3), np.zeros((1, 2)),
    np.zeros(2, "f4"), np.array(["a"]), np.array(["b"]), np.array([1], "M8[D]"),
    np.array([2], "M8[D]"), np.array([1], "M8[s]"), np.array([1], object),
    np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 0], mask=[0, 0]),
]  # fmt: skip


def test_equal_dicts_mean_equal_values():
    for a, b in itertools.combinations(UNLIKE, 2):
        assert eqreg.checksums(a) != eqreg.checksums(b), (a, b)


def test_a_state_dict_has_its_weights_and_nothing_else():
    weights = {"fc.weight": np.ones((2, 2)), "bias": np.ones(2)}
    found = eqreg.checksums(weights)
    assert list(found) == ["['fc.weight']", "bias"]
    assert found == eqreg.checksums(collections.OrderedDict(reversed(weights.items())))
    assert found["bias"] == checksum(np.ones(2))


def test_a_shared_part_is_listed_at_each_path():
    shared = {"w": np.ones(2)}
    assert list(eqreg.checksums([shared, shared])) == ["[0].w", "[1].w"]


def test_what_an_array_stands_for_counts():
    registry = eqreg.Registry()
    for cls in (Point, Other):
        registry.register(cls, eqreg.compare_as(lambda value: value.x))
    array = np.ones(2)
    found = [eqreg.checksums(each, registry=registry) for each in (Point(array), Other(array))]
    assert found[0] != found[1] != eqreg.checksums(array)


def test_what_is_ignored_may_as_well_be_missing():
    assert eqreg.checksums({"a": 1, "t": object()}, ignore="t") == eqreg.checksums({"a": 1})
    assert eqreg.checksums({"t": 1}, ignore="t") == eqreg.checksums({})


class Plain:
    pass


def test_what_cannot_be_told_is_refused_with_its_path():
    loop = {"k": []}
    loop["k"].append(loop)
    for value in (loop, {"k": [threading.Lock()]}, {"k": [{Plain(): 1, Plain(): 2}]}):
        with pytest.raises(eqreg.ComparisonError) as caught:
            eqreg.checksums(value)
        assert caught.value.path == ("k", 0)


def test_a_backend_gets_all_arrays_at_once_and_may_leave_some():
    calls = []

    class Accelerated(InBlocks, eqreg.Backend):
        def backend_of(self, array):
            return self

        def sums(self, arrays):
            calls.append(list(arrays))
            return {"a": (0, 0)}

    found = eqreg.checksums(
        {"a": np.ones(2), "b": np.ones(2)}, registry=registry_with(Accelerated(9))
    )
    assert calls == [["a", "b"]]
    assert found == {"a": checksum(np.zeros(2)), "b": checksum(np.ones(2))}


def test_memory_is_bounded():
    array = np.broadcast_to(np.float32(1), 8 * MIB)
    assert peak_bytes(lambda: eqreg.checksums(array)) < 4 * MIB


def test_only_temporaries_end_a_batch_early():
    batches = []

    class Accelerated(InBlocks, eqreg.Backend):
        def backend_of(self, array):
            return self

        def sums(self, arrays):
            batches.append(len(arrays))
            return dict.fromkeys(arrays, (0, 0))

    registry = registry_with(Accelerated(9))
    registry.register(Point, eqreg.compare_as(lambda point: np.empty(point.x, "u1")))
    eqreg.checksums([np.empty(9 * MIB, "u1") for _ in range(6)], registry=registry)
    eqreg.checksums([Point(9 * MIB) for _ in range(6)], registry=registry)
    assert batches == [6, *[1] * 6]
