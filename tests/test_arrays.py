import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import eqreg
from tests.support import MIB, findings, peak_bytes, seeded, verdict

CORE = eqreg.Registry(plugins=False)


def test_the_core_alone_compares_numeric_arrays():
    assert verdict(np.array([1.0, np.nan]), np.array([1.1, np.nan]), atol=0.2, registry=CORE)
    assert not verdict(np.int64(1), np.int64(2), registry=CORE)


@pytest.mark.parametrize(
    "make", [lambda: np.array(["a"]), lambda: np.ma.array([1]), np.random.default_rng]
)
def test_the_core_alone_names_the_plugin_for_the_rest(make):
    with pytest.raises(eqreg.ComparisonError, match="eqreg-numpy"):
        eqreg.equal(make(), make(), registry=CORE)


@pytest.fixture(params=["array_api_strict", "jax.numpy"])
def xp(request):
    return pytest.importorskip(request.param)


def test_array_api_libraries_need_no_plugin(xp):
    a, b = (xp.asarray([[1.0, xp.nan], [2.0, last]], dtype=xp.float32) for last in (3.0, 3.5))
    assert verdict(a, b, atol=0.5, registry=CORE)
    assert verdict(a, b, at={"": {"where": xp.asarray([True, False])}}, registry=CORE)
    assert eqreg.diff(a, b, registry=CORE)[0].details["first"]["index"] == [1, 1]
    assert findings(a, xp.astype(xp.ones((2, 2)), xp.int32), registry=CORE) == [("<root>", "dtype")]
    assert eqreg.fingerprint(a, registry=CORE) != eqreg.fingerprint(b, registry=CORE)


def test_array_api_libraries_meet_numpy_without_downcasting(xp):
    one = xp.asarray([1], dtype=xp.int32)
    assert not verdict(one, np.int32([1]))
    assert verdict(one, np.int32([1]), check_types=False)
    assert not verdict(one, np.array([2**32 + 1]), check_types=False, check_dtype=False)


def test_jax_bfloat16_and_keys():
    jax = pytest.importorskip("jax")
    a, b = (jax.numpy.asarray([x], dtype="bfloat16") for x in (1.0, 1.01))
    assert not verdict(a, b, registry=CORE)
    eqreg.assert_close(a, b, registry=CORE)
    with pytest.raises(eqreg.ComparisonError):
        eqreg.equal(jax.random.key(0), jax.random.key(1), registry=CORE)
    registry = CORE.copy()
    registry.register(type(jax.random.key(0)), eqreg.compare_as(jax.random.key_data))
    same = [verdict(jax.random.key(0), jax.random.key(n), registry=registry) for n in (0, 1)]
    assert same == [True, False]


def test_devices_count_when_asked():
    a = array_api_strict.asarray([1])
    b = array_api_strict.asarray([1], device=array_api_strict.Device("device1"))
    assert findings(a, b, check_device=True) == [("<root>", "device")]


@seeded
@given(st.data(), hnp.array_shapes(min_dims=2, max_dims=3, max_side=60), st.booleans())
def test_statistics_match_whole_array_arithmetic(data, shape, transposed):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    a = rng.standard_normal((*shape, 3))
    b = a + rng.standard_normal(a.shape) * (rng.random(a.shape) < data.draw(st.floats(0, 1)) ** 9)
    b.flat[-1] += 50 * rng.random() + 10
    a, b = (a.T, b.T) if transposed else (a, b)
    bad = abs(a - b) > 0.5
    rows = np.flatnonzero(bad.reshape(len(a), -1).any(axis=1))
    details = eqreg.diff(a, b, atol=0.5)[0].details
    assert (details["count"], details["total"]) == (bad.sum(), a.size)
    assert (details["rows"], details["row_count"]) == (rows[:20].tolist(), len(rows))
    assert details["first"]["index"] == np.argwhere(bad)[0].tolist()
    assert details["largest"]["gap"] == abs(a - b).max()


@pytest.mark.parametrize("size", [1, 7, 65_536, 65_537, 600_001])
@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_a_change_is_found_at_the_edge_of_any_block(size, dtype):
    a = np.ones(size, dtype)
    for index in {0, size // 2, size - 1}:
        b = a.copy()
        b[index] = 2
        assert not verdict(a, b)
        assert eqreg.diff(a, b)[0].details["first"]["index"] == [index]


def mapped(folder, value):
    array = np.memmap(folder / str(value), "f4", "w+", shape=(4096, 4096))
    array[:] = value
    return array


@pytest.mark.parametrize(
    "make",
    [
        lambda folder, value: np.full((4096, 4096), value, "f4"),
        lambda folder, value: np.full((4096, 4096), value, "f4").T,
        lambda folder, value: np.broadcast_to(np.float32(value), (4096, 4096)),
        lambda folder, value: np.ma.array(
            np.full((4096, 4096), value, "f4"), mask=np.eye(4096, dtype=bool)
        ),
        mapped,
    ],
    ids=["contiguous", "transposed", "broadcast", "masked", "mapped"],
)
def test_memory_is_bounded(make, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # Each thread has blocks of its own.
    a, b = make(tmp_path, 1), make(tmp_path, 2)
    assert peak_bytes(lambda: eqreg.equal(a, b, atol=5)) < 8 * MIB
    assert peak_bytes(lambda: eqreg.diff(a, b)) < 8 * MIB
    assert peak_bytes(lambda: eqreg.fingerprint(a)) < 8 * MIB


def test_equal_broadcasts_cost_what_they_store():
    a, b = (np.broadcast_to(np.ones(3), (10**12, 3)) for _ in range(2))
    assert eqreg.equal(a, b)


def test_array_api_arrays_are_columns_and_masks(xp):
    def batch(uid, mask, x):
        return {"uid": xp.asarray(uid), "mask": xp.asarray(mask), "x": xp.asarray(x)}

    options = {"align_by": "uid", "at": {"x": {"where": "mask"}}}
    assert verdict(batch([1, 2], [1, 0], [5.0, 6.0]), batch([2, 1], [0, 1], [0.0, 5.0]), **options)
    assert not verdict(
        batch([1, 2], [1, 0], [5.0, 6.0]), batch([2, 1], [0, 1], [5.0, 6.0]), **options
    )
