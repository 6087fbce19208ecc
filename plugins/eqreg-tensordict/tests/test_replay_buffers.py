import pytest
import torch
from tensordict import TensorDict

import eqreg
from tests.support import findings, verdict

data = pytest.importorskip("torchrl.data")


def filled(storage="LazyTensorStorage", rows=4, capacity=9, last=1.0, **keywords):
    buffer = data.TensorDictReplayBuffer(storage=getattr(data, storage)(capacity), **keywords)
    if rows:
        x = torch.ones(rows, 3)
        x[-1] = last
        buffer.extend(TensorDict({"x": x}, [rows]))
    return buffer


@pytest.mark.parametrize("storage", ["LazyTensorStorage", "LazyMemmapStorage", "ListStorage"])
def test_a_buffer_is_its_written_rows_and_its_settings(storage, tmp_path):
    a, b = filled(storage), filled(storage)
    if storage != "ListStorage":
        b.storage._storage["x"][4:] = 7
        b.sample(2)
    assert verdict(a, b)
    assert verdict(filled(storage, 0), filled(storage, 0))
    [(path, kind)] = findings(a, filled(storage, last=1.5))
    assert (path[:12], kind) == ("storage.rows", "value")
    assert verdict(a, filled(storage, last=1.5), atol=1)
    for change in (
        {"rows": 0},
        {"rows": 5},
        {"capacity": 10},
        {"batch_size": 2},
        {"sampler": data.SamplerWithoutReplacement()},
    ):
        assert not verdict(a, filled(storage, **change), atol=9)
    eqreg.save(a.storage, tmp_path / "rows.eqreg")
    assert verdict(eqreg.load(tmp_path / "rows.eqreg"), b.storage)


def test_where_the_rows_are_kept_is_not_data():
    assert verdict(filled("LazyTensorStorage"), filled("LazyMemmapStorage"))


def test_a_buffer_that_wrapped_around_knows_where_it_writes_next():
    a, b = filled(rows=9), filled(rows=9)
    b.extend(TensorDict({"x": torch.ones(2, 3)}, [2]))
    assert {path.partition(".")[0] for path, _ in findings(a, b)} == {"writer"}


def test_an_ensemble_is_its_buffers():
    a, b, c = (data.ReplayBufferEnsemble(filled(), filled(last=last)) for last in (1.0, 1.0, 2.0))
    assert verdict(a, b)
    assert not verdict(a, c)
    assert verdict(a, c, atol=1)


def test_plain_tensors_in_two_dimensions():
    def make(value):
        buffer = data.ReplayBuffer(storage=data.LazyTensorStorage(40, ndim=2))
        buffer.extend({"x": torch.full((2, 3, 1), value)})
        return buffer

    assert verdict(make(1.0), make(1.0))
    assert findings(make(1.0), make(2.0)) == [("storage.rows.x", "value")]
