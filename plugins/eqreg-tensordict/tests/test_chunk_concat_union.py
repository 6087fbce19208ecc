import dataclasses
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    NonTensorStack,
    TensorDict,
    UnbatchedTensor,
    lazy_stack,
    tensorclass,
)

import eqreg
from eqreg_tensordict import chunk, concat, union
from tests.support import seeded


@tensorclass
class Sample:
    score: torch.Tensor
    note: object = None


def stack(payloads):
    return NonTensorStack(*(NonTensorData(payload) for payload in payloads))


def jagged(rows, axis=0):
    offsets = torch.tensor([0, *(row.shape[axis] for row in rows)]).cumsum(0)
    return torch.nested.nested_tensor_from_jagged(
        torch.cat(rows, axis), offsets, jagged_dim=axis + 1
    )


def shipped(value):
    return pickle.loads(pickle.dumps(value))


def read(td, key):
    """Read an entry row by row, without eqreg."""
    entry = td.get(key)
    if not td.batch_size[0]:
        return []
    if isinstance(entry, torch.Tensor):
        return [repr((row.dtype, row.shape, row.tolist())) for row in entry.unbind()]
    return [repr(entry[row].data) for row in range(td.batch_size[0])]


@settings(seeded, max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 3), st.sampled_from([1, True, 1.0, "a", None, [1, 2], {"k": np.ones(1)}])
        ),
        min_size=1,
        max_size=5,
    ),
    st.integers(1, 7),
    st.sampled_from([lambda td: td, TensorDict.lock_, lambda td: td.refine_names("row")]),
)
def test_concat_undoes_chunk(rows, chunks, prepare):
    lengths, payloads = zip(*rows, strict=True)
    entries = {
        "ids": jagged([torch.arange(n) for n in lengths]),
        "reward": torch.tensor(lengths).log().bfloat16() * 0,
        "label": stack(payloads),
        "task": NonTensorData(["shared"], batch_size=[len(rows)]),
        ("images", "positions"): jagged([torch.rand(3, n) for n in lengths], axis=1),
    }
    td = prepare(TensorDict(entries, [len(rows)]))
    before = {key: read(td, key) for key in entries}

    pieces = chunk(td, chunks)
    assert [len(piece) for piece in pieces] == [
        len(part) for part in np.array_split(lengths, chunks)
    ]
    for joined in (concat(pieces), concat(map(shipped, pieces))):
        eqreg.assert_equal(joined, td)
        assert {key: read(joined, key) for key in entries} == before
    assert {key: [row for piece in pieces for row in read(piece, key)] for key in entries} == before
    assert {key: read(td, key) for key in entries} == before


def grid():
    labels = NonTensorStack(*(stack([f"{row}a", f"{row}b"]) for row in range(3)))
    return TensorDict({"x": torch.rand(3, 2), "label": labels, "task": "math", "empty": {}}, [3, 2])


def unlike():
    members = [
        {"obs": torch.ones(2), "fuel": 1.0},
        {"obs": torch.ones(5)},
        {"obs": torch.ones(2).long()},
    ]
    return LazyStackedTensorDict(*map(TensorDict, members))


BATCHES = {
    "two batch axes": grid,
    "lazy": lambda: lazy_stack(grid().unbind(0)),
    "lazy along axis 1": lambda: lazy_stack(grid().unbind(1), 1),
    "unlike members": unlike,
    "nested lazy": lambda: TensorDict({"agents": unlike()}, [3]),
    "no rows": lambda: TensorDict({"x": torch.ones(0, 2), "task": "math"}, [0]),
    "no keys": lambda: TensorDict({}, [3]),
    "tensorclass": lambda: Sample(torch.rand(3), batch_size=[3]),
    "nested tensorclass": lambda: TensorDict(
        {"s": Sample(torch.rand(3), stack("abc"), batch_size=[3])}, [3]
    ),
    "strided nested": lambda: TensorDict(
        {"x": torch.nested.nested_tensor([torch.rand(n, n) for n in (1, 2)])}, [2]
    ),
    "consolidated": lambda: TensorDict(
        {"x": jagged([torch.rand(3, n) for n in (1, 2)], axis=1)}, [2]
    ).consolidate(),
    "sparse": lambda: TensorDict({"x": torch.eye(3).to_sparse()}, [3]),
    "unbatched": lambda: TensorDict({"x": UnbatchedTensor(torch.rand(5))}, [3]),
}


