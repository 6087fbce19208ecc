"""State is compared unless someone who knows the class has declared it storage."""

import configparser
import dataclasses
import enum
import functools
import gc
import inspect
import io
import json
import operator
import random
import sys
import time
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence, Set

import attrs
import numpy as np
import pydantic
import pytest
from pydantic import v1

import eqreg
from tests.specimens import Plain, having
from tests.support import findings, python, verdict

PRIVATE = {"check_private": True}
LOOSE = {"check_types": False}


@dataclasses.dataclass
class Spec:
    shape: tuple = ()
    note: str = dataclasses.field(default="", compare=False)

    @functools.cached_property
    def size(self):
        return len(self.shape)


@dataclasses.dataclass(frozen=True)
class Frozen:
    pass


class Undecorated(Spec):
    pass


@dataclasses.dataclass
class HandWritten(Spec):
    def __eq__(self, other):
        return True


@dataclasses.dataclass(eq=False)
class NoEq:
    shape: tuple = ()


@attrs.define(slots=False)
class Generated:
    shape: tuple = ()


@attrs.define
class Keyed:
    name: str = attrs.field(eq=str.lower, default="")
    owner: object = attrs.field(eq=id, default=None)
    values: object = attrs.field(eq=attrs.cmp_using(eq=np.allclose), default=0.0)
    handle: object = attrs.field(eq=attrs.cmp_using(eq=operator.is_), default=None)


class Episode(Sequence):
    def __init__(self, steps, **others):
        vars(self).update(others, steps=steps)

    def __len__(self):
        return len(self.steps)

    def __getitem__(self, index):
        return self.steps[index]


class Stream(Episode):
    def close(self):
        pass


class Forgetful(Episode):
    def __getstate__(self):
        return vars(self) | {"_hash": None}


class Window(deque):
    __slots__ = ()


@dataclasses.dataclass
class Norm:
    eps: float = dataclasses.field(metadata={"pytree_node": False})


class Grid:
    def __init__(self):
        self.size = 3

    @functools.cached_property
    def area(self):
        return self.size**2


class Columns(Mapping):
    def __init__(self, unit="m", **columns):
        self._unit, self._columns = unit, columns

    def __getitem__(self, key):
        return self._columns[key]

    def __iter__(self):
        return iter(self._columns)

    def __len__(self):
        return len(self._columns)


class Table(Columns):
    def __eq__(self, other):
        same = (np.array_equal(self[key], other[key]) for key in self)
        return self._unit == other._unit and self.keys() == other.keys() and all(same)


class Code(enum.IntEnum):
    OK = 0

    @classmethod
    def _missing_(cls, value):
        member = int.__new__(cls, value)
        member._name_, member._value_ = "UNKNOWN", -1
        return member


class Row(pydantic.BaseModel, extra="allow"):
    x: int = pydantic.Field(alias="X")


class OldRow(v1.BaseModel):
    x: float = 0
    secret: int = v1.Field(0, exclude=True)
    _count: int = v1.PrivateAttr(0)


def counted(row, count):
    row._count = count
    return row


def with_shortcut(episode):
    return having(episode, find=episode.steps.index, size=episode.__len__)


