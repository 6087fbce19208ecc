"""Every reader of a value sees the same view of it, whether the value is live or stored."""

import copy
import pickle
import pickletools
from collections import UserList
from collections.abc import Sequence

import numpy as np
import pytest

import eqreg
from eqreg import Node


class Held:
    """Unpacks to whatever it was given."""

    def __init__(self, body):
        self.body = body


def registry_of(cls, comparator):
    registry = eqreg.Registry()
    registry.register(cls, comparator)
    return registry


HELD = registry_of(Held, eqreg.compare_as(lambda held: held.body))


def held(children, **fields):
    return Held(Node(children, **fields))


@pytest.fixture
def stored(tmp_path):
    def round_trip(value, registry=None):
        eqreg.save(value, tmp_path / "value.eqreg", registry=registry)
        return eqreg.load(tmp_path / "value.eqreg")

    return round_trip


@pytest.fixture(params=["live", "left stored", "right stored", "both stored"])
def paths(request, stored):
    """Gives the paths at which two values differ, with none, one or both of them saved first."""

    def differing(a, b, **options):
        a = stored(a, HELD) if request.param in ("left stored", "both stored") else a
        b = stored(b, HELD) if request.param in ("right stored", "both stored") else b
        found = [tuple(each.path) for each in eqreg.diff(a, b, registry=HELD, **options)]
        assert eqreg.equal(a, b, registry=HELD, **options) == (not found)
        return found

    return differing


def test_defaults_stand_in_for_a_child_that_one_side_leaves_out(paths):
    defaults = {"unit": lambda: "m"}
    usual = held({"x": 1}, defaults=defaults)
    assert paths(usual, held({"x": 1, "unit": "m"}, defaults=defaults)) == []
    assert paths(usual, held({"x": 1, "unit": "km"}, defaults=defaults)) == [("unit",)]
    assert paths(held({"x": 1}), held({"x": 1, "unit": "m"})) == [("unit",)]


def test_a_body_stands_in_for_the_value_until_it_is_annotated(paths):
    a, b = (held({"data": [x]}, body="data") for x in (1, 2))
    assert paths(a, b) == [(0,)]
    noted = held({"data": [2], "note": "n"}, body="data")
    assert paths(a, noted) == [("data", 0), ("note",)]


def test_a_wrapper_is_what_it_wraps_only_to_another_class(paths):
    wrapper = held({"data": [1], "note": "a"}, wraps="data")
    assert paths(wrapper, [1]) == [()]
    assert paths(wrapper, [1], check_types=False) == []
    assert paths(wrapper, [2], check_types=False) == [(0,)]
    other = held({"data": [1], "note": "b"}, wraps="data")
    assert paths(wrapper, other, check_types=False) == [("note",)]


def test_a_shared_value_is_compared_once(paths):
    a, b = (held([x] * 3, rows=True, shared=True) for x in "ab")
    assert paths(a, b) == [()]
    assert paths(a, held(["a", "b", "a"], rows=True)) == [(1,)]


def test_a_repeated_child_is_skipped_only_if_both_sides_repeat_it(paths):
    a, b = (held({"x": x, "alias": x}, repeated=["alias"]) for x in (1, 2))
    assert paths(a, b) == [("x",)]
    assert paths(a, held({"x": 1, "alias": 2})) == [("alias",)]


def test_the_order_of_keys_counts_if_the_node_is_ordered(paths):
    a, b = {"x": 1, "y": 2}, {"y": 2, "x": 1}
    assert paths(held(a), held(b)) == []
    assert paths(held(a, ordered=True), held(b, ordered=True)) == [()]


def test_no_tolerance_reaches_an_exact_child_unless_it_is_named(paths):
    a, b = (held({"x": x, "stride": x}, exact=["stride"]) for x in (1, 2))
    assert paths(a, b, atol=1) == [("stride",)]
    assert paths(a, b, atol=1, at={"stride": {"atol": 1}}) == []


