import copy
from math import nan

import numpy as np
import pytest
import tensordict
import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    NonTensorStack,
    TensorDict,
    TensorDictParams,
    UnbatchedTensor,
    lazy_stack,
    tensorclass,
)

import eqreg
import eqreg_tensordict
from tests.support import findings, verdict


@tensorclass
class Sample:
    score: torch.Tensor
    note: object = None


def stack(*payloads):
    return NonTensorStack(*(NonTensorData(payload) for payload in payloads))


def batch(**changes):
    entries = {
        "reward": torch.tensor([[1.0, nan], [2.0, 3.0]]),
        "task": "math",
        "obs": {"pixels": torch.arange(12).reshape(2, 2, 3)},
    }
    return TensorDict(entries | changes, [2, 2])


def one(entry):
    return TensorDict({"k": entry}, [2])


def unlike(second):
    return LazyStackedTensorDict(TensorDict({"k": torch.ones(2)}), TensorDict(second))


SAME = {
    "lazy": (batch(), lazy_stack(batch().unbind(0))),
    "lazy along axis 1": (batch(), lazy_stack(batch().unbind(1), 1)),
    "lazy twice": (batch(), lazy_stack([lazy_stack(row.unbind(0)) for row in batch().unbind(0)])),
    "locked": (batch(), batch().lock_()),
    "consolidated": (batch(), batch().consolidate()),
    "parameters": (batch(), TensorDictParams(batch())),
    "on a device": (batch(), batch().to("cpu")),
    "shared or stacked": (one(NonTensorData([1, 2], batch_size=[2])), one(stack([1, 2], [1, 2]))),
    "bare entries": (NonTensorData("a", batch_size=[2]), stack("a", "a")),
    "tensorclass": tuple(Sample(torch.ones(2), batch_size=[2]) for _ in range(2)),
    "lazy tensorclass": (
        Sample(torch.ones(2), "a", batch_size=[2]),
        lazy_stack([Sample(torch.tensor(1.0), "a")] * 2),
    ),
    "unbatched": tuple(one(UnbatchedTensor(torch.ones(5))) for _ in range(2)),
}
DIFFERENT = {
    "batch size": (TensorDict({"k": torch.ones(2)}, [2]), TensorDict({"k": torch.ones(2)}, [])),
    "names": (batch(), batch().refine_names("row", "time")),
    "empty child": (batch(), batch(child={})),
    "dtype": (one(torch.ones(2)), one(torch.ones(2).double())),
    "no broadcasting": (one(torch.ones(2, 1)), one(torch.ones(2, 2))),
    "payload types": (one(stack(1, 1)), one(stack(1, True))),
    "list payload is no batch axis": (one(NonTensorData([1, 2], batch_size=[2])), one(stack(1, 2))),
    "bare stacks": (stack("a", "b"), stack("a", "c")),
    "promoted members": (unlike({"k": torch.ones(2).double()}), one(torch.ones(2, 2).double())),
    "None field": (Sample(torch.ones(1)), Sample(torch.ones(1), "a")),
    "tensorclass and TensorDict": (
        Sample(torch.ones(1)),
        Sample(torch.ones(1)).to_tensordict(retain_none=True),
    ),
    "unbatched": (one(UnbatchedTensor(torch.ones(5))), one(UnbatchedTensor(torch.zeros(5)))),
}


@pytest.mark.parametrize(("a", "b"), SAME.values(), ids=SAME)
def test_storage_is_not_data(a, b):
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)


@pytest.mark.parametrize(("a", "b"), DIFFERENT.values(), ids=DIFFERENT)
def test_different(a, b):
    assert not verdict(a, b)
    assert eqreg.fingerprint(a) != eqreg.fingerprint(b)


def test_memory_mapping_is_storage(tmp_path):
    def make():
        return batch().set("rows", torch.ones(2, 2))

    assert verdict(make(), make().memmap(tmp_path))
    assert verdict(make(), TensorDict.load_memmap(tmp_path))


