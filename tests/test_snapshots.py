"""A snapshot compares as its original would."""

import array
import collections
import copy
import dataclasses
import datetime as dt
import enum
import importlib
import itertools
import json
import pathlib
import random
import types
import uuid
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eqreg
from tests import strategies
from tests.release import specimens
from tests.support import findings, python, seeded, verdict

OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "atol": st.sampled_from([0.5, None]),
        "ulps": st.just(2),
        "max_mismatch": st.just(0.5),
        "equal_nan": st.booleans(),
        "check_types": st.booleans(),
        "check_dtype": st.booleans(),
        "check_key_order": st.booleans(),
        "check_private": st.booleans(),
        "unordered": st.booleans(),
        "rename": st.just({"^a$": "b"}),
        "only": st.sampled_from(["**", "*"]),
        "ignore": st.sampled_from(["a", "**.a", "[0]", "*[1]", "**.content"]),
    },
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("snapshots") / "value.eqreg"

    def round_trip(value, **keywords):
        eqreg.save(value, path, **keywords)
        return eqreg.load(path)

    return round_trip


def outcome(a, b, **options):
    try:
        return sorted(str(each.path) for each in eqreg.diff(a, b, **options))
    except eqreg.ComparisonError:
        return "refused"


def assert_stands_for(saved, a, b, **options):
    expected = outcome(a, b, **options)
    x, y = (saved(each, check_private=options.get("check_private", False)) for each in (a, b))
    assert [outcome(*pair, **options) for pair in ((x, b), (a, y), (x, y))] == [expected] * 3
    assert eqreg.fingerprint(x) == eqreg.fingerprint(a)


@dataclasses.dataclass
class Cached:
    a: object
    note: object = dataclasses.field(compare=False)


class Tagged(list):
    def __init__(self, items, tag):
        super().__init__(items)
        self.tag = tag


class Name(str):
    __slots__ = ()


def _records(children):
    return st.one_of(
        st.builds(Cached, children, children),
        st.builds(Tagged, st.lists(children, max_size=2), children),
        st.builds(strategies.Pair, children, children),
        st.builds(specimens.Plain, children),
        st.builds(collections.UserDict, st.dictionaries(st.just("a"), children)),
    )


LEAVES = st.sampled_from([Name("1"), specimens.Level.LOW, specimens.Colour.RED, np.float32(1)])
SIMILAR = st.recursive(strategies.similar_nests | LEAVES, _records, max_leaves=2)


@seeded
@given(strategies.nests, OPTIONS)
def test_any_nest_against_itself(saved, value, options):
    assert_stands_for(saved, value, value, **options)


@seeded
@given(SIMILAR, SIMILAR, OPTIONS)
def test_similar_nests(saved, a, b, options):
    assert_stands_for(saved, a, b, **options)


@pytest.mark.parametrize("library", specimens.BY_LIBRARY)
def test_every_labelled_kind_of_value(saved, library):
    pytest.importorskip(library, exc_type=ImportError)
    twins = specimens.BY_LIBRARY[library]()
    for name, value in specimens.BY_LIBRARY[library]().items():
        snapshot = saved(value)
        assert eqreg.fingerprint(snapshot) == eqreg.fingerprint(value), name
        if name != "object keys":  # The path of such a key shows its address.
            assert eqreg.checksums(snapshot) == eqreg.checksums(value), name
        # Beside a number, since a meta tensor alone is no ground for a pass.
        stored, live = [snapshot, 0], [value, 0]
        assert verdict(stored, live), name
        assert verdict(stored, live, check_types=False), name
        assert verdict(saved(stored), live), name
        assert not any(eqreg.equal(snapshot, twins[other]) for other in twins if other != name)


STANDARD = [
    [None, ..., True, 2**70, -(16**5000), -0.0, float("inf"), 1j, Decimal("1.50"), Fraction(1, 3)],
    ["é\\n", "\ud83d\ude00", b"\0", bytearray(b"a"), uuid.UUID(int=5), range(1, 9, 2)],
    [dt.date(2020, 1, 2), dt.time(3), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 2, 3)],
    [dt.datetime(2020, 1, 2, tzinfo=dt.timezone.utc), pathlib.Path("a"), pathlib.PureWindowsPath()],
    [(1,), {1}, frozenset({(1,)}), {1: 2}, collections.OrderedDict(a=1), collections.Counter("a")],
    [collections.defaultdict(list, a=[1]), collections.deque([1], 3), array.array("i", [1])],
    [types.SimpleNamespace(a=1), types.MappingProxyType({1: 2}), {1: 2}.keys(), random.Random(1)],
    [np.ones((2, 0), ">f2"), np.array(["ab"]), np.array(["a"], "T"), np.array([1], "M8[s]")],
    [np.float64(1), np.bool_(True), np.str_("a"), np.timedelta64(1, "D"), np.longdouble(1) / 3],
    [np.ones(2, ml_dtypes.bfloat16), ml_dtypes.float8_e5m2(1), np.ones((1, 2)).view(np.matrix)],
    [np.array([[1, "a"]], object), np.array(None), strategies.object_array([[1], np.ones(1)])],
    [np.ones(2, "i4,(2,)f8"), np.ones(2, "i4,f8")[0], np.rec.array([(1, 2.0)])],
    [np.ma.array([1, 2], mask=[0, 1]), np.ma.masked, np.dtype(">f4"), np.dtype("i4,f8")],
]