# Each gives the value with one piece of state set to its argument.
SETTINGS = {
    "a deque's bound": lambda x: deque(maxlen=x),
    "that of a subclass": lambda x: Window(maxlen=x),
    "a private number of a sequence": lambda x: Episode([1], _cursor=x),
    "a private number that the pickle keeps": lambda x: Forgetful([1], _cursor=x),
    "a number under Mapping's __eq__": lambda x: having(Columns(), alpha=x),
    "a private function": lambda x: Episode([1], _transform=(min, max)[x]),
    "a public number of a sequence": lambda x: Episode([1], alpha=x),
    "a flag of NumPy's": lambda x: Episode([1], _is_full=np.bool_(x)),
    "a key that is no function": lambda x: Episode([1], _key=operator.itemgetter(x)),
    "a keyword of a partial call": lambda x: functools.partial(max, default=x),
    "a module": lambda x: (json, time)[x],
    "the zone of a struct_time": lambda x: time.strptime(f"12 +0{x}00", "%H %z"),
    "a static field": lambda x: Norm(eps=x),
    "state in C": lambda x: io.StringIO("ab"[x]),
    "an attribute beside state in C": lambda x: having(io.BytesIO(), name=x),
    "the position of an iterator": lambda x: reversed(range(x)),
    "an importable function": lambda x: (json.loads, json.dumps)[x],
    "a class": lambda x: (Episode, Stream)[x],
    "a lambda's code": lambda x: (lambda a: a + 2, lambda a: a * 2)[x],
    "its constants": lambda x: (lambda a: a * 2, lambda a: a * 2.0)[x],
    "its inner code": lambda x: (lambda: lambda a: -a, lambda: lambda a: +a)[x],
    "its closure": lambda x: lambda a: a * x,
    "its defaults": lambda x: lambda a=x: a,
    "globals of no module": lambda x: eval("lambda: scale", {"scale": x}),
}
DATA = {
    **SETTINGS,
    "private state under a generated __eq__": lambda x: having(Spec(), _mean=x),
    "the same in attrs": lambda x: having(Generated(), _mean=x),
    "private state of a member": lambda x: {having(Frozen(), _seen=x)},
    "the object of a method in C": lambda x: [x].append,
    "private state of an undecorated subclass": lambda x: having(Undecorated(), _entries=x),
    "private state under a hand-written __eq__": lambda x: having(HandWritten(), _entries=x),
    "private state under no __eq__": lambda x: having(NoEq(), _entries=x),
    "an attribute of a sequence": lambda x: Episode([1], seed=x),
    "an attribute that equals the items": lambda x: Episode([0], rewards=[x]),
    "a method of another object": lambda x: Episode([], encode=types.MethodType(max, x)),
    "an attribute of a mapping with its own __eq__": lambda x: having(Table(), title=x),
    "an enum member made on demand": lambda x: Code(5 + x),
    "a pydantic field that an extra is named like": lambda x: Row(X=x, x=0),
    "that extra": lambda x: Row(X=0, x=x),
    "an excluded field of pydantic 1": lambda x: OldRow(secret=x),
    "a private attribute of pydantic 1": lambda x: counted(OldRow(), x),
}
STORAGE = {
    "a cached property of a plain object": lambda x: having(Grid(), area=x),
    "a skipped field": lambda x: Spec(note=x),
    "a skipped field under a hand-written __eq__": lambda x: HandWritten(note=x),
    "a cached property": lambda x: having(Undecorated(), size=x),
    "what an attrs key drops": lambda x: Keyed("aA"[x]),
    "a private list of a sequence": lambda x: Episode([1], _index=[x + 5]),
    "a private number that the pickle drops": lambda x: Forgetful([1], _hash=x),
    "an attribute of a handle": lambda x: Stream([1], path=x),
    "an attribute under Mapping's __eq__": lambda x: having(Columns(), titles=[x]),
    "the bound of what holds the items": lambda x: Episode(deque([1], x + 1)),
    "an attribute of an OrderedDict": lambda x: having(OrderedDict(), _metadata=x),
}


@pytest.mark.parametrize("make", DATA.values(), ids=DATA)
def test_undeclared_state_is_data(make):
    assert verdict(make(0), make(0))
    assert not verdict(make(0), make(1))


@pytest.mark.parametrize("make", STORAGE.values(), ids=STORAGE)
def test_declared_storage_is_seen_by_check_private_alone(make):
    assert verdict(make(0), make(1))
    assert eqreg.fingerprint(make(0)) == eqreg.fingerprint(make(1))
    assert verdict(make(0), make(0), **PRIVATE)
    assert not verdict(make(0), make(1), **PRIVATE)
    assert not verdict([make(0)], [make(1)], at={"[0]": PRIVATE})


@pytest.mark.parametrize("name", sorted(DATA.keys() - {"a method of another object"}))
def test_fingerprints_see_undeclared_state(name):
    make = DATA[name]
    assert eqreg.fingerprint(make(0)) == eqreg.fingerprint(make(0)) != eqreg.fingerprint(make(1))


