import os
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import pytest

import eqreg
from tests.support import MIB, findings, python


class Remote:
    """An array that only its comparator can read."""

    def __init__(self, values):
        self.values = np.asarray(values)
        self.shape, self.dtype, self.nbytes = (
            self.values.shape,
            self.values.dtype,
            self.values.nbytes,
        )

    def __getitem__(self, index):
        return Remote(self.values[index])


class Blocks(eqreg.ArrayComparator):
    sliceable = True

    def __init__(self):
        self.read, self.threads = 0, set()

    def block_size(self, array):
        return 1 << 18

    def to_numpy(self, array):
        self.read += array.values.size
        self.threads.add(threading.current_thread())
        return array.values


class Batches(Blocks, eqreg.Backend):
    """Confirms equal pairs, and leaves the others to the reference."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def backend_of(self, array):
        return self

    def scan(self, scans):
        self.sizes.append(len(scans))
        return [
            None if each.measure or (each.a.values != each.b.values).any() else eqreg.Tally()
            for each in scans
        ]


def using(comparator):
    registry = eqreg.Registry()
    registry.register(Remote, comparator)
    return {"registry": registry}


@pytest.mark.parametrize("function", [eqreg.diff, eqreg.stats])
def test_each_value_is_read_once_and_on_the_calling_thread(function):
    a, b = Remote(np.zeros(1 << 21, "f4")), Remote(np.zeros(1 << 21, "f4"))
    b.values[-1] = 1
    assert function({"x": a}, {"x": b}, **using(reader := Blocks()))
    assert (reader.read, reader.threads) == (2 << 21, {threading.current_thread()})


def test_a_comparator_may_wrap_equal_and_explain():
    class WithUnits(Blocks):
        def equal(self, a, b, options):
            return a.unit == b.unit and super().equal(a, b, options)

        def explain(self, a, b, options):
            return eqreg.Difference(
                message=f"in {a.unit}: {super().explain(a, b, options).message}"
            )

    def length(value, unit):
        array = Remote([value])
        array.unit = unit
        return array

    options, metre = using(WithUnits()), length(1.0, "m")
    assert eqreg.equal(metre, length(1.25, "m"), rel_l2=0.2, **options)
    found = eqreg.stats(metre, length(2.0, "m"), **options)
    assert (found[0].max_abs, found.diff[0].message[:12]) == (1, "in m: 1 of 1")
    eqreg.assert_no_worse(length(1.5, "m"), length(2.0, "m"), reference=metre, **options)
    with pytest.raises(eqreg.MismatchError, match="in m:"):
        eqreg.assert_no_worse(length(1.0, "ft"), metre, reference=metre, **options)


def test_pairs_wait_for_one_call_of_their_backend():
    a, b = ({key: Remote(np.zeros(MIB, "u1")) for key in range(99)} for _ in "ab")
    b[70].values[3] = 1
    options = using(backend := Batches())
    assert not eqreg.equal(a, b, **options)
    assert findings(a, b, **options) == [("[70]", "value")]
    assert backend.sizes == [99, 99]


def test_queued_pairs_keep_their_place_in_reports():
    a, b = ([Remote([x]), x, Remote([x]), np.array([x]), Remote([0.0])] for x in (1.0, 2.0))
    options = using(Batches())
    assert [each.path for each in eqreg.diff(a, b, **options)] == [(0,), (1,), (2,), (3,)]
    assert [each.path for each in eqreg.diff(a, b, limit=1, **options)] == [(0,)]
    assert [row.path for row in eqreg.stats(a, b, **options)] == [(n,) for n in range(5)]
    assert not eqreg.equal([a[0], iter("")], [b[0], iter("")], **options)
    assert eqreg.equal([a[0], b[0]], [b[2], a[2]], unordered=True, **options)


def test_a_queue_holds_few_temporaries():
    alive, most = weakref.WeakSet(), []

    def load(_):
        alive.add(array := Remote(np.zeros(2 * MIB, "u1")))
        most.append(len(alive))
        return array

    assert eqreg.equal([0] * 40, [1] * 40, at={"*": {"convert": load}}, **using(Batches()))
    assert max(most) <= 18


def test_a_loader_may_refill_one_buffer():
    class Refilled(Sequence):
        def __init__(self, *values):
            self._values, self._buffer = np.array(values), Remote([0])

        def __len__(self):
            return len(self._values)

        def __getitem__(self, index):
            self._buffer.values[0] = self._values[index]
            return self._buffer

    assert findings(Refilled(1, 3), Refilled(2, 3), **using(Batches())) == [("[0]", "value")]


@pytest.mark.parametrize("is_shared", [False, True])
def test_convert_may_refill_one_buffer(is_shared):
    buffers = [Remote([0]), Remote([0])]

    def load(item):
        side, value = item
        buffer = buffers[0 if is_shared else side]
        buffer.values[0] = value
        return buffer

    a, b = [(0, 1), (0, 3)], [(1, 2), (1, 3)]
    assert findings(a, b, at={"*": {"convert": load}}, **using(Batches())) == [("[0]", "value")]


def test_a_comparator_may_refill_its_stand_in():
    buffers = {"a": Remote([0]), "b": Remote([0])}

    def load(span):
        buffers[span.start].values[0] = span.stop
        return buffers[span.start]

    options = using(Batches())
    options["registry"].register(slice, eqreg.compare_as(load))
    a, b = [slice("a", 1), slice("a", 3)], [slice("b", 2), slice("b", 3)]
    assert findings(a, b, **options) == [("[0]", "value")]


def test_a_failing_backend_is_an_error_with_a_path():
    class Broken(Batches):
        def scan(self, scans):
            raise RuntimeError("device lost")

    with pytest.raises(eqreg.ComparisonError, match="device lost") as caught:
        eqreg.equal({"w": Remote([1]), "n": 1}, {"w": Remote([1]), "n": 1}, **using(Broken()))
    assert caught.value.path == ("w",)


@pytest.fixture(scope="module")
def large():
    a = np.random.default_rng(0).standard_normal((2600, 2600), "f4")
    return a, a * np.float32(1 + 1e-6)


def threads_started(monkeypatch, limit, function):
    started, start = [], threading.Thread.start
    with monkeypatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", str(limit))
        patch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
        patch.setattr(threading.Thread, "start", lambda self: (started.append(self), start(self)))
        return function(), len(started)


def test_threads_give_the_report_of_one_thread(large, monkeypatch):
    def measure():
        found = eqreg.stats(*large, rtol=1e-6)
        return found.to_json(), found[0].map

    alone, together = (threads_started(monkeypatch, limit, measure) for limit in (1, 3))
    assert alone == (together[0], 0)
    assert 1 < together[1] <= 3
    small = [side[:200] for side in large]
    assert threads_started(monkeypatch, 3, lambda: eqreg.equal(*small, rtol=1e-5)) == (True, 0)


@pytest.mark.parametrize("position", [0, 524_287, 524_288, 2_621_441, 4_718_592, 2600**2 - 1])
def test_threads_find_a_change_in_any_share(large, position, monkeypatch):
    a, b = large[0], large[0].copy()
    b.flat[position] += 1
    (found,), _ = threads_started(monkeypatch, 2, lambda: eqreg.diff(a, b))
    assert found.details["first"]["index"] == list(divmod(position, 2600))
    assert (found.details["count"], found.details["total"]) == (1, a.size)
    assert not threads_started(monkeypatch, 2, lambda: eqreg.equal(large[1], b, rtol=1e-5))[0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_survive_a_fork_and_the_end_of_the_program():
    program = """
import atexit, os, numpy as np, eqreg
a, b = np.ones(1 << 23), np.ones(1 << 23)
assert eqreg.equal(a, b)
if os.fork():
    os.wait()
    atexit.register(lambda: print(eqreg.equal(a, b + 1)))
else:
    print(eqreg.equal(a, b))
"""
    assert python(program, OMP_NUM_THREADS=2).split() == ["True", "False"]


def test_arrays_off_the_cpu_are_read_through_dlpack():
    class OnAccelerator:
        def __init__(self, values):
            self._values = np.array(values)
            self.shape, self.dtype = self._values.shape, self._values.dtype

        def __array_namespace__(self):
            return np

        def __array__(self, dtype=None, copy=None):
            raise TypeError("no implicit copy to the host")

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, dl_device=None, **keywords):
            if dl_device != (1, 0):
                raise BufferError("the data are on a GPU")
            return self._values.__dlpack__(**keywords)

    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("NumPy asks for a copy on the host from 2.1")
    assert eqreg.stats(OnAccelerator([1.0, 2.0]), OnAccelerator([1.0, 2.5]))[0].max_abs == 0.5
