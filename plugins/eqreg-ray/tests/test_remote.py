import os
import sys
import time

import numpy as np
import pytest
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict

import eqreg
from eqreg_ray import WorkerError, diff_refs, dispatch
from tests.support import python


class Worker:
    def __init__(self, number):
        self.number = number

    def tag(self, batch, other, *, offset):
        batch["x"] += 1
        return batch.update(
            {"worker": torch.full(batch.batch_size, self.number + offset), "y": other["y"]}
        )

    def pair(self, batch):
        return batch, None

    def fail(self, batch, how):
        if not self.number:
            time.sleep(600)
        if how == "exit":
            os._exit(1)
        raise AssertionError("bad reward")


class Reading:
    def __init__(self, value, clock):
        self.value, self.clock = value, clock


@pytest.fixture(scope="module")
def start(ray):
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    return lambda: [ray.remote(Worker).remote(number) for number in range(2)]


@pytest.fixture(scope="module")
def workers(start):
    return start()


def batch(rows):
    offsets = torch.arange(rows + 1).cumsum(0)
    values = torch.arange(3.0 * offsets[-1]).reshape(3, -1)
    entries = {
        "x": torch.zeros(rows),
        "positions": torch.nested.nested_tensor_from_jagged(values, offsets, jagged_dim=2),
        "uid": NonTensorStack(*(NonTensorData({"row": row}) for row in range(rows))),
        "task": "math",
    }
    return TensorDict(entries, [rows])


@pytest.mark.parametrize(
    ("rows", "served_by"), [(1, [10]), (2, [10, 11]), (5, [10, 10, 10, 11, 11])]
)
@pytest.mark.parametrize("store", [TensorDict.lock_, TensorDict.consolidate])
def test_dispatch_keeps_rows_in_order_and_its_input_unchanged(workers, rows, served_by, store):
    given, other = store(batch(rows)), TensorDict({"y": torch.arange(rows)}, [rows])
    result = dispatch([each.tag for each in workers], given, other=other, offset=10)
    assert (result["worker"].tolist(), result["y"].tolist()) == (served_by, list(range(rows)))
    assert [row.shape for row in result["positions"].unbind()] == [
        (3, row + 1) for row in range(rows)
    ]
    eqreg.assert_equal(result, batch(rows), ignore=["x", "y", "worker"])
    eqreg.assert_equal(given, batch(rows))


def test_dispatch_to_functions_and_with_tuples_or_no_rows(ray, workers):
    echo = ray.remote(lambda td: td)
    eqreg.assert_equal(dispatch([echo] * 3, batch(4)), batch(4))
    empty = TensorDict({"x": torch.ones(0)}, [0])
    eqreg.assert_equal(dispatch([each.pair for each in workers], empty), (empty, None))
    with pytest.raises(ValueError, match="same number of rows"):
        dispatch([echo], batch(1), batch(2))
    with pytest.raises(TypeError, match="TensorDict"):
        dispatch([echo], [1])


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    ("how", "words"), [("raise", "bad reward"), ("exit", "ActorDied"), ("kill", "ActorDied")]
)
def test_a_failed_worker_is_named_without_waiting_for_the_others(ray, start, how, words):
    doomed = start()
    if how == "kill":
        ray.kill(doomed[1])
    with pytest.raises(WorkerError, match=f"worker 1 failed on rows 3:5 with .*{words}") as caught:
        dispatch([each.fail for each in doomed], batch(5), how)
    assert (caught.value.worker, caught.value.rows) == (1, range(3, 5))
    for each in doomed:
        ray.kill(each)


def test_diff_refs_uses_the_drivers_registrations_in_a_task(ray, start):
    def read(reading):
        return {"value": reading.value, "elsewhere": os.getpid() != driver and reading.clock}

    driver, registry = os.getpid(), eqreg.Registry()
    registry.register(Reading, eqreg.compare_as(read))
    a, b = (ray.put([Reading(np.full(9, value), value)]) for value in (1.0, 2.0))
    found = diff_refs(a, b, registry=registry)
    assert [str(each.path) for each in found] == ["[0].value", "[0].elsewhere"]
    assert not diff_refs(a, b, atol=1, registry=registry)
    with pytest.raises(eqreg.ComparisonError, match="diff_refs"):
        eqreg.equal(a, b)


def test_a_remote_failure_is_no_mismatch(ray):
    failed = ray.remote(lambda: eqreg.assert_equal(1, 2)).remote()
    with pytest.raises(eqreg.ComparisonError, match="remote task failed") as caught:
        diff_refs(failed, ray.put(1))
    assert not isinstance(caught.value, AssertionError)


def test_a_worker_that_lacks_a_plugin_is_an_error(ray, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(
        "import eqreg\n@eqreg.hookimpl\ndef eqreg_loaders(): pass"
    )
    (info := tmp_path / "only_here-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: only_here\nVersion: 1")
    (info / "entry_points.txt").write_text("[eqreg]\nonly_here = only_here")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(eqreg.ComparisonError, match=r"lacks.*only_here"):
        diff_refs(ray.put(1), ray.put(1), registry=eqreg.Registry())


def test_ray_is_never_started_implicitly():
    code = (
        "import eqreg_ray\ntry: eqreg_ray.dispatch([])\nexcept RuntimeError as error: print(error)"
    )
    assert "call ray.init() first" in python(code)