@pytest.mark.parametrize("make", SETTINGS.values(), ids=SETTINGS)
def test_settings_are_beyond_a_tolerance_live_and_stored(make, tmp_path):
    eqreg.save(make(0), tmp_path / "value.eqreg")
    stored = eqreg.load(tmp_path / "value.eqreg")
    assert verdict(stored, make(0))
    assert eqreg.fingerprint(stored) == eqreg.fingerprint(make(0))
    assert not verdict(make(0), make(1), atol=1e6)
    assert not verdict(stored, make(1), atol=1e6)


def test_what_a_reduce_leaves_out_is_a_cache():
    cls = pytest.importorskip("sortedcontainers").SortedList
    used = cls(range(3000))
    assert used[1500] == 1500  # This builds an index, and notes its offset.
    assert verdict(used, cls(range(3000)))


def test_a_set_has_settings():
    class Sampled(Set):
        __contains__, __iter__, __len__ = (1,).__contains__, (1,).__iter__, (1,).__len__

    assert verdict(having(Sampled(), rate=1), having(Sampled(), rate=1))
    assert not verdict(having(Sampled(), rate=1), having(Sampled(), rate=2))


def test_a_callback_into_a_container_is_no_setting():
    for make in (configparser.ConfigParser, lambda: weakref.WeakValueDictionary(a=Spec)):
        assert eqreg.fingerprint(make()) == eqreg.fingerprint(make())


def test_a_records_own_eq_may_see_a_skipped_field():
    @dataclasses.dataclass
    class Strict(Spec):
        def __eq__(self, other):
            return vars(self) == vars(other)

    assert not verdict(Strict(note="a"), Strict(note="b"))


def test_at_reaches_a_setting():
    assert verdict(Norm(1e-5), Norm(1e-6), at={"eps": {"atol": 1e-4}})


def test_a_snapshot_holds_no_bytecode(tmp_path):
    def scale(x):
        return x * 2 + len("a constant")

    eqreg.save(scale, tmp_path / "value.eqreg")
    [code] = eqreg.view(eqreg.load(tmp_path / "value.eqreg")).node.meta.keys() - {"name"}
    assert code == "code"
    assert scale.__code__.co_code not in (tmp_path / "value.eqreg").read_bytes()


def test_the_fingerprint_of_a_lambda_does_not_go_by_the_hash_seed():
    code = "import eqreg; print(eqreg.fingerprint(lambda x: x in {'a', 'b', 'c', 'd'}))"
    assert python(code) == python(code)


def test_a_struct_goes_by_its_fields():
    msgspec = pytest.importorskip("msgspec")
    reply = msgspec.defstruct("Reply", [("text", str), ("seconds", float)])
    assert findings(reply("hi", 0.1), reply("hi", 0.2)) == [("seconds", "value")]


@pytest.mark.parametrize("hold", [list, deque, np.array, lambda x: np.array([x, x]).T])
def test_what_merely_holds_the_items_is_not_compared_twice(hold):
    a, b = Episode(hold([1, 2])), Episode(hold([5, 2]))
    assert [path for path, _ in findings(a, b)] == ["[0]"]
    assert verdict(a, b, ignore="[0]")


def test_data_that_agrees_with_the_items_by_chance_is_still_data():
    assert not verdict(Episode([1], rewards=[1]), Episode([5], rewards=[5]), ignore="[0]")
    assert verdict(Episode([1], rewards=[1]), Episode([1], rewards=[2]), atol=1)


def test_shortcuts_to_its_own_methods_are_not_state():
    assert verdict(with_shortcut(Episode([1])), with_shortcut(Episode([1])))


@pytest.mark.parametrize("item", [1.0, np.ones(3)])
def test_a_container_whose_eq_sees_more_is_not_equal_and_the_report_says_why(item):
    assert verdict(Table("m", x=item), Table("m", x=item + 0.01), atol=0.1)
    assert not verdict(Table("m", x=item), Table("s", x=item + 0))
    assert findings(Table("m"), Table("s")) == [("_unit", "value")]
    assert eqreg.fingerprint(Table("m")) != eqreg.fingerprint(Table("s"))
    assert "__eq__" in str(eqreg.diff(Table(["m"], x=item), Table(["s"], x=item)))
    assert findings(Table(["m"]), Table(["s"]), **PRIVATE) == [("_unit[0]", "value")]