def test_a_batch_has_rows_to_reorder(paths):
    def table(*uid, **fields):
        return held({"uid": np.array(uid), "x": np.array(uid) * 2}, meta={"n": len(uid)}, **fields)

    assert paths(table(1, 2, batch="n"), table(2, 1, batch="n"), unordered=True) == []
    with pytest.raises(eqreg.ComparisonError, match="declares none"):
        paths(table(1, 2), table(2, 1), unordered=True)
    assert paths(table(1, 2, batch="n"), table(1, 3, batch="n"), unordered=True) != []


def test_a_key_of_meta_has_no_hidden_meaning(paths):
    a, b = (held({"uid": np.array(uid)}, meta={"batch_size": 2}) for uid in ([1, 2], [2, 1]))
    assert paths(a, b, align_by="uid") == []


def test_rows_that_could_not_be_stacked_meet_an_array(paths):
    rows = [np.zeros(2), np.ones(2)]
    assert paths(held(rows, rows=True, meets_arrays=True), np.stack(rows)) == []
    assert paths(held(rows, rows=True, meets_arrays=True), np.zeros((2, 2))) == [(1,)]
    assert paths(held(rows, rows=True), np.stack(rows)) == [()]


@pytest.fixture(params=["live", "stored"])
def view(request, stored):
    is_live = request.param == "live"
    return lambda value: eqreg.view(value if is_live else stored(value, HELD), registry=HELD)


def test_the_view_of_a_container(view):
    found = view(held({"x": [1, 2]}, exact=["x"]))
    assert (found.label, found.array) == ("tests.test_views.Held", None)
    assert (dict(found.parts), list(found.node.exact)) == ({"x": [1, 2]}, ["x"])
    assert dict(view(("a", "b")).parts) == {0: "a", 1: "b"}


def test_the_view_of_a_leaf_follows_stand_ins(view):
    found = view(Held(Held("text")))
    assert (found.value, found.label, found.node, found.array) == ("text", "str", None, None)
    assert not found.parts


def test_the_view_of_an_array(view):
    values = np.arange(200_000, dtype="int32").reshape(-1, 4)
    found = view(values)
    assert (found.node, found.array.shape, found.array.dtype) == (None, (50_000, 4), "int32")
    blocks = list(found.array.blocks())
    assert len(blocks) > 1
    assert np.array_equal(np.concatenate(blocks), values.ravel())
    assert np.array_equal(found.array.to_numpy(), values)


def test_a_view_has_private_attributes_on_request():
    value = UserList("a")
    value.tag, value._cache = 1, {}
    assert list(eqreg.view(value).parts) == [0, "tag"]
    assert list(eqreg.view(value, check_private=True).parts) == [0, "tag", "_cache"]


CLASSES = """
class Base:
    def __init__(self, data, scale=1):
        self.data = data

class Scaled(Base):
    def __init__(self, data, scale):
        super().__init__(data)
        self.scale = scale
"""


@pytest.mark.parametrize("has_source", [True, False])
def test_a_verdict_needs_no_source_file(tmp_path, has_source):
    file, space = tmp_path / "classes.py", {"__name__": "classes"}
    file.write_text(CLASSES)
    exec(compile(CLASSES, str(file) if has_source else "<stdin>", "exec"), space)
    registry = registry_of(space["Base"], eqreg.compare_as(lambda each: each.data))
    a, b = space["Scaled"]([1], 2), space["Scaled"]([1], 3)
    assert [str(each.path) for each in eqreg.diff(a, b, registry=registry)] == ["scale"]


def test_an_allowance_holds_against_the_snapshot_of_a_frame_with_a_null(paths):
    pd = pytest.importorskip("pandas")
    old = pd.DataFrame({"x": pd.array([*range(99), None], dtype="Int64")})
    new = old.copy()
    new.loc[3, "x"] = -1
    assert paths(new, old, max_mismatch=0.05) == []
    assert paths(new, old, max_mismatch=0.005) != []


def test_a_mask_at_the_top_level(paths):
    a, b = np.array([1.0, 2.0]), np.array([1.0, 9.0])
    assert paths(a, b, where=np.array([True, False])) == []
    assert paths(a, b, where=np.array([False, True])) == [()]