@pytest.mark.parametrize("values", STANDARD, ids=range(len(STANDARD)))
def test_standard_and_numpy_values_come_back_as_themselves(saved, values):
    for value, back in zip(values, saved(values), strict=True):
        assert type(back) is type(value)
        assert getattr(back, "dtype", None) == getattr(value, "dtype", None)
        assert verdict(back, value, check_private=True)


def test_other_values_can_be_looked_into(saved):
    value = {
        specimens.Colour.RED: Cached(Tagged([1], "m"), "n"),
        specimens.Point(1, 2): specimens.Table(a=specimens.Level.HIGH),
    }
    back = saved(value, check_private=True)
    record, table = back[specimens.Colour.RED], back[1, 2]
    assert (list(record.a), record.a.tag, record.note) == ([1], "m", "n")
    assert (dict(table), table["a"].name) == ({"a": 2}, "HIGH")
    assert list(map(repr, back)) == list(map(repr, value))


def test_a_class_meets_only_its_own_name(saved):
    other = enum.Enum("Colour", "RED", module="elsewhere")
    assert not verdict(saved(specimens.Colour.RED), other.RED, check_types=False)
    assert findings(saved([Name("a"), Cached(1, 1)]), ["a", strategies.Box(1)]) == [
        ("[0]", "type"),
        ("[1]", "type"),
    ]


def test_private_state_that_cannot_be_saved_matters_only_when_it_is_asked_for(saved):
    value = Cached(1, note=object())
    assert verdict(saved(value), value)
    whole = saved(value, check_private=True)
    assert verdict(whole, value)
    for other in (value, saved(value, check_private=True)):
        with pytest.raises(eqreg.ComparisonError, match="at note: the snapshot lacks"):
            eqreg.equal(whole, other, check_private=True)
    with pytest.raises(eqreg.ComparisonError, match="Save it with check_private=True"):
        eqreg.equal(saved(value), value, check_private=True)


def test_the_factory_of_a_defaultdict_is_private_state(saved):
    a, b = (collections.defaultdict(factory) for factory in (len, sum))
    assert_stands_for(saved, a, a, check_private=True)
    assert_stands_for(saved, a, b, check_private=True)


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_what_codes_stand_for_is_kept_if_dtypes_are_not_checked(saved):
    torch = pytest.importorskip("torch")
    floats = torch.tensor([0.5, 1.0])
    codes = torch.quantize_per_tensor(floats, 0.5, 0, torch.qint8)
    for other in (floats, floats + 1):
        assert verdict(saved(codes, check_dtype=False), other, check_dtype=False) == (
            other is floats
        )
    with pytest.raises(eqreg.ComparisonError, match="saved without check_dtype=False"):
        eqreg.equal(saved(codes), floats, check_dtype=False)


def test_the_settings_that_a_containers_own_eq_sees_are_stored(saved):
    class Measured(Mapping):
        def __init__(self, unit, **columns):
            self._unit, self._columns = unit, columns

        def __getitem__(self, key):
            return self._columns[key]

        def __iter__(self):
            return iter(self._columns)

        def __len__(self):
            return len(self._columns)

        def __eq__(self, other):
            return (self._unit, self._columns) == (other._unit, other._columns)

    metres = saved(Measured("m", x=1.0))
    assert verdict(metres, Measured("m", x=1.01), atol=0.1)
    assert not verdict(metres, Measured("s", x=1.0))