@pytest.mark.parametrize(
    "make", [lambda: float("nan"), lambda: Plain(a=1), lambda: np.array([np.nan])]
)
def test_an_items_own_eq_can_explain_the_containers(make):
    assert verdict(Table(x=make()), Table(x=make()))


def test_attrs_keys_can_see_more_and_cmp_using_loosens_nothing():
    assert not verdict(Keyed(owner=[]), Keyed(owner=[]))
    assert not verdict(Keyed(handle=[]), Keyed(handle=[]))
    assert not verdict(Keyed(values=1.0), Keyed(values=1.0 + 1e-9))
    assert verdict(Keyed(values=np.ones(2)), Keyed(values=np.ones(2) + 1), atol=1)


def test_tolerances_reach_into_pydantic_1():
    assert verdict(OldRow(x=1), OldRow(x=1.01), atol=0.1)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (random.Random(1), []),
        (random.Random(1), np.zeros(0)),
        (np.dtype("f4"), ()),
        (np.random.SeedSequence(1), np.random.RandomState(2)),
    ],
)
def test_a_value_that_is_all_metadata_meets_only_its_own_kind(a, b):
    assert not verdict(a, b, **LOOSE)


def test_empty_containers_and_subclasses_still_meet():
    assert verdict(np.zeros(0, object), [], **LOOSE)
    assert verdict(random.Random(1), type("Dice", (random.Random,), {})(1), **LOOSE)


def test_not_a_time_follows_equal_nan():
    pd = pytest.importorskip("pandas")
    core = {"registry": eqreg.Registry(plugins=False)}
    assert verdict([pd.NaT], [pd.NaT], ignore="**.x", **core)
    assert not verdict(pd.NaT, pd.NaT, equal_nan=False, **core)
    assert not verdict(pd.NaT, pd.Timestamp(0), **LOOSE, **core)


def test_keys_that_differ_only_by_identity_give_no_misleading_fingerprint():
    first, second = Plain(a=1), Plain(a=1)
    assert not verdict({first: 1, second: 2}, {first: 2, second: 1})
    with pytest.raises(eqreg.ComparisonError, match="only by identity"):
        eqreg.fingerprint({first: 1, second: 2})
    assert eqreg.fingerprint({first: 1, second: 1}) != eqreg.fingerprint({first: 1})


@pytest.mark.parametrize("pattern", ["[1]", "[np.int64(1)]"])
def test_a_pattern_matches_either_sides_key(pattern):
    assert verdict({1: "a", 2: "c"}, {np.int64(1): "b", 2: "c"}, ignore=pattern, **LOOSE)


class Length:
    def __init__(this, text, memo=None):  # noqa: N805
        this.value, this.memo, this.calls = text.split(), memo, 0

    def label(self):
        self.unit = "none"


class Measured(Length):
    def __init__(self, text, unit, memo=None):
        super().__init__(text, memo)
        self.unit = unit


@pytest.mark.parametrize("reads", [None, ["value", "memo", "calls"]])
def test_a_subclass_adds_the_attributes_that_its_bases_comparator_does_not_read(reads):
    registry = eqreg.Registry()
    registry.register(Length, eqreg.compare_as(lambda length: sorted(length.value), reads=reads))
    used = having(Measured("2 1", "m", "other"), calls=3)
    assert verdict(Measured("1 2", "m"), used, registry=registry) is bool(reads)
    assert findings(Measured("1", "m"), Measured("1", "s"), registry=registry) == [
        ("unit", "value")
    ]


def test_a_parameter_that_the_base_does_not_store_is_the_subclasss():
    class Amount:
        def __init__(self, value, unit=None):
            self.value, self.scale = value, None

    @dataclasses.dataclass(frozen=True)
    class Tagged(Amount):
        value: int
        unit: str

    class Scaled(Amount):
        def __init__(self, factor):
            super().__init__(1)
            object.__setattr__(self, "scale", factor)

    registry = eqreg.Registry()
    registry.register(Amount, eqreg.compare_as(lambda amount: amount.value))
    assert not verdict(Tagged(1, "m"), Tagged(1, "s"), registry=registry)
    assert not verdict(Scaled(1), Scaled(2), registry=registry)