def test_the_static_data_of_a_pytree_stay_exact(paths):
    jax = pytest.importorskip("jax")

    @jax.tree_util.register_pytree_node_class
    class Window:
        def __init__(self, values, stride):
            self.values, self.stride = values, stride

        def tree_flatten(self):
            return (self.values,), self.stride

        @classmethod
        def tree_unflatten(cls, stride, children):
            return cls(*children, stride)

    assert paths(Window(np.ones(2), 1), Window(np.zeros(2), 1), atol=1) == []
    assert paths(Window(np.ones(2), 1), Window(np.ones(2), 2), atol=1) != []


class Lengths(Sequence):
    __hash__ = None

    def __init__(self, items, unit):
        self._items, self._unit = items, unit

    def __getitem__(self, index):
        return self._items[index]

    def __len__(self):
        return len(self._items)

    def __eq__(self, other):
        return vars(self) == vars(other)


def test_fingerprints_and_snapshots_see_a_setting_that_a_containers_own_eq_sees(paths):
    a, b = Lengths([1], "m"), Lengths([1], "km")
    assert paths(a, b) != []
    assert eqreg.fingerprint(a) != eqreg.fingerprint(b)


def test_a_masked_array_from_to_numpy_never_loses_its_mask():
    class Masked(eqreg.ArrayComparator):
        def to_numpy(self, value):
            return value.body

    a, b = (Held(np.ma.masked_array(np.ones(3), mask)) for mask in ([0, 0, 1], [1, 0, 0]))
    with pytest.raises(eqreg.ComparisonError, match="mask"):
        eqreg.equal(a, b, registry=registry_of(Held, Masked()))


def private_modules(value):
    texts = (text for _, text, _ in pickletools.genops(pickle.dumps(value)) if type(text) is str)
    return [text for text in texts if text.startswith("eqreg") and "._" in text]


def test_pickles_of_reports_and_errors_name_only_public_modules():
    found = eqreg.diff({"x": [np.zeros(2)], "y": 1}, {"x": [np.ones(2)]})
    with pytest.raises(eqreg.MismatchError) as mismatch:
        eqreg.assert_equal([1], [2])
    for value in (found, found[0], found[0].path, mismatch.value, eqreg.ComparisonError("m", "p")):
        assert private_modules(value) == []
        twin = pickle.loads(pickle.dumps(value))
        assert (type(twin), str(twin)) == (type(value), str(value))


def test_pickles_of_rollouts_name_only_public_modules():
    gym = pytest.importorskip("eqreg_gymnasium")
    step = gym.Step(1, 0.5, True, False, {}, action=2, reset=gym.Reset(3, {"k": 4}))
    rollout = gym.Rollout(0, [step], seed=7, options={"level": 1})
    for value in (step.reset, step, rollout):
        assert private_modules(value) == []
        for twin in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value)):
            assert eqreg.equal(twin, value, check_private=True)
    assert (twin.seed, twin.options) == (7, {"level": 1})


def test_a_stored_sparse_array_has_rows_to_reorder(paths):
    sparse = pytest.importorskip("scipy.sparse")
    rows = np.array([[0, 1.0, 0], [2, 0, 3], [0, 0, 0]])
    assert paths(sparse.csr_array(rows), sparse.csr_array(rows[::-1]), unordered=True) == []
    assert paths(sparse.csr_array(rows), sparse.csr_array(rows.T), unordered=True) != []


def test_a_value_that_is_all_metadata_meets_a_subclass_under_loose_types(paths):
    class Seed(np.random.SeedSequence):
        pass

    assert paths(np.random.SeedSequence(1), Seed(1), check_types=False) == []
    assert paths(np.random.SeedSequence(1), Seed(2), check_types=False) == [()]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_a_sparse_tensor_has_rows_to_reorder(paths, layout):
    torch = pytest.importorskip("torch")
    rows = torch.tensor([[0, 1.0], [2, 3], [0, 0], [4, 0]])
    blocks = (2, 2) if layout.startswith("b") else None
    a, b, c = (
        each.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
        for each in (rows, rows.flip(0), rows.flip(1))
    )
    assert paths(a, b, unordered=True) == []
    assert paths(a, c, unordered=True) != []