def test_ignored_places_are_left_out(saved):
    value, ignore = {"time": len, "rows": [1, len, 3]}, ["time", "rows[1]"]
    back = saved(value, ignore=ignore)
    assert "time" not in back
    assert verdict(back, value, ignore=ignore)
    assert eqreg.fingerprint(back, ignore=ignore) == eqreg.fingerprint(value, ignore=ignore)
    assert findings(back, value, ignore="rows") == [("time", "missing")]
    with pytest.raises(eqreg.ComparisonError, match=r"at rows\[1\]: the snapshot lacks"):
        eqreg.equal(back, value, ignore="time")
    fields = np.ones(1, "i4,f8")
    assert findings(saved(fields, ignore="f0"), fields) == [("f0", "missing")]


def test_the_fields_of_a_namedtuple_do_not_move_up(saved):
    value = specimens.Point(1, 2)
    back = saved(value, ignore="x")
    assert back.y == 2
    assert verdict(back, value, ignore="x")
    assert eqreg.fingerprint(back, ignore="x") == eqreg.fingerprint(value, ignore="x")
    assert not verdict(back, (2,), check_types=False)


def test_a_registry_of_ones_own(saved):
    registry = eqreg.Registry()
    registry.register(slice, eqreg.compare_as(lambda span: (span.start, span.stop)))
    back = saved(slice(1, 2), registry=registry)
    assert findings(back, slice(1, 3), registry=registry) == [("[1]", "value")]


def test_depth_and_sharing_cost_nothing(saved):
    deep = shared = []
    for _ in range(5000):
        deep, shared = [deep], [shared, shared]
    assert eqreg.equal(saved([deep, shared]), [deep, shared])


def torch_pair(seed):
    torch, tensordict = (importlib.import_module(name) for name in ("torch", "tensordict"))
    torch.manual_seed(0)
    rows = [torch.zeros(n) for n in (1, 3, 4)]
    rows[0] += seed
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout(seed / 2)).bfloat16()
    model[0].bias.data.view(torch.int16)[0] += seed
    order = torch.tensor([0, 1, 2]).roll(seed)
    columns = {"x": order / 2, "uid": tensordict.NonTensorStack(*map(str, order.tolist()))}
    columns["run"] = tensordict.NonTensorData({"step": seed}, batch_size=[3])
    columns["sizes"] = tensordict.NonTensorData([4, 5, 6], batch_size=[3])
    return {
        "model": model,
        "jagged": torch.nested.nested_tensor(rows, layout=torch.jagged),
        "keep": torch.nested.nested_tensor([(row > 5).long() for row in rows], layout=torch.jagged),
        "sparse": (torch.eye(3) * (1 + seed)).to_sparse(),
        "batch": tensordict.TensorDict(columns, [3]),
        "masked": {"values": order.float(), "mask": order > 5},
        "constants": {torch.float32: [torch.Size([seed]), torch.Generator().manual_seed(seed)]},
    }


TORCH_OPTIONS = [
    {},
    {"atol": None, "rtol": None},
    {"ulps": 1},
    {"max_mismatch": 0.2},
    {"check_types": False, "check_dtype": False, "check_private": True},
    {"at": {"batch": {"align_by": "uid"}, "masked.values": {"where": "masked.mask"}}},
    {"at": {"batch": {"unordered": True}, "jagged": {"unordered": True}}},
    {"at": {"jagged": {"where": "keep"}}, "rel_l2": 0.5},
]


@pytest.mark.parametrize("options", TORCH_OPTIONS, ids=str)
def test_values_of_torch(saved, options):
    pytest.importorskip("tensordict")
    assert_stands_for(saved, torch_pair(0), torch_pair(1), **options)


def test_spaces_with_other_keys_or_another_order(saved):
    spaces = pytest.importorskip("gymnasium").spaces
    a, *others = (
        spaces.Dict([(key, spaces.Discrete(2)) for key in keys]) for keys in ("xy", "xz", "yx")
    )
    for b in others:
        assert_stands_for(saved, a, b)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "options", [{}, {"atol": 0.5}, {"align_by": "uid"}, {"unordered": True}], ids=str
)
@pytest.mark.parametrize("rows", [2, 3])
def test_tables(saved, library, options, rows):
    pytest.importorskip("eqreg_tables")
    frame = pytest.importorskip(library).DataFrame
    a = frame({"uid": ["a", "b", "c"], "score": [1.0, 2.0, 3.0], "note": ["x", None, "z"]})
    b = frame({"uid": ["b", "a", "c"], "score": [2.0, 1.25, 3.0], "note": [None, "x", "z"]})
    assert_stands_for(saved, a, b.head(rows), **options)


@pytest.mark.parametrize("options", [{}, {"max_mismatch": 0.25}, {"unordered": True}], ids=str)
def test_a_column_of_lists_is_one_ragged_array(saved, options):
    pytest.importorskip("eqreg_tables")
    frame = pytest.importorskip("polars").DataFrame
    a, b = (frame({"log_probs": [[first], [2.0, 3.0, 4.0]]}) for first in (0.0, 1.0))
    assert_stands_for(saved, a, b, **options)