def test_a_mapping_that_adds_what_it_is_asked_for_stays_as_it_is():
    table = having(Table(), _columns=defaultdict(list, k=[1]), name="x")
    eqreg.fingerprint(table)
    assert verdict(table, table, ignore="**.z", **PRIVATE)
    assert list(table) == ["k"]


def test_a_declaration_is_taken_at_its_word():
    registry = eqreg.Registry()
    registry.register(Length, eqreg.compare_as(lambda length: length.value, reads=["value"]))
    assert not verdict(Measured("1", "m", "a"), Measured("1", "m", "b"), registry=registry)


def test_a_dotted_name_follows_a_module_that_is_replaced(monkeypatch):
    registry = eqreg.Registry()
    registry.register("bank.Cash", eqreg.compare_as(bool))
    for meaning, expected in ((None, False), (Plain, True), (None, False)):
        monkeypatch.setitem(sys.modules, "bank", types.SimpleNamespace(Cash=meaning))
        assert verdict(Plain(a=1), Plain(a=2), registry=registry) is expected


class Failing:
    def __eq__(self, other):
        raise OSError


CALLS = {
    "ignore": lambda x: eqreg.assert_equal({"x": [x]}, {"x": [x + 0]}, ignore="**.t"),
    "mask": lambda x: eqreg.diff([x + 0], [x + 0], at={"**[*]": {"where": x}}),
    "mask by path": lambda x: eqreg.diff({"m": x}, {"m": x}, where="m"),
    "align_by": lambda x: eqreg.diff({"k": x}, {"k": x[::-1]}, align_by="k"),
    "unordered": lambda x: eqreg.diff([x, 1.0], [1.5, x], unordered=True, atol=1),
    "failing assert": lambda x: eqreg.assert_equal([x], [~x], ignore="**.t"),
    "failing comparison": lambda x: eqreg.equal([x, Failing()], [x, Failing()], ignore="t"),
    "fingerprint": lambda x: eqreg.fingerprint({"x": [x]}, ignore="**.t"),
    "failing fingerprint": lambda x: eqreg.fingerprint([x, [object()]]),
    "outline": lambda x: eqreg.outline({"x": [x]}, lambda path, leaf: 0, ignore="**.t"),
    "flatten": lambda x: len(eqreg.flatten_with_path([[x]])),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_nothing_keeps_an_input_alive(call):
    array = np.ones(8, bool)
    alive = weakref.ref(array)
    gc.disable()
    try:
        try:  # noqa: SIM105
            call(array)
        except (AssertionError, eqreg.ComparisonError):
            pass
        del array
        assert alive() is None
    finally:
        gc.enable()


def test_every_traversal_sees_an_extra_attribute():
    a, b = (having(Spec(), window=[x]) for x in (1, 2))
    assert findings(a, b) == [("window[0]", "value")]
    assert eqreg.flatten_with_path(a) == [(("window", 0), 1)]
    assert findings(*(eqreg.outline(x, lambda path, leaf: leaf) for x in (a, b))) == findings(a, b)


def test_the_source_of_every_public_class_can_be_shown():
    for name in eqreg.__all__:
        if isinstance(value := getattr(eqreg, name), type):
            assert f"class {name}" in inspect.getsource(value)


def test_a_comparator_can_be_tested_with_options_made_by_hand():
    class Lists(eqreg.ArrayComparator):
        def to_numpy(self, array):
            return np.array(array)

    options = eqreg.Options(atol=1, where=np.array([True, False]))
    assert Lists().equal([1, 1], [2, 9], options)
    assert not Lists().equal([1, 1], [3, 1], options)


@pytest.mark.parametrize("call", [eqreg.equal, lambda a, b: eqreg.fingerprint(a)])
def test_a_mapping_with_several_values_under_one_key_is_refused(call):
    multidict = pytest.importorskip("multidict")
    a, b = (multidict.MultiDict([("a", 1), ("a", last)]) for last in (2, 3))
    with pytest.raises(eqreg.ComparisonError, match="keys repeat"):
        call(a, b)
    assert verdict(multidict.MultiDict(a=1), multidict.MultiDict(a=1))
