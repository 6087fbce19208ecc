"""Small classes, and pairs of standard values with known verdicts."""

import argparse
import array
import dataclasses
import datetime as dt
import enum
import functools
import pathlib
import random
import uuid
from collections import Counter, OrderedDict, UserDict, UserString, defaultdict, deque, namedtuple
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import inf, nan
from types import MappingProxyType, SimpleNamespace

import attrs
import numpy as np
import pydantic

LOOSE = {"check_types": False}
Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Access = enum.Flag("Access", "READ WRITE")
UTC, EAST = dt.timezone.utc, dt.timezone(dt.timedelta(hours=2))


class RepeatedHour(dt.tzinfo):
    def utcoffset(self, moment):
        return dt.timedelta(hours=-4 - moment.fold)


ZONE = RepeatedHour()


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Other(Plain):
    pass


class Slotted:
    __slots__ = ("__secret", "unset")

    def __init__(self, secret):
        self.__secret = secret


class Tagged(list):
    def __init__(self, items, tag):
        super().__init__(items)
        self.tag = tag


class Caseless(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return self.lower() == other.lower()


class ById:
    def __init__(self, uid, cache):
        self.uid, self.cache = uid, cache

    def __eq__(self, other):
        return np.bool_(self.uid == other.uid)


@dataclasses.dataclass(frozen=True)
class Config:
    rate: object
    note: str = dataclasses.field(default="", compare=False)

    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


@dataclasses.dataclass
class Output(dict):
    loss: float


@dataclasses.dataclass
class Table(Mapping):
    title: str
    cell: int

    def __getitem__(self, key):
        return {"cell": self.cell}[key]

    def __iter__(self):
        return iter(["cell"])

    def __len__(self):
        return 1


@attrs.define
class Job:
    name: str
    started: float = attrs.field(eq=False)


class Model(pydantic.BaseModel, extra="allow"):
    size: object
    _cache: int = 0


@dataclasses.dataclass
class Derived:
    size: int

    @functools.cached_property
    def area(self):
        return self.size**2


def having(value, **attributes):
    vars(value).update(attributes)
    return value


def with_item(record, value):
    record["item"] = value
    return record


def drawn(seed):
    rng = random.Random(seed)
    rng.random()
    return rng


def doubled(depth, leaf):
    for _ in range(depth):
        leaf = [leaf, leaf]
    return leaf


class Made(Sequence):
    """Makes each item afresh, so that its id is free for the next."""

    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return [self.values[index]]


SAME = {
    "NaN": (nan, float("nan"), {}),
    "signed zero": (0.0, -0.0, {}),
    "infinity": (inf, float("inf"), {"rtol": 1}),
    "complex NaN by part": (complex(nan, 1), complex(nan, 1.01), {"atol": 0.1, "equal_nan": True}),
    "complex by modulus": (3 + 4j, 0j, {"atol": 5}),
    "the larger side sets the tolerance": (1.0, 2.0, {"rtol": 0.5}),
    "huge integers": (10**400, 10**400 + 1, {"atol": 1}),
    "Decimal zeros": (Decimal("1.50"), Decimal("1.5"), {}),
    "Decimal NaN": (Decimal("sNaN"), Decimal("NaN"), {}),
    "Decimal exponent": (Decimal("1e999999999"), Decimal("10e999999998"), {}),
    "Fraction meets float": (Fraction(1, 4), 0.25, LOOSE),
    "True meets 1": (True, 1, LOOSE),
    "one instant": (
        dt.datetime(2020, 1, 1, 2, tzinfo=EAST),
        dt.datetime(2020, 1, 1, tzinfo=UTC),
        {},
    ),
    "paths": (pathlib.Path("a/b"), pathlib.Path("a", "b"), {}),
    "UUID": (uuid.UUID(int=1), uuid.UUID(int=1), {}),
    "ranges by items": (range(0, 3, 2), range(0, 4, 2), {}),
    "range meets list": (range(2), [0, 1], LOOSE),
    "bytes meet bytearray": (b"a", bytearray(b"a"), LOOSE),
    "IntEnum meets int": (Level.LOW, 1, LOOSE),
    "dict family": (defaultdict(list, a=1), OrderedDict(a=1), {}),
    "NaN keys": ({float("nan"): 1}, {float("nan"): 1}, {}),
    "NaN members": ({(1, float("nan"))}, {(1, float("nan"))}, {}),
    "members that hash by identity": ({Plain(a=1), Plain(a=2)}, {Plain(a=2), Plain(a=1)}, {}),
    "unsortable keys": ({1: 0, "a": 0, Colour.RED: 0}, {Colour.RED: 0, "a": 0, 1: 0}, {}),
    "loose keys": ({1: 0}, {1.0: 0}, LOOSE),
    "key views": ({"a": 0, "b": 0}.keys(), {"b": 1, "a": 1}.keys(), {}),
    "set meets frozenset": ({1}, frozenset({1}), LOOSE),
    "deque meets tuple": (deque([1]), (1,), LOOSE),
    "namedtuple meets list": (Point(1, 2), [1, 2], LOOSE),
    "namedtuple meets dict": (Point(1, 2), {"y": 2, "x": 1}, LOOSE),
    "other mappings": (UserDict(a=nan), UserDict(a=nan), {}),
    "mapping proxy": (MappingProxyType({"a": 1}), {"a": 1}, LOOSE),
    "UserString": (UserString("ab"), UserString("ab"), {}),
    "memoryview": (memoryview(b"ab"), memoryview(bytearray(b"ab")), {}),
    "skipped dataclass field": (Config(1, "a"), Config(1, "b"), {}),
    "a record's caches": (having(Derived(2), area=4), Derived(2), {}),
    "skipped attrs field": (Job("a", 1.0), Job("a", 2.0), {}),
    "pydantic": (Model(size=np.ones(2)), Model(size=np.ones(2)), {}),
    "attribute order": (Plain(a=1, b=2), Plain(b=2, a=1), {"check_key_order": True}),
    "own __eq__ comes before attributes": (ById(1, "a"), ById(1, "b"), {}),
    "slots": (Slotted(1), Slotted(1), {}),
    "generators": (drawn(1), drawn(1), {}),
    "partial": (functools.partial(max, 1), functools.partial(max, 1), {}),
    "exceptions": (ValueError("a"), ValueError("a"), {}),
}

DIFFERENT = {
    "NaN when asked": (nan, nan, {"equal_nan": False}),
    "NaN in the same list": (*[[nan]] * 2, {"equal_nan": False}),
    "infinity and any tolerance": (inf, 1e308, {"rtol": 9, "atol": 1e308}),
    "complex NaN by part": (complex(nan, 1), complex(2, nan), {}),
    "integers and rtol": (151643, 151644, {"rtol": 0.1}),
    "integer against float and rtol": (151643, 151644.0, {"rtol": 0.1, **LOOSE}),
    "integer against the nearest float": (2**53 + 1, 2.0**53, LOOSE),
    "booleans and atol": (True, False, {"atol": 5}),
    "1 and True": (1, True, {}),
    "Decimal against float": (Decimal("0.1"), 0.1, LOOSE),
    "no text is parsed": ("1", 1, LOOSE),
    "text against bytes": ("a", b"a", LOOSE),
    "text is no sequence": ("ab", ["a", "b"], LOOSE),
    "a subclass's __eq__": (Caseless("a"), Caseless("A"), {}),
    "naive and aware": (dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=UTC), {}),
    "repeated hour": (*(dt.datetime(2020, 11, 1, 1, fold=n, tzinfo=ZONE) for n in (0, 1)), {}),
    "date and datetime": (dt.date(2020, 1, 1), dt.datetime(2020, 1, 1), LOOSE),
    "times and atol": (dt.timedelta(1), dt.timedelta(2), {"atol": 1e9}),
    "enums and atol": (Level.LOW, Level.HIGH, {"atol": 5}),
    "enums of two classes": (Colour.RED, Level.LOW, LOOSE),
    "flags": (Access.READ, Access.READ | Access.WRITE, {}),
    "endless ranges": (range(10**30), range(10**30 + 1), {}),
    "key types": ({1: 0}, {True: 0}, {}),
    "key types inside tuples": ({(1,): 0}, {(1.0,): 0}, {}),
    "keys with a lax __eq__": ({Config(1): 0}, {Config(2): 0}, {}),
    "keys and atol": ({1.0: 0}, {1.1: 0}, {"atol": 1}),
    "member types": ({1}, {1.0}, {}),
    "how many NaN members": ({float("nan")}, {float("nan"), float("nan")}, {}),
    "list against dict": ([1], {0: 1}, LOOSE),
    "set against list": ({1}, [1], LOOSE),
    "empty containers": ([], {}, LOOSE),
    "Counter": (Counter(a=1), {"a": 1}, {}),
    "namesakes": (Point(1, 2), namedtuple("Point", "x y")(1, 2), {}),
    "type codes": (array.array("i", [1]), array.array("l", [1]), {}),
    "extra attributes": (Tagged([1], "m"), Tagged([1], "s"), {}),
    "a record's own __eq__": (Config(1), Config(2), {}),
    "dict record, field": (Output(1.0), Output(2.0), {}),
    "dict record, item": (with_item(Output(1.0), 1), with_item(Output(1.0), 2), {}),
    "a record's other attributes": (having(Derived(2), window=1), having(Derived(2), window=2), {}),
    "UserDict attributes": (having(UserDict(), unit="m"), having(UserDict(), unit="s"), {}),
    "NaN members when asked": ({float("nan")}, {float("nan")}, {"equal_nan": False}),
    "one NaN key when asked": ({(nan,): 1}, {(nan,): 1}, {"equal_nan": False}),
    "mapping record": (Table("a", 1), Table("b", 1), {}),
    "pydantic extras": (Model(size=1, more=1), Model(size=1, more=True), {}),
    "namespaces": (SimpleNamespace(a=1), SimpleNamespace(a=True), {}),
    "argparse": (argparse.Namespace(a=1), argparse.Namespace(a=True), {}),
    "private slots": (Slotted(1), Slotted(2), {}),
    "unrelated objects": (Plain(a=1), Other(a=1), LOOSE),
    "seeds": (random.Random(1), random.Random(2), {"atol": 2**40}),
    "draws": (random.Random(1), drawn(1), {}),
    "exception files": (OSError(2, "gone", "a"), OSError(2, "gone", "b"), {}),
}