def test_paths():
    assert findings(
        one(stack({"role": "a"}, {"role": "a"})), one(stack({"role": "a"}, {"role": "b"}))
    ) == [("k[1].role", "value")]
    assert findings(unlike({"k": torch.ones(2)}), unlike({"k": torch.ones(3)})) == [
        ("k[1]", "shape")
    ]


def test_a_shared_payload_is_compared_once():
    a, b = (TensorDict({"task": name}, [10**12]) for name in ("math", "code"))
    assert findings(a, b) == [("task", "value")]


def test_where_covers_rows_of_every_entry():
    a = TensorDict({"x": torch.tensor([1, 2]), "uid": stack("a", "b")}, [2])
    b = TensorDict({"x": torch.tensor([1, 3]), "uid": stack("a", "c")}, [2])
    assert verdict(a, b, at={"": {"where": torch.tensor([True, False])}})
    assert len(eqreg.diff(a, b, at={"": {"where": torch.tensor([False, True])}})) == 2


def test_a_tensordict_meets_a_dict_only_when_types_are_off():
    plain = {"k": np.ones(2, "f4")}
    assert not verdict(one(torch.ones(2)), plain)
    assert verdict(one(torch.ones(2)), plain, check_types=False)
    with pytest.raises(TypeError, match=r"eqreg_tensordict\.union"):
        eqreg.union(one(torch.ones(2)), plain)


@pytest.mark.parametrize(
    "make", [batch, lambda: stack("a"), lambda: NonTensorData(1), lambda: Sample(torch.ones(1))]
)
def test_without_the_plugin_nothing_is_guessed(make, monkeypatch):
    monkeypatch.setenv("EQREG_DISABLE_PLUGINS", "tensordict")
    with pytest.raises(eqreg.ComparisonError, match="eqreg-tensordict"):
        eqreg.equal(make(), make(), registry=eqreg.Registry())


def test_verl_data_proto_follows_from_the_general_rules():
    verl = pytest.importorskip("verl")
    a = verl.DataProto.from_dict(
        {"ids": torch.ones(2, 3)}, {"uid": np.array(["a", "b"], object)}, {"step": nan}
    )
    b = copy.deepcopy(a)
    assert verdict(a, b)
    b.non_tensor_batch["uid"][1] = "c"
    assert findings(a, b) == [("non_tensor_batch.uid[1]", "value")]


def test_pinned_fingerprints():
    assert (
        eqreg.fingerprint(TensorDict({"x": torch.ones(2), "task": "math"}, [2]))
        == "v1:5c2b8d5332aa9201e6ee0a98f0753bc4"
    )
    assert (
        eqreg.fingerprint(LazyStackedTensorDict(TensorDict({"x": torch.ones(1)}), TensorDict()))
        == "v1:87aee11e394a0ff20227c9bea387fc54"
    )


def test_what_a_subclass_adds_is_data_and_its_storage_is_not(tmp_path):
    class Scaled(TensorDict):
        pass

    def make(scale):
        batch = Scaled({"x": torch.ones(2), "in": {"y": torch.ones(2)}}, [2])
        batch._scale = scale
        return batch

    held = TensorDict({"held": make(1)}, [2]).lock_()
    with make(1).unlock_() as used:
        assert verdict([held["held"], used, make(1).memmap_(tmp_path)], [make(1)] * 3)
    assert findings(make(1), make(2)) == [("_scale", "value")]