@pytest.mark.parametrize("chunks", [1, 2, 4])
@pytest.mark.parametrize("make", BATCHES.values(), ids=BATCHES)
def test_every_kind_of_batch_survives_the_trip(make, chunks):
    td = make()
    eqreg.assert_equal(concat([shipped(piece) for piece in chunk(td, chunks)]), td)


@pytest.mark.parametrize(
    "store",
    [
        lambda td, _: td,
        lambda td, _: td.consolidate(),
        TensorDict.memmap,
        lambda td, _: lazy_stack(td.unbind(0)),
    ],
)
def test_a_piece_owns_its_rows_and_ships_no_others(store, tmp_path):
    td = store(
        TensorDict({"x": torch.ones(8, 9000), "n": {"y": torch.ones(8, 9000)}}, [8]), tmp_path
    )
    piece = chunk(td, 8)[3]
    assert len(pickle.dumps(piece)) < 1.1 * 2 * 9000 * 4
    piece.zero_()
    assert td["x"].all()


def test_payloads_that_differ_are_kept_row_by_row():
    payloads = [1, True, np.float32([1]), np.float64([1])]
    joined = concat(
        [TensorDict({"k": NonTensorData(each, batch_size=[2])}, [2]) for each in payloads]
    )
    assert read(joined, "k") == [repr(each) for each in payloads for _ in range(2)]
    assert concat([TensorDict({"k": "a"}, [2])] * 2)["k"] == "a"


def test_with_no_batch_axis_pieces_must_be_equal():
    assert concat([TensorDict({"k": "a"}), TensorDict({"k": "a"})])["k"] == "a"
    with pytest.raises(eqreg.MismatchError, match=r"(?s)piece 1.*k +'a' != 'b'"):
        concat([TensorDict({"k": "a"}), TensorDict({"k": "b"})])
    with pytest.raises(ValueError, match="no batch axis"):
        chunk(TensorDict({}), 1)


@pytest.mark.parametrize(
    ("inner", "words"),
    [
        ({}, "n.x: .*missing in piece 2"),
        ({"x": torch.ones(1), "y": torch.ones(1)}, "n.y: .* in piece 2, but missing"),
        ({"x": torch.ones(1).double()}, "n.x: .*float64 in piece 2"),
        ({"x": torch.ones(1, 2)}, r"n.x: .*\(2,\) in piece 2"),
        ({"x": "text"}, "n.x: .*non-tensor data in piece 2"),
        ({"x": jagged([torch.ones(1)])}, "n.x: .*nested.* in piece 2"),
    ],
)
def test_pieces_that_disagree(inner, words):
    good = TensorDict({"n": {"x": torch.ones(1)}}, [1])
    with pytest.raises(ValueError, match=words):
        concat([good, good, TensorDict({"n": inner}, [1])])


def test_senseless_arguments():
    with pytest.raises(ValueError, match="at least one"):
        concat([])
    with pytest.raises(TypeError, match="list"):
        concat(grid())
    with pytest.raises(TypeError, match="dict"):
        chunk({}, 1)
    with pytest.raises(ValueError, match="at least 1"):
        chunk(grid(), 0)


def test_union_is_new_and_leaves_its_inputs_alone():
    def shared():
        return {"ids": jagged([torch.ones(1), torch.full((2,), torch.nan)]), "uid": stack("ab")}

    a = TensorDict({**shared(), "n": {"m": {"x": torch.ones(2)}}}, [2]).lock_()
    b = TensorDict({**shared(), "score": torch.ones(2)}, [2], names=["row"]).lock_()
    before = eqreg.fingerprint([a, b])
    merged = union(a, b)
    assert (list(merged.keys()), merged.names) == (["ids", "uid", "n", "score"], ["row"])
    assert read(merged, "uid") == ["'a'", "'b'"]
    merged["n", "m", "y"] = torch.ones(2)
    assert eqreg.fingerprint([a, b]) == before
    assert a.is_locked