def test_times_of_pandas(saved):
    pd = pytest.importorskip("pandas")
    a, b = ([pd.Timestamp(n, tz="UTC"), pd.Timestamp(1), pd.Timedelta(n), pd.NaT] for n in (1, 2))
    assert_stands_for(saved, a, b)
    assert_stands_for(saved, a, b, equal_nan=False)


class Measure(float):
    def __new__(cls, number, unit):
        measure = super().__new__(cls, number)
        measure.unit = unit
        return measure

    def __eq__(self, other):
        return (float(self), self.unit) == (other.real, getattr(other, "unit", None))

    __hash__ = float.__hash__


class Token(str):
    __slots__ = ()
    __eq__, __hash__ = object.__eq__, object.__hash__


@pytest.mark.parametrize("check_types", [True, False])
def test_keys_that_are_more_than_their_text_stay_apart(saved, check_types):
    pd = pytest.importorskip("pandas")
    for one, other in [
        (pd.Timestamp(0), pd.Timestamp(1)),
        (pd.Timedelta(1), pd.Timedelta(2)),
        (Measure(1, "m"), Measure(1, "s")),
        (Token("a"), Token("a")),
    ]:
        values = [{one}, {other}, {one, other}, {(one,): 1, (other,): 1}, {(one,): 1}]
        for a, b in itertools.product(values, repeat=2):
            expected = eqreg.equal(a, b, check_types=check_types)
            assert eqreg.equal(saved(a), b, check_types=check_types) == expected
            assert eqreg.equal(saved(a), saved(b), check_types=check_types) == expected
    assert saved({pd.Timestamp(0): 1})[pd.Timestamp(0)] == 1
    assert verdict(copy.deepcopy(saved(pd.Timestamp(1))), pd.Timestamp(1))


def test_members_that_would_merge_are_refused(saved):
    class Apart(strategies.Pair):
        __eq__, __hash__ = object.__eq__, object.__hash__

    with pytest.raises(ValueError, match="members of a set repeat"):
        saved({Apart(1, 2), Apart(1, 2)})


def test_a_process_with_neither_the_classes_nor_torch(tmp_path):
    pytest.importorskip("tensordict")
    a, b = ({**torch_pair(seed), "own": Cached(Name(seed), seed)} for seed in (0, 1))
    eqreg.save(a, tmp_path / "a.eqreg", check_private=True)
    eqreg.save(b, tmp_path / "b.eqreg", check_private=True)
    code = f"""
import json, sys
sys.modules.update(torch=None, tensordict=None, ml_dtypes=None)
import eqreg
a, b = eqreg.load("a.eqreg"), eqreg.load("b.eqreg")
paths = [sorted(str(d.path) for d in eqreg.diff(a, b, **options)) for options in {TORCH_OPTIONS}]
print(json.dumps([eqreg.fingerprint(a), paths]))
"""
    expected = [eqreg.fingerprint(a), [outcome(a, b, **options) for options in TORCH_OPTIONS]]
    assert json.loads(python(code, cwd=tmp_path)) == expected


def test_metadata_that_only_one_array_has_differ_from_a_snapshot(tmp_path):
    class Measured:
        shape = (2,)

        def __init__(self, **notes):
            self.notes = notes

    class Measurements(eqreg.ArrayComparator):
        def to_numpy(self, array):
            return np.zeros(2)

        def meta(self, array):
            return {"shape": (2,), "dtype": "float64", **array.notes}

    registry = eqreg.Registry()
    registry.register(Measured, Measurements())
    values = [Measured(), Measured(unit="m")]
    for number, original in enumerate(values):
        eqreg.save(original, tmp_path / f"{number}.eqreg", registry=registry)
        saved = eqreg.load(tmp_path / f"{number}.eqreg")
        for live in values:
            assert verdict(saved, live, registry=registry) == (live is original)


@dataclasses.dataclass
class Config(Mapping):
    gamma: float

    def __getitem__(self, name):
        return vars(self)[name]

    def __iter__(self):
        return iter(vars(self))

    def __len__(self):
        return 1


def test_a_field_that_is_an_item_too_counts_once(tmp_path):
    eqreg.save(Config(0.5), tmp_path / "a.eqreg")
    saved = eqreg.load(tmp_path / "a.eqreg")
    assert findings(Config(0.9), saved) == [("gamma", "value")]
    assert eqreg.checksums(saved) == eqreg.checksums(Config(0.5))