def test_keys_that_few_members_have():
    def make(last):
        members = [TensorDict({f"k{n}": torch.ones(1)}) for n in range(299)]
        return lazy_stack([*members, TensorDict(k0=torch.full((1,), last))])

    assert eqreg.equal(make(1.0), make(1.0))
    assert findings(make(1.0), make(2.0)) == [("k0[299]", "value")]
    moved = lazy_stack(make(1.0).tensordicts[::-1])
    assert {("k1[1]", "type"), ("k1[298]", "type")} <= {*findings(make(1.0), moved)}


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("store", "left"),
    [
        (lambda x: x, 0),
        (lambda x: x, 4),
        (lambda x: x.as_subclass(Tagged), 0),
        (lambda x: torch.sparse_coo_tensor([[0, 1]], x, check_invariants=True), 0),
        (lambda x: torch.nested.nested_tensor_from_jagged(x, torch.arange(3)), 0),
    ],
    ids=["dense", "short", "subclass", "sparse", "jagged"],
)
def test_a_freed_tensor_is_refused_before_it_is_copied(store, left):
    freed = TensorDict(x=store(buffer := torch.ones(2)), batch_size=[2])
    buffer.untyped_storage().resize_(left)
    for read in (
        lambda: eqreg.fingerprint(lazy_stack([freed, freed])),
        lambda: eqreg_tensordict.chunk(lazy_stack([freed, freed]), 2),
        lambda: eqreg_tensordict.chunk(freed, 2),
        lambda: eqreg_tensordict.concat([freed, freed]),
    ):
        with pytest.raises(eqreg.ComparisonError):
            read()


@pytest.mark.skipif(not hasattr(tensordict, "TypedTensorDict"), reason="an old tensordict")
@pytest.mark.parametrize("lazy", [False, True])
def test_a_typed_tensordict_keeps_its_class(lazy):
    class Typed(tensordict.TypedTensorDict):
        a: torch.Tensor

    rows = TensorDict(a=torch.arange(4), batch_size=[4])
    batch = Typed.from_tensordict(lazy_stack(rows.unbind(0)) if lazy else rows)
    batch.unit = "m"
    for whole in (batch, TensorDict({"in": batch}, [4])):
        assert verdict(eqreg_tensordict.concat(eqreg_tensordict.chunk(whole, 3)), whole)
    assert [type(piece) for piece in eqreg_tensordict.chunk(batch, 2)] == [Typed] * 2
    with pytest.raises(ValueError, match="its kind is a TensorDict in piece 1"):
        eqreg_tensordict.concat([batch, rows])


def test_dir_lists_the_functions():
    assert {"chunk", "concat", "union"} <= {*dir(eqreg_tensordict)}


def test_non_tensor_entries_are_compared_when_unlike_numbers_of_rows_are_aligned():
    a = TensorDict(uid=stack(1, 2, 3), text=stack("a", "b", "c"), batch_size=[3])
    b = TensorDict(uid=stack(2, 1), text=stack("B", "a"), batch_size=[2])
    assert findings(a, b, align_by="uid") == [("[2]", "extra"), ("text[1]", "value")]


def test_a_mask_by_path_selects_the_rows_of_one_payload_and_not_its_values():
    def batch(*payload):
        entry = NonTensorData(np.array(payload), batch_size=[2])
        return TensorDict({"ok": torch.tensor([True, False]), "ids": entry}, [2])

    assert verdict(batch(1, 2), batch(1, 2), where="ok")
    assert not verdict(batch(1, 2), batch(1, 3), where="ok")


@pytest.mark.parametrize(
    ("pattern", "is_hidden"),
    [("k[0]", False), ("k[*][0]", True), ("k[*][1]", False), ("k[*][*][0]", False)],
)
def test_a_pattern_names_the_rows_of_a_shared_payload_as_those_of_a_stack(pattern, is_hidden):
    payloads = [["p", "x"], ["q", "x"]]
    shared = [one(NonTensorData(each, batch_size=[2])) for each in payloads]
    stacked = [one(stack(each, list(each))) for each in payloads]
    assert verdict(*shared, ignore=pattern) == verdict(*stacked, ignore=pattern) == is_hidden


def test_align_by_leaves_an_unbatched_tensor_alone(tmp_path):
    def make(uids, mean):
        return TensorDict(uid=torch.tensor(uids), mean=UnbatchedTensor(mean), batch_size=[3])

    mean = torch.tensor([0.4, 0.5, 0.6])
    a = make([0, 1, 2], mean)
    eqreg.save(a, tmp_path / "a.eqreg")
    for left in (a, eqreg.load(tmp_path / "a.eqreg")):
        assert verdict(left, make([2, 0, 1], mean), align_by="uid")
        assert not verdict(left, make([2, 0, 1], mean[[2, 0, 1]]), align_by="uid")