def test_union_keeps_the_keys_of_unlike_members():
    merged = union(TensorDict({"score": torch.arange(3)}, [3]), unlike())
    assert [sorted(member.keys()) for member in merged.tensordicts] == [
        ["fuel", "obs", "score"],
        *[["obs", "score"]] * 2,
    ]


def test_union_conflicts():
    a, b = (TensorDict({"x": torch.tensor([1.0, last])}, [2]) for last in (2.0, 2.5))
    with pytest.raises(eqreg.MismatchError) as caught:
        union(a, b)
    assert caught.value.diff[0].path == ("x",)
    assert union(a, b, atol=1)["x"] is a["x"]
    with pytest.raises(eqreg.MismatchError, match="batch_size"):
        union(a, TensorDict({}, [3]), atol=9)


def test_union_keeps_names_beside_unlike_members():
    assert union(unlike(), TensorDict({}, [3], names=["row"])).names == ["row"]


@tensorclass
class Halved:
    x: torch.Tensor

    def __post_init__(self):
        self.x = self.x / 2


def test_post_init_never_runs_again():
    def lazy():
        return LazyStackedTensorDict(
            *(TensorDict({"p": Halved(torch.full((2,), 2.0), batch_size=[2])}, [2]) for _ in "ab")
        )

    td = lazy()
    eqreg.assert_equal(concat(chunk(td, 2)), td)
    assert [member["p"].x.tolist() for member in td.tensordicts] == [[1, 1], [1, 1]]
    assert concat(chunk(Halved(torch.full((3,), 2.0), batch_size=[3]), 2)).x.tolist() == [1, 1, 1]


@dataclasses.dataclass
class Request:
    uid: int = dataclasses.field(compare=False)


@pytest.mark.parametrize("payloads", [(Request(1), Request(2)), (0.0, -0.0)])
def test_payloads_that_are_equal_but_not_the_same_are_both_kept(payloads):
    joined = concat(
        [TensorDict({"k": NonTensorData(each, batch_size=[1])}, [1]) for each in payloads]
    )
    assert read(joined, "k") == list(map(repr, payloads))


def test_views_inside_payloads_ship_only_themselves():
    td = TensorDict({"k": stack([{"images": [image]} for image in torch.ones(8, 9000)])}, [8])
    assert len(pickle.dumps(chunk(td, 8)[0])) < 1.1 * 9000 * 4
    eqreg.assert_equal(concat(chunk(td, 3)), td)


def test_a_piece_with_no_rows_must_still_have_the_keys():
    with pytest.raises(ValueError, match=r"\['y'\] in piece 1"):
        concat([TensorDict({"x": torch.ones(1)}, [1]), TensorDict({"y": torch.ones(0)}, [0])])


def test_a_tensorclass_field_that_is_none_stays_usable():
    explicit = Sample.from_tensordict(
        TensorDict({"score": torch.ones(2), "note": NonTensorData(None, batch_size=[2])}, [2])
    )
    for piece in (*chunk(explicit, 2), shipped(concat([explicit, explicit]))):
        assert piece.note is None
        piece.note = "set"
        assert piece[0].note == "set"


def test_a_text_array_that_may_be_rows_is_not_copied_to_every_row():
    a, b = (TensorDict({"uid": np.array(list(uids))}, [4]) for uids in ("abcd", "efgh"))
    for call in (lambda: chunk(a, 2), lambda: concat([a, b])):
        with pytest.raises(ValueError, match="NonTensorStack"):
            call()
    shared = TensorDict({"stops": np.array(["a", "b"])}, [4])
    eqreg.assert_equal(concat(chunk(shared, 2)), shared)
